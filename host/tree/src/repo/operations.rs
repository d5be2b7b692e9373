//! What git is in the middle of, such as a rebase. Until that ends, the branch and the files are the person's.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Repo, link};
use crate::base::{Result, files};

/// The file or folder that git keeps during each operation, and what to call the operation.
const MARKERS: [(&str, &str); 7] = [
    ("rebase-merge", "a rebase"),
    ("rebase-apply", "a rebase or `git am`"),
    ("MERGE_HEAD", "a merge"),
    ("CHERRY_PICK_HEAD", "a cherry-pick"),
    ("REVERT_HEAD", "a revert"),
    ("sequencer", "a cherry-pick or revert"),
    ("BISECT_START", "a bisection"),
];

/// These operations detach HEAD, and name in these files the branches that they will move or return to.
const BRANCH_RECORDS: [&str; 4] =
    ["rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name", "BISECT_START"];

/// The operation that is unfinished in the checkout whose git folder this is.
pub fn unfinished(git_dir: &Path) -> Option<&'static str> {
    MARKERS.into_iter().find(|(marker, _)| git_dir.join(marker).exists()).map(|(_, name)| name)
}

/// The checkout where `branch` is being rebased or bisected, and that operation.
pub fn holding(repo: &Repo, branch: &str) -> Result<Option<(PathBuf, &'static str)>> {
    let linked = repo.common_dir.join("worktrees");
    let git_dirs = files::names_in(&linked)?.into_iter().map(|name| linked.join(name));
    for git_dir in git_dirs.chain([repo.common_dir.clone()]) {
        let names_branch = |record: &&str| {
            let text = fs::read_to_string(git_dir.join(record)).unwrap_or_default();
            text.lines().any(|line| line.strip_prefix("refs/heads/").unwrap_or(line) == branch)
        };
        if let Some(operation) = unfinished(&git_dir)
            && BRANCH_RECORDS.iter().any(names_branch)
        {
            let folder = link::registered_folder(&git_dir).unwrap_or_else(|| git_dir.with_file_name(""));
            return Ok(Some((folder, operation)));
        }
    }
    Ok(None)
}
