//! One call to a model's HTTP API, from the host. The model has no tools, and sees only the prompt.

mod reply;
mod stream;

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::reply::ModelReply;
use super::{RawAnswer, Turn, Usage, strict};
use crate::base::{Error, ErrorKind, Result, interrupt};
use crate::config::Api;
use crate::net::Request;

const RETRIES: u32 = 5;
/// Anthropic's API requires a limit.
const ANTHROPIC_MAX_TOKENS: u32 = 16_000;
/// A stream wraps every few tokens in over a hundred bytes.
const MAX_STREAM_BYTES: u64 = 64 * bytesize::MIB;
/// A stream that is silent for this long has lost its connection.
const MAX_SILENCE: Duration = Duration::from_secs(10 * 60);

struct Call<'a> {
    turn: &'a Turn<'a>,
    api: Api,
    key: Option<String>,
    prompt: String,
    /// The schema for the server to enforce. The prompt has the schema too, since some servers ignore or refuse this
    /// one.
    schema: Option<Value>,
    /// The field for the token limit. OpenAI's newer models take only `max_completion_tokens`, which Ollama ignores.
    limit_field: &'static str,
}

/// Why one request gave no reply.
struct Failure {
    complaint: String,
    status: Option<u16>,
    may_retry: bool,
    asked_wait: Option<Duration>,
}

pub fn ask(turn: &Turn<'_>, usage: &mut Usage) -> Result<RawAnswer> {
    let agent = turn.agent;
    if turn.request.edits {
        let stage = &turn.request.stage;
        return Err(Error::input(format!(
            "stage `{stage}` has an agent edit, and the `api` back end can only be asked"
        ))
        .hint(format!("set another `backend` under [agent.{stage}]")));
    }
    let (Some(api), Some(_)) = (agent.api, &agent.model) else {
        return Err(Error::input("the `api` back end needs `api` and `model` under [agent]"));
    };
    let key = agent.key_variable().map(|name| {
        let key = std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        key.ok_or_else(|| Error::input(format!("`{name}` is not set, and the `api` back end needs its key")))
    });
    let mut call = Call {
        turn,
        api,
        key: key.transpose()?,
        prompt: turn.prompt(false),
        schema: turn.schema().and_then(strict::portable),
        limit_field: if agent.has_own_server() { "max_tokens" } else { "max_completion_tokens" },
    };

    let mut raw = call.send(usage)?.and_then(|reply| reply.answer_to(&call.prompt));
    if let (Some(schema), Some(_)) = (turn.schema(), &call.schema) {
        raw = raw.map(|answer| strict::restore(schema, answer));
    }
    let hide = |text: String| match &call.key {
        Some(key) if key.len() >= 8 => text.replace(key, "[key]"),
        _ => text,
    };
    Ok(raw.map(hide).map_err(hide))
}

impl Call<'_> {
    fn request(&self) -> Request {
        let agent = self.turn.agent;
        let base = agent.base_url().unwrap_or_default().trim_end_matches('/');
        let mut body = json!({"model": agent.model, "messages": [{"role": "user", "content": self.prompt}]});
        let mut request;
        match self.api {
            Api::Anthropic => {
                // Networks drop a connection that stays idle while a long answer is written.
                body["stream"] = true.into();
                body["max_tokens"] = agent.max_tokens.unwrap_or(ANTHROPIC_MAX_TOKENS).into();
                if let Some(schema) = &self.schema {
                    body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
                }
                request = Request::new("POST", format!("{}/v1/messages", base.trim_end_matches("/v1")))
                    .header("anthropic-version", "2023-06-01");
                request.max_body = MAX_STREAM_BYTES;
                request.max_silence = Some(MAX_SILENCE);
                if let Some(key) = &self.key {
                    request = request.header("x-api-key", key);
                }
            }
            Api::Openai => {
                if let Some(most) = agent.max_tokens {
                    body[self.limit_field] = most.into();
                }
                if let Some(schema) = &self.schema {
                    let format = json!({"name": "answer", "strict": true, "schema": schema});
                    body["response_format"] = json!({"type": "json_schema", "json_schema": format});
                }
                request = Request::new("POST", format!("{base}/chat/completions"));
                if let Some(key) = &self.key {
                    request = request.header("authorization", format!("Bearer {key}"));
                }
            }
        }
        request.json(&body)
    }

    fn send(&mut self, usage: &mut Usage) -> Result<std::result::Result<ModelReply, String>> {
        let started = Instant::now();
        let timeout = self.turn.agent.permissions().timeout;
        let time_left = || timeout.saturating_sub(started.elapsed());
        let mut retries = 0;
        loop {
            let failure = match self.send_once(time_left(), usage)? {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failure) => failure,
            };
            let Failure { complaint, status, may_retry, asked_wait } = failure;
            if !may_retry {
                if matches!(status, Some(400 | 422)) && self.simplify(&complaint) {
                    continue;
                }
                return Ok(Err(complaint));
            }
            if retries == RETRIES {
                return Ok(Err(format!("{complaint} (after {RETRIES} retries)")));
            }
            let backoff = Duration::from_millis(500 << retries).mul_f64(rand::random_range(0.75..1.0));
            let wait = asked_wait.unwrap_or(backoff);
            if wait >= time_left() {
                return Ok(Err(format!(
                    "{complaint}; a retry in {} s would be past the `timeout` under [agent]",
                    wait.as_secs()
                )));
            }
            self.turn.launcher.progress(&format!("{complaint}; retrying in {} s", wait.as_secs()));
            interrupt::sleep(wait)?;
            retries += 1;
        }
    }

    fn send_once(
        &self,
        timeout: Duration,
        usage: &mut Usage,
    ) -> Result<std::result::Result<ModelReply, Failure>> {
        let without_status =
            |complaint, may_retry| Ok(Err(Failure { complaint, status: None, may_retry, asked_wait: None }));
        let response = match (Request { timeout, ..self.request() }).send() {
            Ok(response) => response,
            Err(error) if error.kind == ErrorKind::Failed => {
                return without_status(error.message.clone(), true);
            }
            Err(error) => return Err(error),
        };
        let (status, message) = if response.is_success() {
            let reply = match ModelReply::parse(self.api, &response) {
                Ok(reply) => reply,
                Err(complaint) => return without_status(complaint, false),
            };
            // A reply that ends in an error is billed too.
            usage.add(reply.usage());
            let Some(error) = reply.error() else { return Ok(Ok(reply)) };
            error
        } else {
            (response.status, response.complaint())
        };
        let told = response.header("x-should-retry").and_then(|answer| answer.parse().ok());
        Ok(Err(Failure {
            complaint: format!("the server said {message}"),
            status: Some(status),
            may_retry: told.unwrap_or(matches!(status, 408 | 409 | 429 | 500..)),
            asked_wait: response.asked_wait(),
        }))
    }

    /// After a request was refused as bad, changes a part that servers differ on. `false` if there is nothing left
    /// to change.
    fn simplify(&mut self, complaint: &str) -> bool {
        if self.limit_field == "max_tokens" && complaint.contains("max_completion_tokens") {
            self.limit_field = "max_completion_tokens";
            return true;
        }
        self.schema.take().is_some()
    }
}
