//! A run survives a park or a crash, and a finished effect never happens twice.

use std::path::PathBuf;

use rustix::process::Signal;

use crate::support::*;

fn journal(world: &World, run: &str) -> PathBuf {
    world.path(&format!(".git/stagekeep/runs/{run}/journal"))
}

#[test]
fn a_resumed_stage_sees_what_it_saw_before() {
    let world = World::new();
    world.write("stage.wasm", std::fs::read(probe()).unwrap()).write("untracked", "first");
    let script = [
        "read|untracked",
        "tags",
        "sleep|5",
        "ask-by-chance",
        "read|README.md",
        "read|untracked",
        "ls|.",
        "tags",
        "ask-by-chance",
    ];
    let run =
        world.run("./stage.wasm", "--allow-agent ask --read ** --read !*.wasm", &script).exits(4).run_id();

    world
        .write("README.md", "EDITED")
        .write("untracked", "EDITED")
        .write("EDITED", "")
        .write("stage.wasm", "gone");
    world.untrusted_config("broken").commit("Edit everything").git(&["gc", "--quiet", "--prune=now"]);
    let ran = world.sk(&format!("agent submit {run} stage --result one")).exits(4);
    ran.says("read ok hello").says("read ok first").never_says("EDITED");
    world.git(&["tag", "v1"]);
    let ran = world
        .sk(&format!("agent submit {run} stage-2 --result two --json"))
        .passes()
        .never_says("v1")
        .never_says("EDITED");
    assert_eq!(ran.json()["steps"][0]["output"].as_array().unwrap().len(), 10);
    assert_eq!(world.git(&["for-each-ref", "refs/stagekeep"]), "");
}

#[test]
fn changes_that_can_no_longer_land_are_kept() {
    let world = World::new();
    let run =
        world.run(&probe(), "--allow-agent ask --write **", &["write|README.md|stage", "ask|?"]).run_id();
    world.write("README.md", "mine");
    world
        .sk(&format!("agent submit {run} probe --result ok"))
        .exits(1)
        .says("was edited while the stage ran");
    assert_eq!(world.read("README.md"), "mine");
    assert_eq!(world.git(&["show", &format!("{}:README.md", world.kept()[0])]), "stage");
}

#[test]
fn killed_at_every_journal_write_a_run_resumes_to_the_same_end() {
    let server = Server::start();
    let config = format!(
        r#"[commands]
stamp = {{ run = '{}; echo stamp >> log', host_ports = [{port}] }}
test = {{ run = '{}; grep -q agent log', host_ports = [{port}] }}
[agent]
backend = "command"
command = ["../agent"]
[stages.work]
source = PROBE
read = ["**"]
write = ["log", "notes/"]
commands = ["stamp"]
agent = "edit"
args = ["write|log|start", "command|stamp", "ask-by-chance", "edit|go", "open|log|append"]
[stages.note]
source = PROBE
write = ["notes/"]
args = ["write|notes/a|x"]
[routes.all]
steps = ["work", {{ commit = "First" }}, {{ prove = "checks" }}, "note", {{ commit = "Second" }}]"#,
        server.call("stamp"),
        server.call("test"),
        port = server.port
    );
    let agent = format!(
        "case $(cat) in *'\"edits\":true'*) echo agent >> log; {} ;; *) {} ;; esac",
        server.call("edit"),
        server.call("ask")
    );
    let effects = ["stamp", "ask", "edit", "test"];

    let mut repeats = 0;
    for point in 0.. {
        let mut world = World::new();
        world.script("../agent", &agent).config(&config).commit("Config");
        world.env.insert("STAGEKEEP_CRASH_AT".into(), point.to_string());
        let first = world.sk("flow --route all");
        world.env.remove("STAGEKEEP_CRASH_AT");
        let listed = &world.sk("runs --json").json()["runs"][0];
        let run = listed["run"].as_str().unwrap();
        let finished = std::fs::read_to_string(journal(&world, run)).unwrap();
        if listed["state"] == "stopped" {
            world.sk(listed["next"].as_str().unwrap().strip_prefix("stagekeep ").unwrap()).passes();
        }

        let branch = format!("stagekeep/{run}");
        assert_eq!(
            world.git(&["log", "--format=%s", &format!("main..{branch}")]),
            "Second\nFirst",
            "point {point}"
        );
        assert_eq!(
            world.git(&["show", &format!("{branch}:log"), &format!("{branch}:notes/a")]),
            "startstamp\nagent\n+x",
            "point {point}"
        );
        assert_eq!(world.status(), "");
        let mut heard = server.take();
        let count = heard.len();
        heard.dedup();
        assert_eq!(heard, effects, "point {point}");
        // Only an effect whose end the journal never got may happen again. Even points are before a write.
        let was_cut_off = point % 2 == 0 && finished.lines().last().unwrap().contains(r#""intent":"#);
        assert!(count <= effects.len() + usize::from(was_cut_off), "point {point}");
        repeats += count - effects.len();
        if first.code.is_some() {
            assert!(point > 30 && repeats == 3, "{point} points, {repeats} repeats");
            break;
        }
    }
}

#[test]
fn a_torn_write_is_set_aside_and_damage_is_named() {
    let world = World::new();
    let park = || world.run(&probe(), "--allow-agent edit --write **", &["edit|go"]).exits(4).run_id();
    let run = park();
    let whole = std::fs::read_to_string(journal(&world, &run)).unwrap();
    world.write(journal(&world, &run).to_str().unwrap(), format!("{whole}0123456789abcdef {{\"time\":"));
    world.sk(&format!("agent submit {run} probe --result ok")).passes().says("had been cut off");

    let run = park();
    let folder =
        world.sk(&format!("agent get {run} probe --json")).json()["folder"].as_str().unwrap().to_owned();
    world.write(&format!("{folder}/work.txt"), "hours of it");
    let whole = std::fs::read_to_string(journal(&world, &run)).unwrap();
    for (damaged, cause) in [
        (whole.replacen("\"format\":1", "\"format\":99", 1), "upgrade stagekeep"),
        (whole.replacen("\"snapshot\"", "\"snapshop\"", 1), "line 2 of"),
        (String::new(), "line 1 of"),
    ] {
        world.write(journal(&world, &run).to_str().unwrap(), damaged);
        world
            .unchanged_by(|| world.sk(&format!("agent submit {run} probe --result ok")))
            .exits(2)
            .says(cause);
    }
    world.sk("runs").passes().says("unreadable").says(&format!("stagekeep cancel {run}"));
    world.sk(&format!("cancel {run}")).passes();
    assert!(
        world.kept().iter().any(|kept| world.git(&["ls-tree", "--name-only", kept]).contains("work.txt"))
    );
    world.sk("runs").says("cancelled");
}

#[test]
fn a_stage_that_asks_for_something_else_on_replay_is_stopped() {
    let world = World::new();
    // No guest can act differently by itself, so change the arguments that it is given.
    let run = world.run(&probe(), "--allow-agent ask", &["ask|one", "ask|two"]).run_id();
    world.sk(&format!("agent submit {run} probe --result a")).exits(4);
    let text = std::fs::read_to_string(journal(&world, &run)).unwrap();
    let (header, rest) = text.split_once('\n').unwrap();
    let json = header.split_once(' ').unwrap().1.replace("ask|one", "ask|uno");
    world.write(
        journal(&world, &run).to_str().unwrap(),
        format!("{} {json}\n{rest}", stagekeep_tree::base::Digest::of(&json).short()),
    );
    world
        .sk(&format!("resume {run}"))
        .exits(1)
        .says("can't be replayed")
        .says(&format!("stagekeep cancel {run}"));
}

#[test]
fn an_interrupted_command_is_tried_again_from_the_tree_before_it() {
    let server = Server::start();
    let command = format!("echo once >> log; {}; sleep $PAUSE", server.call("started"));
    for signal in [Signal::INT, Signal::KILL] {
        let mut world = World::new();
        world
            .config(&format!("commands.slow = {{ run = '{command}', env = ['PAUSE'], network = true }}"))
            .commit("Config");
        world.env.insert("PAUSE".into(), "1000".into());
        let running = world.start_guest(&probe(), "--commands slow --write log", &["command|slow"]);
        wait_until("the command has started", || !server.take().is_empty());
        let run = world.sk("runs").says("running").run_id();
        world.sk(&format!("resume {run}")).exits(2).says("still running");
        running.signal(signal);
        running.finish();

        world.env.insert("PAUSE".into(), "0".into());
        world.sk(&format!("resume {run}")).passes().says("unfinished edits were in the worktree");
        assert_eq!((world.read("log").as_str(), server.take().len()), ("once\n", 1));
    }
}

#[test]
fn cancel_stops_a_live_run_and_keeps_its_work() {
    let (world, server) = (World::new(), Server::start());
    world.config(&format!(
        "commands.slow = {{ run = 'echo x > half; {}; sleep 1000', network = true }}",
        server.call("started")
    ));
    let running = world.start_guest(&probe(), "--commands slow --write **", &["command|slow"]);
    wait_until("the command has started", || !server.take().is_empty());
    let run = world.sk("runs").run_id();
    world.sk(&format!("cancel {}", &run[run.len() - 4..])).passes().says("its work is kept at");
    running.finish().exits(143);
    assert_eq!(world.git(&["show", &format!("{}:half", world.kept()[0])]), "x");
    world.sk(&format!("resume {run}")).exits(2).says("cancelled");
    world.sk(&format!("cancel {run}")).exits(2);
}

#[test]
fn pruning_takes_only_old_runs_that_have_ended() {
    let world = World::new();
    let runs = [(); 3].map(|()| world.run(&probe(), "--allow-agent ask", &["ask|?"]).run_id());
    world.sk(&format!("cancel {}", runs[0])).passes();
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(40 * 86_400);
    std::fs::File::open(journal(&world, &runs[0]).with_file_name("ended"))
        .unwrap()
        .set_modified(long_ago)
        .unwrap();
    world.sk(&format!("agent submit {} probe --result ok", runs[1])).passes();
    world.sk("runs --all").never_says(&runs[0]).says(&runs[1]);

    world.sk("runs --prune 0s").says("removed 1 run");
    world.sk(&format!("agent submit {} probe --result ok", runs[2])).passes();
}

#[test]
fn a_run_with_no_effects_leaves_no_journal() {
    let world = World::new();
    world.unchanged_by(|| world.run(&probe(), "--read **", &["list|**"])).passes();
    world.sk("runs").says("there are no runs");
}

#[test]
fn a_file_that_was_open_across_an_effect_fails_loudly() {
    let world = World::new();
    world.config("commands.nothing = 'true'");
    world.run(&probe(), "--commands nothing --write **", &["across|log|nothing"]).says("across failed");
}
