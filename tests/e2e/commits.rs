//! `check --staged` as git's own hook, for every kind of commit.

use crate::bundled::{conflict, large, token};
use crate::support::*;

pub fn install_hooks(world: &World, hooks: &str) {
    for name in ["pre-commit", "pre-merge-commit"] {
        let line = format!("exec '{}' check --staged", env!("CARGO_BIN_EXE_stagekeep"));
        world.script(&format!("{hooks}/{name}"), &line);
    }
}

/// Runs git with the words of `line`, whether or not it succeeds.
pub fn git(world: &World, line: &str) -> Ran {
    let output =
        world.command("git").env("GIT_EDITOR", "true").args(line.split_whitespace()).output().unwrap();
    Ran::of_other_program(line, &output)
}

/// Its history has faults that no later commit is to blame for.
fn hooked() -> World {
    let world = World::new();
    world.write("old-conflict", conflict()).write("old.sql", large("old")).commit("Faults");
    install_hooks(&world, ".git/hooks");
    world
}

fn commit_unchecked(world: &World) {
    world.git(&["add", "--all"]);
    world.git(&["commit", "--quiet", "--no-verify", "--message=Unchecked"]);
}

#[test]
fn the_first_commit_is_checked_and_may_be_empty() {
    let world = World::empty();
    install_hooks(&world, ".git/hooks");
    world.write("a", token()).write("b", large("b")).write("later", conflict()).git(&["add", "a", "b"]);
    world.git(&["add", "--intent-to-add", "later"]);
    git(&world, "commit -m First").exits(1).says("checking 2 staged files").says("findings=2");
    world.git(&["rm", "--quiet", "--cached", "a", "b"]);
    git(&world, "commit --allow-empty -m First").passes().says("the commit changes no file");
}

#[test]
fn a_commit_with_nothing_to_read_goes_through_and_says_so() {
    let world = hooked();
    let commits = |flags: &str, why: &str| {
        git(&world, &format!("commit -m Next {flags}"))
            .passes()
            .says("reason=\"nothing was checked")
            .says(why)
    };
    world.git(&["rm", "--quiet", "README.md"]);
    commits("", "only removes files");
    commits("--amend", "changes no file");
    commits("--allow-empty", "changes no file");
    world.symlink("link", "old-conflict").git(&["add", "link"]);
    commits("", "links or submodules");
    for _ in ["added", "moved"] {
        let pointer = format!("160000,{},library", world.git(&["rev-parse", "HEAD"]));
        world.git(&["update-index", "--add", "--cacheinfo", &pointer]);
        world.sk("check --staged").passes();
        commits("", "links or submodules");
    }
}

#[test]
fn the_projects_commands_judge_a_commit_that_only_removes_a_file() {
    let world = World::project("");
    world.write("test.sh", "test -f README.md").commit("Test").git(&["rm", "--quiet", "README.md"]);
    world.sk("check --staged").exits(1).says("`test` exited with status 1");
}

#[test]
fn a_tracked_large_file_may_be_moved_edited_or_made_executable_by_any_kind_of_commit() {
    let world = hooked();
    let passes = |line: &str| git(&world, line).passes().says("checking 1 staged file");
    world.git(&["mv", "old.sql", "new.sql"]);
    passes("commit -m Move");
    world.chmod("new.sql", 0o755);
    passes("commit --all -m Mode");
    world.write("new.sql", large("edited")).write("added.sql", large("added")).git(&["add", "added.sql"]);
    passes("commit new.sql -m Edit");
    git(&world, "commit --amend -m Add").exits(1).says("error[large-files] added.sql");
}

#[test]
fn a_file_that_is_only_meant_to_be_added_counts_once_it_is() {
    let world = World::project("");
    install_hooks(&world, ".git/hooks");
    world.write("later", token()).git(&["add", "--intent-to-add", "later"]);
    world.sk("check --staged").exits(2).says("nothing is staged");
    world.write("test.sh", "! test -e later").git(&["add", "test.sh"]);
    git(&world, "commit -m Test").passes().says("checking 1 staged file");
    git(&world, "commit --all -m Later").exits(1).says("error[secrets] later");
}

#[test]
fn a_merge_may_bring_the_other_sides_large_file_and_no_new_fault() {
    let world = hooked();
    world.git(&["switch", "--quiet", "-c", "side"]);
    commit_unchecked(world.write("side.sql", large("side")).write("README.md", "side\n"));
    world.git(&["switch", "--quiet", "main"]);
    git(&world, "merge --no-ff side").passes().says("checking 2 staged files");

    world.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    commit_unchecked(world.write("README.md", "main\n"));
    git(&world, "merge side").exits(1);
    world.sk("check --only large-files").passes();
    git(&world, "commit --all").exits(1).says("error[conflict-markers] README.md").says("findings=1");
    world.write("README.md", "both\n").write("extra.sql", large("extra")).git(&["add", "--all"]);
    git(&world, "commit").exits(1).says("error[large-files] extra.sql").says("findings=1");
    world.git(&["rm", "--quiet", "--force", "extra.sql"]);
    git(&world, "commit").passes();
}

#[test]
fn a_cherry_pick_and_a_rebase_are_judged_by_what_they_bring_to_the_branch() {
    for start in ["cherry-pick side", "rebase main side"] {
        let world = hooked();
        world.git(&["switch", "--quiet", "-c", "side"]);
        commit_unchecked(world.write("side.sql", large("side")).write("README.md", "side\n"));
        world.git(&["switch", "--quiet", "main"]);
        commit_unchecked(world.write("README.md", "main\n"));
        git(&world, start).exits(1);
        git(&world, "commit --all -m Pick").exits(1).says("README.md:1").says("side.sql").says("findings=2");
        world.write("README.md", "both\n").write("side.sql", "small\n");
        git(&world, "commit --all -m Pick").passes().says("checking 2 staged files");
    }
}

#[test]
fn a_commit_from_an_index_that_is_kept_elsewhere_is_checked_by_that_index() {
    let mut world = hooked();
    world.env.insert("GIT_INDEX_FILE".into(), world.outside.join("index").to_str().unwrap().into());
    world.git(&["read-tree", "HEAD"]);
    world.write("a", token()).git(&["add", "a"]);
    git(&world, "commit -m Other").exits(1).says("error[secrets] a");
}

/// With the names and the environment that pre-commit gives. `tests/outside` runs the real one.
#[test]
fn the_files_that_pre_commit_hands_over_are_checked_along_with_the_commands() {
    let mut world = World::project("");
    world.write("old", conflict()).write("old.sql", large("old")).commit("Old");
    world.write("--fix", conflict()).write("new.sql", large("new")).symlink("link", "src").commit("New");
    let hook = |world: &World, files: &str| world.sk(&format!("check --pre-commit -- {files}"));
    hook(&world, "README.md --fix new.sql").exits(1).says("checking 3 files").says("stages=4 findings=1");
    hook(&world, "link").passes().says("checking 0 files").says("only links");
    hook(&world, "").exits(2).says("nothing is staged");
    world.write("old", conflict() + "excluded\n").git(&["add", "old"]);
    hook(&world, "").passes().says("checking 0 staged files");

    world.env.insert("PRE_COMMIT_FROM_REF".into(), "HEAD~".into());
    world.env.insert("PRE_COMMIT_TO_REF".into(), "HEAD".into());
    hook(&world, "link new.sql").exits(1).says("error[large-files] new.sql").says("findings=1");
    let elsewhere = world.git(&["commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Elsewhere"]);
    world.env.insert("PRE_COMMIT_TO_REF".into(), elsewhere);
    hook(&world, "new.sql").exits(2).says("is not checked out");
}

#[test]
fn no_receipt_stands_for_another_commit_of_a_staged_submodule() {
    let (world, inner) = (World::new(), World::new());
    let good = inner.write("state", "good\n").commit("Good").git(&["rev-parse", "HEAD"]);
    let bad = inner.write("state", "bad\n").commit("Bad").git(&["rev-parse", "HEAD"]);
    world.git(&["-c", "protocol.file.allow=always", "submodule", "add", inner.repo.to_str().unwrap(), "lib"]);
    world.config("[commands]\ntest = 'grep good lib/state'").commit("Library");
    world.write("README.md", "more\n").git(&["add", "README.md"]);
    let check = |commit: &str| {
        world.shell(&format!("git -C lib checkout -q {commit}; git add lib"));
        world.sk("check --staged --pre-commit -- README.md")
    };
    check(&good).passes();
    check(&good).passes().says("has passed on this very tree");
    check(&bad).exits(1).says("FAIL  test");
}
