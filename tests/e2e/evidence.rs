//! Evidence names all that it rests on, and what a run has used or sent is not forgotten.

use rustix::process::Signal;

use crate::build::assert_merged;
use crate::support::*;

fn reviews(world: &World) -> usize {
    world.prompts().iter().filter(|request| request["stage"] == "review").count()
}

/// Runs the command in the hint that starts with `start`.
fn follow_hint(world: &World, ran: &Ran, start: &str) {
    let hint = ran.stderr.lines().find(|line| line.contains(start)).unwrap_or_else(|| panic!("{ran}"));
    world.shell(hint.split('`').nth(1).unwrap());
}

#[test]
fn a_commit_that_was_dropped_from_the_base_comes_back_only_if_the_person_takes_it_over() {
    // A rebase within the same second would make the very same commit.
    let oops = "echo x > oops; git add oops; GIT_COMMITTER_DATE='2020-01-01T00:00:00Z' git commit -qm Oops";
    for (before, after, way_out) in [
        (oops, "git reset -q --hard HEAD~".into(), "to leave it out"),
        (oops, "git rm -q oops; git commit -q --amend --allow-empty -m Better; git reflog expire --expire=all --all".into(), "to leave it out"),
        ("true", format!("{oops}; git -C \"$1\" merge -q --no-edit main; git reset -q --hard HEAD~"), "to leave it out"),
        (oops, "git reset -q --hard HEAD~".into(), "to make it a part"),
    ] {
        let world = World::project("");
        world.shell(before);
        world.shell(&format!("set -- {}; {after}", world.with_open_pull()));
        world.unmerged_by("land 1").exits(3).says("would bring it back");
        follow_hint(&world, &world.unmerged_by(MERGE).exits(3), way_out);
        assert_merged(&world, &world.sk(MERGE), "main");
        let is_taken_over = way_out != "to leave it out";
        assert_eq!(world.git(&["log", "--format=%s", "main"]).contains("Oops"), is_taken_over);
        assert!(!is_taken_over || world.last_review().contains("+++ b/oops"));
    }
}

#[test]
fn a_trial_merge_by_hand_that_was_undone_drops_nothing() {
    let world = World::project("");
    world.with_open_pull();
    world.shell(&format!("git merge -q {SPEC}; git reset -q --hard ORIG_HEAD"));
    assert_merged(&world, &world.sk(MERGE), "main");
}

#[test]
fn a_trial_merge_does_not_hide_a_commit_that_was_dropped_with_it() {
    let world = World::project("");
    world.shell("echo x > oops; git add oops; git commit -qm Oops");
    world.with_open_pull();
    world.shell(&format!("git merge -q {SPEC}; git reset -q --hard ORIG_HEAD~"));
    follow_hint(&world, &world.unmerged_by(MERGE).exits(3), "to leave it out");
    assert_merged(&world, &world.sk(MERGE), "main");
    assert!(!world.exists("oops"));
}

#[test]
fn a_review_that_lapsed_while_a_question_was_open_is_made_again() {
    let world = World::project("");
    let run = world.agent(&format!("echo x > AGENTS.md; {GOOD_WORK}"), SHIP, "").sk(MERGE).exits(3).run_id();
    world.shell("rm -r .git/stagekeep/receipts");
    assert_merged(&world, &world.sk(&format!("resume {run} --until=merge --answer yes")), "main");
    assert_eq!(reviews(&world), 2);
}

#[test]
fn the_same_files_on_another_base_are_reviewed_again() {
    let world = World::project("");
    let worktree = world.with_open_pull();
    world.shell(&format!(
        "echo x > fix; git add fix; git commit -qm Fix; git -C {worktree} merge -q -s ours --no-edit main"
    ));
    assert_merged(&world, &world.sk(MERGE), "main");
    assert!(world.last_review().contains(r#"- removed "fix""#));
}

#[test]
fn a_review_is_made_again_after_a_change_to_the_reviewer_and_only_then() {
    for (more, expected) in [
        ("[stages.implement]\nconfig.instructions = 'Be quick'", 1),
        ("[stages.review]\nconfig.instructions = 'Be strict'", 2),
        ("[stages.review]\nread = ['greeting', 'src/']", 2),
        ("[agent.review]\ncommand = ['../agent', 'larger']", 2),
    ] {
        let world = World::project("");
        world.with_open_pull();
        world.config(&format!("{}\n{more}", world.read(".flow/stagekeep.toml"))).commit("Settings");
        assert_merged(&world, &world.sk(MERGE), "main");
        assert_eq!(reviews(&world), expected, "{more}");
    }
}

#[test]
fn a_route_that_narrows_the_review_does_not_narrow_what_is_reviewed() {
    let route = "[routes.attempt]\nsteps = ['implement', { commit = 'x' }, { prove = 'checks' }, { stage = 'review', narrow = true }]";
    let world = World::project(route);
    assert_merged(&world, &world.sk(MERGE), "main");
    assert!(world.last_review().contains("+++ b/greeting"));
}

#[test]
fn a_title_does_not_skip_the_checks_before_any_edit() {
    let world = World::project("");
    world.write("old", "BAD").ready_spec("Fix the failing build check").commit("Red");
    world.unmerged_by("flow --auto fn-2").exits(3).says("fail before any edit").never_says("implement");
}

#[test]
fn a_budget_is_carried_over_a_park_and_is_new_for_a_new_invocation() {
    let slow = "[commands.lint]\nrun = 'test ! -e greeting || sleep 6'";
    for (config, flag, which) in [("", "--max-rounds=1", "rounds"), (slow, "--max-time=6s", "time")] {
        let world = World::project(config);
        // The checks before any edit get a run of their own, so that they use none of the time.
        let first = world.sk("flow --auto --agent driver").exits(4).run_id();
        world.sk(&format!("cancel {first}")).passes();
        let parked = world.sk(&format!("flow --auto --agent driver {flag}")).exits(4);
        world.write(&format!("{}/greeting", world.worktree()), "hello");
        let submit = format!(r#"agent submit {} implement --result {{"status":"done"}}"#, parked.run_id());
        world.sk(&submit).exits(3).says(&format!("the {which} budget"));
        world.sk("flow --auto --agent driver --max-rounds=1").exits(4);
    }
}

#[test]
fn a_post_that_was_cut_off_is_sent_again_only_on_a_yes() {
    for (method, answer, sent) in [("POST", Some("no"), 1), ("POST", Some("yes"), 2), ("PUT", None, 2)] {
        let (world, barrier) = (World::new(), Barrier::new());
        let url = &barrier.web.url;
        let running =
            world.start_guest(&probe(), &format!("--http {url}"), &[&format!("http|{method}|{url}/order")]);
        barrier.meanwhile(|| {
            running.signal(Signal::KILL);
            running.finish()
        });
        let resume = format!("resume {}", world.sk("runs").run_id());
        if let Some(answer) = answer {
            for _ in 0..2 {
                world.sk(&resume).exits(3).says("/order was cut off, and may have arrived");
            }
            world.sk(&format!("{resume} --answer {answer}")).says(if sent == 1 {
                "was not sent again"
            } else {
                "200"
            });
        } else {
            world.sk(&resume).passes();
        }
        assert_eq!(barrier.web.take().len(), sent, "{method} {answer:?}");
    }
}
