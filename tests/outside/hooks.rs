//! The published hook under prek, in each of the ways that it chooses files.

use crate::support::*;

const CONFLICT: &str = concat!("<<<<", "<<< a\nb\n====", "===\nc\n>>>>", ">>> d\n");

fn hooked() -> World {
    let mut world = World::new();
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_stagekeep")).parent().unwrap();
    world.env.insert("PATH".into(), format!("{}:{}", binaries.display(), world.env["PATH"]));
    let manifest = std::fs::read(format!("{WORKSPACE}/.pre-commit-hooks.yaml")).unwrap();
    world.write("../hooks/.pre-commit-hooks.yaml", manifest);
    sh(&world, "cd ../hooks && git init -q && git add -A && git commit -qm Hooks && git tag v1").passes();
    let hook = "{id: stagekeep-check, verbose: true, exclude: ^vendor/}";
    let config = format!("repos:\n- {{repo: {}/hooks, rev: v1, hooks: [{hook}]}}\n", world.outside.display());
    world.write(".pre-commit-config.yaml", config).write("old.bin", vec![7; 600_000]).commit("Hook");
    world
}

fn sh(world: &World, line: &str) -> Ran {
    let output = world.command("sh").args(["-c", line]).output().unwrap();
    Ran::of_other_program(line, &output)
}

#[test]
fn in_ci_the_hook_finds_what_is_already_committed() {
    let world = hooked();
    sh(&world, "prek run --all-files").passes().says("reason=\"3 stages passed\"");
    world.write("--fix", CONFLICT).write("vendor/a", CONFLICT).write("new.bin", vec![8; 600_000]);
    world.symlink("link", "..").commit("Faults");
    sh(&world, "prek run --all-files").exits(1).says("--fix:1").says("findings=1");
    sh(&world, "prek run --files ./--fix").exits(1).says("checking 1 file").says("findings=1");
    sh(&world, "prek run --files README.md").passes();
    sh(&world, "prek run --from-ref HEAD~ --to-ref HEAD").exits(1).says("new.bin").says("findings=2");
    sh(&world, "prek run").exits(1).says("nothing is staged");
}

#[test]
fn the_hook_blocks_no_commit_for_having_nothing_to_read() {
    let world = hooked();
    world.write("old", CONFLICT).write("vendor/a", "").commit("Old fault");
    sh(&world, "prek install --hook-type pre-commit --hook-type commit-msg").passes();
    let changes = [
        "git rm -q README.md",
        "ln -s .. link && git add link",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),library && mkdir library",
        "cp old vendor/a && git add vendor",
        "true",
    ];
    for change in changes {
        sh(&world, &format!("{change} && git commit --allow-empty -m Next"))
            .passes()
            .says("nothing was checked");
    }
    sh(&world, "git mv old.bin new.bin && git commit -m Move").passes().says("checking 1 staged file");
    sh(&world, "cp old new && git add new && echo fine > new && git commit -m Bad").exits(1).says("new:1");
}
