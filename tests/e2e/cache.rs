//! A second `check` passes over the files that were clean, and is never wrong for it.

use std::fs::{File, FileTimes};
use std::time::Duration;

use crate::support::*;

const CONFLICT: &str = concat!("<<<<", "<<< a\nb\n====", "===\nc\n>>>>", ">>> d\n");

fn large() -> World {
    let world = World::new();
    (0..300).for_each(|number| _ = world.write(&format!("data/{number}.txt"), "x".repeat(CONFLICT.len())));
    world.commit("Fill");
    world
}

/// How many files `step` passed over, in a check that ends with `code`.
#[track_caller]
fn cached(world: &World, line: &str, step: &str, code: i32) -> u64 {
    // Files that have only just been written are never trusted.
    std::thread::sleep(Duration::from_millis(50));
    let json = world.sk(&format!("{line} --json")).exits(code).json();
    json["steps"].as_array().unwrap().iter().find(|found| found["step"] == step).unwrap()["cached"]
        .as_u64()
        .unwrap()
}

#[test]
fn an_edit_that_keeps_size_and_modification_time_is_found_every_time() {
    let world = large();
    assert_eq!(cached(&world, "check", "conflict-markers", 0), 0);
    assert_eq!(cached(&world, "check", "conflict-markers", 0), 304);
    assert_eq!(cached(&world, "check --no-cache", "conflict-markers", 0), 0);
    world.sk("check").passes().says("pass  conflict-markers");

    let path = world.path("data/7.txt");
    let modified = path.metadata().unwrap().modified().unwrap();
    world.write("data/7.txt", CONFLICT);
    File::open(&path).unwrap().set_times(FileTimes::new().set_modified(modified)).unwrap();
    for _ in 0..3 {
        assert_eq!(cached(&world, "check", "conflict-markers", 1), 303);
    }
    world.sk("check").says("data/7.txt:1");
    world.write(".git/stagekeep/clean/conflict-markers", "damaged");
    assert_eq!(cached(&world, "check", "conflict-markers", 1), 0);
}

#[test]
fn other_settings_another_grant_or_other_bytes_start_afresh() {
    let world = large();
    let stage = |more: &str| {
        format!("[stages.mine]\nsource = '../mine.wasm'\n{more}\n[routes.check]\nsteps = ['mine']\n")
    };
    let install = |description: &str| {
        world.write(
            "../mine.wasm",
            with_manifest(&format!("description = '{description}'\nper-file = true\nrequests.read = ['**']")),
        );
    };
    install("one");
    let mut changes =
        vec!["read = ['**']", "read = ['**', '!private']", "read = ['**', '!private']\nconfig.a = 1"];
    changes.push(changes[2]);
    for (round, settings) in changes.into_iter().enumerate() {
        (round == 3).then(|| install("two"));
        world.config(&stage(settings));
        assert_eq!(cached(&world, "check", "mine", 0), 0, "{round}");
        assert!(cached(&world, "check", "mine", 0) >= 300);
    }
    // What can't be put down to one file might be about any.
    for says in ["count-files", "print|hello", "fail|no"] {
        world.config(&stage(&format!("read = ['**']\nargs = ['{says}']")));
        let code = i32::from(says == "fail|no");
        assert_eq!([(); 2].map(|()| cached(&world, "check", "mine", code)), [0, 0], "{says}");
    }
}

#[test]
fn a_file_that_passed_by_its_attributes_is_looked_at_again() {
    let world = large();
    world.write("big.bin", "x".repeat(600_000)).write(".gitattributes", "*.bin filter=lfs\n");
    cached(&world, "check", "large-files", 0);
    world.write(".gitattributes", "");
    assert!(cached(&world, "check", "large-files", 1) >= 300);
}

#[test]
fn whitespace_that_attributes_excused_is_found_once_they_change() {
    let world = large();
    (0..300).for_each(|number| _ = world.write(&format!("data/{number}.txt"), "x\n"));
    world.write("exact", "x \n").write(".git/info/attributes", "exact -whitespace\n");
    cached(&world, "check --only whitespace", "whitespace", 0);
    world.write(".git/info/attributes", "");
    assert_eq!(cached(&world, "check --only whitespace", "whitespace", 1), 304);
}

#[test]
fn a_large_file_that_passed_as_tracked_is_found_once_it_is_not() {
    let world = large();
    world.write("big.bin", "x".repeat(600_000)).commit("Large");
    cached(&world, "check", "large-files", 0);
    world.git(&["reset", "--quiet", "--soft", "HEAD~"]);
    assert!(cached(&world, "check", "large-files", 1) >= 300);
}

#[test]
fn a_build_takes_nothing_from_it() {
    let world = World::project("");
    (0..300).for_each(|number| _ = world.write(&format!("data/{number}.txt"), "x"));
    world.commit("Fill");
    cached(&world, "check", "secrets", 0);
    assert!(cached(&world, "check", "secrets", 0) >= 300);
    assert_eq!(cached(&world, "flow --route check", "secrets", 0), 0);
    assert_eq!(cached(&world, "flow --auto", "secrets", 0), 0);
}
