//! Every command gets its answer to "what is next?" from the same place, and looks at no more than it needs.

use crate::support::*;

const PLAN: &str =
    r#"plan) echo '{"tasks": [{"title": "First", "description": "d", "acceptance": ["R1"]}]}' ;;"#;

fn stage_in_status(world: &World) -> String {
    world.sk("status --json").json()["features"][0]["stage"].as_str().unwrap().into()
}

#[test]
fn status_and_explain_name_the_hop_that_then_runs() {
    let world = World::project("");
    world.agent(GOOD_WORK, SHIP, &format!("{PLAN}\nplan-review) {SHIP} ;;"));
    world.sk("spec ready fn-1 --plan").passes();
    world.sk("flow --auto --tick").passes().says("stage=plan ");
    for hop in ["plan-review", "work", "make-pr", "land"] {
        assert_eq!(stage_in_status(&world), hop);
        world.sk("flow --auto --until=merge --explain").passes().says(&format!("goes to `{hop}`"));
        world.sk("flow --auto --until=merge --tick").passes().says(&format!("stage={hop} "));
    }
}

#[test]
fn a_parked_hop_is_what_comes_next_and_goes_on_while_the_forge_is_down() {
    let world = World::project("");
    let run = world.sk("flow --auto --agent driver").exits(4).run_id();
    assert_eq!(stage_in_status(&world), "work");
    world.sk("flow --auto --explain").passes().says(&format!("goes to `work`: run {run} is unfinished"));

    world.write(".git/stagekeep/pulls/1.json", "not a pull request");
    world.sk("pr 1").exits(2);
    world.write(&format!("{}/greeting", world.worktree()), "Hello\n");
    let answer = r#"{"status": "done"}"#;
    world.sk_args(&["agent", "submit", &run, "implement", "--result", answer]).exits(4).says("step=review");
}

#[test]
fn a_spec_whose_tasks_are_blocked_is_not_said_to_be_at_work() {
    let world = World::project("");
    world.agent("exit 1", SHIP, "").sk("flow --auto");
    world.sk("task block fn-1.1 --reason later").passes();
    assert_eq!(stage_in_status(&world), "blocked");
    world.sk("flow").says("the remaining tasks are blocked");
    world.sk("flow --auto").exits(3).says("the remaining tasks are blocked");
}

#[test]
fn a_spec_that_needs_no_plan_and_has_lost_its_text_holds_up_no_other() {
    let world = World::project("");
    world.ready_spec("Second").sk("spec ready fn-1 --no-plan").passes();
    std::fs::remove_file(world.path(&format!(".flow/specs/{SPEC}.md"))).unwrap();
    world.sk("flow --auto").passes().ends("PILOT_VERDICT=ADVANCED spec=fn-2-second ");
}

#[test]
fn a_gates_command_changes_nothing_in_a_build_that_is_not_gated() {
    let world = World::project("");
    let run = world.sk("flow --auto --agent driver").exits(4).run_id();
    let worktree = world.worktree();
    world.shell(&format!("cd '{worktree}' && git commit --quiet --amend --allow-empty --message Rewritten"));
    world.sk("verify fn-1").exits(2).ends("REFUSED — fn-1-greet is not on the gated route");
    world.sk("agent list").passes().says(&run);
}
