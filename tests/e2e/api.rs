//! The `api` back end, against a scripted model server.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const KEY: &str = "sk-dummy-key-1234";
const VERDICT: &str = r#"{"verdict": "SHIP", "findings": null}"#;

fn stream(events: &[Value]) -> Reply {
    let event =
        |event: &Value| format!("event: {}\r\ndata: {event}\r\n\r\n", event["type"].as_str().unwrap());
    Reply::text(200, events.iter().map(event).collect::<String>())
        .header("content-type", "text/event-stream; charset=utf-8")
        .header("retry-after-ms", "1")
}

fn anthropic_events(text: &str, stop: &str) -> Vec<Value> {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 1});
    let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let (start, end) = text.split_at(2);
    vec![
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}),
        delta(0, json!({"type": "thinking_delta", "thinking": "{}"})),
        json!({"type": "ping"}),
        json!({"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}}),
        delta(1, json!({"type": "text_delta", "text": start})),
        delta(1, json!({"type": "text_delta", "text": end})),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"input_tokens": null, "output_tokens": 7}}),
        json!({"type": "message_stop"}),
    ]
}

fn anthropic(text: &str, stop: &str) -> Reply {
    stream(&anthropic_events(text, stop))
}

fn openai(message: Value, finish: &str) -> Reply {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7});
    Reply::json(200, json!({"choices": [{"message": message, "finish_reason": finish}], "usage": usage}))
}

fn error(status: u16) -> Reply {
    Reply::json(status, json!({"error": {"message": format!("no good: {KEY}")}}))
}

/// A project whose reviewer is behind `web`.
fn reviewed_by(api: &str, web: &Web) -> World {
    let mut world = World::project(&format!(
        "[agent.review]\nbackend = 'api'\napi = '{api}'\nmodel = 'm'\nurl = '{}/v1'\nkey_env = 'MODEL_KEY'",
        web.url
    ));
    world.env.insert("MODEL_KEY".into(), KEY.into());
    world
}

#[test]
fn each_api_reviews_with_a_strict_schema_and_its_tokens_are_counted() {
    for (api, reply, path, header, schema) in [
        (
            "anthropic",
            anthropic(VERDICT, "end_turn"),
            "/v1/messages",
            "x-api-key",
            "/output_config/format/schema",
        ),
        (
            "openai",
            openai(json!({"content": VERDICT}), "stop"),
            "/v1/chat/completions",
            "authorization",
            "/response_format/json_schema/schema",
        ),
    ] {
        let web = Web::replying(vec![reply]);
        let ran = reviewed_by(api, &web).sk("flow --auto --json").passes().json();
        assert_eq!(ran["usage"], json!({"input_tokens": 100, "output_tokens": 7, "dollars": 0.0}));
        let heard = &web.take()[0];
        assert!(
            heard.path == path
                && heard.headers[header].ends_with(KEY)
                && heard.body.contains("+++ b/greeting"),
            "{heard:?}"
        );
        assert_eq!(heard.json().pointer(schema).unwrap()["additionalProperties"], false);
    }
}

#[test]
fn no_failure_is_a_pass_and_none_shows_the_key() {
    let said = |finish| openai(json!({"content": VERDICT}), finish);
    for (api, reply, why, requests) in [
        ("anthropic", anthropic(VERDICT, "max_tokens"), "cut off", 1),
        ("anthropic", anthropic(VERDICT, "refusal"), "stopped with `refusal`", 1),
        (
            "anthropic",
            anthropic(VERDICT, "model_context_window_exceeded"),
            "model_context_window_exceeded",
            1,
        ),
        ("anthropic", anthropic(VERDICT, "schema_enforcement_failed"), "schema_enforcement_failed", 1),
        ("anthropic", anthropic("SHIP", "end_turn"), "refused 3 times", 3),
        ("anthropic", error(401), "HTTP 401 no good: [key]", 1),
        ("anthropic", error(529).header("retry-after-ms", "1"), "after 5 retries", 6),
        ("anthropic", stream(&anthropic_events(VERDICT, "end_turn")[..8]), "ended before the answer", 6),
        ("openai", error(400), "HTTP 400", 2),
        (
            "openai",
            Reply::json(200, json!({"error": {"code": 402, "message": "No credit"}})),
            "said No credit",
            1,
        ),
        ("openai", said("length"), "cut off", 1),
        ("openai", said("content_filter"), "content_filter", 1),
        ("openai", openai(json!({"content": VERDICT, "refusal": "I won't"}), "stop"), "refused: I won't", 1),
        ("openai", Reply::text(200, "<html>"), "not JSON", 1),
        ("openai", error(500).header("x-should-retry", "false"), "HTTP 500", 1),
        (
            "openai",
            error(429).header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
            "past the `timeout`",
            1,
        ),
    ] {
        let web = Web::replying(vec![reply]);
        reviewed_by(api, &web).sk("flow --auto").exits(3).says(why).never_says(KEY).never_says("open PR");
        assert_eq!(web.take().len(), requests, "{why}");
    }
}

#[test]
fn a_retry_waits_as_long_as_the_server_asks() {
    let again = error(400).header("x-should-retry", "true").header("retry-after-ms", "1");
    let web =
        Web::replying(vec![error(429).header("retry-after", "2"), again, anthropic(VERDICT, "end_turn")]);
    reviewed_by("anthropic", &web).sk("flow --auto").passes().says("open PR");
    let heard = web.take();
    assert!(heard.len() == 3 && heard[1].at - heard[0].at >= Duration::from_secs(2));
}

#[test]
fn tokens_count_against_the_budget() {
    let web = Web::replying(vec![anthropic(r#"{"verdict": "NEEDS_WORK"}"#, "end_turn")]);
    reviewed_by("anthropic", &web)
        .sk("flow --auto --max-tokens 100")
        .exits(3)
        .says("tokens budget of 100")
        .says("Spent: 100 tokens in, 7 out");
}

#[test]
fn it_edits_nothing_and_sends_no_vendors_key_to_another_server() {
    let web = Web::replying(vec![openai(json!({"content": VERDICT}), "stop")]);
    let settings = format!("backend = 'api'\napi = 'openai'\nmodel = 'm'\nurl = '{}'", web.url);
    World::project(&format!("[agent]\n{settings}"))
        .sk("flow --auto")
        .says("can only be asked")
        .says("[agent.implement]");
    let mut world = World::project(&format!("[agent.review]\n{settings}"));
    world.env.insert("OPENAI_API_KEY".into(), KEY.into());
    world.sk("flow --auto").passes();
    assert!(!web.take()[0].headers.contains_key("authorization"));
}

#[test]
fn a_stream_that_fails_midway_is_tried_again_and_its_tokens_count() {
    let mut broken = anthropic_events(VERDICT, "end_turn")[..6].to_vec();
    broken.push(json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}));
    let whole = json!({"content": [{"type": "text", "text": VERDICT}], "stop_reason": "end_turn", "usage": {"input_tokens": 5}});
    let web = Web::replying(vec![stream(&broken), Reply::json(200, whole)]);
    let ran = reviewed_by("anthropic", &web).sk("flow --auto --json").passes().json();
    assert_eq!(ran["usage"]["input_tokens"], 105);
    assert!(web.take().iter().map(|heard| heard.json()["stream"] == true).eq([true; 2]));
}

#[test]
fn servers_that_differ_from_openai_still_review() {
    let refusal = |message: &str| Reply::json(400, json!({"error": {"message": message}}));
    let upstream =
        json!({"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "Provider down"}}]});
    let web = Web::replying(vec![
        refusal("'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        refusal("This response_format type is unavailable now"),
        Reply::json(200, upstream).header("retry-after-ms", "1"),
        openai(json!({"content": r#"{"verdict": "SHIP"}"#}), "eos"),
    ]);
    let settings =
        format!("backend = 'api'\napi = 'openai'\nmodel = 'm'\nurl = '{}'\nmax_tokens = 900", web.url);
    World::project(&format!("[agent.review]\n{settings}")).sk("flow --auto").passes().says("open PR");
    let fields = |heard: &Heard| {
        ["max_tokens", "max_completion_tokens", "response_format"].map(|key| !heard.json()[key].is_null())
    };
    assert_eq!(
        web.take().iter().map(fields).collect::<Vec<_>>(),
        [[true, false, true], [false, true, true], [false, true, false], [false, true, false]]
    );
}

#[test]
fn an_answer_to_a_prompt_that_the_server_cut_is_no_review() {
    let words = "seq 9000 > greeting";
    let spaces = "for n in $(seq 200); do printf '%500s\\n' x; done > greeting";
    for (work, is_cut) in [(words, true), (spaces, false)] {
        let choice = json!({"message": {"content": VERDICT}, "finish_reason": "stop"});
        let web = Web::replying(vec![Reply::json(
            200,
            json!({"choices": [choice], "usage": {"prompt_tokens": 2050}}),
        )]);
        let world = reviewed_by("openai", &web);
        let ran = world.agent(&format!(r#"{work}; echo '{{"status": "done"}}'"#), SHIP, "").sk("flow --auto");
        if is_cut {
            ran.exits(3).says("read only 2050 tokens").never_says("open PR");
        } else {
            ran.passes().says("open PR");
        }
    }
}
