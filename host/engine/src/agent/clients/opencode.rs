//! OpenCode.

use serde_json::Value;

use super::{Client, PROVIDER_KEYS, TurnState, tool_call, words};
use crate::agent::{ClientCommand, Turn, Usage, text};
use crate::confine::Login;

/// Given a title, OpenCode makes no second call to a model to get one.
const ALWAYS: &str = "run --pure --format json --title stagekeep";
const VARIABLES: [&str; 5] = [
    // Even with `--pure`, OpenCode would start the MCP servers in the repository's `opencode.json`.
    "OPENCODE_DISABLE_PROJECT_CONFIG=1",
    "OPENCODE_DISABLE_AUTOUPDATE=1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
    "OPENCODE_CONFIG_CONTENT",
    "OPENCODE_API_KEY",
];
const ASKING: &str = r#"OPENCODE_PERMISSION={"edit":"deny","bash":"deny","webfetch":"deny"}"#;
/// OpenCode would ask before it leaves the project's folder. Nobody is there to answer, and a refusal ends its turn.
const EDITING_CONFINED: &str = r#"OPENCODE_PERMISSION={"external_directory":"allow"}"#;

pub struct OpenCode;

impl Client for OpenCode {
    const PROGRAM: &str = "opencode";
    const PACKAGE: &str = "opencode-ai";

    fn client_command(turn: &Turn<'_>) -> ClientCommand {
        let permissions = if turn.request.edits {
            turn.launcher.is_confined().then_some(EDITING_CONFINED)
        } else {
            Some(ASKING)
        };
        let mut login = Login::default()
            .folder(".local/share/opencode", "XDG_DATA_HOME", "opencode", &["auth.json"], &[])
            .folder(
                ".config/opencode",
                "XDG_CONFIG_HOME",
                "opencode",
                &[],
                &["opencode.json", "opencode.jsonc"],
            )
            .fresh(".opencode");
        // OpenCode has a second loader for plugins, which ignores both `--pure` and
        // `OPENCODE_DISABLE_PROJECT_CONFIG`.
        login.hidden = &[".opencode", "opencode.json", "opencode.jsonc"];
        ClientCommand {
            argv: words(ALWAYS.split(' ')),
            stdin: turn.prompt(false),
            env: words(PROVIDER_KEYS.into_iter().chain(VARIABLES).chain(permissions)),
            login,
            ..ClientCommand::default()
        }
    }

    fn read_event(_: &Turn<'_>, event: &Value, state: &mut TurnState) -> Option<String> {
        let part = &event["part"];
        match text(&event["type"]) {
            "tool_use" => return Some(tool_call(&part["tool"], &part["state"]["input"])),
            "text" => state.draft += text(&part["text"]),
            "step_finish" => {
                let (input, output) = (["/input", "/cache/read", "/cache/write"], ["/output", "/reasoning"]);
                state.usage.add(Usage::read(&part["tokens"], &input, &output, &part["cost"]));
                let draft = std::mem::take(&mut state.draft);
                match text(&part["reason"]) {
                    _ if matches!(state.ending, Some(Err(_))) => {}
                    "tool-calls" => state.ending = None,
                    "stop" => state.ending = Some(Ok(draft)),
                    reason => state.ending = Some(Err(format!("the model stopped with `{reason}`"))),
                }
            }
            "error" => {
                let (name, data) = (text(&event["error"]["name"]), &event["error"]["data"]);
                let kind = data["statusCode"].as_u64().map_or(name.into(), |status| format!("HTTP {status}"));
                state.ending = Some(Err(format!("{kind}: {}", text(&data["message"]))));
            }
            _ => {}
        }
        None
    }
}
