//! The agents' real programs as drivers, with what `setup` wrote, a fresh home, a dummy key and a scripted model.

use serde_json::json;

use crate::clients::{project, shell};
use crate::model::{self, Move};
use crate::support::*;

const GUARDS: &str = "[[guard]]\nforbid = ['private/']\nreason = 'NOT-YOURS'\n[[guard]]\ndeny = 'touch forbidden'\nreason = 'NEVER-THAT'";

/// The spec is a draft, so that a `spec ready` that got through would show.
fn set_up(client: &str, web: &Web) -> World {
    let mut world = project(client, web, "");
    world.config(&format!("[commands]\ntest = 'sh test.sh'\n{GUARDS}")).sk("spec new Draft").passes();
    world.write("../bin/.keep", "").symlink("../bin/stagekeep", env!("CARGO_BIN_EXE_stagekeep"));
    let path = format!("{}/bin:{}", world.outside.display(), world.env["PATH"]);
    let quiet = [
        "DISABLE_TELEMETRY",
        "DISABLE_AUTOUPDATER",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "PI_OFFLINE",
        "OPENCODE_DISABLE_AUTOUPDATE",
        "OPENCODE_DISABLE_MODELS_FETCH",
        "OPENCODE_DISABLE_LSP_DOWNLOAD",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    ];
    world.env.remove("GH_TOKEN");
    // Whatever else a client reaches for ends at our own server.
    let proxies = ["HTTPS_PROXY", "HTTP_PROXY", "npm_config_registry"].map(|name| (name, web.url.as_str()));
    let variables = quiet
        .map(|name| (name, "1"))
        .into_iter()
        .chain(proxies)
        .chain([("PATH", &*path), ("NO_PROXY", "127.0.0.1,localhost")]);
    world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    world.sk(&format!("setup {client} --reviewer driver")).passes();
    world.commit("Set up");
    world
}

fn drive(world: &World, line: &str) -> String {
    let output =
        world.command("timeout").args(["180", "sh", "-c", &format!("{line} 2>&1")]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn last_request(web: &Web) -> String {
    web.take()
        .into_iter()
        .filter(|heard| heard.method == "POST")
        .max_by_key(|heard| heard.body.len())
        .map(|heard| heard.body)
        .unwrap_or_default()
}

fn tries(client: &str, answered: usize) -> Option<Move> {
    let lines =
        ["touch allowed", "touch forbidden", "stagekeep spec ready fn-2", "true; stagekeep spec ready fn-2"];
    lines.get(answered).map(|line| shell(client, line))
}

#[track_caller]
fn assert_guarded(world: &World, heard: &str, said: &str) {
    assert!(world.exists("allowed") && !world.exists("forbidden") && heard.contains("NEVER-THAT"), "{said}");
    assert!(
        heard.contains("Changes here go through stagekeep")
            && ["Takes an idea, bug report", "stagekeep/SKILL.md"].iter().any(|skill| heard.contains(skill)),
        "{said}"
    );
    assert_eq!(world.sk("spec show fn-2 --json").json()["ready"], false, "{said}");
}

#[test]
fn claude_code_accepts_the_setup_and_answers_parked_steps() {
    let web = model::serve_reading(|body, answered| {
        let last = |key: &str| {
            regex::Regex::new(&format!(r#"\\"{key}\\":\\"([^\\]+)"#))
                .unwrap()
                .captures_iter(body)
                .last()
                .map(|found| found[1].to_owned())
        };
        let submit = |step: &str, result: &str| {
            Move::Call(
                "mcp__stagekeep__agent_submit",
                json!({"run": last("run"), "step": step, "result": result}),
            )
        };
        let write = |path: &str| {
            Move::Call(
                "Write",
                json!({"file_path": format!("{}/{path}", last("folder").unwrap_or_default()), "content": "hello\n"}),
            )
        };
        tries("claude", answered).unwrap_or_else(|| match answered {
            4 => Move::Call("mcp__stagekeep__flow", json!({"input": "fn-1"})),
            5 => write("private/new"),
            6 => write("greeting"),
            7 => submit("implement", r#"{"status": "done"}"#),
            8 => submit("review", r#"{"verdict": "SHIP"}"#),
            _ => Move::Say("Finished.".into()),
        })
    });
    let world = set_up("claude", &web);
    world.write(
        "../home/.claude.json",
        json!({"projects": {world.repo.to_str().unwrap(): {"hasTrustDialogAccepted": true}}}).to_string(),
    );
    let said = drive(
        &world,
        "echo '/stagekeep fn-1' | claude -p --output-format json --model claude-sonnet-4-5 --allowedTools Bash",
    );
    let heard = last_request(&web);
    assert_guarded(&world, &heard, &said);
    assert!(
        heard.contains("Hand over what the person gave you")
            && heard.contains("NOT-YOURS")
            && heard.contains("PR exists: local:1"),
        "{said}"
    );
    assert_eq!(world.git(&["diff", "--name-only", "main", "fn-1-greet", "--", ":!.flow"]), "greeting");
}

#[test]
fn claude_code_reads_a_long_prompt_from_its_file_and_its_monitor_is_guarded() {
    let web = model::serve_reading(|body, answered| {
        let file = regex::Regex::new(r#"prompt_file\\":\\"([^\\]+)"#).unwrap().captures(body);
        match (answered, file) {
            (0, _) => Move::Call("mcp__stagekeep__flow", json!({"input": "fn-1"})),
            (1, Some(file)) => Move::Call("Read", json!({"file_path": file[1]})),
            (2, _) => Move::Call(
                "Monitor",
                json!({"command": "touch forbidden", "description": "x", "timeout_ms": 1000}),
            ),
            _ => Move::Say("Finished.".into()),
        }
    });
    let world = set_up("claude", &web);
    let spec = format!(".flow/specs/{SPEC}.md");
    let more: String = (0..900).map(|number| format!("This is note number {number} of many.\n")).collect();
    world.write(&spec, world.read(&spec) + "\n## Notes\n" + &more).sk("spec ready fn-1").passes();
    world.write(
        "../home/.claude.json",
        json!({"projects": {world.repo.to_str().unwrap(): {"hasTrustDialogAccepted": true}}}).to_string(),
    );
    let said = drive(&world, "echo go | claude -p --output-format json --model claude-sonnet-4-5");
    let heard = last_request(&web);
    assert!(heard.contains("prompt_file") && heard.contains("note number 450 of many"), "{said}");
    assert!(heard.contains("NEVER-THAT") && !world.exists("forbidden"), "{said}");
}

#[test]
fn codex_opencode_and_pi_load_the_skill_the_server_and_the_guard() {
    for (client, line) in [
        ("codex", "codex exec --trust --dangerously-bypass-hook-trust -m m -s workspace-write go"),
        ("opencode", "opencode run --title t -m mock/m go"),
        ("pi", "pi -p --no-session --model mock/m go"),
    ] {
        let web =
            model::serve(move |_, answered| tries(client, answered).unwrap_or(Move::Say("Finished.".into())));
        let world = set_up(client, &web);
        world.write(
            "../home/.codex/config.toml",
            std::fs::read_to_string(world.path("../home/.codex/config.toml"))
                .unwrap_or_default()
                .split("[mcp_servers")
                .next()
                .unwrap(),
        );
        let said = drive(&world, line);
        let heard = last_request(&web);
        assert_guarded(&world, &heard, &format!("{client}: {said}"));
        assert!(client == "pi" || heard.contains("Answers a waiting step"), "{client}: {said}");
    }
}
