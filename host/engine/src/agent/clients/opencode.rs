//! OpenCode.

use serde_json::Value;

use super::{Client, Heard, PROVIDER_KEYS, tool_call, words};
use crate::agent::{Invocation, Turn, Usage, text};
use crate::confine::Login;

/// With a title, it makes no second call to a model for one.
const ALWAYS: &str = "run --pure --format json --title stagekeep";
const VARIABLES: [&str; 5] = [
    // Even with `--pure`, it would start the MCP servers in the repository's `opencode.json`.
    "OPENCODE_DISABLE_PROJECT_CONFIG=1",
    "OPENCODE_DISABLE_AUTOUPDATE=1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
    "OPENCODE_CONFIG_CONTENT",
    "OPENCODE_API_KEY",
];
const ASKING: &str = r#"OPENCODE_PERMISSION={"edit":"deny","bash":"deny","webfetch":"deny"}"#;
/// Nobody is there to be asked, and a question that is refused ends its turn.
const EDITING_CONFINED: &str = r#"OPENCODE_PERMISSION={"external_directory":"allow"}"#;

pub struct OpenCode;

impl Client for OpenCode {
    const PROGRAM: &str = "opencode";
    const PACKAGE: &str = "opencode-ai";

    fn invocation(turn: &Turn<'_>) -> Invocation {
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
        // It has a second loader for plugins, which heeds neither the flag nor the variable.
        login.hidden = &[".opencode", "opencode.json", "opencode.jsonc"];
        Invocation {
            argv: words(ALWAYS.split(' ')),
            stdin: turn.prompt(false),
            env: words(PROVIDER_KEYS.into_iter().chain(VARIABLES).chain(permissions)),
            login,
            ..Invocation::default()
        }
    }

    fn hear(_: &Turn<'_>, event: &Value, heard: &mut Heard) -> Option<String> {
        let part = &event["part"];
        match text(&event["type"]) {
            "tool_use" => return Some(tool_call(&part["tool"], &part["state"]["input"])),
            "text" => heard.draft += text(&part["text"]),
            "step_finish" => {
                let (input, output) = (["/input", "/cache/read", "/cache/write"], ["/output", "/reasoning"]);
                heard.usage.add(Usage::read(&part["tokens"], &input, &output, &part["cost"]));
                let said = std::mem::take(&mut heard.draft);
                match text(&part["reason"]) {
                    _ if matches!(heard.ending, Some(Err(_))) => {}
                    "tool-calls" => heard.ending = None,
                    "stop" => heard.ending = Some(Ok(said)),
                    reason => heard.ending = Some(Err(format!("the model stopped with `{reason}`"))),
                }
            }
            "error" => {
                let (name, data) = (text(&event["error"]["name"]), &event["error"]["data"]);
                let kind = data["statusCode"].as_u64().map_or(name.into(), |status| format!("HTTP {status}"));
                heard.ending = Some(Err(format!("{kind}: {}", text(&data["message"]))));
            }
            _ => {}
        }
        None
    }
}
