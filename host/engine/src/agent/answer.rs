//! From what an agent wrote to the typed answer, which is all that counts.

use serde_json::Value;

use crate::base::json::{TOO_DEEP, is_shallow};
use crate::journal::{AgentRequest, ResultType};

pub const MAX_ANSWER_BYTES: usize = 4 << 20;

/// Reads the typed answer from `text`. An error says what is wrong, in words that the agent can act on.
pub fn accept(request: &AgentRequest, text: &str) -> Result<Value, String> {
    if text.len() > MAX_ANSWER_BYTES {
        return Err("it is over the limit of 4 MiB".into());
    }
    let text = text.trim_start_matches('\u{feff}').trim();
    let mut candidates = match request.result_type {
        _ if text.is_empty() => return Err("it is empty".into()),
        ResultType::Text => vec![text.into()],
        ResultType::Json => serde_json::from_str(text).map(|whole| vec![whole]).or_else(|error| {
            Some(embedded(text)).filter(|found| !found.is_empty()).ok_or(format!("it is not JSON: {error}"))
        })?,
    };
    if let Some(schema) = &request.schema {
        let validator = schema.validator()?;
        let last = candidates.last().cloned().unwrap_or_default();
        candidates.retain(|candidate| validator.is_valid(candidate));
        if candidates.is_empty() {
            return Err(format!(
                "it fails the schema: {}",
                schema.fault_in(&last)?.map(|fault| fault.to_string()).unwrap_or_default()
            ));
        }
    }
    if !candidates.iter().all(is_shallow) {
        return Err(TOO_DEEP.into());
    }
    candidates.dedup();
    // One of several values may be an example that the agent quoted, and guessing could turn a "no" into a "yes".
    <[Value; 1]>::try_from(candidates)
        .map(|[only]| only)
        .map_err(|_| "it holds several JSON values; give just one".into())
}

/// The JSON objects and lists that stand in prose or in code fences. A value inside broken JSON doesn't count.
fn embedded(mut text: &str) -> Vec<Value> {
    let mut found = Vec::new();
    while let Some(start) = text.find(['{', '[']) {
        text = &text[start..];
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let end = match values.next() {
            Some(Ok(value)) => {
                found.push(value);
                values.byte_offset()
            }
            // This broken JSON was meant as the answer, so no value inside or beside it may take its place.
            Some(Err(_)) if text[1..].trim_start().starts_with('"') => return Vec::new(),
            Some(Err(error)) if !error.is_eof() => {
                text.split_inclusive('\n').take(error.line() - 1).map(str::len).sum::<usize>()
                    + error.column().saturating_sub(1)
            }
            _ => break,
        };
        text = &text[text.ceil_char_boundary(end.max(1))..];
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(text: &str) -> Result<Value, String> {
        let schema = json!({"type": "object", "required": ["verdict"], "properties": {"verdict": {"enum": ["SHIP", "NEEDS_WORK"]}}});
        let request = json!({"run": "r", "step": "s", "stage": "s", "prompt": "", "context": {}, "result_type": "json", "schema": schema, "edits": false});
        accept(&serde_json::from_value(request).unwrap(), text).map(|answer| answer["verdict"].clone())
    }

    #[test]
    fn json_is_found_where_agents_put_it() {
        for text in [
            "\u{feff}{\"verdict\": \"NEEDS_WORK\"}\r\n",
            "I would SHIP it [1], but {see below}:\n```json\n{\"verdict\": \"NEEDS_WORK\"}\n```\nDone.",
            r#"Here: {"verdict": "NEEDS_WORK", "quoted": {"verdict": "SHIP"}}"#,
        ] {
            assert_eq!(verdict(text), Ok("NEEDS_WORK".into()), "{text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for (text, fault) in [
            ("SHIP", "not JSON"),
            (r#"{"verdict":"NEEDS_WORK","why":"the "ok" one","fixture":{"verdict":"SHIP"}}"#, "not JSON"),
            (" \n", "empty"),
            (r#"{"verdict": "ship"}"#, "at /verdict"),
            (r#"The test prints {"verdict": "SHIP"}. Mine: {"verdict": "NEEDS_WORK"}"#, "several"),
            (r#"{"verdict": "NEEDS_WORK", "example": {"verdict": "SHIP"}"#, "not JSON"),
        ] {
            assert!(verdict(text).unwrap_err().contains(fault), "{text}");
        }
    }
}
