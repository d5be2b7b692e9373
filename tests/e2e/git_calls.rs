//! Our calls to git leave no lock, touch none of the user's refs, and never wait at a prompt.

use rustix::process::Signal;
use stagekeep_engine::config::ForgeSettings;
use stagekeep_engine::forge::Remote;
use stagekeep_tree::repo::{ObjectId, Repo};

use crate::support::*;

/// Stands in for a program that asks for a passphrase.
const PROMPT: &str = "printf 'Passphrase: ' > /dev/tty; read -r passphrase < /dev/tty";

/// Gives the checkout a bare repository beside it as its `origin`.
fn remote_of(world: &World) -> Remote {
    world.git(&["clone", "--quiet", "--bare", ".", "../origin.git"]);
    world.git(&["remote", "add", "origin", &format!("file://{}/origin.git", world.outside.display())]);
    let settings: ForgeSettings = toml::from_str("url = 'https://localhost/acme/shop'").unwrap();
    Remote::of(&Repo::discover(&world.repo).unwrap(), &settings).unwrap()
}

#[test]
fn an_interrupt_while_git_holds_a_lock_leaves_none() {
    let mut world = World::project("");
    // The real git, with a hook that keeps it waiting once while it holds the lock of a branch.
    let hook = "test $1 = prepared && grep -q refs/heads/ && mkdir ~/held 2>/dev/null && sleep 1000; true";
    let git = r#"for word; do
            shift
            test "$word" = update-ref && set -- "$@" -c core.hooksPath="$HOME/../slow"
            set -- "$@" "$word"
        done
        PATH=${PATH#*:} exec git "$@""#;
    world.script("../slow/reference-transaction", hook).script("../slow/git", git);
    let path = format!("{}/slow:{}", world.outside.display(), world.env["PATH"]);
    world.env.insert("PATH".into(), path);

    let running = world.start(&["flow", "--auto", "--until=merge"]);
    wait_until("git holds the lock", || world.exists("../home/held"));
    let lock = format!(".git/refs/heads/{SPEC}.lock");
    assert!(world.exists(&lock));
    running.signal(Signal::INT);
    running.finish().says("interrupted");
    assert!(!world.exists(&lock));
    world.sk("flow --auto --until=merge").passes().says("merged=");
}

#[test]
fn fetching_tags_neither_prunes_nor_moves_the_users_own() {
    let world = World::new();
    world.git(&["tag", "nightly"]);
    let remote = remote_of(&world);
    world.git(&["config", "fetch.prune", "true"]);
    world.git(&["config", "fetch.pruneTags", "true"]);
    world.git(&["config", "--add", "remote.origin.fetch", "+refs/tags/*:refs/tags/*"]);
    world.git(&["tag", "mine"]);
    world.git(&["--git-dir=../origin.git", "tag", "v1"]);
    remote.fetch_tags().unwrap();
    assert_eq!(world.git(&["tag"]), "mine\nnightly\nv1");

    let before = world.git(&["show-ref", "--tags"]);
    world.commit("Later").git(&["push", "--quiet", "--force", "../origin.git", "HEAD:refs/tags/nightly"]);
    let error = remote.fetch_tags().unwrap_err();
    assert_eq!(error.message, "these tags differ between the forge and this clone: nightly");
    assert_eq!(world.git(&["show-ref", "--tags"]), before);
    world.git(&["fetch", "--quiet", "--force", "origin", "tag", "nightly"]);
    remote.fetch_tags().unwrap();
}

#[test]
fn files_in_lfs_are_pushed_from_wherever_lfs_stores_them() {
    let world = World::new();
    let remote = remote_of(&world);
    world.git(&["lfs", "install", "--local", "--skip-repo"]);
    world.git(&["config", "lfs.storage", "elsewhere"]);
    world.write(".gitattributes", "*.bin filter=lfs -text\n").write("new.bin", "LARGE").commit("Large");
    let _ = std::fs::remove_dir_all(world.path(".git/lfs"));
    remote.push("topic", &ObjectId::parse(&world.git(&["rev-parse", "HEAD"])).unwrap()).unwrap();
    let id = &world.git(&["lfs", "ls-files", "--long"])[..64];
    let is_pushed =
        |path: &std::path::PathBuf| path.starts_with(world.outside.join("origin.git")) && path.ends_with(id);
    assert!(world.snapshot().keys().any(is_pushed));
}

#[test]
fn an_ssh_prompt_fails_at_once_and_says_what_to_do() {
    let world = World::new();
    world.script("../ssh", PROMPT).config("[forge]\nkind = 'gitea'\nurl = 'https://localhost/acme/shop'");
    world.git(&["remote", "add", "origin", "git@localhost:acme/shop"]);
    world.git(&["config", "core.sshCommand", "../ssh"]);
    let shown = world.on_terminal("export GITEA_TOKEN=dummy; sk claims", "");
    assert!(shown.contains("stopped to ask at the terminal") && shown.contains("ssh-add"), "{shown}");
}

#[test]
fn a_prompt_for_signing_a_tag_fails_at_once_and_is_shown_once() {
    let world = World::gated("");
    world.commit_release(&world.approved("news"), "1.1.0").pass("verify", "news");
    let answer = world.sk("release news").exits(3).next();
    world.script("../gpg", PROMPT).git(&["config", "gpg.program", "../gpg"]);
    world.git(&["config", "tag.gpgSign", "true"]);
    let shown = world.on_terminal(&format!("sk {answer}"), "");
    assert!(shown.contains("stopped to ask at the terminal"), "{shown}");
    assert_eq!(shown.matches("Passphrase:").count(), 1, "{shown}");
}
