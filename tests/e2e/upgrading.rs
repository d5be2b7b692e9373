//! What the build a2aee11 stored is carried on by this one. `tests/frozen/README.md` says how the state was made.

use crate::build::assert_merged;
use crate::support::*;

const DONE: &str = r#"{"status":"done"}"#;
const SHIPPED: &str = r#"{"verdict":"SHIP"}"#;

/// The repository and the user's state folder as a2aee11 left them. No test here runs `trust` again.
fn stored_by_a2aee11(case: &str) -> World {
    let world = World::empty();
    let script = format!("{WORKSPACE}/tests/frozen/a2aee11/archive.py");
    let output = world.command("python3").args([&script, case]).arg(&world.outside).output().unwrap();
    Ran::of_other_program("archive.py", &output).passes();
    world.agent(GOOD_WORK, SHIP, "");
    world
}

#[track_caller]
fn parked_run(world: &World) -> String {
    world.sk("status").passes().run_id()
}

#[track_caller]
fn submit(world: &World, run: &str, step: &str, answer: &str) -> Ran {
    world.sk(&format!("agent submit {run} {step} --result {answer}"))
}

/// Writes a greeting as the driver would, and answers `implement`. The run then waits for its review.
#[track_caller]
fn implement(world: &World, run: &str) {
    let step = world.sk(&format!("agent get {run} implement --json")).passes().json();
    world.write(&format!("{}/greeting", step["folder"].as_str().unwrap()), "hello\n");
    submit(world, run, "implement", DONE).exits(4).says(&format!("WAITING_AGENT run={run} step=review\n"));
}

/// A parked run keeps its old reviewer. That review lapses with the upgrade, so a new run asks for another.
#[track_caller]
fn review_twice(world: &World, run: &str) -> Ran {
    submit(world, run, "review", SHIPPED).exits(4).says("task-done").never_says("pass  implement");
    let second = parked_run(world);
    assert_ne!(second, run);
    submit(world, &second, "review", SHIPPED).passes()
}

#[test]
fn an_unattended_build_that_parked_in_the_middle_of_a_hop_is_merged() {
    let world = stored_by_a2aee11("parked-auto");
    let run = parked_run(&world);
    let head = world.git(&["rev-parse", SPEC]);
    world
        .sk("flow --auto")
        .exits(4)
        .says(&format!("WAITING_AGENT run={run} step=review\n"))
        .ends("PILOT_VERDICT=WAITING_AGENT spec=fn-1-greet stage=work ");

    review_twice(&world, &run).ends("PILOT_VERDICT=ADVANCED spec=fn-1-greet ").says("open PR local:1");
    assert_merged(&world, &world.sk("land 1"), "main");
    assert_eq!(world.read("greeting"), "hello\n");
    world.git(&["merge-base", "--is-ancestor", &head, "main"]);
}

#[test]
fn an_attended_build_that_parked_ends_as_an_attended_one() {
    let world = stored_by_a2aee11("parked-attended");
    let run = parked_run(&world);
    world.sk(&format!("resume {run}")).exits(4).says("Route taken: spec -> work\n");
    implement(&world, &run);
    review_twice(&world, &run).says("Flow stopped at: PR exists: local:1").never_says("PILOT_VERDICT");
    assert_merged(&world, &world.sk("land 1"), "main");
}

#[test]
fn a_route_of_the_table_that_parked_brings_its_edit_to_the_checkout() {
    let world = stored_by_a2aee11("parked-tiny");
    submit(&world, &parked_run(&world), "review", SHIPPED).passes().says("Route taken: tiny\n");
    assert_eq!(world.status(), "?? greeting");
    assert_eq!(world.read("greeting"), "hello\n");
}

#[test]
fn a_projects_route_that_parked_at_a_question_repeats_no_step() {
    let world = stored_by_a2aee11("parked-route");
    world
        .sk(&format!("resume {} --answer yes", parked_run(&world)))
        .passes()
        .says("Route taken: test -> legal -> after\n")
        .says("pass  after")
        .never_says("pass  test");
}

#[test]
fn a_gated_feature_that_parked_goes_on_to_its_next_gate() {
    let world = stored_by_a2aee11("parked-gate");
    let run = parked_run(&world);
    implement(&world, &run);
    submit(&world, &run, "review", SHIPPED).passes().ends("PASSED Approve? — fn-1-greet");
    world.pass("verify", "greet");
}

#[test]
fn a_spec_in_mid_build_keeps_its_finished_task_and_its_question() {
    let world = stored_by_a2aee11("mid-build");
    world.sk("status").passes().says("1 of 2 tasks done");
    let ended = world.sk("runs --all").passes().says("needs-human").run_id();
    world.sk(&format!("log {ended}")).passes().says("Which language?");
    world.sk("flow --auto").exits(3).says("waits for you to answer in the spec: Which language?");

    assert_merged(&world, &world.sk("flow --auto fn-1 --until=merge"), "main");
    assert_eq!(world.read("greeting"), "first\nimplement\n");
}

#[test]
fn an_open_pull_request_is_landed_on_its_old_receipt_for_the_tests() {
    let world = stored_by_a2aee11("open-pull");
    world.sk("flow --auto").passes().ends("PILOT_VERDICT=DEFERRED_TO_LAND ");
    assert_merged(&world, &world.sk("land 1").says("`test` has passed on this very tree"), "main");
}

#[test]
fn a_gates_question_can_still_be_answered() {
    let world = stored_by_a2aee11("gate-asked");
    world.sk("verify greet --confirmed").passes().ends("PASSED Verified? — fn-1-greet");
}

#[test]
fn an_approved_gate_stays_open_through_the_release() {
    let world = stored_by_a2aee11("gate-passed");
    world.sk("release greet").exits(3).ends("NEEDS-OPERATOR — ").says("changed since fn-1-greet began");
    world.sk("release greet --skew proceed").exits(3).ends("NEEDS-OPERATOR Release? — ");
    world.sk("release greet --confirmed").passes().says("tag=v1.1.0");
    world.pass("finish", "greet");
    assert_eq!(world.read("greeting"), "hello\n");
}

#[test]
fn the_lock_and_trust_still_pin_an_installed_stage() {
    let world = stored_by_a2aee11("locked-stage");
    world.sk("stage update idle").passes().says("`idle` is up to date");
    world.sk("check").passes().says("pass  idle").says("pass  test");

    let stage = ".flow/stages/idle.wasm";
    let original = std::fs::read(world.path(stage)).unwrap();
    let empty_section = [0, 2, 1, b'x'];
    world.write(stage, [&original[..], &empty_section].concat());
    world.sk("check").ends("CHECK_VERDICT=ERROR ").says("stagekeep.lock");

    world.write(stage, original).untrusted_config("[commands]\ntest = 'true'\n");
    world.sk("check").exits(3).says("has changed since you trusted it");
}
