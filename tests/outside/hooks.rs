//! The published hook under prek, in each of the ways that it chooses files, and `setup git` beside the hook managers.

use crate::support::*;

const CONFLICT: &str = concat!("<<<<", "<<< a\nb\n====", "===\nc\n>>>>", ">>> d\n");

fn hooked() -> World {
    let mut world = World::new();
    world.put_stagekeep_on_path();
    let manifest = std::fs::read(format!("{WORKSPACE}/.pre-commit-hooks.yaml")).unwrap();
    world.write("../hooks/.pre-commit-hooks.yaml", manifest);
    world.sh("cd ../hooks && git init -q && git add -A && git commit -qm Hooks && git tag v1").passes();
    let hook = "{id: stagekeep-check, verbose: true, exclude: ^vendor/}";
    let config = format!("repos:\n- {{repo: {}/hooks, rev: v1, hooks: [{hook}]}}\n", world.outside.display());
    world.write(".pre-commit-config.yaml", config).write("old.bin", vec![7; 600_000]).commit("Hook");
    world
}

#[test]
fn in_ci_the_hook_finds_what_is_already_committed() {
    let world = hooked();
    world.sh("prek run --all-files").passes().says("reason=\"3 stages passed\"");
    world.write("--fix", CONFLICT).write("vendor/a", CONFLICT).write("new.bin", vec![8; 600_000]);
    world.symlink("link", "..").commit("Faults");
    world.sh("prek run --all-files").exits(1).says("--fix:1").says("findings=1");
    world.sh("prek run --files ./--fix").exits(1).says("checking 1 file").says("findings=1");
    world.sh("prek run --files README.md").passes();
    world.sh("prek run --from-ref HEAD~ --to-ref HEAD").exits(1).says("new.bin").says("findings=2");
    world.sh("prek run").exits(1).says("nothing is staged");
}

#[test]
fn the_hook_blocks_no_commit_for_having_nothing_to_read() {
    let world = hooked();
    world.write("old", CONFLICT).write("vendor/a", "").commit("Old fault");
    world.sh("prek install --hook-type pre-commit --hook-type commit-msg").passes();
    let changes = [
        "git rm -q README.md",
        "ln -s .. link && git add link",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),library && mkdir library",
        "cp old vendor/a && git add vendor",
        "true",
    ];
    for change in changes {
        world
            .sh(&format!("{change} && git commit --allow-empty -m Next"))
            .passes()
            .says("nothing was checked");
    }
    world.sh("git mv old.bin new.bin && git commit -m Move").passes().says("checking 1 staged file");
    world.sh("cp old new && git add new && echo fine > new && git commit -m Bad").exits(1).says("new:1");
}

/// Runs `stagekeep SETUP` where the shell line `install` has set up a hook that prints "theirs ran". Both hooks have to
/// run, also after either is installed again, and the manager's alone after `--remove`.
fn lives_beside(config: (&str, &str), install: &str, setup: &str) -> World {
    let mut world = World::new();
    world.put_stagekeep_on_path();
    world.write(config.0, config.1).config("[routes.check]\nextend = ['whitespace']").commit("Hooks");
    world.sh(install).passes();
    let padding = if setup.contains("--fix") { " " } else { "" };
    let setup = format!("stagekeep {setup}");
    for (number, before) in [&setup, install, &setup].iter().enumerate() {
        world.sh(before).passes();
        let [staged, on_disk] = ["", "mine\n"].map(|end| format!("{number}{padding}\n{end}"));
        world.write("a", &staged).git(&["add", "a"]);
        let commit = world.write("a", &on_disk).sh("git commit -m Next").passes().says("theirs ran");
        assert_eq!(commit.all().matches("CHECK_VERDICT").count(), 1, "{commit}");
        assert_eq!(world.sh("git show HEAD:a").stdout, staged.replace(' ', ""));
        assert_eq!(world.read("a"), on_disk.replace(' ', ""));
    }
    world.write("a", CONFLICT).sh("git commit -m Bad a").exits(1).says("a:1");
    world.sk("setup git --remove").passes();
    world.sh("git commit -m Unchecked a").passes().says("theirs ran");
    assert_eq!(world.status(), "");
    world
}

#[test]
fn setup_git_lives_beside_prek() {
    let hook = "{id: a, name: a, entry: echo theirs ran, language: system, verbose: true}";
    let config = format!("repos:\n- {{repo: local, hooks: [{hook}]}}\n");
    let world = lives_beside((".pre-commit-config.yaml", &config), "prek install", "setup git --fix");

    world.sk("setup git").passes().never_says("prek uninstall");
    world.config("[commands]\nhooks = { run = 'prek run --files', pass_files = true }");
    world.sk("setup git").passes().says("`prek uninstall` ends that");
    world.sh("prek uninstall").passes();
    world.sk("setup git").passes().says("unchanged .git/hooks/pre-commit\n").never_says("prek");
}

#[test]
fn setup_git_lives_beside_husky() {
    lives_beside((".husky/pre-commit", "exec echo theirs ran\n"), "husky", "setup git --fix");
}

#[test]
fn setup_git_lives_beside_lefthook_and_stages_no_fix_there() {
    let config = "pre-commit:\n  commands:\n    a:\n      run: echo theirs ran\n";
    let world = lives_beside(("lefthook.yml", config), "lefthook install", "setup git");
    world.unchanged_by(|| world.sk("setup git --fix")).exits(2).says("can't stage fixes");
}
