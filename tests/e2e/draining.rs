//! `flow --auto --all`.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

/// Each spec adds a file of its own, which lists those that were there before.
const OWN_FILE: &str = r#"name=$(printf %s "$request" | grep -o 'Part [0-9]*' | head -1 | tr -d 'Part '); ls > "made-$name"; echo '{"status": "done"}'"#;

fn verdicts(ran: &Ran) -> Vec<String> {
    let line = |line: &str| {
        Some(line.strip_prefix("SPEC_VERDICT=")?.split(' ').take(2).collect::<Vec<_>>().join(" "))
    };
    let mut verdicts: Vec<_> = ran.stdout.lines().filter_map(line).collect();
    verdicts.sort();
    verdicts
}

fn with_parts(count: usize) -> World {
    let world = World::project("");
    world.sk("spec unready fn-1").passes();
    (2..2 + count).for_each(|number| _ = world.ready_spec(&format!("Part {number}")));
    world.agent(OWN_FILE, SHIP, "");
    world
}

#[test]
fn specs_are_merged_side_by_side_each_after_those_that_it_needs() {
    let world = with_parts(5);
    world.depends("fn-2-part-2", &["fn-5-part-5", "fn-6-part-6"]);
    let ran = world
        .sk("flow --auto --all --jobs 3 --until=merge")
        .passes()
        .ends("PILOT_VERDICT=ADVANCED spec=- stage=- reason=\"5 ADVANCED\"");
    assert_eq!(verdicts(&ran), (2..7).map(|n| format!("ADVANCED spec=fn-{n}-part-{n}")).collect::<Vec<_>>());
    assert!(
        world.read("made-2").contains("made-5\nmade-6") && world.exists("made-3") && world.exists("made-4")
    );
    // All three were under way before any had finished.
    let before = ran.stdout.split("SPEC_VERDICT=").next().unwrap();
    assert!((3..6).all(|n| before.contains(&format!("[fn-{n}-part-{n}] "))), "{ran}");
    world.sk("flow --auto --all").passes().ends("PILOT_VERDICT=NO_WORK");
}

#[test]
fn one_that_is_stuck_keeps_no_other_from_its_pull_request() {
    let world = with_parts(3);
    world.depends("fn-4-part-4", &["fn-3-part-3"]);
    let stuck = r#"case $request in *'Part 2'*) echo '{"status": "done"}'; exit ;; esac"#;
    world.agent(&format!("{stuck}; {OWN_FILE}"), SHIP, "");
    let ran = world
        .sk("flow --auto --all --jobs 2")
        .exits(1)
        .ends("PILOT_VERDICT=BLOCKED")
        .says("1 ADVANCED, 1 BLOCKED");
    assert_eq!(verdicts(&ran), ["ADVANCED spec=fn-3-part-3", "BLOCKED spec=fn-2-part-2"]);
    let json = world.sk("flow --auto --all --json").exits(1).json();
    assert_eq!([0, 1].map(|at| json["specs"][at]["verdict"].clone()), ["BLOCKED", "DEFERRED_TO_LAND"]);
}

#[test]
fn the_budget_is_shared_and_no_spec_takes_off_without_any() {
    let world = with_parts(3);
    let ran = world.sk("flow --auto --all --max-rounds 2").exits(3).says("rounds budget of 2 is used up");
    assert_eq!(verdicts(&ran), ["ADVANCED spec=fn-2-part-2"]);
    assert_eq!(world.sk("status --json").json()["features"].as_array().unwrap().len(), 1);
    world.sk("flow --auto --claim").exits(2).says("claims are kept on a server");
    world.sk("flow --auto --jobs 2").exits(2).says("--all");
}

#[test]
fn a_spec_with_no_text_is_named_and_the_others_are_built() {
    let world = with_parts(2);
    std::fs::remove_file(world.path(".flow/specs/fn-2-part-2.md")).unwrap();
    let ran = world.sk("flow --auto --all").exits(3).says("is missing");
    assert_eq!(verdicts(&ran), ["ADVANCED spec=fn-3-part-3", "NEEDS_HUMAN spec=fn-2-part-2"]);
}

#[test]
fn cancel_stops_one_job_with_its_agent_and_the_others_go_on() {
    let world = with_parts(3);
    let silent = SilentServer::start();
    let barrier = Barrier::new();
    let waits =
        format!("case $request in *'Part 2'*) {} ;; *'Part 3'*) {} ;; esac", silent.call(), barrier.wait());
    world.agent(&format!("{waits}; {OWN_FILE}"), SHIP, "");
    let running = world.start(&["flow", "--auto", "--all", "--jobs=2"]);
    barrier.meanwhile(|| {
        let agent = silent.wait_for_caller();
        let runs = world.sk("runs --json").json();
        let is_part_2 = |run: &&serde_json::Value| {
            run["state"] == "running" && run["title"].as_str().unwrap().ends_with("fn-2-part-2")
        };
        let run = runs["runs"].as_array().unwrap().iter().find(is_part_2).unwrap();
        world.sk(&format!("cancel {}", run["run"].as_str().unwrap())).passes();
        SilentServer::wait_for_hang_up(agent);
    });
    let ran = running.finish().exits(3).says("the run was cancelled");
    assert_eq!(
        verdicts(&ran),
        ["ADVANCED spec=fn-3-part-3", "ADVANCED spec=fn-4-part-4", "NEEDS_HUMAN spec=fn-2-part-2"]
    );
    ran.says("Next: stagekeep flow --auto fn-2-part-2").never_says("stagekeep resume");
    world.agent(OWN_FILE, SHIP, "").sk("flow --auto fn-2-part-2").passes().says("open PR");
}

#[test]
fn a_signal_stops_every_job() {
    let world = with_parts(3);
    let silent = SilentServer::start();
    world.agent(&format!("{}; {OWN_FILE}", silent.call()), SHIP, "");
    let running = world.start(&["flow", "--auto", "--all", "--jobs=2"]);
    let agents = [silent.wait_for_caller(), silent.wait_for_caller()];
    running.signal(Signal::TERM);
    let ran = running.finish().exits(143).says("interrupted by SIGTERM");
    assert_eq!(verdicts(&ran), ["NEEDS_HUMAN spec=fn-2-part-2", "NEEDS_HUMAN spec=fn-3-part-3"]);
    for agent in agents {
        SilentServer::wait_for_hang_up(agent);
    }
}

/// Never answers, so a caller hangs up only when it is killed.
struct SilentServer(TcpListener);

impl SilentServer {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// A shell command that calls the server.
    fn call(&self) -> String {
        format!("curl -s http://{}", self.0.local_addr().unwrap())
    }

    fn wait_for_caller(&self) -> TcpStream {
        let mut caller = None;
        wait_until("an agent has called", || {
            caller = self.0.accept().ok();
            caller.is_some()
        });
        caller.unwrap().0
    }

    fn wait_for_hang_up(mut caller: TcpStream) {
        caller.set_nonblocking(false).unwrap();
        caller.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        caller.read_to_end(&mut Vec::new()).expect("the agent's child is still running");
    }
}
