//! The contract's `commands`, `agent` and `operator` interfaces.

use std::fmt;

use serde_json::Value;

use super::Guest;
use super::bindings::stagekeep::stage::types::Error;
use super::bindings::stagekeep::stage::{agent, commands, operator};
use super::repo::Answer;
use crate::base::{self, ErrorKind, lock};
use crate::effects::{Refused, Session};
use crate::journal::{AgentRequest, ResultType};
use crate::policy::{AgentRight, Capability, Name, Schema};
use crate::view::View;

const MAX_PROMPT_BYTES: usize = 4 << 20;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_QUESTION_BYTES: usize = 16 << 10;

/// Traps that end a call for reasons of the host's.
#[derive(Debug)]
pub enum Unwind {
    /// The stage wants an effect and was started with no journal, so it has to start again with one.
    NeedsJournal,
    Stop(base::Error),
}

impl fmt::Display for Unwind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl std::error::Error for Unwind {}

impl Guest {
    /// `needs` is checked even with no journal, so that a stage that is only denied leaves no run behind.
    pub(super) fn effect<T>(
        &mut self,
        needs: Option<Capability<'_>>,
        call: impl FnOnce(&mut Session, &mut View) -> Result<T, Refused>,
    ) -> Answer<T> {
        let result = match &mut self.session {
            Some(session) => call(session, &mut lock(&self.shared_view)),
            None => {
                let stage = &self.stage;
                let never = || {
                    base::Error::new(
                        ErrorKind::Denied,
                        format!("stage `{}` is `per-file`, so it may have no effects", stage.name),
                    )
                };
                let allowed = needs
                    .map_or(Ok(()), |capability| stage.access.require(capability, &stage.name, stage.origin));
                match allowed.err().or(stage.program.is_per_file().then(never)) {
                    None => return Err(Unwind::NeedsJournal.into()),
                    denial => self.denial = self.denial.take().or(denial),
                }
                Err(Refused::Denied)
            }
        };
        Ok(Err(match result {
            Ok(value) => return Ok(Ok(value)),
            Err(Refused::Denied) => Error::Denied("that is outside this stage's grant".into()),
            Err(Refused::Invalid(why)) => Error::Invalid(why),
            Err(Refused::Failed(why)) => Error::Failed(why),
            Err(Refused::Breach(breach)) => return Err(breach.into()),
            Err(Refused::Stop(error)) => return Err(Unwind::Stop(error).into()),
        }))
    }

    fn put_to_agent(&mut self, request: agent::Request, edits: bool) -> Answer<String> {
        let right = if edits { AgentRight::Edit } else { AgentRight::Ask };
        self.effect(Some(Capability::Agent(right)), |session, view| {
            let request = parse_request(session, request, edits).map_err(Refused::Invalid)?;
            Ok(session.ask_agent(view, request)?.to_string())
        })
    }
}

fn parse_request(session: &Session, request: agent::Request, edits: bool) -> Result<AgentRequest, String> {
    let agent::Request { name, prompt, context, result_type, schema } = request;
    if prompt.len() + context.len() > MAX_PROMPT_BYTES
        || schema.as_ref().is_some_and(|schema| schema.len() > MAX_SCHEMA_BYTES)
    {
        return Err("a prompt and its context have at most 4 MiB, and a schema 64 KiB".into());
    }
    if prompt.trim().is_empty() {
        return Err("the prompt is empty".into());
    }
    let context = base::json::parse(&context)
        .ok()
        .filter(Value::is_object)
        .ok_or("the context is not a JSON object")?;
    let schema = schema
        .map(|text| serde_json::from_str::<Schema>(&text).map_err(|error| format!("bad schema: {error}")))
        .transpose()?;
    schema.as_ref().map(Schema::validator).transpose()?;
    Ok(AgentRequest {
        run: lock(&session.effects).journal.header.id.clone(),
        step: name.map_or_else(|| Ok(session.step.clone()), |name| Name::parse(&name))?,
        stage: session.stage.name.clone(),
        prompt,
        context,
        result_type: if result_type == agent::ResultType::Json { ResultType::Json } else { ResultType::Text },
        schema,
        edits,
    })
}

impl commands::Host for Guest {
    fn names(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.session.as_ref().map(Session::command_names).unwrap_or_default())
    }

    fn run(&mut self, name: String, args: Vec<String>) -> Answer<commands::Ran> {
        let transcript = self.transcript.clone();
        self.effect(Some(Capability::Command(&name)), |session, view| {
            let ran = session.run_command(view, &name, &args)?;
            ran.hints.iter().for_each(|hint| transcript.add_hint(hint));
            Ok(commands::Ran { exit_code: ran.exit_code, output: ran.output })
        })
    }
}

impl agent::Host for Guest {
    fn ask(&mut self, request: agent::Request) -> Answer<String> {
        self.put_to_agent(request, false)
    }

    fn edit(&mut self, request: agent::Request) -> Answer<String> {
        self.put_to_agent(request, true)
    }

    fn may_edit(&mut self) -> wasmtime::Result<bool> {
        Ok(self.stage.access.has(Capability::Agent(AgentRight::Edit)))
    }
}

impl operator::Host for Guest {
    fn ask(&mut self, question: String, options: Vec<String>) -> Answer<String> {
        if question.trim().is_empty()
            || question.len() + options.iter().map(|option| option.len() + 64).sum::<usize>()
                > MAX_QUESTION_BYTES
        {
            return Ok(Err(Error::Invalid(
                "a question is not empty, and has at most 16 KiB with its options".into(),
            )));
        }
        self.effect(None, |session, view| session.ask_person(view, question, options))
    }
}
