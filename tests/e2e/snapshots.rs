//! The whole output of the main commands, with each kind of last line.

use crate::support::*;

const DONE: &str = r#"{"status":"done"}"#;
const SHIPPED: &str = r#"{"verdict":"SHIP"}"#;

#[test]
fn check() {
    let world = World::project("");
    let mut transcript = Transcript::new(&world);
    transcript.sk("check");
    world.write("notes.txt", format!("{} ours\nBAD\n=======\nb\n{} theirs\n", "<".repeat(7), ">".repeat(7)));
    transcript.sk("check");
    transcript.sk("check --only nonesuch");
    world.untrusted_config("[commands]\ntest = 'true'\n");
    transcript.sk("check");
    transcript.matches("check");
}

#[test]
fn denials() {
    let world = World::new();
    world.config(
        "[stages.notice]\nsource = PROBE\nread = ['**']\nwrite = ['NOTICE']\n[commands]\ntest = 'true'",
    );
    world.write(".env", "A=1\n");
    let mut transcript = Transcript::new(&world);
    for call in ["repo-write|src/main.rs|x", "repo-read|.env", "repo-write|.flow/x|x", "command|test"] {
        transcript.sk(&format!("run notice -- {call}"));
    }
    transcript.matches("denials");
}

#[test]
fn auto_and_land() {
    let world = World::project("");
    let mut transcript = Transcript::new(&world);
    for line in [
        "status",
        "flow --auto --explain",
        "flow --auto --tick",
        "status",
        "flow --auto",
        "status",
        "flow --auto",
        "land 7",
        "land 1",
        "land 1",
        "flow --auto",
        "status",
    ] {
        transcript.sk(line);
    }
    transcript.matches("auto-and-land");
}

#[test]
fn auto_in_trouble() {
    let world = World::project("");
    let mut transcript = Transcript::new(&world);
    world.agent(r#"echo '{"status": "blocked", "summary": "Which language?"}'"#, SHIP, "");
    transcript.sk("flow --auto");
    transcript.sk("flow --auto");
    transcript.sk("status");
    world.agent(&format!("echo '{DONE}'"), SHIP, "");
    transcript.sk("flow --auto fn-1");
    transcript.sk("flow --auto fn-1");
    transcript.sk("status");
    transcript.sk("abort fn-1");
    transcript.sk("flow --auto fn-9");
    transcript.matches("auto-in-trouble");
}

#[test]
fn auto_with_a_driver() {
    let world = World::project("");
    let mut transcript = Transcript::new(&world);
    let run = transcript.sk("flow --auto --until=merge --agent driver").run_id();
    transcript.sk("status");
    world.write(&format!("{}/greeting", world.worktree()), "hello\n");
    transcript.sk(&format!("agent submit {run} implement --result {DONE} --until=merge"));
    transcript.sk(&format!("agent submit {run} review --result {SHIPPED} --until=merge"));
    transcript.matches("auto-with-a-driver");
}

#[test]
fn all_specs() {
    let world = World::project("");
    world.ready_spec("Wave").depends("fn-2-wave", &[SPEC]);
    let mut transcript = Transcript::new(&world);
    transcript.sk("flow --auto --all --until=merge");
    transcript.matches("all-specs");
}

#[test]
fn land_in_trouble() {
    let world = World::project("");
    world.with_open_pull();
    world.write("greeting", "mine\n");
    let mut transcript = Transcript::new(&world);
    transcript.sk("land 1");
    transcript.matches("land-in-trouble");
}

#[test]
fn gates() {
    let world = World::gated("commands.test = 'sh test.sh'\n");
    let mut transcript = Transcript::new(&world);
    for line in [
        "start greet --patch",
        "approve greet --confirmed",
        "approve greet",
        "status",
        "approve greet --confirmed",
        "verify greet",
    ] {
        transcript.sk(line);
    }
    world.commit_release(&world.worktree(), "1.1.0");
    for line in [
        "verify greet",
        "reject greet --reason ugly",
        "release greet",
        "verify greet --confirmed",
        "status",
        "release greet",
        "release greet --confirmed",
        "finish greet",
        "finish greet --confirmed",
    ] {
        transcript.sk(line);
    }
    transcript.matches("gates");
}

#[test]
fn attended_flow() {
    let world = World::project("");
    let draft = r#"capture) echo '{"title": "Wave", "body": "It waves."}' ;;"#;
    world.agent(
        GOOD_WORK,
        SHIP,
        &format!("classify) echo '{{\"route\": \"idea\", \"reason\": \"a feature\"}}' ;;\n{draft}"),
    );
    let mut transcript = Transcript::new(&world);
    for line in
        ["flow", "flow fn-1 --explain", "flow fn-1", "flow", "flow wave", "flow --route tiny --fix greet"]
    {
        transcript.sk(line);
    }
    transcript.matches("attended-flow");
}

#[test]
fn a_route_with_a_question() {
    let steps = "[{ prove = 'checks' }, { gate = 'legal', ask = 'May it go?' }]";
    let world = World::project(&format!("[routes.notes]\nsteps = {steps}"));
    let mut transcript = Transcript::new(&world);
    let run = transcript.sk("flow --route notes").run_id();
    transcript.sk("status");
    transcript.sk(&format!("resume {run} --answer perhaps"));
    transcript.sk(&format!("resume {run} --answer yes"));
    transcript.matches("route-with-a-question");
}
