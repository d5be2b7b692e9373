//! Getting a typed answer from an agent that needs nobody at the keyboard. A back end says which
//! program to start and how to read it; the caller confines it.

mod answer;
mod command;

pub use answer::{MAX_ANSWER_BYTES, accept};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::Result;
use crate::config::{Agent, Backend};
use crate::journal::AgentRequest;

/// How often an answer that doesn't fit is sent back with its fault, in all.
const ATTEMPTS: usize = 3;

/// A program to start in the tree that the agent may see.
#[derive(Debug, Default)]
pub struct Invocation {
    pub argv: Vec<String>,
    pub stdin: String,
    /// More files that it needs to read, in the form of `files`.
    pub files: Vec<String>,
}

pub struct Finished {
    /// `None` if it was killed at its timeout.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Where the back end says.
    pub dollars: f64,
}

/// Starts an invocation, confined, and waits for it.
pub type Launcher<'a> = dyn FnMut(Invocation) -> Result<Finished> + 'a;

trait Headless {
    /// The answer as the agent wrote it, or why there is none.
    fn ask(
        &self,
        request: &AgentRequest,
        usage: &mut Usage,
        launch: &mut Launcher<'_>,
    ) -> Result<std::result::Result<String, String>>;
}

/// The outer error is the host's. The inner one is the agent's, for the stage to handle.
pub fn converse(
    backend: Backend,
    agent: &Agent,
    request: &AgentRequest,
    usage: &mut Usage,
    launch: &mut Launcher<'_>,
) -> Result<std::result::Result<Value, String>> {
    let headless: &dyn Headless = match backend {
        Backend::Command => &command::Command(agent),
        Backend::Driver => return Ok(Err("the `driver` back end is answered with `agent submit`".into())),
    };
    let mut again = request.clone();
    let mut fault = String::new();
    for _ in 0..ATTEMPTS {
        match headless.ask(&again, usage, launch)?.map(|text| accept(request, &text)) {
            Err(failure) => return Ok(Err(failure)),
            Ok(Ok(answer)) => return Ok(Ok(answer)),
            Ok(Err(why)) => fault = why,
        }
        again.prompt = format!(
            "{}\n\nYour last answer was refused: {fault}\nAny edits that you made are still in place. Answer again.",
            request.prompt
        );
    }
    Ok(Err(format!("its answer was refused {ATTEMPTS} times: {fault}")))
}

impl Usage {
    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.dollars += more.dollars;
    }
}

impl Finished {
    /// Why it didn't end well, with the last thing that it said.
    fn failure(&self) -> Option<String> {
        let how = match self.exit_code {
            Some(0) => return None,
            Some(code) => format!("it exited with status {code}"),
            None => "it was killed at the `timeout` under [agent]".into(),
        };
        let said = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr }.trim();
        let end = &said[said.ceil_char_boundary(said.len().saturating_sub(1000))..];
        Some(if end.is_empty() { how } else { format!("{how}: {end}") })
    }
}
