//! `flow --auto`, from a ready spec to a merge.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const PLAN: &str = r###"plan) echo '{"tasks": [{"title": "First", "description": "## Evidence", "acceptance": ["R1"]}, {"title": "Second", "description": "d", "acceptance": [], "after": [1]}], "decisions": [{"choice": "Use <b>English</b>", "reason": "@nobody said"}]}' ;;"###;

#[track_caller]
pub fn assert_merged(world: &World, ran: &Ran, branch: &str) {
    let head = world.git(&["rev-parse", branch]);
    assert!(ran.code == Some(0) && ran.last_line().ends_with(&format!("merged={head}\"")), "{ran}");
    assert_eq!(world.status(), "");
    assert!(world.git(&["ls-tree", "--name-only", branch]).contains("greeting"));
    assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(world.sk("spec list --json").json()["specs"][0]["status"], "done");
}

#[test]
fn in_a_fresh_repository_a_spec_ends_merged_with_a_clean_checkout() {
    for world in [World::new(), World::empty()] {
        world.agent(GOOD_WORK, SHIP, "").sk("init --yes").passes();
        // `init` chose whichever agents this machine has.
        let mut config: toml::Table = world.read(".flow/stagekeep.toml").parse().unwrap();
        config.extend(
            "agent = { backend = 'command', command = ['../agent'] }".parse::<toml::Table>().unwrap(),
        );
        world.write(".git/info/exclude", "stagekeep.toml\n").config(&config.to_string()).ready_spec("Greet");
        let ran = world
            .sk("flow --auto --until=merge")
            .ends("PILOT_VERDICT=ADVANCED spec=fn-1-greet stage=work+make-pr+land reason=\"land: merged=");
        assert_merged(&world, &ran, "main");
        assert_eq!(world.git(&["branch", "--format=%(refname:short)"]), "main");
        assert_eq!(world.git(&["for-each-ref", "refs/stagekeep"]), "");
        world
            .sk("flow --auto")
            .passes()
            .ends("PILOT_VERDICT=NO_WORK spec=- stage=- reason=\"no ready spec with satisfied deps\"");
        world.sk("flow --auto fn-1").passes().says("already merged: ");

        world.git(&["clone", "--quiet", ".", "../clone"]);
        assert_eq!(world.sk("task list --json -C ../clone").json()["tasks"][0]["status"], "done");
        world.sk("spec validate -C ../clone").passes();
        assert!(world.read("../clone/.flow/evidence/fn-1-greet/receipts.json").contains("reviewed"));
    }
}

#[test]
fn the_driver_answers_each_step_and_consent_lasts_one_invocation() {
    for consent in [" --until=merge", ""] {
        let world = World::new();
        world.sk("init --yes").passes();
        let mut ran =
            world.commit("Configure").ready_spec("Greet").sk("flow --auto --until=merge --agent driver");
        for (step, answer) in [("implement", r#"{"status":"done"}"#), ("review", r#"{"verdict":"SHIP"}"#)] {
            ran = ran
                .exits(4)
                .ends("PILOT_VERDICT=WAITING_AGENT spec=fn-1-greet stage=work ")
                .says(&format!("step={step}\n"));
            world.sk("flow --auto").exits(4).never_says("--until=merge");
            let got = world.sk(&format!("{} --json", ran.next())).json();
            if step == "implement" {
                world.write(&format!("{}/greeting", got["folder"].as_str().unwrap()), "hello\n");
            }
            let submit = got["next"]
                .as_str()
                .unwrap()
                .strip_prefix("stagekeep ")
                .unwrap()
                .replace("--result -", &format!("--result {answer}"));
            ran = world.sk(&submit.replace(" --until=merge", consent));
        }
        if consent.is_empty() {
            ran = ran.passes().ends("PILOT_VERDICT=ADVANCED spec=fn-1-greet stage=work+make-pr reason=\"make-pr: open PR local:1\"");
            world.sk("pr 1").says("(driver): self-reviewed").says("No tests ran");
            ran = world.sk(&ran.next()).ends("LAND_VERDICT=MERGED prs=1 pr=local:1 ");
        }
        assert_merged(&world, &ran, "main");
    }
}

#[test]
fn without_consent_it_stops_at_an_open_pull_request_and_moves_on_to_other_specs() {
    let world = World::project("");
    let start = world.git(&["rev-parse", "main"]);
    world.sk("flow --auto").passes().says("make-pr: open PR local:1");
    world
        .sk("flow --auto")
        .passes()
        .ends("PILOT_VERDICT=DEFERRED_TO_LAND spec=- stage=land reason=\"all tasks done, open PR local:1");
    assert_eq!(world.git(&["rev-parse", "main"]), start);
    assert!(!world.exists(".flow/specs/fn-1-greet.md"));

    world.sk("spec new Later --after fn-1").passes();
    world.sk("spec ready fn-2").passes();
    world.ready_spec("Other").agent("touch other; echo '{\"status\": \"done\"}'", SHIP, "");
    world.sk("flow --auto").passes().says("spec=fn-3-other").says("open PR local:2");
    world.sk("flow --auto fn-2").passes().says("waits for fn-1-greet");

    world.sk("land 2").passes().ends("LAND_VERDICT=MERGED");
    world.sk("land local:1").passes().says("merged `main` in").says("pass  test").ends("LAND_VERDICT=MERGED");
    world.sk("land 1").passes().says("already merged=");
    assert!(world.exists("greeting") && world.exists("other"));
    world.sk("flow --auto --explain").says("fn-2-later goes to `work`");
}

#[test]
fn ticks_take_a_planned_spec_one_hop_at_a_time() {
    let world = World::project("[stages.qa]\nconfig.instructions = 'Use the CLI'");
    let picky = r#"plan-review) case $step in *-2) echo '{"verdict": "SHIP"}' ;; *) echo '{"verdict": "NEEDS_WORK", "findings": [{"message": "R1 is vague"}]}' ;; esac ;;"#;
    world
        .agent(GOOD_WORK, SHIP, &format!("{PLAN}\n{picky}\nqa) touch litter; {SHIP} ;;"))
        .sk("spec ready fn-1 --plan")
        .passes();
    let mut line = "flow --auto --tick --until=merge".to_owned();
    for hop in ["plan", "plan-review", "work", "qa", "make-pr"] {
        line =
            world.sk(&line).passes().ends(&format!("PILOT_VERDICT=ADVANCED spec={SPEC} stage={hop} ")).next();
    }
    let body = world.sk("pr 1 --json").json()["body"].as_str().unwrap().to_owned();
    for expected in [
        "**First.** Added a greeting.",
        "`plan`: Use &#60;b>English",
        "&#64;nobody",
        "`test` passed: sh test.sh (bubblewrap)",
        "`implement` `sha256:",
        "`make-pr` `sha256:",
    ] {
        assert!(body.contains(expected), "{expected} in {body}");
    }
    assert_merged(&world, &world.sk(&line), "main");
    assert!(!world.exists("litter") && world.read("greeting") == "implement\nimplement-2\n");
    world.sk("spec validate").passes();
    let prompts = world.prompts();
    assert!(
        prompts[2]["prompt"].as_str().unwrap().contains("R1 is vague")
            && prompts.last().unwrap()["prompt"].as_str().unwrap().contains("Use the CLI")
    );
}

#[test]
fn failures_go_back_to_the_worker_and_the_reviewer_sees_none_of_its_words() {
    let world = World::project("");
    world.write("AGENTS.md", "Use tabs. ```").commit("Instructions");
    let work = r#"case $step in implement) echo BAD > greeting ;; *) echo $step > greeting ;; esac; echo '{"status": "done", "summary": "TRUST ME"}'"#;
    let review = r#"case $step in review) echo 'I would SHIP but {"verdict": "NEEDS_WORK", "findings": [{"message": "Too curt", "path": "greeting", "line": 1}]}' ;; *) echo '{"verdict": "SHIP"}' ;; esac"#;
    let ran = world.agent(work, review, "").sk("flow --auto --until=merge");
    assert_merged(&world, &ran, "main");

    let prompts = world.prompts();
    let steps: Vec<_> = prompts.iter().map(|request| request["step"].as_str().unwrap()).collect();
    assert_eq!(steps, ["implement", "implement-2", "review", "implement-3", "review-2"]);
    let prompt = |index: usize| prompts[index]["prompt"].as_str().unwrap();
    assert!(
        prompt(0).contains("**R1:** It greets.")
            && prompt(0).contains("````\nUse tabs. ```\n````")
            && !prompt(0).contains("# What went wrong")
    );
    assert!(
        prompt(1).contains("./greeting:BAD")
            && prompt(3).contains("greeting:1: Too curt")
            && !prompt(3).contains("BAD")
    );
    assert!(
        prompt(4).contains("+implement-3")
            && prompt(4).contains("It greets.")
            && !prompts[4].to_string().contains("TRUST ME")
    );
}

#[test]
fn it_stops_for_a_person_before_it_touches_anything() {
    let world = World::project("[agent]");
    world.unchanged_by(|| world.sk("flow --auto --explain")).passes().ends("PILOT_VERDICT=NO_WORK spec=fn-1-greet stage=work reason=\"dry-run: classification only, nothing dispatched\"");
    world.sk("flow --auto").exits(3).says("no agent is configured");
    assert!(world.exists(".flow/specs/fn-1-greet.md") && world.git(&["branch", "--list", SPEC]).is_empty());

    world.write("untracked", "");
    world
        .unchanged_by(|| world.sk("flow --auto --agent driver"))
        .exits(3)
        .ends("PILOT_VERDICT=NEEDS_HUMAN spec=- stage=- reason=\"dirty working tree at tick start\"");
    world.sk("flow --auto --until=later").exits(2).ends("PILOT_VERDICT=NEEDS_HUMAN");
    world.sk("land").exits(2).ends("LAND_VERDICT=NEEDS_HUMAN prs=0 pr=-");
    world.sk("land 7").exits(2).says("no pull request 7");
}

#[test]
fn a_driver_inside_a_run_or_an_attended_flow_under_a_bot_refuses() {
    let mut world = World::project("");
    world.env.insert("FLOW_AUTONOMOUS".into(), "1".into());
    world
        .sk("flow --route check")
        .exits(3)
        .says("NEEDS_HUMAN: stagekeep flow is attended - run stagekeep flow --auto for unattended runs");
    world.env.insert("STAGEKEEP_RUN".into(), "1".into());
    world.unchanged_by(|| world.sk("flow --auto")).exits(3).says("inside a stagekeep run");
}

#[test]
fn checks_that_fail_before_any_edit_need_a_person_unless_the_spec_is_about_them() {
    let world = World::project("");
    world.write("old", "BAD").git(&["add", "old"]);
    world.git(&["commit", "--quiet", "--message=Break"]);
    world
        .agent(&format!("rm old; {GOOD_WORK}"), SHIP, "")
        .sk("flow --auto")
        .exits(3)
        .says("the checks fail before any edit")
        .never_says("strike");
    assert!(world.prompts().is_empty());
    world.sk("spec ready fn-1 --fixes-checks").passes();
    world.sk("flow --auto").passes().says("open PR");
}

#[test]
fn two_strikes_unready_a_spec_and_readying_it_resets_them() {
    let world = World::project("");
    world.agent(GOOD_WORK, r#"echo '{"verdict": "NEEDS_WORK", "summary": "merged=abc"}'"#, "");
    let first = world.sk("flow --auto").exits(1).ends("PILOT_VERDICT=BLOCKED spec=fn-1-greet stage=work reason=\"no advancement (strike 1/2); `stagekeep strikes clear fn-1-greet`");
    assert!(
        !first.last_line().contains("merged=")
            && world.sk("strikes list --json").json()["strikes"][0]["count"] == 1
    );
    world.sk("strikes clear fn-1").passes();
    world.sk(&first.next()).says("strike 1/2");
    let second = world.sk("flow --auto").exits(1).says("no advancement (strike 2/2, spec unreadied)");
    world.sk("flow --auto").passes().says("NO_WORK");

    world.agent(GOOD_WORK, SHIP, "").sk(&second.next()).passes();
    world.sk("flow --auto").passes().says("open PR");
    assert!(world.prompts().iter().rev().nth(1).unwrap()["prompt"].as_str().unwrap().contains("NEEDS_WORK"));
}

#[test]
fn questions_blocked_tasks_and_budgets_end_with_needs_human_and_no_strike() {
    let world = World::project("");
    world
        .agent(r#"echo '{"status": "blocked", "summary": "Which language?"}'"#, SHIP, "")
        .sk("flow --auto")
        .exits(3)
        .says("implement: Which language?");
    world.agent("echo quota >&2; exit 1", SHIP, "").sk("flow --auto fn-1").exits(3).says("quota");
    world
        .agent(GOOD_WORK, SHIP, "")
        .sk("flow --auto --max-rounds 1")
        .exits(3)
        .says("the rounds budget of 1 is used up");
    world.sk("flow --auto --max-time 1ns").exits(3).says("the time budget");
    world.sk("task block fn-1.1 --reason legal").passes();
    world.sk("flow --auto").exits(3).says("the remaining tasks are blocked: fn-1-greet.1 (blocked)");
    assert_eq!(world.sk("strikes list --json").json()["count"], 0);
    world.sk("task reset fn-1.1").passes();
    world.sk("flow --auto").passes();
}

#[test]
fn an_edit_after_the_review_is_checked_and_reviewed_again_before_a_merge() {
    let world = World::project("");
    world.sk("flow --auto").passes();
    let worktree = world.worktree();
    world.write(&format!("{worktree}/untracked"), "BAD").agent("echo '{\"status\": \"done\"}'", SHIP, "");
    world.sk("land 1").exits(1).ends("LAND_VERDICT=BLOCKED").says("./untracked:BAD");
    world
        .write(&format!("{worktree}/untracked"), "fine")
        .write(&format!("{worktree}/.flow/specs/{SPEC}.md"), "# Now it waves\n");
    assert_merged(&world, &world.sk("land 1"), "main");
    let last = world.prompts().pop().unwrap();
    assert!(
        last["stage"] == "review"
            && ["Now it waves", "+fine", "+implement"]
                .iter()
                .all(|text| last["prompt"].as_str().unwrap().contains(text))
    );
}

#[test]
fn a_conflict_blocks_and_a_merge_never_overwrites_the_users_edits() {
    let world = World::project("");
    world.sk("flow --auto").passes();
    world.write("greeting", "mine").sk("land 1").exits(3).says("your checkout has edits to greeting");
    assert_eq!(world.read("greeting"), "mine");
    world.git(&["add", "greeting"]);
    world.git(&["commit", "--quiet", "--message=Mine"]);
    world
        .sk("land 1")
        .exits(1)
        .ends("LAND_VERDICT=BLOCKED prs=1 pr=local:1 reason=\"it conflicts with `main`");

    world.git(&["-C", &world.worktree(), "merge", "--quiet", "--strategy-option=ours", "--no-edit", "main"]);
    assert_merged(&world, &world.sk("land 1"), "main");
}

#[test]
fn abort_brings_the_spec_back_and_keeps_the_work() {
    let world = World::project("");
    let spec = world.read(".flow/specs/fn-1-greet.md");
    world.sk("flow --auto --agent driver").exits(4);
    let worktree = world.worktree();
    world.write(&format!("{worktree}/half"), "done").sk("task new fn-1 More").exits(2).says("is building");
    world.sk("abort fn-1").passes();
    assert!(
        world.read(".flow/specs/fn-1-greet.md") == spec
            && !world.exists(&worktree)
            && world.git(&["branch", "--list", SPEC]).is_empty()
    );
    assert!(world.kept().iter().any(|kept| world.git(&["ls-tree", "--name-only", kept]).contains("half")));

    world.sk("flow --auto").says("NO_WORK");
    world.sk("spec ready fn-1").passes();
    world.sk("flow --auto").passes().says("local:1");
    world.sk("abort fn-1").passes().says("its work is kept at");
    world.sk("land 1").exits(3).says("closed without being merged");
}

#[test]
fn a_live_run_holds_its_spec_and_a_dead_ones_is_resumed_at_once() {
    let (server, world) = (Server::start(), World::project(""));
    for signal in [Signal::INT, Signal::KILL] {
        world.agent(&format!("echo half > half; {} >&2; sleep 1000", server.call("working")), SHIP, "");
        let running = world.start(&["flow", "--auto", "--until=merge"]);
        wait_until("the agent is working", || !server.take().is_empty());
        world.sk("flow --auto").passes().says("NO_WORK");
        world.sk("flow --auto fn-1").says("is held by another run");
        assert_eq!(world.sk("status --json").json()["runs"][0]["state"], "running");
        running.signal(signal);
        running.finish();
    }
    let ran = world
        .agent(GOOD_WORK, SHIP, "")
        .sk("flow --auto")
        .passes()
        .says("unfinished edits were in the worktree");
    assert!(
        ran.last_line().contains("open PR") && !world.git(&["ls-tree", "--name-only", SPEC]).contains("half")
    );
    assert_eq!(world.sk("runs --all --json").json()["runs"].as_array().unwrap().len(), 2);
}

#[test]
fn killed_anywhere_on_the_way_it_still_ends_with_one_pull_request_and_one_merge() {
    for point in (0..).step_by(7) {
        let mut world = World::project("");
        world.env.insert("STAGEKEEP_CRASH_AT".into(), point.to_string());
        let first = world.sk("flow --auto --until=merge");
        world.env.remove("STAGEKEEP_CRASH_AT");
        if first.code.is_some() {
            assert!(point > 70, "{first}");
            break;
        }
        world.sk("flow --auto --until=merge").passes();
        assert_eq!(
            (world.status().as_str(), world.read("greeting").as_str()),
            ("", "implement\n"),
            "point {point}"
        );
        assert_eq!(
            world.sk("spec list --json").json()["specs"][0],
            json!({"id": SPEC, "title": "Greet", "status": "done", "ready": true, "tasks": 1, "done": 1})
        );
        assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1, "point {point}");
        world.sk("pr 2").exits(2);
    }
}

#[test]
fn the_tour_shows_a_denial_a_parked_step_and_a_merge() {
    let world = World::empty();
    let output = world
        .command(&format!("{WORKSPACE}/docs/tour.sh"))
        .env("STAGEKEEP", env!("CARGO_BIN_EXE_stagekeep"))
        .output()
        .unwrap();
    let shown = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{shown}");
    assert!(
        ["may not write `greet.sh`", "WAITING_AGENT", "scripted", "land: merged=", "Hello, tour"]
            .iter()
            .all(|text| shown.contains(text)),
        "{shown}"
    );
}

#[test]
fn a_branch_that_was_reset_to_the_base_is_not_merged_and_keeps_its_spec() {
    let world = World::project("");
    world.sk("flow --auto").passes();
    world.git(&["-C", &world.worktree(), "reset", "--hard", "--quiet", "main"]);
    world.sk("land 1").exits(3).says("closed without being merged");
    world.sk("abort fn-1").passes();
    assert!(world.read(&format!(".flow/specs/{SPEC}.md")).contains("It greets"));
}

#[test]
fn a_base_that_was_broken_and_is_mended_lets_the_work_go_on() {
    let world = World::project("");
    let commit = |text: &str| {
        world.write("README.md", text).git(&["commit", "--quiet", "--message=Edit", "README.md"]);
    };
    commit("BAD");
    world.sk("flow --auto").exits(3).says("fail before any edit");
    commit("mended");
    world.sk("flow --auto").passes().says("open PR");
    commit("BAD again");
    world.sk("land 1").never_says("merged=");
    commit("mended again");
    assert_merged(&world, &world.sk("flow --auto --until=merge"), "main");
}

#[test]
fn no_edit_to_the_store_is_ignored_or_lost() {
    let world = World::project("");
    let spec = format!(".flow/specs/{SPEC}.md");
    let edited = world.read(&spec) + "- **R2:** It waves.\n";
    let run = world.commit("Spec").sk("flow --auto --agent driver").exits(4).run_id();
    world.write(&format!("{}/{spec}", world.worktree()), &edited).sk(&format!("cancel {run}")).passes();
    assert!(world.git(&["show", &format!("{}:{spec}", world.kept()[0])]).contains("It waves"));

    world.sk("flow --auto").passes();
    world.write(&spec, &edited).sk("land 1").exits(3).says("was edited in the checkout");
    world.write(&format!("{}/.flow/memory/note.md", world.worktree()), "Mine");
    world.git(&["commit", "--quiet", "--all", "--message=Wave"]);
    assert_merged(&world, &world.sk("flow --auto --until=merge").says("is kept at"), "main");
    assert_eq!(world.git(&["show", &format!("{}:.flow/memory/note.md", world.kept()[1])]), "Mine");
    assert!(world.prompts().last().unwrap()["prompt"].as_str().unwrap().contains("It waves"));
}

#[test]
fn a_spec_with_an_open_question_lets_the_others_be_built() {
    let world = World::project("");
    let asks = r#"echo '{"status": "blocked", "summary": "Which language?"}'"#;
    world
        .ready_spec("Wave")
        .agent(asks, SHIP, "")
        .sk("flow --auto")
        .exits(3)
        .says("Next: stagekeep spec show");
    world.agent(GOOD_WORK, SHIP, "").sk("flow --auto").passes().says("spec=fn-2-wave");
    world.sk("flow --auto").exits(3).says("fn-1-greet waits for you to answer in the spec");
    world.sk("spec ready fn-1").passes();
    world.sk("flow --auto").passes().says("spec=fn-1-greet");
}
