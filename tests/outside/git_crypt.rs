//! A repository with the real git-crypt.

use crate::support::*;
use crate::tools::tool;

/// A project whose test needs the plain text of `vault/app.yml`.
fn project() -> World {
    let mut world = World::project("");
    world.env.insert("PATH".into(), format!("{}:{}", tool("crypt/usr/bin"), world.env["PATH"]));
    world.write(".gitattributes", "vault/** filter=git-crypt diff=git-crypt\n");
    world.write("vault/app.yml", "colour: PLUM\n").write("test.sh", "grep -q PLU[M] vault/app.yml\n");
    world.shell("git-crypt init; git-crypt export-key ../key; git add .gitattributes vault test.sh; git commit -qm Vault");
    world
}

#[test]
fn a_spec_is_merged_and_the_reviewer_reads_what_git_never_holds() {
    let world = project();
    world.sk("check").passes();
    world.agent(&format!("echo 'fruit: PEAR' >> vault/app.yml; {GOOD_WORK}"), SHIP, "");
    let worktree = world.with_open_pull();
    assert_eq!(world.git(&["-C", &worktree, "status", "--porcelain", "vault"]), "");
    world.sk(MERGE).passes().says("merged=");
    assert!(world.last_review().contains(" colour: PLUM\n+fruit: PEAR"), "{}", world.last_review());
    assert_eq!(world.read("vault/app.yml"), "colour: PLUM\nfruit: PEAR\n");
    assert!(!world.git_holds("PLUM") && !world.git_holds("PEAR"));
}

#[test]
fn kept_work_is_encrypted_and_a_lock_leaves_no_key() {
    let world = project();
    let worktree = world.with_open_pull();
    world.shell(
        "git-crypt lock; ! find -L .git -path '*git-crypt/keys/default' | grep .; git-crypt unlock ../key",
    );
    std::fs::write(format!("{worktree}/vault/new.yml"), "fruit: PEAR\n").unwrap();
    world.sk(&format!("abort {SPEC}")).passes();
    let kept = format!("{}:vault/new.yml", world.kept().last().unwrap());
    assert_eq!(world.git(&["cat-file", "--filters", &kept]), "fruit: PEAR");
    assert!(!world.git_holds("PEAR") && world.exists(".git/git-crypt/keys/default"));
}

#[test]
fn nothing_is_committed_unencrypted_in_a_locked_clone_or_with_the_attribute_dropped() {
    for is_locked in [true, false] {
        let world = project();
        world.write("test.sh", "true").shell("git commit -qm Test test.sh");
        let worktree = world.with_open_pull();
        if is_locked {
            world.shell("git-crypt lock");
        } else {
            std::fs::remove_file(format!("{worktree}/.gitattributes")).unwrap();
        }
        std::fs::write(format!("{worktree}/vault/new.yml"), "fruit: PEAR\n").unwrap();
        world.unmerged_by(MERGE).says("would be committed unencrypted");
        world.sk(&format!("abort {SPEC}")).passes();
        assert!(!world.git_holds("PEAR") && !world.git_holds("PLUM"));
    }
}

#[test]
fn a_spec_that_should_be_encrypted_is_not_committed_readable() {
    let world = project();
    world.write(".gitattributes", world.read(".gitattributes") + ".flow/specs/** filter=git-crypt\n");
    world.shell("git commit -qm Specs .gitattributes");
    world.unmerged_by(MERGE).says(".flow/** !filter");
    assert!(!world.git_holds("It greets."));
}

#[test]
fn a_key_passes_only_while_git_holds_it_encrypted() {
    let world = project();
    world.shell("ssh-keygen -q -t ed25519 -N '' -f vault/deploy; git add vault");
    world.write("vault/broken.yml", "a: [\n").git(&["add", "vault"]);
    world.sk("check --staged --only syntax").exits(1).says("vault/broken.yml").says("findings=1");
    for flags in ["", "--staged"] {
        world.sk(&format!("check --only secrets {flags}")).passes();
    }
    // Added without the filter, as before `git-crypt init`.
    world.shell(
        "git update-index --cacheinfo 100644,$(git hash-object -w --no-filters vault/deploy),vault/deploy",
    );
    for flags in ["", "--staged"] {
        world.sk(&format!("check --only secrets {flags}")).exits(1).says("vault/deploy");
    }
}
