//! Putting a run's question to the person, through the client's own form. The model has no part in the answer.

use rmcp::model::ElicitationAction;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tools::CommandLine;
use super::{Context, Server, from_json};
use crate::base::Result;
use crate::base::text::visible;
use crate::gate::{self, Gate, Ledger};
use crate::journal::Question;
use crate::store::SpecId;

impl Server {
    /// If `reply` waits for the person, asks them and gives the command that records their answer. If they can't be
    /// asked or don't answer, adds the question to `reply` for the model to relay.
    pub(super) async fn put_to_person(
        &self,
        reply: &mut Value,
        context: &Context,
    ) -> Result<Option<CommandLine>> {
        if let (Ok(question), Some(run)) =
            (Question::deserialize(&reply["waiting"]), reply["run"].as_str().map(String::from))
        {
            let token = question.gate.as_ref().filter(|gate| gate.needs_signature).map(|gate| &gate.token);
            if token.is_none()
                && let Some(form) = ask(&question.to_string(), &question.options, false, context).await
            {
                let answer = format!("--answer={}", form["answer"].as_str().unwrap_or_default());
                return Ok(Some(CommandLine::of(["resume", &answer], [run.as_str()])));
            }
            let command = token.map_or(format!("stagekeep resume {run} --answer ANSWER"), |token| {
                format!("stagekeep sign {token}")
            });
            reply["question"] = json!({"text": question.to_string(), "the_person_answers_with": command});
            return Ok(None);
        }

        let needs_person = reply["error"].is_null()
            && reply["verdict"].as_str().is_some_and(|verdict| verdict.starts_with("NEEDS"));
        if !needs_person {
            return Ok(None);
        }
        let Some(spec) = reply["spec"].as_str().and_then(SpecId::parse) else { return Ok(None) };
        let ledger = Ledger::load(&self.0.repo, &spec)?;
        let Some(asked) = &ledger.question else { return Ok(None) };
        let text = format!("{} — {}", gate::title(&asked.gate), asked.text);
        let needs_signature = reply["line"].as_str().is_some_and(|line| line.contains(&asked.token))
            || !ledger.operators.is_empty();
        if !needs_signature && let Some(form) = ask(&text, &["yes".into(), "no".into()], true, context).await
        {
            // The form may have stood open while another question took this one's place.
            let is_same =
                Ledger::load(&self.0.repo, &spec)?.question.is_some_and(|now| now.token == asked.token);
            let reason = format!(
                "--reason={}",
                form["reason"]
                    .as_str()
                    .filter(|reason| !reason.trim().is_empty())
                    .unwrap_or("No reason was given.")
            );
            let channel = format!("--channel={}", self.0.channel.id);
            let bundled_gate = if ledger.is_gated() { Gate::named(&asked.gate) } else { None };
            match (form["answer"].as_str(), bundled_gate) {
                _ if !is_same => {}
                (Some("yes"), Some(gate)) => {
                    return Ok(Some(CommandLine::of(
                        [gate.as_str(), "--confirmed", &channel],
                        [spec.as_str()],
                    )));
                }
                (Some("yes"), None) => {
                    return Ok(Some(CommandLine::of(["confirm"], [spec.as_str(), &asked.gate])));
                }
                (Some("no"), _) => return Ok(Some(CommandLine::of(["reject", &reason], [spec.as_str()]))),
                _ => {}
            }
        }
        let command = if needs_signature {
            format!("stagekeep sign {}", asked.token)
        } else {
            gate::answer_command(&asked.gate, spec.as_str(), ledger.is_gated())
        };
        reply["question"] = json!({"text": text, "the_person_answers_with": command});
        Ok(None)
    }
}

/// Shows the client's form, and gives what was filled in. `None` if the form was declined or cancelled: a client
/// with nobody at it does that at once, so it is not the person's no.
async fn ask(text: &str, options: &[String], takes_reason: bool, context: &Context) -> Option<Value> {
    context.peer.peer_info()?.capabilities.elicitation.as_ref()?;
    let mut properties = json!({"answer": {"type": "string", "title": "Your answer"}});
    if !options.is_empty() {
        properties["answer"]["enum"] = json!(options);
    }
    if takes_reason {
        properties["reason"] = json!({"type": "string", "title": "If not, what is wrong?"});
    }
    let form = json!({"mode": "form", "message": visible(text), "requestedSchema": {"type": "object", "properties": properties, "required": ["answer"]}});
    let filled =
        context.ct.run_until_cancelled(context.peer.create_elicitation(from_json(form))).await?.ok()?;
    if filled.action == ElicitationAction::Accept { filled.content } else { None }
}
