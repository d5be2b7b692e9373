//! The project's own program: the request as JSON on stdin, and the answer on stdout.

use super::{ClientCommand, MAX_ANSWER_BYTES, RawAnswer, Turn, Usage};
use crate::base::{Error, Result};
use crate::process::Tail;

pub fn ask(turn: &Turn<'_>, _: &mut Usage) -> Result<RawAnswer> {
    let argv = turn.agent.command.clone().ok_or_else(|| {
        Error::input("the `command` back end has no program")
            .hint(r#"set `backend = "command"` and `command = ["./program"]` under [agent]"#)
    })?;
    let stdin = serde_json::json!(turn.request).to_string() + "\n";
    let mut stdout = Tail::new(MAX_ANSWER_BYTES + 1);
    let client_command = ClientCommand { own_words: argv.len(), argv, stdin, ..ClientCommand::default() };
    let finished = turn.launcher.start(client_command, &mut |bytes| stdout.push(bytes))?;
    let stdout = turn.launcher.redact(stdout.text());
    Ok(finished.failure(&stdout).map_or(Ok(stdout), Err))
}
