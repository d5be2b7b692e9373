//! Pi.

use serde_json::Value;

use super::{Client, PROVIDER_KEYS, TurnState, tool_call, words};
use crate::agent::{ClientCommand, Turn, Usage, text, text_blocks};
use crate::confine::Login;

/// Extensions are code, and unless Pi is offline it installs the packages that a repository lists.
const ALWAYS: &str = "-p --mode json --no-session --no-extensions --no-prompt-templates --offline";

pub struct Pi;

impl Client for Pi {
    const PROGRAM: &str = "pi";
    const PACKAGE: &str = "@earendil-works/pi-coding-agent";

    fn client_command(turn: &Turn<'_>) -> ClientCommand {
        let tools = if turn.request.edits { Vec::new() } else { vec!["--tools", "read,grep,find,ls"] };
        let settings = ["settings.json", "models.json", "bin"];
        ClientCommand {
            argv: words(ALWAYS.split(' ').chain(tools)),
            stdin: turn.prompt(false),
            env: words(PROVIDER_KEYS.into_iter().chain(["PI_TELEMETRY=0"])),
            login: Login::default().folder(".pi/agent", "PI_CODING_AGENT_DIR", "", &["auth.json"], &settings),
            ..ClientCommand::default()
        }
    }

    fn read_event(_: &Turn<'_>, event: &Value, state: &mut TurnState) -> Option<String> {
        let message = &event["message"];
        match text(&event["type"]) {
            "tool_execution_start" => Some(tool_call(&event["toolName"], &event["args"])),
            "auto_retry_start" => Some(format!("retrying after {}", text(&event["errorMessage"]))),
            "message_end" if message["role"] == "assistant" => {
                let usage = &message["usage"];
                let input = ["/input", "/cacheRead", "/cacheWrite"];
                state.usage.add(Usage::read(usage, &input, &["/output"], &usage["cost"]["total"]));
                state.ending = match (text(&message["stopReason"]), text(&message["errorMessage"])) {
                    ("toolUse", _) => None,
                    ("stop", _) => Some(Ok(text_blocks(&message["content"]))),
                    (reason, "") => Some(Err(format!("the model stopped with `{reason}`"))),
                    (_, error) => Some(Err(error.into())),
                };
                None
            }
            _ => None,
        }
    }
}
