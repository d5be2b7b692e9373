//! Claude Code.

use serde_json::Value;

use super::{Client, TurnState, tool_call, words};
use crate::agent::{ClientCommand, RawAnswer, Turn, Usage, text};
use crate::base::now_s;
use crate::confine::Login;

/// Without the flags in the second line, Claude Code runs the repository's hooks and MCP servers.
const ALWAYS: &str = "-p --output-format stream-json --verbose --no-session-persistence \
    --setting-sources user --strict-mcp-config";
const EDITING: &str =
    "--permission-mode acceptEdits --permission-prompts none --allowedTools Bash,Read,Edit,Write";
const ASKING: &str = "--permission-mode dontAsk --tools Read,Grep,Glob";
const KEY: &str = "ANTHROPIC_API_KEY";
/// With any of these variables, Claude Code leaves the login file alone.
const OTHER_LOGINS: [&str; 3] = [KEY, "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
/// Claude Code renews a login that has less than this time left.
const RENEWS_WITHIN_SECONDS: i64 = 5 * 60;
const VARIABLES: [&str; 8] = [
    KEY,
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_MODEL",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_MAX_RETRIES",
    "DISABLE_AUTOUPDATER=1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
];

pub struct Claude;

impl Client for Claude {
    const PROGRAM: &str = "claude";
    const PACKAGE: &str = "@anthropic-ai/claude-code";

    fn client_command(turn: &Turn<'_>) -> ClientCommand {
        let tools = if turn.request.edits { EDITING } else { ASKING };
        let mut argv = words(tools.split(' ').chain(ALWAYS.split(' ')));
        argv.extend(
            tool_schema(turn).into_iter().flat_map(|schema| ["--json-schema".into(), schema.to_string()]),
        );
        // The user's `.claude.json` is not passed on, since it holds the settings of MCP servers and the history of
        // every project.
        let login = Login::default()
            .folder(".claude", "CLAUDE_CONFIG_DIR", "", &[".credentials.json"], &["settings.json"])
            .fresh(".claude.json");
        let stdin = turn.prompt(tool_schema(turn).is_some());
        ClientCommand { argv, stdin, env: words(VARIABLES), login, ..ClientCommand::default() }
    }

    fn read_event(turn: &Turn<'_>, event: &Value, state: &mut TurnState) -> Option<String> {
        match text(&event["type"]) {
            "assistant" => {
                let call = event["message"]["content"]
                    .as_array()?
                    .iter()
                    .find(|block| block["type"] == "tool_use")?;
                Some(tool_call(&call["name"], &call["input"]))
            }
            "system" if event["subtype"] == "api_retry" => {
                Some(format!("retry {} after status {}", event["attempt"], event["error_status"]))
            }
            "result" => {
                state.usage = Usage::of_anthropic(&event["usage"], &event["total_cost_usd"]);
                state.ending = Some(ending(turn, event));
                None
            }
            _ => None,
        }
    }

    fn is_due_for_renewal(login: &Login) -> bool {
        if OTHER_LOGINS.iter().any(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty())) {
            return false;
        }
        login.token_files().filter_map(|path| std::fs::read(path).ok()).any(|bytes| {
            // A file that doesn't parse may be in the middle of being rewritten.
            let Ok(stored) = serde_json::from_slice::<Value>(&bytes) else { return true };
            let expiry_ms = stored["claudeAiOauth"]["expiresAt"].as_i64();
            expiry_ms.is_some_and(|time| time / 1000 < now_s() + RENEWS_WITHIN_SECONDS)
        })
    }
}

/// The schema for `--json-schema`. Claude Code offers it to the model as a tool, whose input has to be an object.
fn tool_schema<'a>(turn: &'a Turn<'_>) -> Option<&'a Value> {
    turn.schema().filter(|schema| schema["type"] == "object")
}

/// Reads the `result` event. Its `subtype` says "success" for most failures too, so `is_error` decides.
fn ending(turn: &Turn<'_>, result: &Value) -> RawAnswer {
    if result["is_error"] != false {
        let errors = result["errors"].as_array().into_iter().flatten();
        let messages: Vec<_> =
            errors.chain([&result["result"]]).map(text).filter(|messages| !messages.is_empty()).collect();
        let kind = match (result["api_error_status"].as_u64(), text(&result["subtype"])) {
            (Some(status), _) => format!("HTTP {status}"),
            _ if result["stop_reason"] == "refusal" => "the model refused".into(),
            (None, "success") => "it failed".into(),
            (None, subtype) => subtype.into(),
        };
        return Err(format!("{kind}: {}", messages.join("; ")));
    }
    let mut denials = result["permission_denials"].as_array().into_iter().flatten();
    if let Some(denied) =
        denials.find(|denial| matches!(text(&denial["tool_name"]), "Edit" | "Write" | "NotebookEdit"))
    {
        return Err(format!(
            "its own permissions denied `{}`",
            tool_call(&denied["tool_name"], &denied["tool_input"])
        ));
    }
    match (tool_schema(turn), &result["structured_output"]) {
        (None, _) => Ok(text(&result["result"]).into()),
        (Some(_), Value::Null) => {
            Err("the model never gave its answer in the form that was asked for".into())
        }
        (Some(_), answer) => Ok(answer.to_string()),
    }
}
