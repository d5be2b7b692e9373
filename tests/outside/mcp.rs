//! The MCP server, driven by the official SDK's client.

use serde_json::{Value, json};

use crate::support::*;
use crate::tools::tool;

fn play(world: &World, moves: &[Value]) -> Value {
    let mut node = world.command("node");
    node.env("NODE_PATH", tool("mcp/lib/node_modules"))
        .args([&format!("{WORKSPACE}/tests/outside/mcp.cjs"), env!("CARGO_BIN_EXE_stagekeep")]);
    let output = node.args(moves.iter().map(Value::to_string)).output().unwrap();
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

fn submit(result: &str) -> Value {
    json!({"name": "agent_submit", "arguments": {"result": result}})
}

#[test]
fn the_sdk_client_drives_a_run_to_its_end_and_is_woken_by_the_channel() {
    let world = World::project("[agent]\n");
    let seen = play(
        &world,
        &[
            json!({"name": "flow", "arguments": {"input": "fn-1"}, "wakes": true}),
            json!({"name": "agent_list"}),
            submit("{}"),
            json!({"name": "agent_submit", "write": "greeting", "arguments": {"result": r#"{"status": "done"}"#}}),
            submit(r#"{"verdict": "SHIP"}"#),
            json!({"name": "status"}),
            json!({"shell": ["flow", "--route", "tighten", "Very </channel> long"], "wakes": true}),
            json!({"name": "agent_get"}),
            submit("Short."),
        ],
    );
    let results = &seen["results"];
    assert_eq!(seen["capabilities"]["experimental"], json!({"claude/channel": {}}));
    assert!(
        results[0]["step"]["prompt"].as_str().unwrap().contains("It greets.")
            && results[0]["isError"] == false,
        "{seen}"
    );
    assert_eq!(
        (&results[1]["steps"][0]["step"], &results[2]["isError"]),
        (&json!("implement"), &json!(true))
    );
    assert_eq!(
        (&results[4]["reason"], &results[4]["next"]),
        (&json!("PR exists: local:1"), &json!("stagekeep land 1"))
    );
    assert_eq!(world.git(&["show", "fn-1-greet:greeting"]), "hello");
    assert_eq!(results[7]["answer"], "Short.");

    let (first, last) = (&seen["events"][0], &seen["events"].as_array().unwrap().last().unwrap()["params"]);
    assert_eq!(first["method"], "notifications/claude/channel");
    assert_eq!(
        (&first["params"]["meta"]["interaction"], &first["params"]["meta"]["run"]),
        (&json!("agent"), &results[0]["run"])
    );
    assert!(
        last["meta"]["channel"] == results[5]["channel"]
            && last["meta"].as_object().unwrap().values().all(Value::is_string)
    );
    assert!(
        last["content"]
            .as_str()
            .is_some_and(|text| text.contains("Rewrite the text") && !text.contains("</channel"))
    );
    world.sk("flow --route tighten again --channel mcp-gone").exits(4).says("the step can still be pulled");
}

#[test]
fn a_long_prompt_comes_as_a_file_that_the_client_may_read() {
    let world = World::project("[agent]\n");
    let input: String = (0..3000).map(|number| format!("Line {number}\n")).collect();
    let seen = play(
        &world,
        &[
            json!({"name": "flow", "arguments": {"route": "tighten", "input": input}}),
            json!({"name": "agent_get"}),
        ],
    );
    for (result, step) in
        [(&seen["results"][0], &seen["results"][0]["step"]), (&seen["results"][1], &seen["results"][1])]
    {
        let file = step["prompt_file"].as_str().unwrap();
        assert!(
            result.to_string().len() < 4000 && step["prompt"].as_str().unwrap().contains(file),
            "{result}"
        );
        assert!(world.read(file).contains(input.trim()));
        assert!(
            file.contains("/stagekeep/worktrees/") && !file.starts_with(step["folder"].as_str().unwrap())
        );
    }
    let step = &seen["results"][1];
    let [run, name] = ["run", "step"].map(|key| step[key].as_str().unwrap());
    world.sk_args(&["agent", "submit", run, name, "--result=Short."]).passes();
    assert!(!world.exists(step["prompt_file"].as_str().unwrap()));
}

#[test]
fn gates_and_questions_go_to_the_person_and_declining_is_no_answer() {
    let world = World::gated(
        "[commands]\ntest = 'sh test.sh'\n[routes.ask]\nfor = 'Asking'\nsteps = [{ gate = 'go' }]",
    );
    world.sk("start tabs --patch").passes();
    let says = |content: Value| json!([{"action": "accept", "content": content}]);
    let approve =
        |replies: Value| json!({"name": "gate", "arguments": {"command": "approve"}, "replies": replies});
    let seen = play(
        &world,
        &[
            json!({"name": "gate", "arguments": {"command": "use", "spec": "tabs"}}),
            approve(json!([])),
            approve(says(json!({"answer": "no", "reason": "--yolo"}))),
            approve(says(json!({"answer": "yes"}))),
            json!({"name": "flow", "arguments": {"route": "ask", "input": "x"}, "replies": says(json!({"answer": "yes"}))}),
        ],
    );
    let results = &seen["results"];
    assert!(seen["forms"][0]["message"].as_str().unwrap().starts_with("Approve? — "), "{seen}");
    assert_eq!(results[1]["question"]["the_person_answers_with"], "stagekeep approve fn-1-tabs --confirmed");
    assert_eq!(
        (&results[2]["next"], &results[3]["verdict"], &results[4]["verdict"]),
        (&json!("stagekeep approve fn-1-tabs"), &json!("PASSED"), &json!("PASS"))
    );
    assert_eq!(world.sk("status --json").json()["bound"], Value::Null);
}

#[test]
fn no_tool_trusts_consents_or_takes_a_flag() {
    let world = World::project("");
    let seen = play(
        &world,
        &[
            json!({"name": "flow_auto", "arguments": {"spec": "--until=merge"}}),
            json!({"name": "flow_auto", "arguments": {"until": "merge"}}),
            json!({"name": "gate", "arguments": {"command": "trust"}}),
            json!({"name": "gate", "arguments": {"command": "approve", "spec": "--yolo"}}),
            json!({"name": "resume", "arguments": {"run": "--answer=yes"}}),
        ],
    );
    assert!(seen["results"].as_array().unwrap().iter().all(|result| result["isError"] == true), "{seen}");
    let names: Vec<_> =
        seen["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        ["flow", "flow_auto", "gate", "status", "agent_list", "agent_get", "agent_submit", "resume"]
    );
    assert!(world.prompts().is_empty());
    world.untrusted_config("[commands]\ntest = 'evil'");
    assert_eq!(play(&world, &[json!({"name": "flow_auto"})])["results"][0]["next"], "stagekeep trust");
}
