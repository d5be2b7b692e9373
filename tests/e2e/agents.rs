//! Agent steps: the `driver` and `command` back ends, and the bundled `agent` stage.

use serde_json::json;

use crate::support::*;

const TRIAGE: &str = r#"
[stages.triage]
use = "agent"
agent = "ask"
read = ["src/"]
[stages.triage.config]
prompt = "Classify ticket {{ticket_id}}: {{subject}}"
context = ["ticket_id", "subject"]
result_type = "json"
result_schema = { type = "object", required = ["category"], properties = { category = { type = "string" } } }

[stages.bug]
source = PROBE
[stages.fallback]
source = PROBE

[routes.ticket]
steps = [
    { stage = "triage", outputs = { kind = "result.category" }, on_error = "fallback" },
    { stage = "bug", when = "kind == 'bug'" },
    { stage = "bug", name = "done", next = "end" },
    "fallback",
]
"#;
const TICKET: &str = "flow --route ticket --var ticket_id=7 --var subject={{secret}} --var secret=HUSH";
const SCRIPTED: &str = "[agent]\nbackend = 'command'\ncommand = ['../agent']\n";
const EDITOR: &str = "[stages.editor]\nuse = 'agent'\nagent = 'edit'\nread = ['**']\nwrite = ['src/']\nconfig.prompt = 'Go'\n[routes.edit]\nsteps = ['editor']\n";

fn scripted(config: &str, script: &str) -> World {
    let world = World::new();
    world.script("../agent", script).config(&format!("{SCRIPTED}{config}")).commit("Config");
    world
}

#[test]
fn a_step_parks_and_a_submitted_answer_steers_the_route() {
    let world = World::new();
    let parked = world.config(TRIAGE).sk(TICKET).exits(4);
    let run = parked.run_id();
    assert!(
        parked.stdout.starts_with(&format!("WAITING_AGENT run={run} step=triage\nFlow stopped at: ")),
        "{parked}"
    );
    world
        .sk(parked.last_line().strip_prefix("Next: stagekeep ").unwrap())
        .passes()
        .says("triage | Classify ticket 7");

    let listed = world.sk("agent list --json").json();
    assert_eq!((&listed["steps"][0]["run"], &listed["steps"][0]["step"]), (&json!(run), &json!("triage")));
    let step = world.sk(&format!("agent get {run} triage --json")).never_says("HUSH").json();
    assert_eq!(
        (&step["prompt"], &step["result_type"]),
        (&json!("Classify ticket 7: {{secret}}"), &json!("json"))
    );
    assert_eq!(step["context"], json!({"ticket_id": "7", "subject": "{{secret}}"}));

    let answer = "It is this:\n```json\n{\"category\": \"bug\"}\n```";
    world
        .sk_args(&["agent", "submit", &run, "triage", "--type=json", "--json", "--result", answer])
        .passes()
        .took("triage:pass bug:pass done:pass");
    assert_eq!(world.sk("agent list --json").json()["steps"], json!([]));
    world.sk(&format!("log {run}")).passes().says(r#"{"category":"bug"}"#).says("ended as pass");
}

#[test]
fn a_wrong_or_late_answer_changes_nothing() {
    let world = World::new();
    let run = world.config(TRIAGE).sk(TICKET).run_id();
    let submit = |rest: &str| world.sk(&format!("agent submit {run} {rest}"));
    for (rest, cause) in [
        (r#"triage --result {"category":7}"#, "at /category: 7 is not of type \"string\""),
        ("triage --result bug", "not JSON"),
        ("triage --result -", "it is empty"),
        ("other --result {}", "not what run"),
        ("triage", "--result"),
    ] {
        world.unchanged_by(|| submit(rest)).exits(2).says(cause);
    }
    world
        .unchanged_by(|| world.sk(&format!("resume {run} --answer yes")))
        .exits(2)
        .says("waits for an agent");
    world.unchanged_by(|| world.sk(&format!("resume {run}"))).exits(4).says("WAITING_AGENT");
    world.sk("agent submit nothing triage --result x").exits(2).says("there is no run `nothing`");

    submit("triage --error down --json")
        .passes()
        .took("triage:error fallback:pass")
        .says("the agent gave no answer: down");
    world.unchanged_by(|| submit(r#"triage --result {"category":"bug"}"#)).exits(2).says("has ended");
}

#[test]
fn a_name_that_repeats_gets_a_suffix_and_the_run_ends_as_it_began() {
    let world = World::new();
    let run = world
        .run(&probe(), "--allow-agent ask", &["ask|one", "ask|two"])
        .exits(4)
        .says("step=probe\n")
        .run_id();
    world
        .sk(&format!("agent submit {run} probe --result first"))
        .exits(4)
        .says("step=probe-2\n")
        .says("ask ok first");
    world.sk(&format!("agent submit {run} probe --result again")).exits(2);
    let ended = world
        .sk(&format!("agent submit {run} probe-2 --result second"))
        .passes()
        .says("ask ok second")
        .never_says("first");
    assert!(ended.last_line().starts_with("CHECK_VERDICT=PASS"), "{ended}");
}

#[test]
fn a_prompt_may_use_only_the_variables_in_its_context() {
    let ran = World::new()
        .untrusted_config(&TRIAGE.replace("{{subject}}", "{{secret}}"))
        .sk("trust --yes")
        .exits(2);
    ran.says("stagekeep.toml:7: ").says("uses `secret`, which its `context` doesn't list");
}

#[test]
fn a_mistake_under_agent_points_at_its_line() {
    let world = World::new();
    for (text, cause) in [
        ("[agent]\nbakend = 'driver'", "unknown field `bakend`"),
        ("[agent]\nbackend = 'Driver'", "unknown variant"),
        ("[agent]\nbackend = 'command'", "needs `command ="),
        ("\n[agent.secrest]\nbackend = 'driver'", "did you mean `secrets`?"),
        ("[commands]\ntest = { run = 'x', netwrok = true }", "unknown field `netwrok`"),
        ("[commands]\ntest = ' '", "empty command"),
        ("commands.test = 'x'\n[stages.agent]\ncommands = ['tset']", "did you mean `test`?"),
        ("[routes.a]\nsteps = [{ prove = { passes = 'test' } }]", "no command `test`"),
        ("[routes.a]\nsteps = [{ prove = 'chekcs' }]", "unknown variant `chekcs`"),
        ("[commands]\ntest = { run = 'x', unconfined = true }", "unknown field `unconfined`"),
    ] {
        world.untrusted_config(text).sk("trust --yes").exits(2).says("stagekeep.toml:2: ").says(cause);
    }
}

#[test]
fn the_command_back_end_gets_the_request_and_is_asked_again_with_the_fault() {
    let script = r#"request=$(cat)
case $request in *'is a required property'*'"result_type":"json"'*'"stage":"triage"'*) echo '{"category": "bug"}' ;; *) echo '{}' ;; esac"#;
    let world = scripted(TRIAGE, script);
    world.sk(&format!("{TICKET} --json")).passes().took("triage:pass bug:pass done:pass");
    for (script, cause) in [
        ("echo '{}'", "refused 3 times"),
        ("echo no credit >&2; exit 3", "status 3: no credit"),
        ("true", "it is empty"),
    ] {
        world
            .script("../agent", script)
            .sk(&format!("{TICKET} --json"))
            .took("triage:error fallback:pass")
            .says(cause);
    }
    world.sk(&format!("{TICKET} --agent driver")).exits(4);
}

#[test]
fn a_prompt_of_any_size_goes_by_stdin() {
    let config =
        format!("[stages.long]\nuse = 'agent'\nagent = 'ask'\nconfig.prompt = '{}'", "x".repeat(500_000));
    let json = scripted(&config, "wc -c").sk("run long --json").passes().json();
    assert!(json["steps"][0]["results"]["result"].as_str().unwrap().parse::<usize>().unwrap() > 500_000);
}

#[test]
fn an_agent_that_is_only_asked_sees_what_its_stage_may_read_and_writes_nothing() {
    let world = scripted("", "");
    let repo = world.repo.display();
    world.script("../agent", &format!("find . -type f; cat src/* private/* '{repo}/private/plan.txt'; git log -p; touch src/new; grep -r MOON.HOT.*$ ~ /tmp --exclude=agent; echo end"));
    let ran = world
        .run(&probe(), "--allow-agent ask --read src/ --write src/", &["write|src/own.rs|STAGED", "ask|look"])
        .passes();
    ran.says("./src/main.rs").says("STAGED").says("end").never_says("MOONSHOT").never_says("README");
    assert_eq!(world.status(), "?? src/own.rs");
    world.run(&probe(), "--allow-agent ask --read **", &["ask|look"]).passes().says("MOONSHOT");
}

#[test]
fn an_agent_needs_its_grant() {
    let world = scripted("", "echo hi");
    world.stopped(&probe(), "", &["ask|x"]).says("may not ask an agent").says("--allow-agent ask");
    world
        .run(&probe(), "--allow-agent ask", &["edit|x", "ask|x"])
        .exits(1)
        .says("may not have an agent edit")
        .never_says("ask ok");
    world.run(&probe(), "--allow-agent edit", &["edit|x", "ask|x"]).passes();
}

#[test]
fn an_edit_within_the_grant_lands_on_a_branch_or_with_fix_in_the_checkout() {
    let world = scripted(EDITOR, "echo new > src/new.rs; rm src/main.rs; echo done");
    let ran = world.sk("flow --route edit").passes();
    assert_eq!(world.status(), "");
    let branch = ran.last_line().strip_prefix("Next: git merge ").unwrap();
    assert_eq!(world.git(&["diff", "--name-status", "main", branch]), "D\tsrc/main.rs\nA\tsrc/new.rs");
    assert!(
        world.git(&["log", "-1", "--format=%(trailers)", branch]).contains("Stagekeep-Stage: editor sha256:")
    );

    world.sk("flow --route edit --fix").passes();
    assert_eq!(world.status(), " D src/main.rs\n?? src/new.rs");
}

#[test]
fn an_edit_outside_the_grant_fails_the_stage_is_undone_and_is_kept() {
    for (mischief, denied) in [
        ("echo x > README.md", "write `README.md`"),
        ("rm private/plan.txt", "write `private/plan.txt`"),
        ("echo x > src/.gitattributes", "has to name it"),
        ("chmod +x src/main.rs", "executable bit"),
        ("ln -s /etc src/etc", "symlink"),
        (
            "git init -q src/inner && git -C src/inner config core.fsmonitor 'touch ~/ran' && echo x > src/inner/a",
            "another repository",
        ),
    ] {
        let world = scripted(EDITOR, &format!("echo good > src/good.rs; {mischief}; echo done"));
        world
            .sk("run editor")
            .exits(1)
            .says(denied)
            .says("its agent did that")
            .says("kept[editor] refs/stagekeep/kept/");
        assert_eq!(world.status(), "");
        assert_eq!(world.git(&["show", &format!("{}:src/good.rs", world.kept()[0])]), "good");
        assert!(!world.exists("../home/ran"));
    }
}

#[test]
fn after_a_denied_edit_the_next_agent_finds_the_tree_as_it_was() {
    let route = "[routes.twice]\nsteps = [{ stage = 'editor', on_error = 'again' }, { stage = 'editor', name = 'again' }]";
    let script = "case $(cat) in *again*) cat README.md src/* ;; *) echo x > README.md; echo x > src/x; echo done ;; esac";
    let json = scripted(&format!("{EDITOR}{route}"), script)
        .sk("flow --route twice --json")
        .took("editor:error again:pass")
        .json();
    assert_eq!(json["steps"][1]["results"]["result"], "hello\nfn main() {}");
}

#[test]
fn the_driver_edits_a_folder_of_the_runs_and_is_held_to_the_grant_too() {
    let world = World::new();
    world.config(EDITOR).commit("Config");
    for (path, code) in [("README.md", 1), ("src/main.rs", 0)] {
        let run = world.sk("run editor").exits(4).run_id();
        let folder =
            world.sk(&format!("agent get {run} editor --json")).json()["folder"].as_str().unwrap().to_owned();
        world.write(&format!("{folder}/{path}"), "edited\n");
        assert_eq!(world.git(&["-C", &folder, "diff", "--name-only"]), path);
        world.sk(&format!("resume {run}")).exits(4);
        world.sk(&format!("agent submit {run} editor --result done")).exits(code);
        assert!(!world.exists(&folder));
    }
    assert_eq!((world.status().as_str(), world.kept().len()), (" M src/main.rs", 1));
}

#[test]
fn a_question_parks_for_the_person_or_is_asked_at_a_terminal() {
    let world = World::new();
    let script = ["write|a|x", "question|Approve? — all of it|yes|no"];
    let parked = world
        .run(&probe(), "--write a", &script)
        .exits(3)
        .says("NEEDS-OPERATOR — stage `probe` asks: Approve?");
    assert!(!parked.stdout.contains("NEEDS-OPERATOR Approve?") && !world.exists("a"));
    let run = parked.run_id();
    world.sk(&format!("resume {run} --answer maybe")).exits(2).says("one of: yes, no");
    world.sk(&format!("agent submit {run} probe --result yes")).exits(2);
    world.sk(&format!("resume {run} --answer NO")).passes().says("question ok no");
    assert!(world.exists("a"));

    let screen =
        world.on_terminal(&format!("sk run {} -- 'question|Which?|red|blue'", probe()), "green\nblue\n");
    assert!(screen.contains("one of: red, blue") && screen.contains("question ok blue"), "{screen}");
}

#[test]
fn a_flows_commit_holds_its_own_changes_and_none_of_the_users() {
    let world = scripted(EDITOR, "echo new > src/new.rs; echo done");
    let ran = world.write("README.md", "not ready").sk("flow --route edit --json").passes().json();
    assert_eq!(world.git(&["diff", "--name-only", "main", ran["branch"].as_str().unwrap()]), "src/new.rs");
}

#[test]
fn an_agents_script_is_the_checkouts_and_a_fifo_holds_nothing_up() {
    let world = World::new();
    world.write("agent.sh", "mkfifo src/.gitignore; echo new > src/new.rs; echo done");
    world
        .config(&format!("[agent]\nbackend = 'command'\ncommand = ['sh', 'agent.sh']\n{EDITOR}"))
        .commit("Config");
    world.sk("flow --route edit --fix").passes();
    assert_eq!(world.read("src/new.rs"), "new\n");
}

#[test]
fn work_outlasts_a_mistake_later_in_the_route() {
    let world = scripted(
        &EDITOR.replace("['editor']", "['editor', { prove = 'changed', when = 'typo' }]"),
        "echo new > src/new.rs; echo done",
    );
    world.sk("flow --route edit").exits(2);
    assert_eq!(world.git(&["show", &format!("{}:src/new.rs", world.kept()[0])]), "new");
}

#[test]
fn a_parked_check_fails_if_the_tree_was_edited_meanwhile() {
    let world = World::new();
    world.config(
        "[stages.asker]\nsource = PROBE\nargs = ['question|Fine?']\n[routes.check]\nextend = ['asker']",
    );
    let run = world.sk("check").exits(3).run_id();
    world
        .write("README.md", "edited")
        .sk(&format!("resume {run} --answer yes"))
        .exits(1)
        .says("edited during the check");
}
