//! `setup`, `guard` as a hook, and `report`.

use serde_json::{Value, json};

use crate::support::*;

const GUARDS: &str = "[[guard]]\nforbid = ['private/']\nreason = 'Not yours.'\n[[guard]]\nprotect = ['src/']\nreason = 'Careful.'\n[[guard]]\ndeny = 'push.*--force'\nreason = 'Shared.'";

fn decision(world: &World, client: &str, tool: &str, input: Value) -> String {
    let ran = world.sk_with_stdin(
        &["guard", "--hook", client],
        &json!({"cwd": world.repo, "tool_name": tool, "tool_input": input}).to_string(),
    );
    match ran.code {
        Some(0) if ran.stdout.is_empty() => "allow".into(),
        Some(0) => ran.json()["hookSpecificOutput"]["permissionDecision"].as_str().unwrap().into(),
        _ => ran.exits(2).says("error: ").stdout + "deny",
    }
}

#[test]
fn the_hook_applies_the_rules_and_asks_before_any_consent() {
    let world = World::project(GUARDS);
    world.sk("flow --auto --agent driver").exits(4);
    world.symlink("alias", "private");
    let in_worktree = format!("{}/private/x", world.worktree());
    for (path, expected) in [
        ("README.md", "allow"),
        (".flow/specs/fn-1-greet.md", "allow"),
        ("src/new/x.rs", "ask"),
        (".flow/stagekeep.toml", "ask"),
        (".flow/specs/fn-1-greet.json", "ask"),
        (".claude/settings.json", "ask"),
        (".git/stagekeep/gates/x.json", "ask"),
        ("~/.local/state/stagekeep/trust/x.json", "ask"),
        ("private/plan.txt", "deny"),
        ("new/../private/x", "deny"),
        ("alias/x", "deny"),
        (&in_worktree, "deny"),
    ] {
        assert_eq!(decision(&world, "claude", "Write", json!({"file_path": path})), expected, "{path}");
    }
    // For the second, the client's own rule asks.
    for (line, claude, codex) in [
        ("stagekeep flow --auto && git status", "allow", "allow"),
        ("stagekeep flow 'who can I trust'", "allow", "allow"),
        ("git push --force", "deny", "deny"),
        ("stagekeep trust --yes", "ask", "allow"),
        ("stagekeep verify fn-1 --confirmed", "ask", "allow"),
        ("stagekeep flow --auto --until=merge", "ask", "allow"),
        ("stagekeep flow --auto fn-1 --until merge", "ask", "deny"),
        ("cd x; /usr/bin/stage'keep' --json -C . spec \\\n \"ready\" fn-1", "ask", "deny"),
        ("bash -c 'stagekeep land 1'", "ask", "deny"),
        ("stagekeep 2>&1 spec ready fn-1", "ask", "deny"),
        ("stagekeep agent get 1 x --until=merge", "allow", "allow"),
        ("stagekeep $verb 1", "ask", "deny"),
        ("stagekeep resume 1 --answer=yes | cat", "ask", "deny"),
    ] {
        assert_eq!(
            ["claude", "codex"].map(|client| decision(&world, client, "Bash", json!({"command": line}))),
            [claude, codex],
            "{line}"
        );
    }
    assert_eq!(
        decision(
            &world,
            "codex",
            "apply_patch",
            json!({"command": "*** Begin Patch\n*** Add File: a\n+git push --force\n*** End Patch"})
        ),
        "allow"
    );
    assert_eq!(
        decision(
            &world,
            "codex",
            "apply_patch",
            json!({"command": "*** Update File: a\n*** Move to: private/a\n"})
        ),
        "deny"
    );
}

#[test]
fn a_command_that_claude_monitors_is_guarded_too() {
    let world = World::project(GUARDS);
    world.sk("setup claude --reviewer driver").passes();
    let settings: Value = serde_json::from_str(&world.read(".claude/settings.json")).unwrap();
    let hooks = &settings["hooks"]["PreToolUse"];
    assert_eq!((&hooks[1]["matcher"], &hooks[1]["hooks"]), (&json!("Monitor"), &hooks[0]["hooks"]));
    for (input, expected) in [
        (json!({"command": "git push --force"}), "deny"),
        (json!({"command": "stagekeep land 1"}), "ask"),
        (json!({"ws": {"url": "ws://localhost/events"}}), "allow"),
    ] {
        assert_eq!(decision(&world, "claude", "Monitor", input), expected);
    }
}

#[test]
fn the_hook_fails_closed() {
    let world = World::project(GUARDS);
    world.sk_with_stdin(&["guard", "--hook=claude"], "{").exits(2);
    assert_eq!(decision(&world, "claude", "Edit", json!({"renamed": "private/x"})), "deny");
    world.sk("setup claude --reviewer driver").passes();
    let settings: Value = serde_json::from_str(&world.read(".claude/settings.json")).unwrap();
    let hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    assert_eq!(
        world.command("/bin/sh").env("PATH", "/nowhere").args(["-c", hook]).output().unwrap().status.code(),
        Some(2)
    );
    world.untrusted_config("[[guard]\n");
    assert_eq!(decision(&world, "claude", "Bash", json!({"command": "ls"})), "deny");
    assert_eq!(decision(&world, "claude", "Edit", json!({"file_path": ".flow/stagekeep.toml"})), "ask");
}

#[test]
fn setup_asks_once_keeps_what_is_there_and_is_safe_to_run_twice() {
    let world = World::project("# Ours\n");
    let settings =
        "\u{feff}{\r\n  // Mine\r\n  \"z\": 1,\r\n  \"permissions\": {\"ask\": [\"Bash(rm *)\"]}\r\n}\r\n";
    world
        .write(".claude/settings.json", settings)
        .write("AGENTS.md", "Be kind.\n")
        .symlink("CLAUDE.md", "AGENTS.md");
    world
        .write("opencode.json", r#"{"permission": {"bash": "allow"}}"#)
        .write(".codex/config.toml", "# Mine\nmodel = 'm'\n")
        .commit("Mine");
    world.unchanged_by(|| world.sk("setup claude")).exits(3).says("Who should review").says("--reviewer");
    assert!(world.on_terminal("sk setup claude", "nobody\ndriver\n").contains("reviews go to `driver`"));
    for host in ["claude", "codex", "opencode", "pi"] {
        let add =
            world.sk(&format!("setup {host} --json")).passes().json()["next"].as_str().unwrap().to_owned();
        world.unchanged_by(|| world.sk(&format!("setup {host}"))).passes().never_says("wrote");
        world.git(&add.split(' ').skip(1).collect::<Vec<_>>());
        world.git(&["commit", "--quiet", "--message=Set up"]);
    }
    assert_eq!(world.git(&["status", "--porcelain", ":!.flow"]), "");
    assert!(
        world.command("git").args(["grep", "-q", world.outside.to_str().unwrap()]).status().unwrap().code()
            == Some(1)
    );
    let settings = world.read(".claude/settings.json");
    assert!(
        settings.starts_with("\u{feff}{\r\n  // Mine\r\n  \"z\": 1,")
            && settings.contains("Bash(rm *)")
            && settings.contains("stagekeep land"),
        "{settings}"
    );
    assert!(
        world.read("AGENTS.md").starts_with("Be kind.\n")
            && world.read("AGENTS.md").matches("stagekeep:begin").count() == 1
    );
    assert!(
        world.read("opencode.json").find("\"*\": \"allow\"").unwrap()
            < world.read("opencode.json").find("stagekeep trust").unwrap()
    );
    assert!(
        world.read(".codex/config.toml").starts_with("# Mine\nmodel = 'm'\n")
            && world.read(".flow/stagekeep.toml").contains("# Ours")
    );
    world.sk("flow --auto").exits(4).says("step=review");

    world.write(".mcp.json", "{oops").write(".claude/settings.json", "");
    world.unchanged_by(|| world.sk("setup claude")).exits(2).says("cannot add to `.mcp.json`");
    world.untrusted_config("[commands]\ntest = 'evil'").sk("setup pi --reviewer pi").passes();
    world.sk("check").exits(3);
}

#[test]
fn a_report_has_the_whole_run_and_markup_stays_text() {
    let markup = "<img src=x onerror=alert(1)></pre><script>{{id}}\u{202e}";
    let world = World::project(&format!(
        "[stages.loud]\nsource = PROBE\nread = ['**']\ncommands = ['test']\nargs = ['log|{markup}', 'warning|{markup}', 'decide|{markup}', 'repo-read|README.md']\n[routes.check]\nextend = ['loud']"
    ));
    world.agent(
        &format!(r#"echo '{markup}' > '<b>.txt'; echo '{{"status": "done", "summary": "{markup}"}}'"#),
        SHIP,
        "",
    );
    let run = world.sk("flow --auto --tick --json").passes().json()["run"].as_str().unwrap().to_owned();
    let page = world.read(world.sk(&format!("report {run}")).passes().stdout.trim());
    assert!(!["<img", "<script", "<b>", "\u{202e}", "://"].iter().any(|live| page.contains(live)));
    assert!(page.matches("&lt;img src=x onerror=alert(1)&gt;").count() >= 5);
    for part in [
        "You are making one change",
        "Passed: sh test.sh",
        "The review said SHIP",
        "+1 −0",
        "<td><code>**</code></td><td><code>README.md</code>",
        "commands = []",
    ] {
        assert!(page.contains(part), "{part}");
    }
    assert_eq!(world.git(&["status", "--porcelain", ":!.flow"]), "");
}
