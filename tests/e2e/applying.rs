//! A stage's changes land whole or not at all.

use rustix::process::Signal;

use crate::support::*;

const ALL: &str = "--read ** --write **";

#[test]
fn only_a_stage_that_passes_changes_anything() {
    let world = World::new();
    for ending in ["fail|no", "skip", "needs-human|?", "give-up|no", "panic|no"] {
        world.unchanged_by(|| world.run(&probe(), ALL, &["write|README.md|x", "rm-r|src", ending]));
    }
    world
        .unchanged_by(|| world.run(&plain(), ALL, &["write|README.md|x", "exit|1"]))
        .exits(1)
        .says("CHECK_VERDICT=FAIL");
    world
        .run(&plain(), ALL, &["write|README.md|x", "rm-r|src", "write|src|now a file"])
        .passes()
        .says("3 files changed");
    assert_eq!([world.read("README.md"), world.read("src")], ["x", "now a file"]);
}

#[test]
fn a_dry_run_shows_a_diff_that_git_applies() {
    let world = World::new();
    let script = [
        "open|README.md|append",
        "rename|src/main.rs|src/a b.rs",
        "write|empty|",
        "chmod|private/plan.txt|true",
    ];
    let flags = format!("{ALL} --executable ** --dry-run");
    world
        .unchanged_by(|| world.run(&probe(), &flags, &script))
        .passes()
        .says("probe | ++\n")
        .says("5 files would change");

    let json = world.run(&probe(), &format!("{flags} --json"), &script).json();
    world.write("../patch", json["steps"][0]["diff"].as_str().unwrap()).git(&["apply", "../patch"]);
    assert_eq!(
        [world.read("README.md"), world.read("src/a b.rs"), world.read("empty")],
        ["hello\n+", "fn main() {}\n", ""]
    );
    assert!(!world.exists("src/main.rs") && world.mode("private/plan.txt") & 0o100 != 0);
}

#[test]
fn an_edit_made_while_the_stage_ran_wins() {
    for (path, flags) in [("README.md", ALL), ("new.txt", ALL), ("README.md", "--write ** --read signal")] {
        let world = World::new();
        world.hold_guests();
        let write = format!("write|{path}|stage");
        let mut running =
            world.start_guest(&plain(), flags, &["write|src/main.rs|x", "print|ready", WAIT_FOR_GO, &write]);
        running.wait_for("ready");
        // The same size and modification time.
        let modified = world.path("README.md").metadata().unwrap().modified().unwrap();
        world.write(path, "HELLO\n");
        std::fs::File::open(world.path(path)).unwrap().set_modified(modified).unwrap();
        world.let_guests_go();
        running
            .finish()
            .exits(1)
            .says(&format!("`{path}` was edited while the stage ran"))
            .says("nothing was changed");
        assert_eq!([world.read(path), world.read("src/main.rs")], ["HELLO\n", "fn main() {}\n"]);
    }
}

#[test]
fn a_kill_while_changes_land_is_undone_at_the_next_start() {
    let world = World::new();
    let running =
        world.start_guest(&plain(), ALL, &["rm|src/main.rs", "write|README.md|x", "many-files|20000"]);
    wait_until("some files have landed", || world.exists("out-00010"));
    running.signal(Signal::KILL);
    running.finish();
    assert!(!world.exists("out-19999") && !world.exists("src") && world.read("README.md") == "x");
    world.write("out-00003", "mine now");

    world.sk("check").passes().says("have been undone");
    assert_eq!(world.git(&["status", "--porcelain", "--untracked-files=all"]), "?? out-00003");
    assert_eq!(world.read("out-00003"), "mine now");
    world.sk("check").passes().never_says("undone");
}

#[test]
fn a_write_that_fails_halfway_undoes_the_rest() {
    let world = World::new();
    // The ignored file keeps `src` from going away, so no file can take its place.
    world.write(".gitignore", "*.o\n").write("src/main.o", "").commit("Ignore objects");
    world
        .run(&plain(), ALL, &["write|README.md|x", "rm-r|src", "write|src|x"])
        .exits(1)
        .says("cannot write `src`");
    assert_eq!(world.git(&["status", "--porcelain", "--untracked-files=all"]), "");
}

#[test]
fn one_instance_that_fails_keeps_the_others_changes_from_landing() {
    let world = World::empty();
    world.write("README.md", "x");
    (0..40).for_each(|number| _ = world.write(&format!("data/{number}"), "x"));
    world.write(
        "../each.wasm",
        with_manifest("per-file = true\nrequests = { read = ['**'], write = ['**'] }"),
    );
    let script = ["empty-given", "fail-if-given|README.md"];
    world.unchanged_by(|| world.run("../each.wasm", ALL, &script)).exits(1).says("CHECK_VERDICT=FAIL");
    world.run("../each.wasm", ALL, &script[..1]).passes().says("41 files changed");
}
