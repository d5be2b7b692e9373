//! Reads a model's reply with status 200. A reply that failed, was cut short or was refused has that status too.

use serde_json::Value;

use super::stream;
use crate::agent::{RawAnswer, Usage, text, text_blocks};
use crate::base::text::clip;
use crate::config::Api;
use crate::net::Response;

/// No server's context is too small for a prompt of this many words.
const ALWAYS_FITS: u64 = 1000;

pub struct ModelReply {
    api: Api,
    json: Value,
}

impl ModelReply {
    pub fn parse(api: Api, response: &Response) -> Result<Self, String> {
        // A gateway may answer a request for a stream with the whole message.
        let json =
            if response.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream")) {
                stream::message(&String::from_utf8_lossy(&response.body))
            } else {
                serde_json::from_slice(&response.body)
                    .map_err(|error| format!("the server's reply is not JSON: {error}"))?
            };
        Ok(Self { api, json })
    }

    pub fn usage(&self) -> Usage {
        let counts = &self.json["usage"];
        match self.api {
            Api::Anthropic => Usage::of_anthropic(counts, &Value::Null),
            Api::Openai => Usage::read(counts, &["/prompt_tokens"], &["/completion_tokens"], &counts["cost"]),
        }
    }

    /// An error that came after the status had been sent: the status that it stands for, and its message.
    pub fn error(&self) -> Option<(u16, String)> {
        let places = [&self.json["error"], &self.json["choices"][0]["error"]];
        let error = places.into_iter().find(|error| !error.is_null())?;
        let status = match text(&error["type"]) {
            "rate_limit_error" => Some(429),
            "api_error" | "overloaded_error" | "timeout_error" => Some(500),
            _ => error["code"].as_u64().and_then(|code| code.try_into().ok()),
        };
        let message = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
        Some((status.unwrap_or(200), clip(&message, 500)))
    }

    pub fn answer_to(&self, prompt: &str) -> RawAnswer {
        // Ollama drops the part of a prompt that doesn't fit its context, and answers as if it had read it all. Zero
        // tokens means "not counted".
        let read = self.usage().input_tokens;
        let least = fewest_tokens(prompt);
        if least > ALWAYS_FITS && (1..least).contains(&read) {
            return Err(format!(
                "the model read only {read} tokens of a prompt that has at least {least}; \
                 give it a longer context (in Ollama, OLLAMA_CONTEXT_LENGTH), or choose another `model`"
            ));
        }
        let choice = &self.json["choices"][0];
        let (ending, content) = match self.api {
            Api::Anthropic => (&self.json["stop_reason"], &self.json["content"]),
            Api::Openai => (&choice["finish_reason"], &choice["message"]["content"]),
        };
        match (text(ending), text(&choice["message"]["refusal"])) {
            ("end_turn" | "stop" | "eos", "") => {
                Ok(content.as_str().map_or_else(|| text_blocks(content), String::from))
            }
            ("max_tokens" | "length", "") => {
                Err("the answer was cut off; raise `max_tokens` under [agent]".into())
            }
            ("", "") => Err("the server's reply holds no answer; check `api` and `url` under [agent]".into()),
            (other, "") => Err(format!("the model stopped with `{other}`")),
            (_, refusal) => Err(format!("the model refused: {refusal}")),
        }
    }
}

/// The fewest tokens that `prompt` can have: one or more for each word. Bytes would be a poor measure, since one
/// token can hold a whole line of spaces.
fn fewest_tokens(prompt: &str) -> u64 {
    let words = prompt.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| 1 + word.len() as u64 / 32).sum()
}
