//! An agent's edits meet the rules and limits of a stage's own writes, and nothing it leaves stops `cancel` or `abort`.

use crate::build::assert_merged;
use crate::support::*;

#[test]
fn an_agents_edits_meet_the_rules_about_names() {
    for (work, why) in [
        ("echo x > readme.md", "`readme.md` and `README.md` are the same name"),
        ("mkdir Src; echo x > Src/new.rs", "`Src` and `src` are the same name"),
        ("mkdir -p b/objects b/refs; touch b/HEAD b/objects/x b/refs/x", "for a bare repository"),
    ] {
        let world = World::project("");
        world.agent(&format!("{work}; {GOOD_WORK}"), SHIP, "").unmerged_by(MERGE).exits(3).says(why);
        assert_eq!(world.kept().len(), 1);
    }
    let world = World::project("");
    assert_merged(
        &world,
        &world.agent(&format!("mv README.md readme.md; {GOOD_WORK}"), SHIP, "").sk(MERGE),
        "main",
    );
}

#[test]
fn edits_past_a_limit_are_refused_unread_and_the_hint_would_be_enough() {
    for (limit, work, why) in [
        ("", "truncate -s 600M big", r#"`limits.written = "1GiB"`"#),
        ("", "truncate -s 900G big", "`big` has 900.0 GiB"),
        ("limits.files = 5", "for n in $(seq 20); do echo $n > big$n; done", r#"`limits.files = "32"`"#),
    ] {
        let world = World::project(&format!("[stages.implement]\n{limit}"));
        world
            .agent(&format!("{work}; {GOOD_WORK}"), SHIP, "")
            .unmerged_by(MERGE)
            .exits(3)
            .says(why)
            .says("was moved to");
        assert!(
            !limit.is_empty()
                || world.git(&["show", &format!("{}:greeting", world.kept()[0])]) == "implement"
        );
        let sizes = world.git(&["cat-file", "--batch-all-objects", "--batch-check=%(objectsize)"]);
        assert!(sizes.lines().all(|size| size.len() < 6));
        assert_merged(&world, &world.agent(GOOD_WORK, SHIP, "").sk(MERGE), "main");
    }
}

#[test]
fn cancel_and_abort_get_past_whatever_is_in_the_worktree_and_keep_it() {
    let deep = "a/".repeat(110);
    for mess in [
        "truncate -s 3G big".to_owned(),
        "git init -q inner".into(),
        format!("mkdir -p {deep}; touch {deep}x"),
        format!("echo '{{' > .flow/specs/{SPEC}.json"),
        format!("truncate -s 9M .flow/specs/{SPEC}.md"),
        "rm .git".into(),
        "git switch -q --detach; git add -A; git commit -qm Mine".into(),
    ] {
        for is_cancelled_first in [true, false] {
            let world = World::project("");
            let run = world.sk("flow --auto --agent driver").exits(4).run_id();
            world.shell(&format!("cd {}; echo PRECIOUS > notes; {mess}", world.worktree()));
            if is_cancelled_first {
                world.sk(&format!("cancel {run}")).passes();
            }
            world.sk("abort fn-1").passes();
            world.sk("spec show fn-1").passes().says("It greets.");
            world.shell("git log --all -p | grep -q PRECIOUS || find ../home -name notes | grep -q .");
            assert_eq!(world.git(&["worktree", "list"]).lines().count(), 1, "{mess}");
        }
    }
}
