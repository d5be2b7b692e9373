//! A scripted model, in the three wire formats that the clients speak.

use serde_json::{Value, json};

use crate::support::{Heard, Reply, Web};

#[derive(Clone)]
pub enum Move {
    Call(&'static str, Value),
    Say(String),
    Status(u16),
    /// Stopped by a content filter.
    Filtered,
    Refusal,
}

/// `script` gets whether it is the reviewer who asks, and how many tool calls have been answered.
pub fn serve(script: impl Fn(bool, usize) -> Move + Send + 'static) -> Web {
    serve_reading(move |body, answered| script(body.contains("NEEDS_WORK"), answered))
}

/// `script` gets the whole request.
pub fn serve_reading(script: impl Fn(&str, usize) -> Move + Send + 'static) -> Web {
    Web::start(move |heard| {
        let count = |marker| heard.body.matches(marker).count();
        let answered = count(r#""type":"tool_result""#)
            + count(r#""type":"function_call_output""#)
            + count(r#""role":"tool""#);
        let format = match heard.path.split('?').next().unwrap() {
            "/v1/messages" => messages,
            "/v1/responses" => responses,
            "/v1/chat/completions" => chat,
            _ => return Reply::json(404, json!({})),
        };
        match script(&heard.body, answered) {
            Move::Status(status) => Reply::json(status, json!({"type": "error", "error": {"type": "api_error", "message": format!("scripted {status}")}}))
                .header("retry-after-ms", "1"),
            next => {
                let event = |event: &Value| match event["type"].as_str() {
                    Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
                    None => format!("data: {}\n\n", event.as_str().map_or(event.to_string(), String::from)),
                };
                let events: String = format(next, format!("call_{answered}")).iter().map(event).collect();
                Reply::text(200, events).header("content-type", "text/event-stream")
            }
        }
    })
}

pub fn is_review(heard: &Heard) -> bool {
    heard.body.contains("NEEDS_WORK")
}

fn messages(next: Move, id: String) -> Vec<Value> {
    let text = |text: &str, stop| {
        (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), stop)
    };
    let (block, delta, stop) = match next {
        Move::Call(name, input) => (
            json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
        Move::Say(said) => text(&said, "end_turn"),
        _ => text("No.", "refusal"),
    };
    let usage = json!({"input_tokens": 1000, "output_tokens": 10});
    let message = json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}

fn responses(next: Move, id: String) -> Vec<Value> {
    let message = |part| json!({"type": "message", "role": "assistant", "content": [part]});
    let item = match next {
        Move::Call(name, input) => {
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()})
        }
        Move::Say(said) => message(json!({"type": "output_text", "text": said})),
        Move::Refusal => message(json!({"type": "refusal", "refusal": "No."})),
        _ => {
            return vec![
                json!({"type": "response.incomplete", "response": {"id": id, "incomplete_details": {"reason": "content_filter"}}}),
            ];
        }
    };
    let usage = json!({"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010});
    vec![
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}

fn chat(next: Move, id: String) -> Vec<Value> {
    let (delta, finish) = match next {
        Move::Call(name, input) => {
            let call = json!({"index": 0, "id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        Move::Say(said) => (json!({"role": "assistant", "content": said}), "stop"),
        _ => (
            json!({"role": "assistant", "content": r#"{"status": "done", "summary": "Cut."}"#}),
            "content_filter",
        ),
    };
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010});
    vec![
        json!({"id": id, "choices": [{"index": 0, "delta": delta}]}),
        json!({"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}),
        json!("[DONE]"),
    ]
}
