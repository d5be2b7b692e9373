//! Writes a set of changes to the checkout, whole or not at all. The plan is saved before the first file is touched. So
//! whatever cuts the work short, the same undo puts the files back, either at once or at the next start. The
//! index is written last and in one step, so it never needs undoing.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::changes::edited_meanwhile;
use super::{Change, Content};
use crate::base::{Error, IoContext, Result, files};
use crate::repo::index_edits::{self, IndexEdit};
use crate::repo::{Folder, Repo, RepoPath};

const FORMAT: u32 = 1;

const HALF_APPLIED: &str = "some changes are in place and could not be undone";

#[derive(Serialize, Deserialize)]
struct ApplyPlan<'a> {
    format: u32,
    changes: Cow<'a, [Change]>,
    #[serde(default)]
    staged: Cow<'a, [IndexEdit]>,
}

/// Writes `changes` to the checkout, whole or not at all. Fails if one of the files is no longer as the change found
/// it.
pub fn apply(repo: &Repo, changes: &[Change]) -> Result<()> {
    apply_with_index(repo, changes, &[])
}

/// As [`apply`], and makes the edits `staged` in the index as part of the same whole.
pub(super) fn apply_with_index(repo: &Repo, changes: &[Change], staged: &[IndexEdit]) -> Result<()> {
    if changes.is_empty() && staged.is_empty() {
        return Ok(());
    }
    let _lock = files::wait_for_lock(&plan_path(repo).with_extension("lock"))?;
    undo_abandoned(repo)?;
    let mut folder = Folder::open(&repo.root)?;
    // Skips the changes that are already in place, so that a run that was killed just after applying them can go on.
    let mut left = Vec::new();
    for change in changes {
        match current(&mut folder, &change.path)? {
            now if now == change.after => {}
            now if now == change.before => left.push(with_permissions(change, now)),
            _ => return Err(edited_meanwhile(&change.path)),
        }
    }
    let changes = &left[..];

    let plan = ApplyPlan { format: FORMAT, changes: changes.into(), staged: staged.into() };
    files::write_json(&plan_path(repo), &plan)?;
    // Removals go first, as a file may give way to a folder or to its own name in another case.
    let (removals, writes): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.after.is_none());
    let applied = removals.into_iter().chain(writes).try_for_each(|change| {
        require_unchanged(&mut folder, &change.path, &change.before)?;
        put(&mut folder, &change.path, &change.after)
    });
    let applied = applied.and_then(|()| index_edits::write(repo, staged));
    if applied.is_err() {
        undo(&mut folder, changes)
            .map_err(|error| error.about(HALF_APPLIED).hint("the next `check` or `run` tries again"))?;
    }
    fs::remove_file(plan_path(repo)).or_cannot("remove", plan_path(repo))?;
    applied
}

/// Whether the checkout has changes that [`apply`] began and could neither finish nor undo. After any other error of
/// [`apply`], the checkout is as it was.
pub fn is_half_applied(repo: &Repo) -> bool {
    plan_path(repo).exists()
}

/// Undoes the changes that a killed process left half applied, and says whether there were any.
pub fn recover(repo: &Repo) -> Result<bool> {
    if !plan_path(repo).exists() {
        return Ok(false);
    }
    let _lock = files::wait_for_lock(&plan_path(repo).with_extension("lock"))?;
    undo_abandoned(repo)
}

fn plan_path(repo: &Repo) -> PathBuf {
    repo.git_dir.join("stagekeep/applying.json")
}

fn undo_abandoned(repo: &Repo) -> Result<bool> {
    let path = plan_path(repo);
    let Some(bytes) = files::read_within(&path, u64::MAX)? else { return Ok(false) };
    let plan = serde_json::from_slice::<ApplyPlan<'_>>(&bytes)
        .ok()
        .filter(|plan| plan.format == FORMAT)
        .ok_or_else(|| {
            Error::failed(format!(
                "changes were left half applied, and `{}` can't be read to undo them",
                path.display()
            ))
            .hint("upgrade stagekeep; or look over `git status`, then remove that file")
        })?;
    let mut changes = plan.changes.into_owned();
    if !plan.staged.is_empty() {
        // A fix that has reached the index is finished, or else the person has staged it since.
        let index = index_edits::read(repo, &plan.staged)?;
        let is_staged = |edit: &&IndexEdit| index.get(&edit.path) == edit.after.as_ref();
        let finished: HashSet<_> = plan.staged.iter().filter(is_staged).map(|edit| &edit.path).collect();
        changes.retain(|change| !finished.contains(&change.path));
    }
    undo(&mut Folder::open(&repo.root)?, &changes)?;
    fs::remove_file(&path).or_cannot("remove", &path)?;
    Ok(plan.staged.is_empty() || !changes.is_empty())
}

/// Puts each file back as it was, except a file that someone has edited since. Tries every file, and gives the first
/// error.
fn undo(folder: &mut Folder, changes: &[Change]) -> Result<()> {
    let (added, others): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.before.is_none());
    let undo_one = |Change { path, before, after, .. }: &Change| {
        folder.discard_pending(path).or_cannot("clean up beside", path.as_str())?;
        let now = current(folder, path)?;
        // A new file that was never written is removed too, which removes the folders that were made for it.
        if now == *after || (now.is_none() && before.is_none()) { put(folder, path, before) } else { Ok(()) }
    };
    added.into_iter().chain(others).map(undo_one).fold(Ok(()), Result::and)
}

/// Gives `change` the permissions of the file that is on disk, since a snapshot records only the executable bit.
fn with_permissions(change: &Change, now: Option<Content>) -> Change {
    let mut after = change.after.clone();
    if let (Some(after), Some(now)) = (&mut after, &now)
        && after.is_executable() == now.is_executable()
    {
        after.permissions = now.permissions;
    }
    Change { path: change.path.clone(), before: now, after, is_unlisted: change.is_unlisted }
}

fn require_unchanged(folder: &mut Folder, path: &RepoPath, content: &Option<Content>) -> Result<()> {
    if current(folder, path)? == *content { Ok(()) } else { Err(edited_meanwhile(path)) }
}

pub(super) fn current(folder: &mut Folder, path: &RepoPath) -> Result<Option<Content>> {
    let mut read = || match folder.stat(path)? {
        Some(stat) if stat.is_file() => folder.read(path).map(|bytes| Some(Content::new(bytes, stat.mode))),
        Some(stat) if stat.is_link() => {
            folder.read_link(path).map(|target| Some(Content::new(target, stat.mode)))
        }
        _ => Ok(None),
    };
    read().or_cannot("read", path.as_str())
}

fn put(folder: &mut Folder, path: &RepoPath, content: &Option<Content>) -> Result<()> {
    match content {
        Some(content) => {
            folder.replace(path, &content.bytes, content.permissions).or_cannot("write", path.as_str())
        }
        None => folder.remove(path).or_cannot("remove", path.as_str()),
    }
}
