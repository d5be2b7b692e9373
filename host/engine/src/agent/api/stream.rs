//! Anthropic's stream of server-sent events, put together as the one message that it stands for.

use serde_json::{Value, json};

use crate::agent::text;

/// The message that `stream` adds up to. A stream that broke off gives a message with an `error`, and the usage so
/// far.
pub fn message(stream: &str) -> Value {
    let mut message = json!({"usage": {}});
    let mut answer = String::new();
    for event in events(stream) {
        // The counts are totals, and a later event leaves out those that have not changed.
        for counts in [&event["message"]["usage"], &event["usage"]].into_iter().filter_map(Value::as_object) {
            for (name, count) in counts.iter().filter(|(_, count)| !count.is_null()) {
                message["usage"][name] = count.clone();
            }
        }
        match text(&event["type"]) {
            "content_block_start" => answer += text(&event["content_block"]["text"]),
            "content_block_delta" => answer += text(&event["delta"]["text"]),
            "message_delta" => message["stop_reason"] = event["delta"]["stop_reason"].clone(),
            "message_stop" => {
                message["content"] = json!([{"type": "text", "text": answer}]);
                return message;
            }
            "error" => {
                message["error"] = event["error"].clone();
                return message;
            }
            _ => {}
        }
    }
    message["error"] = json!({"type": "api_error", "message": "the stream ended before the answer did"});
    message
}

/// The data of each event, up to the first event that is not JSON. To skip that event would leave a hole in the
/// answer.
fn events(stream: &str) -> Vec<Value> {
    let mut events = Vec::new();
    let mut data = String::new();
    for line in stream.lines().chain([""]) {
        if let Some(more) = line.strip_prefix("data:") {
            data += more;
        } else if line.is_empty() && !data.is_empty() {
            let Ok(event) = serde_json::from_str(&std::mem::take(&mut data)) else { break };
            events.push(event);
        }
    }
    events
}
