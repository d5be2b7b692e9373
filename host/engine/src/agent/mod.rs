//! Gets a typed answer from an agent that needs nobody at the keyboard. A back end says which program to start and
//! how to read its output. The caller confines the program.

mod answer;
mod api;
mod clients;
mod command;
mod strict;

pub use answer::{MAX_ANSWER_BYTES, accept};
pub(crate) use clients::PROXIES;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::Result;
use crate::config::{Agent, Backend};
use crate::confine::Login;
use crate::journal::{AgentRequest, ResultType};

/// How many times an agent is asked in all, while its answers don't fit the schema.
const ATTEMPTS: usize = 3;

/// A program to start in the tree that the agent may see.
#[derive(Debug, Default)]
pub struct ClientCommand {
    pub argv: Vec<String>,
    /// How many words at the start of `argv` come from the project's config, and so may name files in the checkout.
    pub own_words: usize,
    pub stdin: String,
    /// Variables, written as in the `env` setting. That setting overrides them.
    pub env: Vec<String>,
    pub login: Login,
    /// A flag that takes a file, and what that file is to hold.
    pub attachment: Option<(&'static str, String)>,
}

pub struct Finished {
    /// `None` if the program was killed at its timeout.
    pub exit_code: Option<i32>,
    pub stderr: String,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Includes cached tokens.
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// Zero unless the back end reports a cost.
    pub dollars: f64,
}

/// What a back end needs from the run.
pub trait Launcher {
    /// Starts the program, confined, and waits for it to end.
    fn start(&self, client_command: ClientCommand, stdout: &mut dyn FnMut(&[u8])) -> Result<Finished>;

    fn is_confined(&self) -> bool;

    fn progress(&self, text: &str);

    /// Removes from `text` the values of the user's variables that the last program was given.
    fn redact(&self, text: String) -> String;
}

/// One attempt at a step.
struct Turn<'a> {
    agent: &'a Agent,
    request: &'a AgentRequest,
    launcher: &'a dyn Launcher,
}

/// The answer as the agent wrote it, or why there is none.
type RawAnswer = std::result::Result<String, String>;

/// Puts `request` to the agent, and asks again while the answer doesn't fit. The outer error is the host's. The
/// inner error is the agent's, for the stage to handle.
pub(crate) fn converse(
    backend: Backend,
    agent: &Agent,
    request: &AgentRequest,
    usage: &mut Usage,
    launcher: &dyn Launcher,
) -> Result<std::result::Result<Value, String>> {
    let ask = match backend {
        Backend::Command => command::ask,
        Backend::Claude => clients::ask::<clients::Claude>,
        Backend::Codex => clients::ask::<clients::Codex>,
        Backend::Pi => clients::ask::<clients::Pi>,
        Backend::Opencode => clients::ask::<clients::OpenCode>,
        Backend::Api => api::ask,
        Backend::Driver => return Ok(Err("the `driver` back end is answered with `agent submit`".into())),
    };
    let mut again = request.clone();
    let mut fault = String::new();
    for _ in 0..ATTEMPTS {
        let raw = ask(&Turn { agent, request: &again, launcher }, usage)?;
        match raw.map(|text| accept(request, &launcher.redact(text))) {
            Err(failure) => return Ok(Err(launcher.redact(failure))),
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

impl Turn<'_> {
    fn schema(&self) -> Option<&Value> {
        match self.request.result_type {
            ResultType::Json => self.request.schema.as_ref().map(|schema| schema.json()),
            ResultType::Text => None,
        }
    }

    /// The whole request as one text, for a model. `has_schema` says that the model is given the schema in another
    /// way.
    fn prompt(&self, has_schema: bool) -> String {
        let AgentRequest { prompt, context, result_type, schema, .. } = self.request;
        // A client may take a first `/`, `!` or `@` for a command of its own.
        let mut text = format!("Here is your step.\n\n{prompt}");
        if context.as_object().is_some_and(|context| !context.is_empty()) {
            text += &format!("\n\n# Values that go with it\n\n{context}");
        }
        match (result_type, schema) {
            (ResultType::Json, _) if has_schema => {}
            (ResultType::Json, None) => {
                text += "\n\n# Your answer\n\nYour last message is one JSON value, and nothing else."
            }
            (ResultType::Json, Some(schema)) => {
                text += "\n\n# Your answer\n\nYour last message is one JSON value that fits this schema, and nothing else.";
                text += &format!("\n\n{}", schema.json());
            }
            (ResultType::Text, _) => {}
        }
        text
    }
}

impl Usage {
    pub fn add(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.dollars += more.dollars;
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The sums of the counts at these JSON pointers.
    fn read(counts: &Value, input: &[&str], output: &[&str], dollars: &Value) -> Self {
        let sum = |pointers: &[&str]| {
            pointers
                .iter()
                .filter_map(|pointer| counts.pointer(pointer)?.as_u64())
                .fold(0, u64::saturating_add)
        };
        Self {
            input_tokens: sum(input),
            output_tokens: sum(output),
            dollars: dollars.as_f64().unwrap_or(0.0).max(0.0),
        }
    }

    fn of_anthropic(usage: &Value, dollars: &Value) -> Self {
        let input = ["/input_tokens", "/cache_creation_input_tokens", "/cache_read_input_tokens"];
        Self::read(usage, &input, &["/output_tokens"], dollars)
    }
}

impl Finished {
    /// Why the program failed, with the end of its output. `None` if it succeeded.
    fn failure(&self, stdout: &str) -> Option<String> {
        let how = match self.exit_code {
            Some(0) => return None,
            Some(code) => format!("it exited with status {code}"),
            None => "it was killed at the `timeout` under [agent]".into(),
        };
        let raw = if self.stderr.trim().is_empty() { stdout } else { &self.stderr }.trim();
        let end = &raw[raw.ceil_char_boundary(raw.len().saturating_sub(1000))..];
        Some(if end.is_empty() { how } else { format!("{how}: {end}") })
    }
}

/// A JSON string's text. Empty for any other value.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text blocks of a message's content, joined.
fn text_blocks(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
    blocks.map(|block| text(&block["text"])).collect()
}
