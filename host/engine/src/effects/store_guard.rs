//! Undoes the driving agent's edits to a spec's files. That agent is not confined, so it could otherwise rewrite the
//! spec and the config that its work is judged by.

use std::path::PathBuf;

use super::kept::keep_object;
use crate::base::{Digest, Result, files, now_s};
use crate::journal::RunId;
use crate::policy::CONFIG_PATH;
use crate::repo::commit::Draft;
use crate::repo::{RepoPath, Snapshots, Worktree};
use crate::store::{FlowDir, SpecId};

/// A path and its bytes.
#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
struct File(RepoPath, #[serde(with = "hex")] Vec<u8>);

/// Saves the spec's files and the config as `worktree` has them now.
pub(super) fn save_store(worktree: &Worktree, spec: &SpecId) -> Result<()> {
    files::write_json(&saved_path(worktree), &guarded_files(&mut FlowDir::open(&worktree.root)?, spec)?)
}

/// Puts back the files that were saved when the agent got the worktree, if any were. Gives the path of one that had
/// been edited, and the ref that keeps the edit, which may have been a person's.
pub fn restore_store(
    snapshots: &Snapshots,
    run: &RunId,
    worktree: &Worktree,
    spec: &SpecId,
) -> Result<Option<(RepoPath, String)>> {
    let saved = files::read_within(&saved_path(worktree), u64::MAX)?
        .and_then(|bytes| serde_json::from_slice::<Vec<File>>(&bytes).ok());
    let Some(before) = saved else { return Ok(None) };
    let mut flow_dir = FlowDir::open(&worktree.root)?;
    let now = guarded_files(&mut flow_dir, spec)?;
    let edited =
        now.iter().find(|file| !before.contains(file)).or(before.iter().find(|file| !now.contains(file)));
    let undone = match edited {
        Some(File(path, _)) => Some((path.clone(), keep_files(snapshots, run, &now)?)),
        None => None,
    };
    for File(path, _) in &now {
        if before.iter().all(|File(old, _)| old != path) {
            flow_dir.put(path, None)?;
        }
    }
    for File(path, bytes) in &before {
        flow_dir.put(path, Some(bytes))?;
    }
    files::remove_tree(&saved_path(worktree))?;
    Ok(undone)
}

fn saved_path(worktree: &Worktree) -> PathBuf {
    worktree.private.join("store-before")
}

fn guarded_files(flow_dir: &mut FlowDir, spec: &SpecId) -> Result<Vec<File>> {
    let config = RepoPath::root().join(CONFIG_PATH);
    let config = flow_dir.bytes(&config)?.map(|bytes| (config, bytes));
    Ok(flow_dir.files_of(spec)?.into_iter().chain(config).map(|(path, bytes)| File(path, bytes)).collect())
}

/// Commits `files`, and nothing else, under a ref, and gives the ref.
fn keep_files(snapshots: &Snapshots, run: &RunId, files: &[File]) -> Result<String> {
    let store: Vec<_> = files.iter().map(|File(path, bytes)| (path.clone(), Some(bytes.clone()))).collect();
    let empty = snapshots.of_stored(Vec::new(), Vec::new())?;
    let commit = snapshots.commit_to_keep(&Draft {
        parent: None,
        snapshot: &empty,
        since: None,
        store: &store,
        message: "Keep an edit to the spec that was undone",
        time: now_s(),
    })?;
    let label = format!("spec-{}", &Digest::of_json(&files).hex()[..12]);
    keep_object(&snapshots.repo, run, &label, &commit.unwrap_or(empty.id))
}
