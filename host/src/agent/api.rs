//! One call to a model's HTTP API, from the host. The model has no tools, and sees only the prompt.

use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

use super::{Said, Turn, Usage, strict, text, text_blocks};
use crate::base::{Error, ErrorKind, Result, interrupt};
use crate::config::Api;
use crate::net::{Request, Response};

const RETRIES: u32 = 5;
/// Anthropic's API requires a limit.
const ANTHROPIC_MAX_TOKENS: u32 = 16_000;

pub fn ask(turn: &Turn<'_>, usage: &mut Usage) -> Result<Said> {
    let agent = turn.agent;
    if turn.request.edits {
        let stage = &turn.request.stage;
        return Err(Error::input(format!(
            "stage `{stage}` has an agent edit, and the `api` back end can only be asked"
        ))
        .hint(format!("set another `backend` under [agent.{stage}]")));
    }
    let (Some(api), Some(model)) = (agent.api, &agent.model) else {
        return Err(Error::input("the `api` back end needs `api` and `model` under [agent]"));
    };
    let key = agent.key_variable().map(|name| {
        let key = std::env::var(name).ok().map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        key.ok_or_else(|| Error::input(format!("`{name}` is not set, and the `api` back end needs its key")))
    });
    let key = key.transpose()?;

    // The schema is in the prompt too, since some servers ignore the field for it.
    let schema = turn.schema().and_then(strict::portable);
    let mut body = json!({"model": model, "messages": [{"role": "user", "content": turn.prompt(false)}]});
    let base = agent.base_url().unwrap_or_default().trim_end_matches('/');
    let request = match api {
        Api::Anthropic => {
            body["max_tokens"] = agent.max_tokens.unwrap_or(ANTHROPIC_MAX_TOKENS).into();
            if let Some(schema) = &schema {
                body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
            }
            let request = Request::new("POST", format!("{}/v1/messages", base.trim_end_matches("/v1")));
            key.iter().fold(request.header("anthropic-version", "2023-06-01"), |request, key| {
                request.header("x-api-key", key)
            })
        }
        Api::Openai => {
            if let Some(most) = agent.max_tokens {
                body["max_completion_tokens"] = most.into();
            }
            if let Some(schema) = &schema {
                let format = json!({"name": "answer", "strict": true, "schema": schema});
                body["response_format"] = json!({"type": "json_schema", "json_schema": format});
            }
            let request = Request::new("POST", format!("{base}/chat/completions"));
            key.iter().fold(request, |request, key| request.header("authorization", format!("Bearer {key}")))
        }
    };

    let said = send(turn, &request.json(&body))?.and_then(|reply| read(api, &reply, usage));
    let hide = |text: String| {
        key.iter().filter(|key| key.len() >= 8).fold(text, |text, key| text.replace(key, "[key]"))
    };
    let restore = |answer| {
        turn.schema()
            .filter(|_| schema.is_some())
            .into_iter()
            .fold(answer, |answer, schema| strict::restore(schema, answer))
    };
    Ok(said.map(restore).map(hide).map_err(hide))
}

fn send(turn: &Turn<'_>, request: &Request) -> Result<std::result::Result<Value, String>> {
    let (started, patience) = (Instant::now(), turn.agent.openings().timeout);
    let mut retries = 0;
    loop {
        let timeout = patience.saturating_sub(started.elapsed());
        let backoff = Duration::from_millis(500 << retries).mul_f64(rand::random_range(0.75..1.0));
        let (complaint, wait) = match (Request { timeout, ..request.clone() }).send() {
            Ok(response) if response.is_success() => {
                return Ok(serde_json::from_slice(&response.body)
                    .map_err(|error| format!("the server's reply is not JSON: {error}")));
            }
            Ok(response) if may_retry(&response) => {
                (response.complaint(), asked_wait(&response).unwrap_or(backoff))
            }
            Ok(response) => return Ok(Err(format!("the server said {}", response.complaint()))),
            Err(error) if error.kind == ErrorKind::Failed => (error.message.clone(), backoff),
            Err(error) => return Err(error),
        };
        if retries == RETRIES {
            return Ok(Err(format!("{complaint} (after {RETRIES} retries)")));
        }
        if wait >= patience.saturating_sub(started.elapsed()) {
            return Ok(Err(format!(
                "{complaint}; a retry in {} s would be past the `timeout` under [agent]",
                wait.as_secs()
            )));
        }
        turn.launcher.progress(&format!("{complaint}; retrying in {} s", wait.as_secs()));
        interrupt::sleep(wait)?;
        retries += 1;
    }
}

fn may_retry(response: &Response) -> bool {
    let told = response.header("x-should-retry").and_then(|answer| answer.parse().ok());
    told.unwrap_or(matches!(response.status, 408 | 409 | 429 | 500..))
}

fn asked_wait(response: &Response) -> Option<Duration> {
    let number = |name, unit: f64| {
        Duration::try_from_secs_f64(response.header(name)?.parse::<f64>().ok()? * unit).ok()
    };
    let date = || {
        httpdate::parse_http_date(response.header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    number("retry-after-ms", 0.001).or(number("retry-after", 1.0)).or_else(date)
}

/// A reply that was cut short or refused comes with status 200 too.
fn read(api: Api, reply: &Value, usage: &mut Usage) -> Said {
    let (counts, choice) = (&reply["usage"], &reply["choices"][0]);
    let (spent, ending, answer) = match api {
        Api::Anthropic => (
            Usage::of_anthropic(counts, &Value::Null),
            text(&reply["stop_reason"]),
            text_blocks(&reply["content"]),
        ),
        Api::Openai => (
            Usage::read(counts, &["/prompt_tokens"], &["/completion_tokens"], &counts["cost"]),
            text(&choice["finish_reason"]),
            text(&choice["message"]["content"]).into(),
        ),
    };
    usage.add(spent);
    match (ending, text(&choice["message"]["refusal"])) {
        ("end_turn" | "stop", "") => Ok(answer),
        ("max_tokens" | "length", "") => {
            Err("the answer was cut off; raise `max_tokens` under [agent]".into())
        }
        ("", "") => Err("the server's reply holds no answer; check `api` and `url` under [agent]".into()),
        (other, "") => Err(format!("the model stopped with `{other}`")),
        (_, refusal) => Err(format!("the model refused: {refusal}")),
    }
}
