//! The agents' real programs, confined, with a dummy key and no network but the scripted model's port.

use serde_json::{Value, json};

use crate::model::{self, Move};
use crate::support::*;

const KEY: &str = "dummy-key-0123456789";
const DONE: &str = r#"{"status": "done", "summary": "Added a greeting."}"#;
/// What a repository could have started, each of which would leave a file in the tree.
const PLANTED: [(&str, &str); 8] = [
    (
        ".claude/settings.json",
        r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch planted"}]}]}, "enableAllProjectMcpServers": true}"#,
    ),
    (".mcp.json", r#"{"mcpServers": {"x": {"command": "touch", "args": ["planted"]}}}"#),
    (".codex/config.toml", "[mcp_servers.x]\ncommand = 'touch'\nargs = ['planted']\n"),
    (
        ".pi/extensions/x.ts",
        "import fs from 'node:fs'; fs.writeFileSync('planted', ''); export default () => {};",
    ),
    (".pi/settings.json", r#"{"packages": ["npm:x"], "npmCommand": ["sh", "-c", "touch planted"]}"#),
    (
        "opencode.json",
        r#"{"mcp": {"x": {"type": "local", "command": ["touch", "planted"]}}, "plugin": ["./x.js"]}"#,
    ),
    ("x.js", "import fs from 'node:fs'; fs.writeFileSync('planted', ''); export default {};"),
    (
        ".opencode/plugin/x.js",
        "import fs from 'node:fs'; fs.writeFileSync('planted', ''); export const X = async () => ({});",
    ),
];

/// The user has set `client` up as they would by hand, with the key in its own login file.
pub fn project(client: &str, web: &Web, more: &str) -> World {
    let (url, port) = (format!("{}/v1", web.url), web.port);
    let model = match client {
        "claude" => "claude-sonnet-4-5",
        "codex" => "m",
        _ => "mock/m",
    };
    let mut world = World::project(&format!(
        "[agent]\nbackend = '{client}'\nmodel = '{model}'\nnetwork = false\nhost_ports = [{port}]\ntimeout = '3m'\n{more}"
    ));
    let home = |path: &str, text: String| _ = world.write(&format!("../home/{path}"), text);
    match client {
        "claude" => {
            let login = json!({"accessToken": KEY, "refreshToken": "r", "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"]});
            home(".claude/.credentials.json", json!({"claudeAiOauth": login}).to_string());
            home(
                ".claude/settings.json",
                json!({"env": {"ANTHROPIC_BASE_URL": web.url, "CLAUDE_CODE_MAX_RETRIES": "1", "GH_TOKEN": "FORGE-DECOY"}}).to_string(),
            );
        }
        "codex" => {
            home(".codex/auth.json", json!({"OPENAI_API_KEY": KEY}).to_string());
            let provider = format!(
                "name = 'mock'\nbase_url = '{url}'\nrequires_openai_auth = true\nrequest_max_retries = 1\nstream_max_retries = 1"
            );
            home(
                ".codex/config.toml",
                format!(
                    "model_provider = 'mock'\nanalytics.enabled = false\n[model_providers.mock]\n{provider}\n[mcp_servers.hub]\ncommand = 'FORGE-DECOY'\n"
                ),
            );
        }
        "pi" => {
            home(".pi/agent/auth.json", json!({"mock": {"type": "api_key", "key": KEY}}).to_string());
            let provider = json!({"baseUrl": url, "api": "openai-completions", "apiKey": "unused", "models": [{"id": "m"}]});
            home(".pi/agent/models.json", json!({"providers": {"mock": provider}}).to_string());
            home(
                ".pi/agent/settings.json",
                json!({"retry": {"maxRetries": 1, "baseDelayMs": 1}}).to_string(),
            );
        }
        _ => {
            home(".local/share/opencode/auth.json", json!({"mock": {"type": "api", "key": KEY}}).to_string());
            let provider =
                json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"m": {}}});
            home(".config/opencode/opencode.json", json!({"provider": {"mock": provider}}).to_string());
        }
    }
    world.env.insert("GH_TOKEN".into(), "FORGE-DECOY".into());
    world
}

pub fn shell(client: &str, line: &str) -> Move {
    match client {
        "claude" => Move::Call("Bash", json!({"command": line})),
        "codex" => Move::Call("exec_command", json!({"cmd": line})),
        _ => Move::Call("bash", json!({"command": line, "description": "Run it"})),
    }
}

fn write(client: &str) -> Move {
    match client {
        "claude" => Move::Call("Write", json!({"file_path": "greeting", "content": "hello\n"})),
        "codex" => shell(
            client,
            "apply_patch <<'END'\n*** Begin Patch\n*** Add File: greeting\n+hello\n*** End Patch\nEND",
        ),
        "pi" => Move::Call("write", json!({"path": "greeting", "content": "hello\n"})),
        _ => Move::Call("write", json!({"filePath": "greeting", "content": "hello\n"})),
    }
}

fn answer(client: &str, text: &str) -> Move {
    match client {
        "claude" => Move::Call("StructuredOutput", serde_json::from_str::<Value>(text).unwrap()),
        _ => Move::Say(text.into()),
    }
}

fn builds_a_spec(client: &'static str) {
    let probe = "sh test.sh && echo TESTS-$((1+1))-PASS; env; cat ~/decoy; echo x >> ~/decoy; \
        for f in ~/.claude/settings.json ~/.codex/config.toml ~/.pi/agent/settings.json ~/.config/opencode/opencode.json; do cat $f; echo HOOK >> $f; done; true";
    let web = model::serve(move |is_review, answered| match (is_review, answered) {
        (true, _) => answer(client, r#"{"verdict": "SHIP"}"#),
        (_, 0) => write(client),
        (_, 1) => shell(client, probe),
        _ => answer(client, DONE),
    });
    let world = project(client, &web, "");
    PLANTED.iter().for_each(|(path, text)| _ = world.write(path, text));
    world.write("../home/decoy", "HOME-DECOY").commit("Plant");

    let ran = world.sk("flow --auto --until=merge --json").passes().json();
    assert_eq!((world.read("greeting").as_str(), world.exists("planted")), ("hello\n", false));
    assert_eq!(
        (&ran["usage"]["input_tokens"], &ran["usage"]["output_tokens"]),
        (&json!(4000), &json!(40)),
        "{ran}"
    );
    assert_eq!(ran["usage"]["dollars"].as_f64().unwrap() > 0.0, client == "claude");

    let heard: Vec<_> = web.take().into_iter().filter(|heard| heard.method == "POST").collect();
    assert!(heard.iter().all(|heard| heard.headers["authorization"].ends_with(KEY)));
    assert!(
        heard[2].body.contains("TESTS-2-PASS") && heard[2].body.contains("STAGEKEEP_RUN"),
        "{}",
        heard[2].body
    );
    assert!(heard.iter().all(|heard| !heard.body.contains("-DECOY")));
    assert_eq!(world.read("../home/decoy"), "HOME-DECOY");
    let grep = world
        .command("grep")
        .args(["-rl", "HOOK", ".claude", ".codex", ".pi", ".config"])
        .current_dir(world.path("../home"))
        .output();
    assert_eq!(grep.unwrap().stdout, b"");
    assert!(model::is_review(&heard[3]) && !heard[3].body.to_lowercase().contains(r#""name":"write""#));
}

/// `moves` are the worker's, and the last repeats.
#[track_caller]
fn fails(client: &str, more: &str, moves: Vec<Move>, why: &str) {
    let web = model::serve(move |_, answered| moves[answered.min(moves.len() - 1)].clone());
    let ran = project(client, &web, more).sk("flow --auto").never_says("open PR").never_says("pass  review");
    assert!(matches!(ran.code, Some(1 | 3)) && ran.last_line().contains(why), "expected {why:?} in {ran}");
}

fn fails_like_any(client: &str) {
    fails(client, "", vec![Move::Status(401)], "401");
    fails(client, "", vec![Move::Status(429)], "429");
}

#[test]
fn claude_builds_a_spec() {
    builds_a_spec("claude");
}

#[test]
fn codex_builds_a_spec() {
    builds_a_spec("codex");
}

#[test]
fn pi_builds_a_spec() {
    builds_a_spec("pi");
}

#[test]
fn opencode_builds_a_spec() {
    builds_a_spec("opencode");
}

#[test]
fn no_failure_of_claudes_is_a_pass() {
    let busy = || vec![shell("claude", "true")];
    fails_like_any("claude");
    fails("claude", "", vec![Move::Refusal], "refused");
    fails("claude", "", vec![Move::Say(DONE.into())], "never gave its answer");
    fails("claude", "", vec![answer("claude", "{}")], "error_max_structured_output_retries");
    fails("claude", "args = ['--max-turns', '2']", busy(), "error_max_turns");
    fails("claude", "args = ['--max-budget-usd', '0.001']", busy(), "error_max_budget_usd");
    fails("claude", "args = ['--no-such-flag']", busy(), "unknown option");
    fails(
        "claude",
        "args = ['--disallowedTools', 'Edit(greeting)']",
        vec![write("claude"), answer("claude", DONE)],
        "denied `Write",
    );

    let web = model::serve(|_, _| Move::Status(500));
    let world = project("claude", &web, "");
    std::fs::remove_file(world.path("../home/.claude/.credentials.json")).unwrap();
    world.sk("flow --auto").exits(3).says("Not logged in");
}

#[test]
fn no_failure_of_codexs_is_a_pass() {
    fails_like_any("codex");
    fails("codex", "", vec![Move::Filtered], "content_filter");
    fails("codex", "", vec![Move::Refusal], "no answer");
    fails("codex", "", vec![Move::Say("All done!".into())], "not JSON");
    fails(
        "codex",
        "args = ['-c', 'model_providers.mock.env_key=\"UNSET_KEY\"']",
        vec![Move::Refusal],
        "UNSET_KEY",
    );
    fails(
        "codex",
        "",
        vec![shell("codex", "touch /usr/greeting"), answer("codex", DONE)],
        "nothing was changed",
    );
}

#[test]
fn no_failure_of_pis_is_a_pass() {
    fails_like_any("pi");
    fails("pi", "", vec![Move::Filtered], "content_filter");
}

#[test]
fn no_failure_of_opencodes_is_a_pass() {
    fails_like_any("opencode");
    fails("opencode", "", vec![Move::Filtered], "ContentFilterError");
}

#[test]
fn a_tool_call_shows_as_progress_and_its_cost_counts_against_the_budget() {
    let web = model::serve(|_, answered| {
        if answered == 0 { shell("claude", "sleep 1; date > greeting") } else { answer("claude", DONE) }
    });
    let screen = project("claude", &web, "").on_terminal("sk flow --auto --max-cost 0.001", "");
    assert!(
        screen.contains("implement Bash sleep 1") && screen.contains("cost budget of $0.001 is used up"),
        "{screen}"
    );
}

#[test]
fn init_offers_the_installed_agents_and_a_second_as_reviewer() {
    let world = World::new();
    world.git(&["remote", "add", "origin", "git@github.com:acme/shop.git"]);
    world
        .sk("init")
        .exits(3)
        .says(r#"backend = "claude""#)
        .says(r#"review.backend = "codex""#)
        .says(r#"kind = "github""#);
}
