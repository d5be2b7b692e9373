//! `check --staged --fix --add`, by itself and inside git's own commits.

use rustix::process::Signal;

use crate::support::*;

const ADD: &str = "check --staged --fix --add";

fn fixing() -> World {
    let world = World::new();
    world.config("[routes.check]\nsteps = ['whitespace']").write("a", "1\n2\n3\n").commit("Config");
    world.sk("setup git --fix").passes();
    world
}

/// The exact bytes of `name`, such as `:a` or `HEAD:a`.
fn blob(world: &World, name: &str) -> String {
    world.sh(&format!("git cat-file blob {name}")).passes().stdout
}

/// Stages `staged` as `a`, and leaves `on_disk` in the file.
fn stage_part(world: &World, staged: &str, on_disk: &str) {
    world.write("a", staged).git(&["add", "a"]);
    world.write("a", on_disk);
}

#[test]
fn a_partly_staged_file_is_committed_fixed_and_keeps_its_unstaged_edits() {
    let world = fixing();
    stage_part(&world, "1\ntwo \n3\n", "1\ntwo \nmine \n3\n");
    world.chmod("a", 0o600).write("-new file", "x ").write("README.md", "not staged \n");
    world.sh("git add -- '-new file' && git commit -m Fix").passes();
    assert_eq!(blob(&world, "HEAD:a"), "1\ntwo\n3\n");
    assert_eq!((world.read("a"), world.mode("a")), ("1\ntwo\nmine \n3\n".into(), 0o600));
    assert_eq!((world.read("-new file"), world.read("README.md")), ("x\n".into(), "not staged \n".into()));
    // This command trusts the index's file times, so it comes before `git status` refreshes them.
    assert_eq!(world.git(&["diff-files", "--name-only"]), "README.md\na");
    assert_eq!((world.status(), world.git(&["stash", "list"])), (" M README.md\n M a".into(), "".into()));
}

#[test]
fn a_conflict_changes_no_file_and_its_hint_works() {
    let world = fixing();
    world.write("0", "x \n").git(&["add", "0"]);
    stage_part(&world, "1\ntwo \n3\n", "1\nTWO \n3\n");
    let index = world.git(&["ls-files", "--stage"]);
    let refused = world.sh("git commit -m Fix").exits(1).says("conflicts with an unstaged edit at line 2");
    refused.says("nothing was changed").says("git add -- a");
    assert_eq!(world.git(&["ls-files", "--stage"]), index);
    assert_eq!((world.read("0"), world.read("a")), ("x \n".into(), "1\nTWO \n3\n".into()));
    world.sh("git add -- a && git commit -m Fix").passes();
    assert_eq!(blob(&world, "HEAD:a"), "1\nTWO\n3\n");
}

#[test]
fn each_way_to_commit_takes_the_fix_and_leaves_none_in_reverse() {
    let world = fixing();
    world.git(&["worktree", "add", "--quiet", "../linked"]);
    for folder in [".", "../linked"] {
        for (number, commit) in ["-a", "a", "--include a", "--amend -a", "--amend a"].iter().enumerate() {
            world.write(&format!("{folder}/a"), format!("{number} \n"));
            world.sh(&format!("cd {folder} && git commit -m Fix {commit}")).passes();
            let after = world.sh(&format!("cd {folder} && git show HEAD:a && git status --porcelain")).stdout;
            assert_eq!(after, format!("{number}\n"), "{commit} in {folder}");
        }
    }
    world
        .write("b", "staged for later \n")
        .write("a", "now \n")
        .sh("git add b && git commit -m Fix a")
        .passes();
    assert_eq!((world.status(), blob(&world, ":b")), ("A  b".into(), "staged for later \n".into()));
}

#[test]
fn a_commit_that_is_given_up_leaves_the_index_as_it_was() {
    let world = fixing();
    stage_part(&world, "staged\n", "on disk \n");
    world.sh("GIT_EDITOR=false git commit a").exits(1);
    assert_eq!((blob(&world, ":a"), world.read("a")), ("staged\n".into(), "on disk\n".into()));
}

#[test]
fn a_fix_that_undoes_the_change_makes_no_empty_commit() {
    let world = fixing();
    world.write("a", "1 \n2\n3\n").sh("git commit -am Nothing").exits(1).says("nothing is left to commit");
    assert_eq!((world.git(&["log", "-1", "--format=%s"]), world.status()), ("Config".into(), "".into()));
}

#[test]
fn a_merge_keeps_its_parents_and_never_commits_what_was_not_checked() {
    let world = fixing();
    let other = "git switch -qc other && echo 'theirs ' > a && git commit -qnam Theirs && git switch -q main";
    world.sh(&format!("{other} && echo ours > a && git commit -qam Ours && git merge other")).exits(1);
    world.write("a", "both \n").sh("git add a && git commit --no-edit").passes();
    assert_eq!((blob(&world, "HEAD:a"), blob(&world, "HEAD^2:a")), ("both\n".into(), "theirs \n".into()));

    world
        .sh("git switch -q other && echo 'b ' > b && git add b && git commit -qnm B && git switch -q main")
        .passes();
    world.symlink(".git/hooks/pre-merge-commit", "pre-commit");
    world.sh("git merge --no-edit other").exits(1).says("finish the merge with `git commit`");
    world.sh("git commit --no-edit").passes();
    assert_eq!((blob(&world, "HEAD:b"), blob(&world, "HEAD^2:b")), ("b\n".into(), "b \n".into()));
}

#[test]
fn crlf_stays_on_disk_and_out_of_the_index() {
    for settings in ["git config core.autocrlf true", "echo 'a text eol=crlf' > .gitattributes"] {
        let world = fixing();
        world.sh(&format!("{settings} && git config core.safecrlf true")).passes();
        stage_part(&world, "one \r\n2\r\n3", "one \r\nmine\r\n3");
        world.sk(ADD).passes();
        assert_eq!(
            (blob(&world, ":a"), world.read("a")),
            ("one\n2\n3\n".into(), "one\r\nmine\r\n3\r\n".into())
        );
    }
}

#[test]
fn later_steps_see_the_fixed_bytes_and_no_unstaged_ones() {
    let world = World::new();
    world.config("[commands]\ntest = 'test \"$(cat a)\" = x'\n[routes.check]\nsteps = ['whitespace', { prove = 'checks' }]");
    stage_part(&world, "x \n", "x \nmine\n");
    let under_prek = format!("PRE_COMMIT=1 {} {ADD}", env!("CARGO_BIN_EXE_stagekeep"));
    world.sh(&under_prek).exits(2).says("setup git --fix");
    world.sk(&format!("{ADD} --dry-run")).exits(1).says("+x");
    assert_eq!(blob(&world, ":a"), "x \n");
    world.sk(ADD).passes();
    assert_eq!((blob(&world, ":a"), world.read("a")), ("x\n".into(), "x\nmine\n".into()));
}

#[test]
fn a_commands_fix_is_staged_like_a_stages_also_in_another_encoding() {
    let world = World::new();
    let upper = "run = 'sed -i s/two/TWO/', on = ['a'], pass_files = true, fixes = true";
    world.config(&format!("[commands]\nupper = {{ {upper} }}"));
    stage_part(&world, "1\ntwo\n", "mine\n1\ntwo\n");
    world.sk(ADD).passes();
    assert_eq!((blob(&world, ":a"), world.read("a")), ("1\nTWO\n".into(), "mine\n1\nTWO\n".into()));

    world.write(".gitattributes", "a working-tree-encoding=ISO-8859-1\n").write("a", b"caf\xE9\ntwo\n");
    world.git(&["add", ".gitattributes", "a"]);
    world.write("a", b"\xE9\ncaf\xE9\ntwo\n").sk(ADD).passes();
    assert_eq!(blob(&world, ":a"), "caf\u{e9}\nTWO\n");
    assert_eq!(std::fs::read(world.path("a")).unwrap(), b"\xE9\ncaf\xE9\nTWO\n");
}

#[test]
fn a_file_that_is_not_on_disk_stays_away_and_keeps_its_flags() {
    let world = fixing();
    world.write("a", "x \n").write("b", "x \n").write("c", "x \n").git(&["add", "a", "b", "c"]);
    world
        .sh("git update-index --skip-worktree b && git update-index --assume-unchanged c && rm a b")
        .passes();
    world.sk(ADD).passes();
    assert_eq!([":a", ":b", ":c"].map(|name| blob(&world, name)), ["x\n"; 3]);
    assert_eq!(world.git(&["ls-files", "-v", "a", "b", "c"]), "H a\nS b\nh c");
    assert!(!world.exists("a") && !world.exists("b"));
}

#[test]
fn a_fix_outside_a_sparse_index_reaches_the_commit() {
    let world = fixing();
    world.write("out/a", "old\n").commit("Out").write("out/a", "new \n").git(&["add", "out"]);
    world.sh("git sparse-checkout set --sparse-index .flow && git commit -m Fix").passes();
    assert_eq!((blob(&world, "HEAD:out/a"), world.status()), ("new\n".into(), "".into()));
    assert!(!world.exists("out"));
}

#[test]
fn a_kill_just_after_the_index_is_written_undoes_nothing() {
    let world = fixing();
    stage_part(&world, "x \n", "x \nmine\n");
    // The refresh is the only call between the index's write and the plan's removal.
    let git = world.sh("command -v git").stdout;
    world.script(
        "../bin/git",
        &format!("case $* in *--refresh*) kill -9 $PPID; exit; esac; exec {} \"$@\"", git.trim()),
    );
    world
        .sh(&format!("PATH=$PWD/../bin:$PATH {} {ADD}; test $? = 137", env!("CARGO_BIN_EXE_stagekeep")))
        .passes();
    assert!(world.exists(".git/stagekeep/applying.json"));
    world.sk("check --staged").passes().never_says("undone");
    assert_eq!((blob(&world, ":a"), world.read("a")), ("x\n".into(), "x\nmine\n".into()));
}

/// A world whose check is a guest that follows `script`.
fn scripted(script: &str) -> World {
    let world = World::new();
    let stage = format!("source = PLAIN\nread = ['**']\nwrite = ['**']\nargs = [{script}]");
    world.config(&format!("[stages.fixer]\n{stage}\n[routes.check]\nsteps = ['fixer']")).commit("Config");
    stage_part(&world, "staged\n", "staged\n");
    world
}

#[test]
fn a_fix_adds_and_removes_files_but_none_with_unstaged_work() {
    let world = scripted("'rm|README.md', 'write|new|made'");
    world.write("new", "mine").sk(ADD).exits(1).says("`new` conflicts");
    world.sh("mv new README.md").passes();
    world.sk(ADD).exits(1).says("`README.md` conflicts");
    world.write("README.md", "hello\n").sk(ADD).passes();
    assert_eq!(world.status(), "D  README.md\nA  a\nA  new");
}

#[test]
fn a_filtered_file_is_staged_as_git_add_would() {
    let world = scripted(r#""write|a|two\n""#);
    let rot13 = "tr a-z n-za-m";
    world
        .sh(&format!("git config filter.rot.clean '{rot13}' && git config filter.rot.smudge '{rot13}'"))
        .passes();
    world.write(".gitattributes", "a filter=rot\n").git(&["add", ".gitattributes"]);
    stage_part(&world, "one\n", "one\nmine\n");
    world.sk(ADD).passes();
    assert_eq!((blob(&world, ":a"), world.read("a")), ("gjb\n".into(), "two\nmine\n".into()));
    // Neither version's plain text is among git's objects.
    for plain in ["two", "two\\nmine"] {
        world.sh(&format!("git cat-file -e $(printf '{plain}\\n' | git hash-object --stdin)")).exits(1);
    }
}

#[test]
fn a_locked_index_or_a_kill_leaves_no_half_of_a_fix() {
    let world = scripted("'write|a|fixed', 'many-files|3000'");
    world.write(".git/index.lock", "").sk(ADD).exits(1).says("index.lock").says("nothing was changed");
    world.sh("rm .git/index.lock").passes();
    assert_eq!(world.status(), "A  a");

    let running = world.start(&["check", "--staged", "--fix", "--add"]);
    wait_until("some files have landed", || world.exists("out-00010"));
    running.signal(Signal::KILL);
    running.finish();
    world.sk("check --only secrets").passes().says("have been undone");
    assert_eq!((world.status(), world.read("a")), ("A  a".into(), "staged\n".into()));
}
