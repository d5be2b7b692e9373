//! `flow --auto` in repositories of every shape.

use crate::build::assert_merged;
use crate::support::*;

const GO: &str = "flow --auto --until=merge";

fn commit_only(world: &World, paths: &[&str]) {
    world.git(&[&["add", "--force", "--"], paths].concat());
    world.git(&["commit", "--quiet", "--message=More"]);
}

#[test]
fn the_default_branch_may_have_any_name() {
    for name in ["master", "trunk", "develop"] {
        let world = World::project("");
        world.git(&["branch", "--move", name]);
        assert_merged(&world, &world.sk(GO), name);
    }
}

#[test]
fn from_another_branch_the_base_is_found_by_its_name_or_by_origins_head() {
    for name in ["trunk", "develop"] {
        let world = World::project("");
        world.git(&["branch", "--move", name]);
        if name == "develop" {
            world.git(&["symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/develop"]);
        }
        world.git(&["switch", "--quiet", "--create", "mine"]);
        world.sk(GO).passes().says("merged=");
        assert_eq!(world.git(&["show", &format!("{name}:greeting")]), "implement");
    }
}

#[test]
fn a_checkout_on_another_branch_or_detached_is_never_switched() {
    for switch in [["switch", "--quiet", "-c", "mine"], ["switch", "--quiet", "--detach", "main"]] {
        let world = World::project("");
        world.git(&switch);
        let head = world.git(&["rev-parse", "HEAD"]);
        world.sk(GO).passes().says("merged=");
        assert!(world.git(&["rev-parse", "HEAD"]) == head && !world.exists("greeting"));
        world.sk(GO).passes().says("NO_WORK");
        assert_eq!(world.sk("spec list --json").json()["specs"][0]["status"], "done");
        assert_eq!(world.git(&["show", "main:greeting"]), "implement");
    }
    let world = World::project("");
    world.git(&["switch", "--quiet", "--detach"]);
    world.git(&["branch", "--move", "main", "other"]);
    world.sk(GO).exits(3).says("set `base` under [forge]");
}

#[test]
fn it_runs_from_a_subfolder_a_linked_worktree_and_a_shallow_clone() {
    let world = World::project("");
    world.commit("Spec").git(&[
        "clone",
        "--quiet",
        "--depth=1",
        &format!("file://{}", world.repo.display()),
        "../shallow",
    ]);
    world.sk("trust --yes -C ../shallow").passes();
    world.sk(&format!("{GO} -C ../shallow/src")).passes().says("merged=");
    assert!(world.exists("../shallow/greeting"));

    world.git(&["worktree", "add", "--quiet", "../linked"]);
    world.sk(&format!("{GO} -C ../linked")).passes().says("merged=");
    assert!(world.exists("greeting") && world.status().is_empty());
}

#[test]
fn a_spec_whose_branch_is_checked_out_waits_and_its_work_is_then_taken_up() {
    let world = World::project("");
    world.commit("Spec").git(&["switch", "--quiet", "-c", SPEC]);
    world.write("begun", "by hand").commit("Begin").sk(GO).exits(3).says("which is in use at");
    world.git(&["switch", "--quiet", "main"]);
    assert_merged(&world, &world.sk(GO), "main");
    assert!(world.prompts()[1]["prompt"].as_str().unwrap().contains("+by hand"));
}

#[test]
fn line_endings_odd_names_no_identity_and_a_squash_all_work() {
    let world = World::project("[forge]\nmerge = 'squash'");
    world.git(&["config", "core.autocrlf", "true"]);
    world.write("a b/é.txt", "one\r\n").write("build/forced", "kept\r\n");
    commit_only(&world, &["a b", "build/forced"]);
    world
        .write("../home/.gitconfig", "[user]\nuseConfigOnly = true")
        .write("test.sh", "! grep -r BA[D] --exclude-dir=.flow .\n");
    world.write(".git/info/attributes", "test.sh -text\n");
    let before = world.git(&["rev-parse", "main"]);
    assert_merged(
        &world,
        &world.agent(&format!("printf 'two\\r\\n' >> 'a b/é.txt'; {GOOD_WORK}"), SHIP, "").sk(GO),
        "main",
    );
    assert_eq!(
        (world.git(&["show", "main:a b/é.txt"]), world.git(&["rev-parse", "main~1"])),
        ("one\ntwo".into(), before.clone())
    );
    assert_eq!(
        world.git(&["diff", "--name-only", "-z", &before, "main", "--", ":!.flow"]),
        "a b/é.txt\0greeting\0"
    );
    assert!(!world.prompts()[1]["prompt"].as_str().unwrap().contains("README"));
}

#[test]
fn a_submodule_is_there_for_the_checks_and_keeps_its_commit() {
    let world = World::project("");
    world.git(&["clone", "--quiet", ".", "../library"]);
    world.git(&["-c", "protocol.file.allow=always", "submodule", "--quiet", "add", "../library"]);
    world.write("test.sh", "test -f library/README.md");
    commit_only(&world, &["test.sh"]);
    let pinned = world.git(&["rev-parse", "main:library"]);
    world
        .agent(&format!("echo x >> library/README.md; {GOOD_WORK}"), SHIP, "")
        .sk(GO)
        .exits(3)
        .says("`library` is a submodule");
    assert_merged(&world, &world.agent(GOOD_WORK, SHIP, "").sk(GO), "main");
    assert_eq!(world.git(&["rev-parse", "main:library"]), pinned);
}

#[test]
fn files_in_lfs_are_whole_for_the_checks_and_pointers_in_the_commit() {
    let world = World::project("");
    world.git(&["lfs", "install", "--local", "--skip-repo"]);
    world
        .write(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
        .write("old.bin", "OLD")
        .write("test.sh", "grep -qx OLD old.bin");
    commit_only(&world, &[".gitattributes", "old.bin", "test.sh"]);
    assert_merged(
        &world,
        &world.agent(&format!("head -c 900000 /dev/zero > new.bin; {GOOD_WORK}"), SHIP, "").sk(GO),
        "main",
    );
    assert!(
        world.git(&["show", "main:new.bin"]).starts_with("version https://git-lfs")
            && world.read("new.bin").len() == 900_000
    );
}

#[test]
fn a_branch_chooses_no_helper_for_the_host_to_run() {
    let world = World::project("");
    world.script("../helper", "touch ~/ran; cat");
    for key in ["filter.x.clean", "filter.x.smudge", "diff.x.textconv", "merge.x.driver"] {
        world.git(&["config", key, world.path("../helper").to_str().unwrap()]);
    }
    for hook in ["post-checkout", "pre-commit", "post-commit", "reference-transaction"] {
        world.script(&format!(".git/hooks/{hook}"), "touch ~/ran");
    }
    world.agent(
        &format!(
            "echo '* filter=x diff=x merge=x' > .gitattributes; echo 'gitdir: /tmp' > .git; {GOOD_WORK}"
        ),
        SHIP,
        "",
    );
    let run = world.sk("flow --auto").exits(3).says("changes .gitattributes").run_id();
    world.sk(&format!("cancel {run}")).passes();
    std::fs::remove_dir_all(world.worktree()).unwrap();
    world.sk("flow --auto").exits(3).says("changes .gitattributes");
    assert!(!world.exists("../home/ran"));
}
