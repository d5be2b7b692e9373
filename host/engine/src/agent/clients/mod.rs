//! The coding agents' own programs. Each prints one JSON event a line, and most exit 0 on a failure, so
//! an answer counts only where the events say that the turn ended well.

mod claude;
mod codex;
mod opencode;
mod pi;
mod renewal;
mod settings;

pub use claude::Claude;
pub use codex::Codex;
pub use opencode::OpenCode;
pub use pi::Pi;
use serde_json::Value;

use super::{ClientCommand, MAX_ANSWER_BYTES, RawAnswer, Turn, Usage, text};
use crate::base::{Error, Result};
use crate::confine::Login;
use crate::process::Child;

/// A longer event is dropped. Only a tool's output gets that long.
const MAX_EVENT_BYTES: usize = 4 * MAX_ANSWER_BYTES;
pub const PROXIES: [&str; 6] =
    ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"];
/// The keys that are passed to clients that work with any provider. The `env` setting adds others.
const PROVIDER_KEYS: [&str; 4] =
    ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"];

pub(super) trait Client {
    const PROGRAM: &str;
    const PACKAGE: &str;

    /// How to start the client. `argv` has only the arguments after the program's name.
    fn client_command(turn: &Turn<'_>) -> ClientCommand;

    /// Updates `state` from one event, and gives a progress line that says what the agent is doing.
    fn read_event(turn: &Turn<'_>, event: &Value, state: &mut TurnState) -> Option<String>;

    /// Whether the program would renew this login as it starts.
    fn is_due_for_renewal(_: &Login) -> bool {
        false
    }
}

/// What a client's events have said so far.
#[derive(Default)]
pub(super) struct TurnState {
    /// The agent's latest text, which more work and more text may follow.
    draft: String,
    /// Set once the events say how the turn ended.
    ending: Option<RawAnswer>,
    usage: Usage,
}

pub(super) fn ask<C: Client>(turn: &Turn<'_>, usage: &mut Usage) -> Result<RawAnswer> {
    let program = turn.agent.command.clone().filter(|words| !words.is_empty());
    if program.is_none() && Child::find(C::PROGRAM).is_none() {
        return Err(Error::input(format!("`{}` is not on PATH", C::PROGRAM)).hint(format!(
            "install it with `npm install --global {}`, or set `command` under [agent]",
            C::PACKAGE
        )));
    }
    let mut client_command = C::client_command(turn);
    let program = program.unwrap_or(vec![C::PROGRAM.into()]);
    client_command.own_words = program.len();
    client_command.argv.splice(0..0, program);
    client_command.argv.extend(turn.agent.model.iter().flat_map(|model| ["--model".into(), model.clone()]));
    client_command.argv.extend(turn.agent.args.iter().flatten().cloned());
    client_command.env.extend(words(PROXIES));
    client_command.login.copy_settings(settings::filtered)?;
    let _renewal_lock =
        renewal::wait_for_turn(C::PROGRAM, turn.launcher, || C::is_due_for_renewal(&client_command.login))?;

    let mut state = TurnState::default();
    let mut line = Vec::new();
    let mut take = |bytes: &[u8]| {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            line.extend(piece.iter().take(MAX_EVENT_BYTES - line.len()));
            if piece.ends_with(b"\n") {
                let event = serde_json::from_slice(&std::mem::take(&mut line)).ok();
                if let Some(activity) = event.and_then(|event| C::read_event(turn, &event, &mut state)) {
                    turn.launcher.progress(&activity);
                }
            }
        }
    };
    let finished = turn.launcher.start(client_command, &mut take)?;
    take(b"\n");
    usage.add(state.usage);
    let raw = match (state.ending, finished.failure("")) {
        (Some(Err(why)), _) if finished.exit_code.is_some() => Err(why),
        (_, Some(failure)) => Err(failure),
        (Some(Ok(answer)), None) if !answer.trim().is_empty() => Ok(answer),
        (_, None) => Err("it ended with no answer, as it does when the model refuses".into()),
    };
    Ok(raw.map_err(|why| format!("{}: {why}", C::PROGRAM)))
}

fn words<'a>(all: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    all.into_iter().map(String::from).collect()
}

/// A tool's name, and its most informative argument.
fn tool_call(name: &Value, arguments: &Value) -> String {
    let main_argument = ["command", "file_path", "filePath", "path", "pattern"]
        .iter()
        .find_map(|key| arguments[key].as_str());
    format!("{} {}", text(name), main_argument.unwrap_or_default())
}
