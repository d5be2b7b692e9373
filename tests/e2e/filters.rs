//! Files with a git filter: stages, commands and agents get their plain text, and git's objects never do.
//! `tests/outside/git_crypt.rs` has the same with the real git-crypt.

use crate::build::assert_merged;
use crate::bundled::{large, token};
use crate::support::*;

const ROT13: &str = "tr a-zA-Z n-za-mN-ZA-M";

fn with_filter(world: &World, clean: &str, smudge: &str) {
    world.git(&["config", "filter.vault.clean", clean]);
    world.git(&["config", "filter.vault.smudge", smudge]);
    world.write(".gitattributes", "vault/** filter=vault\n");
}

fn with_lfs(world: &World) {
    world.git(&["lfs", "install", "--local", "--skip-repo"]);
    world.write(".gitattributes", "vault/** filter=lfs -text\n");
}

/// A project whose test needs the plain text of `vault/old`.
fn project(set_up: impl Fn(&World)) -> World {
    let world = World::project("");
    set_up(&world);
    world.write("vault/old", "PLUM\n").write("test.sh", "grep -q PLU[M] vault/old\n");
    world.shell("git add .gitattributes vault test.sh; git commit -qm Vault");
    world
}

#[test]
fn a_check_and_a_build_give_children_the_plain_text_and_git_none_of_it() {
    for world in [project(with_lfs), project(|world| with_filter(world, ROT13, ROT13))] {
        world.write("vault/untracked", "QUINCE\n").sk("check").passes();
        std::fs::remove_file(world.path("vault/untracked")).unwrap();
        world.agent(&format!("sed s/PLUM/PEAR/ vault/old > vault/new; {GOOD_WORK}"), SHIP, "");
        assert_merged(&world, &world.sk(MERGE), "main");
        assert_eq!(world.read("vault/new"), "PEAR\n");
        let review = world.last_review();
        assert!(review.contains("+PEAR") && !review.contains("vault/old"), "{review}");
        for text in ["PLUM", "QUINCE", "PEAR"] {
            assert!(!world.git_holds(text), "{text}");
        }
    }
}

#[test]
fn what_the_base_brings_is_checked_out_for_the_checks() {
    for world in [project(with_lfs), project(|world| with_filter(world, ROT13, ROT13))] {
        world.with_open_pull();
        world.write("vault/old", "PLUM and FIG\n").shell("git commit -qm Base vault");
        assert_merged(&world, &world.sk(MERGE), "main");
        assert!(!world.git_holds("FIG"));
    }
}

#[test]
fn a_filter_that_drops_text_hides_it_from_git_and_not_from_the_checks() {
    let world = World::new();
    with_filter(&world, "sed /^password/d", "cat");
    world.write("vault/app", "name\npassword PLUM\n").config("[commands]\ntest = 'grep -q PLU[M] vault/app'");
    world.commit("Vault").sk("check").passes();
    world.write("vault/app", "name\npassword PEAR\n").sk("check").exits(1);
    assert!(!world.git_holds("PLUM") && !world.git_holds("PEAR"));
}

#[test]
fn a_submodules_own_filter_counts() {
    let (world, inner) = (World::new(), World::new());
    world.git(&["-c", "protocol.file.allow=always", "submodule", "add", inner.repo.to_str().unwrap(), "lib"]);
    world.write("lib/.gitattributes", "key filter=vault\n").write("lib/key", "PLUM\n");
    world.config("[commands]\ntest = 'grep -q PLU[M] lib/key'").sk("check").passes();
    assert!(!world.git_holds("PLUM"));
}

#[test]
fn a_filter_that_is_named_outside_the_tree_counts() {
    let rule = "vault/** filter=vault\n";
    for place in [".git/info/attributes", "../home/.config/git/attributes", "../home/own rules"] {
        let world = World::new();
        world.write(place, rule).write("../home/more", "[core]\n\tattributesFile = \"~/own rules\"\n");
        if place.contains("own") {
            world.git(&["config", "--global", "include.path", "more"]);
        }
        world.write("vault/key", "PLUM\n").config("[commands]\ntest = 'grep -q PLU[M] vault/key'");
        world.sk("check").passes();
        assert!(!world.git_holds("PLUM"), "{place}");
    }
}

#[test]
fn work_that_its_filter_refuses_is_kept_outside_git() {
    let world = project(|world| with_filter(world, ROT13, ROT13));
    let worktree = world.with_open_pull();
    world.git(&["config", "filter.vault.required", "true"]);
    world.git(&["config", "filter.vault.clean", "false"]);
    std::fs::write(format!("{worktree}/vault/new"), "PEAR\n").unwrap();
    world.sk(&format!("abort {SPEC}")).passes();
    assert!(!world.git_holds("PEAR") && !world.git_holds("PLUM"));
    let stand_in = world.git(&["show", &format!("{}:vault/new", world.kept().last().unwrap())]);
    let name = stand_in.lines().nth(2).unwrap().trim();
    assert_eq!(world.shell(&format!("cat ~/.local/state/stagekeep/filtered/*/{name}")), "PEAR");
}

#[test]
fn a_copy_of_a_stand_in_is_an_ordinary_file() {
    let world = project(|world| with_filter(world, ROT13, ROT13));
    world.sk("check").passes();
    let objects = world.git(&["cat-file", "--batch-all-objects", "--batch"]);
    let stand_in = objects[objects.find("This file has a filter").unwrap()..].split_inclusive('\n').take(5);
    world.write("copy", stand_in.collect::<String>()).write("test.sh", "grep -q 'has a filter' copy");
    world.sk("check").passes();
}

#[test]
fn what_no_snapshot_has_used_for_two_weeks_is_removed() {
    let world = project(|world| with_filter(world, ROT13, ROT13));
    world.write("vault/new", "PEAR\n").sk("check").passes();
    std::fs::remove_file(world.path("vault/new")).unwrap();
    world.sk("check").passes();
    world.shell("touch -t 202001010000 ~/.local/state/stagekeep/filtered/*/*");
    world.sk("check").passes();
    assert_eq!(world.shell("grep -rh '^P[A-Z]*$' ~/.local/state/stagekeep/filtered"), "PLUM");
}

#[test]
fn staged_files_are_read_as_a_checkout_has_them() {
    for is_lfs in [true, false] {
        let world = World::new();
        if is_lfs {
            with_lfs(&world)
        } else {
            with_filter(&world, ROT13, ROT13)
        }
        world.write("vault/a.json", "{\"a\": true}\n").git(&["add", "--all"]);
        world.write("vault/a.json", "not staged").sk("check --staged --only syntax").passes();
        world.write("vault/a.json", "{\"a\": true}\n").sk("check --staged --fix --only whitespace").passes();
        world.write("vault/a.json", "{\n\n\"a\" true}\n").git(&["add", "--all"]);
        world.sk("check --staged --only syntax").exits(1).says("vault/a.json:3");
        // Neither filter keeps a secret.
        world.write("vault/token", token()).git(&["add", "--all"]);
        for flags in ["", "--staged"] {
            world.sk(&format!("check --only secrets {flags}")).exits(1).says("vault/token");
        }
    }
}

#[test]
fn a_file_is_as_large_as_git_stores_it() {
    let shrinks = World::new();
    with_filter(&shrinks, "gzip -n", "gunzip");
    shrinks.write("vault/dump", large("row"));
    let grows = World::new();
    with_filter(&grows, "base64", "base64 -d");
    grows.write("vault/dump", &large("row")[..450_000]);
    let in_lfs = World::new();
    with_lfs(&in_lfs);
    in_lfs.write("vault/dump", large("row"));
    for (world, code) in [(shrinks, 0), (grows, 1), (in_lfs, 0)] {
        world.git(&["add", "--all"]);
        for flags in ["", "--staged"] {
            world.sk(&format!("check --only large-files {flags}")).exits(code);
        }
    }
}

#[test]
fn no_git_is_asked_about_filters_where_none_is_named() {
    let mut world = World::new();
    world.write(".gitattributes", "* text=auto\n").write("src/a.json", "{}\n").git(&["add", "--all"]);
    world.env.insert("GIT_TRACE".into(), world.outside.join("trace").to_str().unwrap().into());
    world.sk("check --staged --only syntax").passes();
    let trace = world.read("../trace");
    assert!(
        trace.contains("cat-file") && !trace.contains("check-attr") && !trace.contains("git config"),
        "{trace}"
    );
}

#[test]
fn a_secret_that_only_the_branch_names_is_neither_committed_nor_stored() {
    // The second text is one that git has already.
    for (text, is_in_git) in [("PEAR", false), ("PLUM", true)] {
        let world = World::project("");
        world.git(&["config", "filter.git-crypt.clean", ROT13]);
        world.write("public", "PLUM\n").shell("git add public; git commit -qm Public");
        let worktree = world.with_open_pull();
        world.write(&format!("{worktree}/.gitattributes"), "key filter=git-crypt\n");
        world.write(&format!("{worktree}/key"), format!("{text}\n"));
        world.unmerged_by(MERGE).says("`key` belongs to git-crypt, and would be committed unencrypted");
        assert_eq!(world.git_holds(text), is_in_git);
    }
}

#[test]
fn a_rule_that_one_command_writes_covers_what_the_next_one_writes() {
    let world = World::new();
    let rule = "rule = 'echo key filter=vault > src/.gitattributes'";
    world.config(&format!("[commands]\n{rule}\nkey = 'echo pear | tr a-z A-Z > src/key'")).commit("Config");
    let flags = "--commands rule --commands key --write src/ --write src/.gitattributes";
    world.run(&probe(), flags, &["command|rule", "command|key"]).passes();
    assert_eq!(world.read("src/key"), "PEAR\n");
    assert!(!world.git_holds("PEAR"));
}
