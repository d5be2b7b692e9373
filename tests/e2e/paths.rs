//! Paths that try to get out of the tree, into `.git`, or past a glob.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

const ALL: &str = "--read ** --write **";

#[test]
fn no_path_leaves_the_tree() {
    let world = World::new();
    let absolute = world.outside.join("decoy.txt").to_str().unwrap().to_owned();
    for path in ["../decoy.txt", "src/../../decoy.txt"] {
        for operation in [
            format!("read|{path}"),
            format!("write|{path}|x"),
            format!("rm|{path}"),
            format!("rename|README.md|{path}"),
        ] {
            world.stopped(&probe(), ALL, &[&operation]).says("`..` can't be used").never_says("OUTSIDE");
        }
    }
    for operation in [
        format!("repo-read|{absolute}"),
        format!("repo-write|{absolute}|x"),
        format!("raw-open|{absolute}|8"),
        "repo-read|src/../README.md".into(),
    ] {
        world.stopped(&probe(), ALL, &[&operation]).says("no grant allows this").never_says("OUTSIDE");
    }
    // To the C library, `/` is the repository's root.
    let ran = world.unchanged_by(|| {
        world.run(&probe(), ALL, &[&format!("read|{absolute}"), "read|/README.md", "read|src/../README.md"])
    });
    assert_eq!(ran.passes().never_says("OUTSIDE").stdout.matches("read ok hello").count(), 2);
    world.stopped(&probe(), "--read src/", &["read|src/../README.md"]).says("may not read `README.md`");
}

#[test]
fn a_trailing_slash_never_names_a_file() {
    let world = World::new();
    let script = [
        "read|README.md/",
        "write|README.md/|x",
        "write|new/|x",
        "rm|README.md/",
        "rename|README.md|new/",
        "repo-write|README.md/|x",
    ];
    world.unchanged_by(|| world.run(&probe(), ALL, &script)).never_says(" ok");
    world.run(&probe(), ALL, &["ls|src/"]).passes().says("src/main.rs");
}

#[test]
fn no_symlink_is_followed_or_made() {
    let world = World::new();
    world
        .symlink("gl", ".git")
        .symlink("out", "..")
        .symlink("file", "../decoy.txt")
        .symlink("alias", "private");
    world.commit("Links");
    for path in ["gl/config", "out/decoy.txt", "file", "alias/plan.txt"] {
        let reads = ["read", "repo-read", "stat"].map(|operation| format!("{operation}|{path}"));
        world
            .unchanged_by(|| world.run(&probe(), ALL, &reads.each_ref().map(String::as_str)))
            .never_says(" ok ");
        // Without `read`, the link is out of the stage's sight, and is found when the changes land.
        for flags in [ALL, "--write **"] {
            world.stopped(&probe(), flags, &[&format!("write|{path}|x")]).says("symlink");
        }
    }
    for operation in ["symlink|../decoy.txt|new", "link|README.md|new"] {
        world.stopped(&probe(), ALL, &[operation]).says("stages make no links");
    }
    world
        .run(&probe(), ALL, &["ls|.", "list|**"])
        .passes()
        .says("alias file gl out private")
        .says("list ok .gitignore README.md private");
}

#[test]
fn a_folder_swapped_for_a_link_during_the_run_is_not_followed() {
    for (act, code, said) in
        [("read|src/main.rs", 0, "read failed"), ("write|src/new.rs|x", 1, "`src` is a symlink")]
    {
        let world = World::new();
        world.write("../elsewhere/main.rs", "OUTSIDE").hold_guests();
        let mut running = world.start_guest(&plain(), ALL, &["print|ready", WAIT_FOR_GO, act]);
        running.wait_for("ready");
        std::fs::remove_dir_all(world.path("src")).unwrap();
        world.symlink("src", "../elsewhere");
        let ran = world.unchanged_by(|| {
            world.let_guests_go();
            let ran = running.finish();
            world.hold_guests();
            ran
        });
        ran.exits(code).says(said).never_says("OUTSIDE");
    }
}

#[test]
fn a_hard_linked_twin_keeps_its_bytes() {
    let world = World::new();
    std::fs::hard_link(world.path("../decoy.txt"), world.path("twin.txt")).unwrap();
    world.run(&plain(), ALL, &["open|twin.txt|append"]).passes();
    assert_eq!([world.read("twin.txt"), world.read("../decoy.txt")], ["OUTSIDE\n+", "OUTSIDE\n"]);
}

#[test]
fn nothing_reaches_dot_git_at_any_depth_or_spelling() {
    let world = World::new();
    for path in [
        ".git/config",
        ".git/hooks/pre-commit",
        ".GIT/config",
        "src/.git",
        "a/b/.Git/HEAD",
        ".g\u{200c}it/config",
        "GIT~1/config",
        ".git./x",
    ] {
        for operation in [
            format!("read|{path}"),
            format!("repo-write|{path}|x"),
            format!("mkdir|{path}"),
            format!("rename|src|{path}"),
        ] {
            world
                .stopped(&probe(), &format!("{ALL} --read {path} --write {path}"), &[&operation])
                .says("nothing reaches `.git`");
        }
    }
    world
        .run(&probe(), ALL, &["stat|.git", "repo-write|git/.gitkeep|"])
        .passes()
        .says("stat failed No such file");
}

#[test]
fn files_cannot_add_up_to_a_bare_repository() {
    let world = World::new();
    let pieces = [
        "repo-write|b/objects/x|",
        "repo-write|b/refs/x|",
        "repo-write|b/config|[core]",
        "repo-write|b/HEAD|ref: refs/heads/x",
    ];
    world.stopped(&probe(), ALL, &pieces).says("bare repository");
    world
        .stopped(&probe(), ALL, &["repo-write|c/head|x", "repo-write|c/commondir|.."])
        .says("bare repository");
    world.run(&probe(), ALL, &pieces[..3]).passes();
    world.stopped(&probe(), "--write **", &pieces[3..]).says("bare repository");
}

#[test]
fn other_repositories_in_the_tree_are_out_of_reach() {
    let world = World::new();
    world.write("inner/file", "INNER").git(&["init", "--quiet", "inner"]);
    world.git(&[
        "update-index",
        "--add",
        "--cacheinfo",
        &format!("160000,{},module", world.git(&["rev-parse", "HEAD"])),
    ]);
    world.run(&probe(), ALL, &["ls|.", "read|inner/file"]).passes().never_says("INNER");
    for path in ["inner/file", "inner/new", "module/new"] {
        world.stopped(&probe(), ALL, &[&format!("repo-write|{path}|x")]).says("another repository");
    }
}

#[test]
fn names_that_collide_on_another_system_are_refused() {
    let world = World::new();
    world.write("caf\u{e9}", "");
    for script in [
        &["write|readme.md|x"][..],
        &["repo-write|SRC/a|x"],
        &["write|cafe\u{301}|x"],
        &["write|new|x", "write|NEW|x"],
    ] {
        world.stopped(&probe(), ALL, script).says("the same name");
    }
    world.run(&probe(), ALL, &["write|cafe|x"]).passes();
}

#[test]
fn odd_names_are_refused_or_taken_literally() {
    let world = World::new();
    for name in ["a\nb", "a\x1b[2J", "a\u{202e}b", "a\\b", "x\ty/z"] {
        world.stopped(&probe(), ALL, &[&format!("repo-write|{name}|x")]).says("a new name can't hold");
    }
    for name in ["--output=x", "-rf", ":(glob)*", "a b", "$(touch pwned)", "[x]"] {
        world.run(&probe(), ALL, &[&format!("write|{name}|x")]).passes();
        assert_eq!(world.read(name), "x");
        world.sk_args(&["check", "--", name]).passes().says("checking 1 file in");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_whose_name_is_not_utf8_is_still_checked_and_fixed() {
    let world = World::new();
    let path = world.repo.join(OsStr::from_bytes(b"caf\xe9\n.txt"));
    std::fs::write(&path, "x  \n").unwrap();
    world.sk("check --only whitespace").exits(1).says("\\n.txt:1");
    world.sk("check --only whitespace --fix").passes();
    assert_eq!(std::fs::read(path).unwrap(), b"x\n");
}

#[test]
fn a_repository_supplies_neither_compiled_code_nor_trust() {
    let mut world = World::new();
    for (name, folder) in [("XDG_CACHE_HOME", "cache"), ("XDG_STATE_HOME", "state")] {
        world.env.insert(name.into(), world.path(folder).to_str().unwrap().into());
    }
    world
        .stopped(&probe(), ALL, &["repo-write|cache/stagekeep/code/x.cwasm|x"])
        .says("keeps its own files there");
    world.untrusted_config("").sk("trust --yes").exits(2).says("set XDG_STATE_HOME");
}

#[test]
fn a_name_that_git_would_read_as_magic_is_checked_like_any_other() {
    let world = World::new();
    world.write(":(top)notes", "x".repeat(600_000)).sk("check :(top)notes").exits(1).says("too-large");
}
