//! The objects that we hash and pack are those that git makes of the same files.

use super::objects::LARGE_FILE_BYTES;
use super::{Repo, Snapshots, listing};
use crate::process::Child;

/// Runs `script` in a new repository. A snapshot of the result has to be stored, and to be the tree of `git add`.
#[track_caller]
fn assert_git_agrees(hash: &str, script: &str) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    let shell = |script: &str| {
        let mut shell = Child::new("sh").current_dir(&root);
        // Under a git hook, these would point at the developer's repository.
        for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            shell = shell.env_remove(name);
        }
        let shell = shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        let output = shell.args(["-ec", script]).output().unwrap();
        assert_eq!(output.ending.code(), Some(0), "{}", output.stderr);
        String::from_utf8(output.stdout).unwrap()
    };
    shell(&format!("git init -q --template= --object-format={hash}\n{script}"));

    let repo = Repo::discover(&root).unwrap();
    let ours = Snapshots::new(&repo).of_checkout(&listing::checkout(&repo, &[]).unwrap()).unwrap().id;
    shell(&format!("git archive {ours} > /dev/null; git fsck --strict"));
    assert_eq!(shell("git add --all; git write-tree").trim(), ours.as_str());
}

const MODES: &str =
    "echo a > plain; echo b > run; chmod 750 run; ln -s nowhere link; mkdir -p d/e; touch d/e/empty";

#[test]
fn no_files_give_the_empty_tree() {
    assert_git_agrees("sha1", "");
}

#[test]
fn files_links_and_folders_have_gits_modes() {
    assert_git_agrees("sha1", MODES);
}

#[test]
fn a_repository_with_sha256_has_its_own_ids() {
    assert_git_agrees("sha256", MODES);
}

#[test]
fn a_folder_sorts_as_if_its_name_ended_in_a_slash() {
    assert_git_agrees(
        "sha1",
        "mkdir a a-b; for name in a/x a-b/x a.b a0 'a b' B é; do echo x > \"$name\"; done",
    );
}

#[test]
fn sizes_at_each_step_of_a_packs_length_field_and_a_streamed_file_are_stored() {
    let sizes = format!("15 16 2047 2048 262143 262144 {}", LARGE_FILE_BYTES + 1);
    assert_git_agrees("sha1", &format!("for size in {sizes}; do head -c $size /dev/zero > $size; done"));
}
