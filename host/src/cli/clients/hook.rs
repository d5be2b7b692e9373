//! The protocol of a client's hook: reads the tool call from stdin, and makes the reply that the client understands.

use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Client;
use crate::base::{Error, Result};

/// Large, because a call that writes a file holds the file's whole text.
const MAX_BYTES: u64 = 64 * bytesize::MIB;
const PATCH_HEADS: [&str; 4] = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// What a tool call is about to do: the shell line that it runs, and the files that it edits.
#[derive(Default)]
pub struct Call {
    pub command: Option<String>,
    pub paths: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    cwd: PathBuf,
    tool_name: String,
    tool_input: Value,
}

pub fn read_call() -> Result<Call> {
    let event: Event = serde_json::from_reader(std::io::BufReader::new(std::io::stdin().take(MAX_BYTES)))
        .map_err(|error| Error::input(format!("stdin is not a tool call: {error}")))?;
    let text = |keys: &[&str]| keys.iter().find_map(|key| event.tool_input[key].as_str());
    let script = text(&["command", "cmd", "patchText", "patch", "input"]);
    let patched = script
        .into_iter()
        .flat_map(str::lines)
        .filter_map(|line| PATCH_HEADS.iter().find_map(|head| line.trim().strip_prefix(head)));
    let named = text(&["file_path", "filePath", "path", "notebook_path"]).into_iter().chain(patched);
    let folder = event.cwd.join(text(&["workdir"]).unwrap_or_default());
    let home = |path: &str| Some(std::env::home_dir()?.join(path.strip_prefix("~/")?));
    let call = Call {
        command: if event.tool_name.contains("patch") { None } else { script.map(String::from) },
        paths: named.map(|path| home(path).unwrap_or_else(|| folder.join(path))).collect(),
    };
    // Claude Code's `Monitor` either runs a command or listens to a WebSocket, which no rule is about.
    let only_listens = event.tool_name == "Monitor" && event.tool_input["ws"].is_object();
    if call.command.is_none() && call.paths.is_empty() && !only_listens {
        return Err(Error::input(format!("cannot tell what the call to `{}` would do", event.tool_name)));
    }
    Ok(call)
}

/// The reply that has the client ask the person about a call. An error refuses the call. `has_own_rule` says that one
/// of the client's own permission rules will ask anyway.
pub fn ask(client: Client, reason: &str, has_own_rule: bool) -> Result<Option<Value>> {
    match client {
        Client::Claude | Client::Pi => Ok(Some(json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": "ask",
            "permissionDecisionReason": reason,
        }}))),
        // In Codex and OpenCode a hook can refuse a call, but can't ask about it.
        Client::Codex | Client::Opencode if has_own_rule => Ok(None),
        Client::Codex | Client::Opencode => Err(Error::input(format!("this is for the person to do: {reason}"))
            .hint("a stagekeep command that stands alone, with no `-C` and with `--until=merge` or `--goal` first, is put to them")),
    }
}
