//! Which files `check` looks at, in repositories of every shape.

use crate::bundled::{conflict, token};
use crate::support::*;

#[test]
fn paths_narrow_it_from_any_folder() {
    let world = World::new();
    world
        .write("src/bad.rs", conflict())
        .write("build/bad.rs", conflict())
        .write("src-two/bad.rs", conflict());
    world
        .sk("check")
        .exits(1)
        .says(&format!("checking 6 files in {}", world.repo.display()))
        .says("findings=2");
    world.sk("check README.md private").passes().says("checking 2 files");
    world.sk("check -C src .").exits(1).says("src/bad.rs").says("findings=1");
    world.sk("check -C src ../README.md main.rs").passes();
    world.sk(&format!("check {} src/bad.rs", "README.md ".repeat(40))).exits(1).says("checking 2 files");
}

#[test]
fn a_path_that_matches_nothing_is_no_pass() {
    let world = World::new();
    world.write("build/out", conflict()).write("untracked", "").symlink("link", "..");
    world.sk("check build").exits(2).says("git sees no file at `build`").says("ignored files");
    world.sk("check build README.md").passes().says("3 stages passed; not checked: `build`");
    world.sk("check link").passes().says("reason=\"nothing was checked").says("only links");

    world.git(&["rm", "--quiet", "private/plan.txt"]);
    for flag in ["--staged", "--base=HEAD"] {
        world.sk(&format!("check {flag} README.md scr")).exits(2).says("`scr` does not exist");
        for path in ["src", "private/plan.txt"] {
            world.sk(&format!("check {flag} {path}")).passes().says("no regular file among the given paths");
        }
    }
    world.sk("check --staged untracked").exits(2).says("`git add` it");
}

#[test]
fn no_change_and_no_file_for_any_stage_are_no_pass() {
    let world = World::project("");
    world.write("a", conflict()).commit("Fault");
    world.sk("check --staged").exits(2).says("nothing is staged").says("--base REF");
    world.sk("check --base main").exits(2).says("no file has changed since");
    assert_eq!(world.sk("check --staged --json").json()["verdict"], "ERROR");

    world.config("[stages.syntax]\nexclude = ['.flow']\n[routes.check]\nsteps = []");
    world.sk("check").exits(2).says("nothing was checked: no step ran");
    for line in ["check --only syntax", "run syntax"] {
        world.sk(line).exits(2).says("nothing was checked: no stage was given a file");
    }
    world.write("b", "").git(&["add", "b"]);
    world.sk("check --staged --only syntax").passes().says("reason=\"nothing was checked");
}

#[test]
fn a_file_that_vanishes_after_it_was_listed_is_skipped() {
    let world = World::new();
    world.config(
        "[stages.wait]\nsource = PROBE\nread = ['**']\nargs = ['wait-until-unreadable|last']\n[routes.check]\nkeep_going = true\n\
         steps = [{ stage = 'wait', on_fail = 'end' }, 'conflict-markers', 'secrets', 'large-files', 'syntax', 'whitespace']\n",
    );
    for flags in [&[][..], &["--fix"], &["--base=HEAD"]] {
        world.write("a-fault", conflict()).write("gone.json", "{ ").write("last", "").write("z/deep", "x ");
        world.write("large", vec![b'x'; 600_000]).write("now-a-folder", "x ");
        let mut running = world.start(&[&["check"], flags].concat());
        running.wait_for("checking ");
        for path in ["gone.json", "large", "now-a-folder", "z/deep"] {
            std::fs::remove_file(world.path(path)).unwrap();
        }
        std::fs::remove_dir(world.path("z")).unwrap();
        std::fs::create_dir(world.path("now-a-folder")).unwrap();
        std::fs::remove_file(world.path("last")).unwrap();
        running
            .finish()
            .exits(1)
            .says("error[conflict-markers] a-fault")
            .ends("CHECK_VERDICT=FAIL stages=6 findings=1 ");
        std::fs::remove_dir(world.path("now-a-folder")).unwrap();
    }
}

#[test]
fn a_stage_that_loses_a_file_starts_again_and_says_each_thing_once() {
    let world = World::new();
    world.write("gone", "");
    let script =
        ["warning|Hm", "open|src/main.rs|append", "wait-until-unreadable|gone", "diff", "count-files"];
    let mut running = world.start_guest(&probe(), "--read ** --write src/main.rs", &script);
    running.wait_for("waiting");
    std::fs::remove_file(world.path("gone")).unwrap();
    running.finish().passes().says("probe: 4 files").says("findings=1");
    assert_eq!(world.read("src/main.rs"), "fn main() {}\n+");
}

#[test]
fn staged_checks_the_index_and_not_the_disk() {
    let world = World::new();
    world.write("a", token()).git(&["add", "a"]);
    world.write("a", "clean").write("b", conflict());
    world
        .unchanged_by(|| world.sk("check --staged"))
        .exits(1)
        .says("checking 1 staged file")
        .says("error[secrets] a:1")
        .says("findings=1");
    world.git(&["add", "a"]);
    world.write("a", token()).sk("check --staged").passes();
}

#[test]
fn as_a_hook_it_checks_the_commit_that_is_being_made() {
    let world = World::new();
    world.script(
        ".git/hooks/pre-commit",
        &format!("exec '{}' check --staged", env!("CARGO_BIN_EXE_stagekeep")),
    );
    let commits = |args: &[&str]| {
        world.command("git").args(["commit", "-m", "x"]).args(args).output().unwrap().status.success()
    };
    world.write("README.md", token()).write("src/main.rs", "// fine\n");
    assert!(!commits(&["--all"]) && !commits(&["README.md"]));
    assert!(commits(&["src/main.rs"]));
}

#[test]
fn a_staged_fix_never_lets_unfixed_bytes_pass() {
    let world = World::new();
    world.write("a", "x \n").git(&["add", "a"]);
    world.write("a", "y \n");
    world
        .unchanged_by(|| world.sk("check --staged --fix --only whitespace"))
        .exits(2)
        .says("edits that are not staged");
    world.git(&["add", "a"]);
    world.sk("check --staged --fix --only whitespace").exits(1).says("`git add` them");
    assert_eq!(world.read("a"), "y\n");

    world.write("a", token()).commit("Leak").git(&["rm", "--quiet", "--cached", "a"]);
    world.sk("check --staged --fix").passes().says("only removes files");
}

#[test]
fn base_covers_what_changed_since_the_branch_left_it() {
    let world = World::new();
    world
        .write("old", conflict())
        .write("hidden", "")
        .commit("Old fault")
        .git(&["switch", "--quiet", "-c", "topic"]);
    world
        .write("committed", conflict())
        .commit("New fault")
        .write("untracked", conflict())
        .write("README.md", conflict());
    world.git(&["update-index", "--assume-unchanged", "hidden"]);
    world.write("hidden", conflict()).write("old", conflict());
    world
        .unchanged_by(|| world.sk("check --base main"))
        .exits(1)
        .says("checking 4 changed files")
        .says("findings=4")
        .never_says("old:1");
}

#[test]
fn no_helper_that_the_tree_chooses_is_run() {
    let world = World::new();
    world.script("../helper", &format!("touch '{}/ran'; cat", world.outside.display()));
    world.write(".gitattributes", "* filter=x diff=x\n").commit("Attributes");
    let helper = world.path("../helper");
    for key in ["filter.x.clean", "diff.x.textconv", "diff.external", "core.fsmonitor"] {
        world.git(&["config", key, helper.to_str().unwrap()]);
    }
    // An index as old as its files makes git read them again.
    world.write("README.md", "HELLO\n");
    std::fs::File::open(world.path(".git/index"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))
        .unwrap();
    world.unchanged_by(|| world.sk("check --base HEAD")).passes();
    world.unchanged_by(|| world.run(&probe(), "--read **", &["diff", "history"])).passes().says("+HELLO");
    world.git(&["diff"]);
    assert!(world.exists("../ran"));
}

#[test]
fn it_works_with_no_commits_detached_in_a_linked_worktree_and_mid_merge() {
    let empty = World::empty();
    empty.sk("check").exits(2).says("nothing was checked");
    empty.write("a", conflict()).git(&["add", "a"]);
    empty.sk("check --staged").exits(1);
    empty.run(&probe(), "--read **", &["history", "changes"]).passes().says("history ok []").says("Added");

    let world = World::new();
    world.git(&["worktree", "add", "--quiet", "--detach", "../linked"]);
    world.write("../linked/a", "x \n").sk("check -C ../linked/src --only whitespace --fix").passes();
    assert_eq!(world.read("../linked/a"), "x\n");

    for branch in ["left", "right"] {
        world.git(&["switch", "--quiet", "-c", branch, "main"]);
        world.write("README.md", branch).commit(branch);
    }
    assert!(!world.command("git").args(["merge", "left"]).output().unwrap().status.success());
    std::fs::remove_file(world.path("src/main.rs")).unwrap();
    world.sk("check").exits(1).says("checking 3 files").says("findings=1");
    world.sk("check --staged").exits(2).says("unresolved conflict");
}

#[test]
fn without_fix_a_staged_write_is_a_finding() {
    let world = World::new();
    world.config("[stages.fmt]\nsource = PLAIN\nread = ['**']\nwrite = ['README.md']\nargs = ['open|README.md|append']\n[routes.check]\nextend = ['fmt']");
    world
        .unchanged_by(|| world.sk("check"))
        .exits(1)
        .says("error[fmt] README.md:2: `stagekeep check --fix` would change this file");
    world.unchanged_by(|| world.sk("check --fix --dry-run")).passes().says("fmt | ++");
    world.sk("check --fix").passes();
    assert_eq!(world.read("README.md"), "hello\n+");
}

#[test]
fn a_plain_command_can_be_given_the_files_and_shows_its_output_when_it_fails() {
    let world = World::new();
    world.write("-x.md", "").config("[stages.lint]\nsource = PLAIN\nread = ['*.md']\npass_files = true\n[stages.loud]\nsource = PLAIN\nargs = ['flood|50', 'print|why', 'exit|1']");
    let json = world.sk("check --only lint --json").json();
    assert!(
        json["steps"][0]["output"].to_string().contains("./-x.md ok") && json["steps"][0]["files"] == 2,
        "{json}"
    );
    world
        .sk("check --only lint --only loud")
        .exits(1)
        .says("loud | why")
        .says("earlier lines not shown")
        .never_says("lint |");
}

#[test]
fn a_per_file_stage_is_split_and_its_parts_add_up() {
    let world = World::empty();
    for index in 0..300 {
        world.write(&format!("d{}/f{index}.txt", index % 7), "x \n");
    }
    world.write("../each.wasm", with_manifest("per-file = true\n[requests]\nread = ['**']"));
    let results =
        &world.run("../each.wasm", "--read ** --json", &["count-files"]).json()["steps"][0]["results"];
    assert!(results["seen"] == 300 && results["instances"].as_u64().unwrap() > 1, "{results}");
    world.sk("run whitespace").passes().says("300 files changed");
}

#[test]
fn a_damaged_compile_cache_is_made_again() {
    let mut world = World::new();
    world.env.insert("XDG_CACHE_HOME".into(), world.path("../cache").to_str().unwrap().into());
    world.sk("run conflict-markers").passes();
    let cached = || {
        world
            .snapshot()
            .into_iter()
            .find(|(path, _)| path.extension().is_some_and(|end| end == "cwasm"))
            .unwrap()
    };
    let (path, (_, code)) = cached();
    let written = path.metadata().unwrap().modified().unwrap();
    world.sk("run conflict-markers").passes();
    assert_eq!(path.metadata().unwrap().modified().unwrap(), written);

    std::fs::write(&path, &code[..code.len() / 2]).unwrap();
    world.sk("run conflict-markers").passes();
    assert_eq!(cached().1.1.len(), code.len());
}
