//! The driver is not confined, so it could rewrite the spec in the worktree that it is judged by.

use super::Effects;
use crate::base::{Digest, Result, files, now_s};
use crate::journal::RunId;
use crate::policy::CONFIG_PATH;
use crate::repo::commit::{self, Draft};
use crate::repo::{RepoPath, Snapshots, Worktree};
use crate::store::{FlowDir, SpecId};

#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
struct File(RepoPath, #[serde(with = "hex")] Vec<u8>);

fn guarded(flow_dir: &mut FlowDir, spec: &SpecId) -> Result<Vec<File>> {
    let config = RepoPath::root().join(CONFIG_PATH);
    let config = flow_dir.bytes(&config)?.map(|bytes| (config, bytes));
    Ok(flow_dir.files_of(spec)?.into_iter().chain(config).map(|(path, bytes)| File(path, bytes)).collect())
}

/// Puts the spec's files back as they were when the driver got the worktree. Gives one that had been changed,
/// and the ref that keeps the change, which may have been the person's.
pub fn restore_store(
    snapshots: &Snapshots,
    run: &RunId,
    worktree: &Worktree,
    spec: &SpecId,
) -> Result<Option<(RepoPath, String)>> {
    let record = worktree.private.join("store-before");
    let saved = files::read_within(&record, u64::MAX)?
        .and_then(|bytes| serde_json::from_slice::<Vec<File>>(&bytes).ok());
    let Some(before) = saved else { return Ok(None) };
    let mut flow_dir = FlowDir::open(&worktree.root)?;
    let now = guarded(&mut flow_dir, spec)?;
    let changed = now
        .iter()
        .find(|file| !before.contains(file))
        .or(before.iter().find(|file| !now.contains(file)))
        .map(|file| file.0.clone());
    let store: Vec<_> = now.iter().map(|File(path, bytes)| (path.clone(), Some(bytes.clone()))).collect();
    let keep = |path| -> Result<_> {
        let (snapshot, message) =
            (&snapshots.of_stored(Vec::new(), Vec::new())?, "Keep an edit to the spec that was undone");
        let made = snapshots.commit_to_keep(&Draft {
            parent: None,
            snapshot,
            since: None,
            store: &store,
            message,
            time: now_s(),
        })?;
        let name = format!("refs/stagekeep/kept/{run}/spec-{}", &Digest::of_json(&now).hex()[..12]);
        made.iter().try_for_each(|made| commit::set_ref(&snapshots.repo, &name, made)).map(|()| (path, name))
    };
    let changed = changed.map(keep).transpose()?;
    now.iter()
        .filter(|file| before.iter().all(|old| old.0 != file.0))
        .try_for_each(|added| flow_dir.put(&added.0, None))?;
    before.iter().try_for_each(|File(path, bytes)| flow_dir.put(path, Some(bytes)))?;
    files::remove_tree(&record).map(|()| changed)
}

impl Effects {
    /// Gives a file that had been changed.
    pub fn restore_store(&self, worktree: &Worktree) -> Result<Option<RepoPath>> {
        let Some(spec_context) = &self.spec_context else { return Ok(None) };
        let undone = restore_store(&self.snapshots, &self.journal.header.id, worktree, &spec_context.spec)?;
        Ok(undone.map(|(path, name)| {
            (self.ui.note)(&format!(
                "`{path}` can't change while a step is open; the edit was undone, and is kept at {name}"
            ));
            path
        }))
    }

    pub(super) fn guard_store(&self, worktree: &Worktree) -> Result<()> {
        let Some(spec_context) = &self.spec_context else { return Ok(()) };
        files::write_json(
            &worktree.private.join("store-before"),
            &guarded(&mut FlowDir::open(&worktree.root)?, &spec_context.spec)?,
        )
    }
}
