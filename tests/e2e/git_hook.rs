//! `setup git`, judged by what git runs at a commit. The hook managers themselves are in `tests/outside`.

use crate::support::*;

const CONFLICT: &str = concat!("<<<<", "<<< a\nb\n====", "===\nc\n>>>>", ">>> d\n");

/// A hook that is no shell script, and that goes by its own name and by a file beside it.
const BY_NAME: &str = "#!/usr/bin/env python3\nimport os, sys\nfolder, name = os.path.split(sys.argv[0])\n\
                       print(open(f'{folder}/{name}.txt').read())\nsys.exit(os.path.exists('veto'))\n";

/// Makes sure that git, in `folder`, refuses a fault and takes a good commit. Gives the latter's output.
#[track_caller]
fn commits_are_checked(world: &World, folder: &str) -> Ran {
    let commit = format!("cd {folder} && git add file && git commit --allow-empty -m Next");
    world.write(&format!("{folder}/file"), CONFLICT).sh(&commit).exits(1).says("file:1");
    let passed = world.write(&format!("{folder}/file"), "fine\n").sh(&commit).passes();
    assert_eq!(passed.all().matches("CHECK_VERDICT").count(), 1, "{passed}");
    passed
}

#[test]
fn the_hook_works_off_path_and_in_linked_worktrees_and_can_be_changed_and_removed() {
    let world = World::new();
    world.git(&["worktree", "add", "--quiet", "../linked"]);
    world.sk("-C ../linked setup git").passes();
    world.unchanged_by(|| world.sk("setup git")).passes().says("unchanged .git/hooks/pre-commit");
    commits_are_checked(&world, ".");
    commits_are_checked(&world, "../linked");

    world.sh("echo 'echo added by hand' >> .git/hooks/pre-commit").passes();
    world.sk("setup git --fix").passes().says("--fix --add");
    commits_are_checked(&world, ".").says("added by hand");
    world.sk("setup git --remove").passes();
    assert_eq!(world.read(".git/hooks/pre-commit"), "#!/bin/sh\necho added by hand\n");
    world.unchanged_by(|| world.sk("setup git --remove")).passes().says("has no hook here");
}

#[test]
fn a_commit_is_refused_once_stagekeep_is_gone() {
    let world = World::new();
    let program = env!("CARGO_BIN_EXE_stagekeep");
    world.sh(&format!("cp {program} \"../it's here\" && \"../it's here\" setup git")).passes();
    commits_are_checked(&world, ".");
    world.sh("rm ../it* && git commit --allow-empty -m Next").exits(1).says("stagekeep is not on PATH");
}

#[test]
fn a_hook_that_was_there_keeps_its_name_its_neighbours_and_its_veto_and_comes_back() {
    for link in [None, Some("dispatch"), Some("../../tools/hook")] {
        let world = World::new();
        let script = format!(".git/hooks/{}", link.unwrap_or("pre-commit"));
        world.write(".git/hooks/pre-commit.txt", "theirs ran").write(&script, BY_NAME).chmod(&script, 0o755);
        if let Some(target) = link {
            world.symlink(".git/hooks/pre-commit", target);
        }
        let hooks = || world.sh("ls -lLA .git/hooks* | tail -n +2; readlink .git/hooks/pre-commit").stdout;
        let before = hooks();
        world.sk("setup git").passes().says("it runs first");
        world.sk("setup git").passes();
        commits_are_checked(&world, ".").says("theirs ran");
        world.write("veto", "").sh("git commit --allow-empty -m Next").exits(1);
        world.sk("setup git --remove").passes().says("restored");
        assert_eq!((hooks(), world.read(".git/hooks/pre-commit")), (before, BY_NAME.into()));
    }
}

#[test]
fn a_hook_that_was_off_stays_off_and_a_second_one_never_replaces_the_first() {
    let world = World::new();
    world.write(".git/hooks/pre-commit", "#!/bin/sh\nexit 1\n").sk("setup git").passes();
    commits_are_checked(&world, ".");
    world.script(".git/hooks/pre-commit", "echo second");
    world.unchanged_by(|| world.sk("setup git")).exits(2).says("still kept");
}

#[test]
fn a_tracked_hook_gets_lines_that_work_for_the_whole_team() {
    for hook in ["#!/bin/sh\nexec echo theirs ran\n", BY_NAME] {
        let mut world = World::new();
        world.write(".githooks/pre-commit", hook).chmod(".githooks/pre-commit", 0o755);
        world.write(".githooks/pre-commit.txt", "theirs ran").commit("Hooks");
        world.git(&["config", "core.hooksPath", ".githooks"]);
        world.unchanged_by(|| world.sk("setup git")).exits(2).says("not on PATH");
        world.put_stagekeep_on_path();
        let next = world.sk("setup git --json").passes().json()["next"].as_str().unwrap().to_owned();
        world
            .sh(&format!(
                "{next} && git commit -m Check && git clone -qc core.hooksPath=.githooks . ../clone"
            ))
            .passes();
        commits_are_checked(&world, "../clone").says("theirs ran");
        assert_eq!(world.status(), "");
        world.sk("setup git --remove").passes();
        assert_eq!(world.git(&["diff", "HEAD~"]), "");
    }
}

#[test]
fn a_global_hooks_folder_needs_a_flag_and_other_repositories_stay_unchecked() {
    let world = World::new();
    world.script("../home/hooks/pre-commit", "echo theirs ran");
    world.git(&["config", "--global", "core.hooksPath", "~/hooks"]);
    world.sk("setup git").exits(3).says("setup git --global");
    assert_eq!(world.read("../home/hooks/pre-commit"), "#!/bin/sh\necho theirs ran\n");
    world.sk("setup git --global").passes();
    commits_are_checked(&world, ".").says("theirs ran");

    let unchecked = |line: &str| world.sh(line).passes().says("theirs ran").never_says("CHECK_VERDICT");
    unchecked("git init -q ../other && cd ../other && git commit --allow-empty -m Start");
    world.sk("-C ../other setup git").passes();
    world.sk("setup git --remove").passes().says("stays for other repositories");
    unchecked("git commit --allow-empty -m Next");
    commits_are_checked(&world, "../other");
    world.sk("-C ../other setup git --remove --global").passes();
    assert_eq!(world.read("../home/hooks/pre-commit"), "#!/bin/sh\necho theirs ran\n");

    world.git(&["config", "core.hooksPath", "/dev/null"]);
    world.sk("setup git").exits(2).says("git runs no hooks here");
}
