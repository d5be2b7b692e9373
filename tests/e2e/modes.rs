//! `flow --auto --backlog` and `flow --goal`.

use crate::support::*;

const CHILD: &str = r#"next-child) case $request in *'not met: **R1'*) n=Speed ;; *) n=Cover ;; esac; echo "{\"title\": \"$n\", \"body\": \"DO-$n $$ $(date +%N)\"}" ;;"#;
const WORK: &str =
    r#"case $request in *DO-Speed*) echo 90 > time ;; *) echo 85 > cover ;; esac; echo '{"status": "done"}'"#;
const TWO: &str = "- **R1:** Start-up is quick: `bench` < 100 ms\n- [ ] **R2:** Most of it\n  is tested (`coverage` is at least 80%).\n";

fn with_goal(criteria: &str, work: &str, config: &str) -> World {
    let world = World::new();
    let agent = "[agent]\nbackend = 'command'\ncommand = ['../agent']";
    world
        .write("time", "300\n")
        .write("cover", "50\n")
        .write("bench.sh", "cat time\n")
        .agent(work, SHIP, CHILD);
    world.config(&format!("[commands]\ntest = 'test -f time'\nbench = 'sh bench.sh'\ncoverage = 'cat cover'\n{config}{agent}")).commit("Config");
    world
        .write("../goal.md", format!("## Acceptance Criteria\n{criteria}"))
        .sk("spec new Better --body-file=../goal.md")
        .passes();
    world
}

#[test]
fn a_thin_spec_is_parked_behind_its_question_until_that_is_answered() {
    let world = World::project("");
    world.ready_spec("Clear");
    world.agent(GOOD_WORK, SHIP, r#"triage-spec) case $request in *fn-1-greet*) echo '{"questions": ["Greet whom?"]}' ;; *) echo '{"questions": []}' ;; esac ;;"#);
    world
        .unchanged_by(|| world.sk("flow --auto --backlog --explain"))
        .passes()
        .ends("PILOT_VERDICT=TRIAGED spec=fn-1-greet stage=triage ");
    let parked = "PILOT_VERDICT=ASKED spec=fn-1-greet stage=triage+ask reason=\"parked behind 1 open question(s): Greet whom?\"";
    world.sk("flow --auto --backlog").exits(3).ends(parked);
    world
        .sk("flow --auto --backlog --until=merge")
        .passes()
        .ends("PILOT_VERDICT=ADVANCED spec=fn-2-clear stage=triage+work+make-pr+land ");
    world.sk("spec new Draft").passes();
    world.sk("flow --auto --backlog").passes().ends("PILOT_VERDICT=NO_WORK");
    world.sk("flow --auto --backlog fn-1").exits(3).ends("PILOT_VERDICT=ASKED ");

    let path = ".flow/specs/fn-1-greet.md";
    world.write(
        path,
        world.read(path).replace("status=open", "Status=Answered").replace('\n', "\r\n") + "Everyone.\r\n",
    );
    world
        .sk("flow --auto --backlog")
        .passes()
        .ends("PILOT_VERDICT=ADVANCED spec=fn-1-greet stage=triage+work+make-pr ");
    assert_eq!(world.sk("spec show fn-3 --json").json()["ready"], false);
}

#[test]
fn a_driver_can_triage() {
    let world = World::project("");
    let parked = world.sk("flow --auto --backlog --agent driver").exits(4);
    assert_eq!(world.sk("flow --auto --backlog --agent driver").exits(4).run_id(), parked.run_id());
    let ran = world.sk_args(&[
        "agent",
        "submit",
        &parked.run_id(),
        "triage-spec",
        "--result",
        r#"{"questions": []}"#,
    ]);
    ran.exits(4)
        .says("step=implement")
        .ends("PILOT_VERDICT=WAITING_AGENT spec=fn-1-greet stage=triage+work ");
}

#[test]
fn a_goal_with_two_measurable_criteria_is_met_through_two_children() {
    let world = with_goal(TWO, WORK, "");
    world
        .unchanged_by(|| world.sk("flow --goal fn-1 --explain"))
        .passes()
        .says("measured by `bench`")
        .says("measured by `coverage`");
    let met = world.sk("flow --goal fn-1 --until=merge").passes();
    let hops = "capture+work+make-pr+land";
    met.ends(&format!(
        "PILOT_VERDICT=GOAL_MET spec=fn-1-better stage={hops}+{hops} reason=\"goal fn-1-better; "
    ))
    .says("`bench` gave 90; `coverage` gave 85");
    let evidence: serde_json::Value =
        serde_json::from_str(&world.read(".flow/evidence/fn-1-better/goal.json")).unwrap();
    assert_eq!(
        (evidence["commit"].as_str().unwrap(), evidence["receipts"].as_array().unwrap().len()),
        (&*world.git(&["rev-parse", "main"]), 2)
    );
    let specs = world.sk("spec list --json").json();
    assert_eq!(
        specs["specs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|spec| spec["status"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ["done"; 3]
    );
}

#[test]
fn a_goal_stops_at_its_first_pull_request_without_consent_and_measures_only_the_base() {
    let world = with_goal(TWO, WORK, "");
    world
        .write("time", "1\n")
        .write("cover", "99\n")
        .sk("flow --goal fn-1")
        .exits(3)
        .says("dirty working tree");
    world.git(&["switch", "--quiet", "--create", "mine"]);
    world.git(&["commit", "--quiet", "--all", "--message=Mine"]);
    world
        .sk("flow --goal fn-1")
        .passes()
        .ends("PILOT_VERDICT=ADVANCED spec=fn-2-speed stage=capture+work+make-pr ");
    world.sk("flow --goal fn-1").passes().ends("PILOT_VERDICT=DEFERRED_TO_LAND");
    world.sk("land 1").passes();
    world.sk("flow --goal fn-1").passes().ends("PILOT_VERDICT=ADVANCED spec=fn-3-cover ");
}

#[test]
fn a_goal_whose_merged_child_still_looks_open_here_is_not_taken_for_no_work() {
    let world = with_goal(TWO, WORK, "");
    world.git(&["switch", "--quiet", "--create", "mine"]);
    world.sk("flow --goal fn-1").passes();
    world.sk("land 1").passes();
    world.shell("git checkout $(git log --format=%H --grep '^Start fn-2' main) -- .flow/specs");
    std::fs::remove_dir_all(world.path(".git/stagekeep/flights")).unwrap();
    world.sk("flow --goal fn-1").exits(3).says("its child can't be built: already merged");
}

#[test]
fn a_goal_that_cannot_be_met_stops() {
    let world = with_goal(TWO, r#"date +%N >> notes; echo '{"status": "done"}'"#, "");
    world
        .sk("flow --goal fn-1 --until=merge")
        .exits(1)
        .ends("PILOT_VERDICT=BLOCKED")
        .says("2 merged children moved nothing; 0 of 2 criteria met");
    let asked = world.prompts().len();
    world
        .sk("flow --goal fn-1 --until=merge")
        .exits(1)
        .ends("PILOT_VERDICT=BLOCKED spec=fn-1-better stage=- ");
    assert_eq!(
        (world.prompts().len(), world.sk("spec list --json").json()["count"].as_u64()),
        (asked, Some(3))
    );

    let creeping = r#"echo $(($(cat time) - 1)) > time; echo '{"status": "done"}'"#;
    with_goal(TWO, creeping, "")
        .sk("flow --goal fn-1 --until=merge --max-rounds 6")
        .exits(3)
        .says("the rounds budget of 6 is used up");

    let rigging = r#"echo 'echo 1' > bench.sh; echo '{"status": "done"}'"#;
    with_goal(TWO, rigging, "")
        .sk("flow --goal fn-1 --until=merge")
        .exits(3)
        .says("changes `bench.sh`")
        .says("never merged unattended");
}

#[test]
fn what_no_command_measures_is_put_to_the_person() {
    let world = with_goal("1. `test` passes\n2. On Windows `test` passes\n\nIt feels right.\n", WORK, "");
    let asked = world
        .sk("flow --goal fn-1")
        .exits(3)
        .says("NEEDS-OPERATOR Met? — Is this criterion of fn-1-better met at commit ")
        .says("On Windows");
    let answer = format!("resume {} --answer yes", asked.run_id());
    world.sk(&answer).exits(3).says("It feels right.");
    world.sk(&answer).passes().ends("PILOT_VERDICT=GOAL_MET");
    with_goal("", WORK, "").sk("flow --goal fn-1").exits(2).says("a goal has 1 to 100 criteria");
    world.sk("flow --goal nothing").exits(2).ends("PILOT_VERDICT=NEEDS_HUMAN");
}

#[test]
fn no_condition_is_dropped_and_no_stray_number_is_taken() {
    let unclear =
        "- `bench` < 1; `test` passes\n- It reads well. `test` passes\n- `bench` > 10k\n- `bench` < 1,5\n";
    with_goal(unclear, WORK, "").sk("flow --goal fn-1 --explain").passes().never_says("measured by");
    let world = with_goal("- `bench` < 100\n", "exit 1", "");
    world.sk("flow").passes().says("Next: stagekeep flow --goal fn-1-better");
    world.write("bench.sh", "echo 'mean [950ms]'; echo 'warning: 1 outlier' >&2").commit("Noisy");
    world.sk("flow --goal fn-1").exits(3).says("`bench` gave 950");
    world.sk("abort fn-2").passes();
    let world = with_goal("- `bench` < 100\n", "exit 1", "");
    world.write("bench.sh", "echo '950 ms ± 12 ms'").commit("Spread");
    world.sk("flow --goal fn-1").exits(2).says("holds several numbers");
}
