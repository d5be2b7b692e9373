//! Codex. It loads a repository's config and hooks only where the user trusted that folder.

use serde_json::Value;

use super::{Client, TurnState, words};
use crate::agent::{ClientCommand, Turn, Usage, strict, text};
use crate::confine::Login;

const ALWAYS: &str = r#"exec --json --ephemeral --skip-git-repo-check -c approval_policy="never" --sandbox"#;

pub struct Codex;

impl Client for Codex {
    const PROGRAM: &str = "codex";
    const PACKAGE: &str = "@openai/codex";

    fn client_command(turn: &Turn<'_>) -> ClientCommand {
        let sandbox = match (turn.launcher.is_confined(), turn.request.edits) {
            // Codex's own sandbox can't start inside ours.
            (true, _) => "danger-full-access",
            (false, true) => "workspace-write",
            (false, false) => "read-only",
        };
        let schema = turn.schema().and_then(strict::portable);
        ClientCommand {
            argv: words(ALWAYS.split(' ').chain([sandbox])),
            stdin: turn.prompt(false),
            env: words(["CODEX_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"]),
            login: Login::default().folder(".codex", "CODEX_HOME", "", &["auth.json"], &["config.toml"]),
            attachment: schema.map(|schema| ("--output-schema", schema.to_string())),
            ..ClientCommand::default()
        }
    }

    fn read_event(turn: &Turn<'_>, event: &Value, state: &mut TurnState) -> Option<String> {
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            // A warning or a retry.
            ("error", _) => return Some(text(&event["message"]).into()),
            ("item.completed", "agent_message") => state.draft = text(&item["text"]).into(),
            (_, "command_execution" | "file_change") => {
                // Text that more work follows was not the answer.
                state.draft.clear();
                return item["command"].as_str().or(item["changes"][0]["path"].as_str()).map(String::from);
            }
            ("turn.completed", _) => {
                state.usage =
                    Usage::read(&event["usage"], &["/input_tokens"], &["/output_tokens"], &Value::Null);
                let answer = std::mem::take(&mut state.draft);
                state.ending = Some(Ok(match turn.schema() {
                    Some(schema) if strict::portable(schema).is_some() => strict::restore(schema, answer),
                    _ => answer,
                }));
            }
            ("turn.failed", _) => state.ending = Some(Err(text(&event["error"]["message"]).into())),
            _ => {}
        }
        None
    }
}
