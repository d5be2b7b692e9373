//! The bundled checks of names, links, modes, line endings and byte order marks.

use crate::support::*;

#[test]
fn line_endings_and_marks_are_flaws_only_where_the_config_says_so() {
    let world = World::new();
    world.write("mixed", "a\r\nb\r\nc\n").write("marked", "\u{feff}a\n").write("dos", "a\r\n");
    world.write("wanted", "a\r\nb\r\nc\n").write("exact", "\u{feff}a\r\nb\n");
    world.write(".gitattributes", "wanted eol=lf\nexact -text\n").sk("check --only whitespace").passes();

    world.config("[stages.whitespace.config]\nmixed_endings = true\nbyte_order_marks = true\n");
    world.sk("check --only whitespace").exits(1).says("mixed:3").says("marked:1").says("findings=3");
    world.sk("check --only whitespace --fix").passes().says("3 files changed");
    let files = ["mixed", "marked", "wanted"].map(|path| world.read(path));
    assert_eq!(files, ["a\r\nb\r\nc\r\n", "a\n", "a\nb\nc\n"]);
}

#[test]
fn a_mode_is_made_to_match_the_first_line_on_disk_and_in_the_index() {
    let world = World::new();
    world
        .write("run.py", "#!/usr/bin/env python3\n")
        .write("lib.rs", "#![no_std]\n")
        .chmod("README.md", 0o755);
    world.write("build", "make\n").chmod("build", 0o755).git(&["add", "--all"]);
    world.sk("check --only shebangs").exits(1).says("run.py:1").says("README.md:1").says("findings=3");
    world.sk("check --only shebangs --staged --fix --add").exits(1).says("build:1").says("findings=1");
    assert_eq!(["run.py", "README.md", "build"].map(|path| world.mode(path)), [0o755, 0o644, 0o755]);
    assert_eq!(world.status(), "A  build\nA  lib.rs\nA  run.py");
    world.config("[stages.shebangs.config]\ndisable = ['no-shebang']").sk("check --only shebangs").passes();
}

#[test]
fn names_that_differ_by_case_block_only_a_change_that_touches_them() {
    let world = World::new();
    world.write("readme.MD", "").write("Src/main.rs", "").write("caf\u{e9}", "").write("cafe\u{301}", "");
    let found = world.sk("check --only paths").exits(1).says("`Src` and `src`").says("findings=6");
    found.never_says("`Src/main.rs` and");
    world.commit("Old faults").write("other", "").git(&["add", "other"]);
    world.sk("check --only paths --staged").passes();
    world.symlink("Other", "other").git(&["add", "Other"]);
    world.sk("check --only paths --staged").exits(1).says("`Other` and `other`");
}

#[test]
fn a_link_is_judged_as_in_a_fresh_clone_when_it_or_its_target_changes() {
    let world = World::new();
    world.write("build/made", "").write(".env", "").symlink("old", "build/made").symlink("env", ".env");
    world.symlink("src/up", "../README.md").symlink("out", "../decoy.txt").symlink("inner", "library/file");
    world.write(".gitmodules", "[submodule \"library\"]\n\tpath = library\n").commit("Links");
    world
        .sk("check --only paths")
        .exits(1)
        .says("error[paths] old")
        .says("warning[paths] out")
        .says("findings=2");
    world.sk("check --only paths README.md").passes();

    world.symlink("circle", "circle").git(&["add", "circle"]);
    world.sk("check --only paths --staged").exits(1).says("in a circle").says("findings=1");
    world.commit("Circle").git(&["rm", "--quiet", "--cached", "README.md"]);
    world.sk("check --only paths --staged").exits(1).says("src/up").says("findings=1");
}
