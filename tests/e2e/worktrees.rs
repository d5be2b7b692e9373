//! The user's git is theirs, and a spec's worktree is only what we know it to be.

use rustix::process::Signal;

use crate::build::assert_merged;
use crate::support::*;

/// A spec whose task is done, with an edit by hand that is not committed. Gives its worktree too.
fn in_mid_build() -> (World, String) {
    let world = World::project("");
    world.sk("flow --auto --tick").passes();
    let worktree = world.worktree();
    world.write(&format!("{worktree}/mine"), "by hand");
    (world, worktree)
}

#[track_caller]
fn merges_whole(world: &World) {
    world.sk("trust --yes").passes();
    assert_merged(world, &world.sk(MERGE), "main");
    assert_eq!(world.git(&["log", "--all", "--diff-filter=D", "--format=%s"]), "");
}

fn set_aside(world: &World, name: &str) -> String {
    world.shell(&format!("find ../home -path '*/set-aside/*' -name {name} -exec cat {{}} +"))
}

#[test]
fn a_build_goes_on_with_the_persons_edits_after_anything_has_moved() {
    for act in ["move", "state", "prune", "unlink", "forget"] {
        let (mut world, worktree) = in_mid_build();
        match act {
            "move" => {
                world.shell("mv ../repo ../renamed");
                world.repo = world.outside.join("renamed");
            }
            "state" => {
                _ = world
                    .env
                    .insert("XDG_STATE_HOME".into(), world.outside.join("state").display().to_string())
            }
            "prune" => _ = world.shell("rm -r .git/worktrees"),
            "unlink" => _ = world.shell(&format!("rm {worktree}/.git")),
            _ => {
                world.shell("rm -r .git/stagekeep");
                world.sk("status").says("fn-1-greet: its record is lost");
            }
        }
        merges_whole(&world);
        assert_eq!(world.read("mine"), "by hand", "{act}");
    }
}

#[test]
fn a_worktree_that_lost_its_files_is_made_again_and_never_read_as_edits() {
    for act in [
        "rm -r $PWD",
        "rm -r *",
        "find * -type f -delete",
        "rm -r * .git .gitignore .flow",
        "touch ../.private/half-made; rm -r src",
    ] {
        let (world, worktree) = in_mid_build();
        world.shell(&format!("cd {worktree}; {act}"));
        merges_whole(&world);
    }
}

#[test]
fn a_build_can_be_ended_from_inside_its_worktree() {
    for (line, said) in [(MERGE, "merged="), ("land 1", "merged="), ("abort fn-1", "no longer ready")] {
        let mut world = World::project("");
        let worktree = world.with_open_pull();
        world.write(&format!("{worktree}/build/notes"), "mine");
        let checkout = std::mem::replace(&mut world.repo, worktree.into());
        world.sk(line).passes().says(said).says("for 30 days: build");
        world.repo = checkout;
        world.sk("flow --auto").passes().ends("PILOT_VERDICT=NO_WORK");
    }
    let mut world = World::gated("");
    world.repo = world.approved("page").into();
    world.commit_release(".", "1.1.0").sk("verify page --yolo").passes().says("is finished");
}

#[test]
fn a_copy_of_the_repository_leaves_the_originals_worktree_alone() {
    for line in [MERGE, "abort fn-1"] {
        let (mut world, _) = in_mid_build();
        world.shell("cp -a ../repo ../copy");
        world.repo = world.outside.join("copy");
        world.sk("trust --yes").passes();
        world.sk(line).passes();
        assert!(!world.exists("mine"));
        world.repo = world.outside.join("repo");
        merges_whole(&world);
        assert_eq!(world.read("mine"), "by hand");
    }
}

#[test]
fn nothing_runs_while_the_branch_or_the_worktree_is_in_the_persons_use() {
    let edit = "-c sequence.editor='sed -i s/pick/edit/'";
    for (act, why, undo) in [
        ("git switch -qc other".into(), "is not on the branch", "git switch -q -"),
        (format!("git {edit} rebase -qi HEAD~"), "a rebase is unfinished", "git rebase --abort"),
        ("git bisect start".into(), "a bisection is unfinished", "git bisect reset"),
        ("git sparse-checkout set src".into(), "is sparse", "git sparse-checkout disable"),
        (format!("git worktree add -qf $HOME/twin {SPEC}"), "is in use at", "git worktree remove $HOME/twin"),
    ] {
        let (world, worktree) = in_mid_build();
        world.shell(&format!("cd {worktree}; {act}"));
        let tip = world.git(&["rev-parse", SPEC]);
        world.unmerged_by(MERGE).exits(3).says(why);
        assert_eq!(world.git(&["rev-parse", SPEC]), tip);
        world.shell(&format!("cd {worktree}; {undo}"));
        merges_whole(&world);
    }
}

#[test]
fn the_base_is_not_moved_in_the_middle_of_the_persons_rebase() {
    let world = World::project("");
    world.with_open_pull();
    for (act, undo) in [
        ("git -c sequence.editor='sed -i s/pick/edit/' rebase -qi HEAD~", "git rebase --abort"),
        ("git bisect start; git switch -q --detach", "git bisect reset"),
    ] {
        world.shell(act);
        world.unmerged_by("land 1").exits(3).says("of `main` is unfinished");
        world.shell(undo);
    }
    merges_whole(&world);
}

#[test]
fn what_a_person_does_during_a_run_or_after_it_was_stopped_is_part_of_the_change() {
    for signal in [None, Some(Signal::INT), Some(Signal::KILL)] {
        for act in ["true", "git add mine; git commit -qm Mine"] {
            let barrier = Barrier::new();
            let world = World::project(&format!(
                "[commands.lint]\nnetwork = true\nrun = 'test ! -e greeting || {}'",
                barrier.wait()
            ));
            let running = world.start(&["flow", "--auto", "--until=merge"]);
            let by_hand = || world.shell(&format!("cd {}; echo by hand > mine; {act}", world.worktree()));
            if let Some(signal) = signal {
                barrier.meanwhile(|| {
                    running.signal(signal);
                    running.finish()
                });
                by_hand();
            } else {
                barrier.meanwhile(by_hand);
                running.finish().exits(3).says("during the run");
            }
            merges_whole(&world);
            assert!(world.read("mine") == "by hand\n" && world.last_review().contains("+by hand"));
            assert!(act == "true" || world.git(&["log", "--format=%s"]).contains("Mine"));
        }
    }
}

#[test]
fn ignored_files_are_set_aside_and_named_but_not_what_tools_make_again() {
    for line in [MERGE, "abort fn-1"] {
        let (world, worktree) = in_mid_build();
        world
            .write(&format!("{worktree}/build/notes"), "an hour of work")
            .write(&format!("{worktree}/node_modules/x/index.js"), "x");
        world.sk(line).passes().says("for 30 days: build\n").says("go with the worktree: node_modules\n");
        assert_eq!([set_aside(&world, "notes"), set_aside(&world, "index.js")], ["an hour of work", ""]);
    }
}

#[test]
fn nothing_that_a_person_left_in_an_odd_place_goes_with_the_worktree() {
    for (act, line) in [
        ("mkdir build; touch build/pyvenv.cfg; echo PRECIOUS > build/notes", MERGE),
        ("touch pyvenv.cfg; echo PRECIOUS > notes; rm -r $(git rev-parse --git-dir)", "abort fn-1"),
        ("echo PRECIOUS > .flow/stagekeep.lock", MERGE),
        (
            "git switch -q --detach; echo PRECIOUS > notes; git add notes; git commit -qm Mine; git switch -q -",
            MERGE,
        ),
        ("echo PRECIOUS > notes; git add notes; rm notes", "abort fn-1"),
    ] {
        let world = World::project("");
        world.shell(&format!("cd {}; {act}", world.with_open_pull()));
        world.sk(line).passes();
        world.shell("git log --all -p | grep -q PRECIOUS || grep -rq PRECIOUS ../home/.local/state/stagekeep/set-aside");
    }
}

#[test]
fn a_driver_that_reviews_may_leave_litter_and_one_that_merges_keeps_its_merge() {
    let world = World::project("");
    let submit = |parked: &Ran, step: &str, answer: &str| {
        world.sk(&format!("agent submit {} {step} --until=merge --result {answer}", parked.run_id()))
    };
    let parked = world.sk("flow --auto --agent driver").exits(4);
    let worktree = world.worktree();
    world.shell(&format!("echo x > theirs; git add theirs; git commit -qm Theirs; cd {worktree}; git merge -q --no-edit main; echo hi > greeting"));
    let parked =
        submit(&parked, "implement", r#"{"status":"done"}"#).exits(4).says("a new run takes it as it is");
    let parked = submit(&parked, "implement", r#"{"status":"done"}"#).exits(4).says("step=review");
    world.write(&format!("{worktree}/coverage.xml"), "");
    assert_merged(&world, &submit(&parked, "review", r#"{"verdict":"SHIP"}"#), "main");
    assert!(!world.exists("coverage.xml") && !world.last_review().contains("b/theirs"));
}

#[test]
fn an_ignored_file_in_the_way_of_the_bases_is_set_aside() {
    let world = World::project("");
    world.write(&format!("{}/build/notes", world.with_open_pull()), "mine");
    world.shell("mkdir build; echo theirs > build/notes; git add -f build; git commit -qm Theirs");
    merges_whole(&world);
    assert_eq!([set_aside(&world, "notes"), world.read("build/notes")], ["mine", "theirs\n"]);
}

/// A project whose test needs the submodule `lib`.
fn with_submodule() -> World {
    let world = World::project("");
    world.shell(
        "git config --global protocol.file.allow always; git init -q ../lib; cd ../lib; echo 1 > version; git add .; git commit -qm One
        cd ../repo; git submodule -q add ../lib; echo 'test -f lib/version' >> test.sh; git commit -qam Library",
    );
    world
}

#[test]
fn an_edit_inside_a_submodule_counts_for_nothing_until_its_pointer_is_committed_and_is_never_lost() {
    let world = with_submodule();
    let worktree = world.with_open_pull();
    world.shell(&format!("cd {worktree}; git submodule -q update --init; echo patched > lib/version"));
    world.unmerged_by(MERGE).exits(3).says("`lib/version` in").says("a merge carries only that pointer");
    world.shell(&format!("cd {worktree}; git -C lib commit -qam Patch; git commit -qam Pointer"));
    let run = world.unmerged_by(MERGE).exits(3).says("changes lib, which").run_id();
    world.sk(&format!("resume {run} --until=merge --answer yes")).passes().says("for 30 days: lib");
    let pointer = world.git(&["rev-parse", "main:lib"]);
    assert_eq!(
        world
            .shell(&format!("cd ../home/.local/state/stagekeep/set-aside/*/lib; git show {pointer}:version")),
        "patched"
    );
}

#[test]
fn the_checks_see_a_submodule_as_the_base_has_moved_it() {
    let world = with_submodule();
    world.with_open_pull();
    world.shell("echo 2 > lib/version; git -C lib commit -qam Two; echo 'grep -q 2 lib/version' >> test.sh; git commit -qam Two");
    let ran = world.sk(MERGE).never_says("FAIL").never_says("for 30 days");
    assert_merged(&world, &ran, "main");
}
