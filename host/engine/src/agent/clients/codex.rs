//! Codex. It loads a repository's config and hooks only where the user trusted that folder.

use serde_json::Value;

use super::{Client, Heard, words};
use crate::agent::{Invocation, Turn, Usage, strict, text};
use crate::confine::Login;

const ALWAYS: &str = r#"exec --json --ephemeral --skip-git-repo-check -c approval_policy="never" --sandbox"#;

pub struct Codex;

impl Client for Codex {
    const PROGRAM: &str = "codex";
    const PACKAGE: &str = "@openai/codex";

    fn invocation(turn: &Turn<'_>) -> Invocation {
        let sandbox = match (turn.launcher.is_confined(), turn.request.edits) {
            // Its own sandbox can't start inside ours.
            (true, _) => "danger-full-access",
            (false, true) => "workspace-write",
            (false, false) => "read-only",
        };
        let schema = turn.schema().and_then(strict::portable);
        Invocation {
            argv: words(ALWAYS.split(' ').chain([sandbox])),
            stdin: turn.prompt(false),
            env: words(["CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"]),
            login: Login::default().folder(".codex", "CODEX_HOME", "", &["auth.json"], &["config.toml"]),
            attachment: schema.map(|schema| ("--output-schema", schema.to_string())),
            ..Invocation::default()
        }
    }

    fn hear(turn: &Turn<'_>, event: &Value, heard: &mut Heard) -> Option<String> {
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            // A warning or a retry.
            ("error", _) => return Some(text(&event["message"]).into()),
            ("item.completed", "agent_message") => heard.draft = text(&item["text"]).into(),
            (_, "command_execution" | "file_change") => {
                // What it said before more work was not its answer.
                heard.draft.clear();
                return item["command"].as_str().or(item["changes"][0]["path"].as_str()).map(String::from);
            }
            ("turn.completed", _) => {
                heard.usage =
                    Usage::read(&event["usage"], &["/input_tokens"], &["/output_tokens"], &Value::Null);
                let answer = std::mem::take(&mut heard.draft);
                let sent = turn.schema().filter(|schema| strict::portable(schema).is_some());
                heard.ending =
                    Some(Ok(sent.into_iter().fold(answer, |answer, schema| strict::restore(schema, answer))));
            }
            ("turn.failed", _) => heard.ending = Some(Err(text(&event["error"]["message"]).into())),
            _ => {}
        }
        None
    }
}
