//! The driver is not confined, so it could rewrite the spec in the worktree that it is judged by.

use super::Effects;
use crate::base::{Result, files};
use crate::policy::CONFIG_PATH;
use crate::repo::{RepoPath, Worktree};
use crate::store::{Shelf, SpecId};

#[derive(PartialEq, serde::Serialize, serde::Deserialize)]
struct File(RepoPath, #[serde(with = "hex")] Vec<u8>);

fn guarded(shelf: &mut Shelf, spec: &SpecId) -> Result<Vec<File>> {
    let config = RepoPath::root().join(CONFIG_PATH);
    let config = shelf.bytes(&config)?.map(|bytes| (config, bytes));
    Ok(shelf.files_of(spec)?.into_iter().chain(config).map(|(path, bytes)| File(path, bytes)).collect())
}

/// Puts the spec's files back as they were when the driver got the worktree. Gives one that had been changed.
pub fn restore_store(worktree: &Worktree, spec: &SpecId) -> Result<Option<RepoPath>> {
    let record = worktree.private.join("store-before");
    let saved = files::read_within(&record, u64::MAX)?
        .and_then(|bytes| serde_json::from_slice::<Vec<File>>(&bytes).ok());
    let Some(before) = saved else { return Ok(None) };
    let mut shelf = Shelf::open(&worktree.root)?;
    let now = guarded(&mut shelf, spec)?;
    let changed = now
        .iter()
        .find(|file| !before.contains(file))
        .or(before.iter().find(|file| !now.contains(file)))
        .map(|file| file.0.clone());
    now.iter()
        .filter(|file| before.iter().all(|old| old.0 != file.0))
        .try_for_each(|added| shelf.put(&added.0, None))?;
    before.iter().try_for_each(|File(path, bytes)| shelf.put(path, Some(bytes)))?;
    files::remove_tree(&record).map(|()| changed)
}

impl Effects {
    pub(super) fn guard_store(&self, worktree: &Worktree) -> Result<()> {
        let Some(binding) = &self.binding else { return Ok(()) };
        files::write_json(
            &worktree.private.join("store-before"),
            &guarded(&mut Shelf::open(&worktree.root)?, &binding.spec)?,
        )
    }
}
