//! A run's worktrees, and the work that it must not lose.

use std::sync::Arc;

use super::Effects;
use crate::base::{Result, files, now_s};
use crate::journal::RunId;
use crate::repo::commit::{self, Draft};
use crate::repo::{ObjectId, Snapshot, Snapshots, Worktree};
use crate::view::Tree;

pub(super) fn pins(run: &RunId) -> String {
    format!("refs/stagekeep/runs/{run}")
}

/// Commits `work` under a ref of its own, and gives the ref's name.
pub fn keep(
    snapshots: &Snapshots,
    run: &RunId,
    head: Option<&ObjectId>,
    work: &Snapshot,
    why: &str,
) -> Result<String> {
    let message = format!("Work kept from run {run}\n\n{why}\n");
    let draft =
        Draft { parent: head, snapshot: work, since: None, store: &[], message: &message, time: now_s() };
    let name = format!("refs/stagekeep/kept/{run}/{}", work.id.short());
    let target = snapshots.commit(&draft)?.or(head.cloned()).unwrap_or(work.id.clone());
    commit::set_ref(&snapshots.repo, &name, &target).map(|()| name)
}

/// Removes the worktrees and pins of a run that is over. Gives the refs of any edits that were still there.
pub fn clear_away(snapshots: &Arc<Snapshots>, run: &RunId, head: Option<&ObjectId>) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    for name in files::names_in(&Worktree::parent(&snapshots.repo)?)?
        .iter()
        .filter(|name| name.starts_with(run.as_str()))
    {
        if name.ends_with(".lock") {
            files::remove_tree(&Worktree::parent(&snapshots.repo)?.join(name))?;
            continue;
        }
        let worktree = Worktree::at(snapshots, name)?;
        if name == run.as_str() {
            let found = worktree.observe()?.snapshot;
            if worktree.is_unexpected(&found) {
                kept.push(keep(snapshots, run, head, &found, "It was in the worktree when the run ended.")?);
            }
        }
        worktree.remove()?;
    }
    commit::delete_refs_under(&snapshots.repo, &pins(run))?;
    Ok(kept)
}

impl Effects {
    /// The run's worktree, holding `tree`. Edits that nobody accounted for, such as those of an agent
    /// that was cut off, are kept under a ref first.
    pub fn worktree_holding(&self, tree: &Tree) -> Result<Worktree> {
        let worktree = Worktree::at(&self.snapshots, &self.worktree)?;
        let found = worktree.observe()?;
        if worktree.is_unexpected(&found.snapshot) && found.snapshot.id != *tree.id()? {
            let why = "It was in the worktree, and no finished step had made it.";
            let name = keep(&self.snapshots, &self.journal.header.id, tree.head()?, &found.snapshot, why)?;
            (self.attendant.note)(&format!("unfinished edits were in the worktree; they are kept at {name}"));
        }
        worktree.restore(&found, tree.snapshot()?)?;
        Ok(worktree)
    }

    /// A worktree in which nothing is worth keeping, holding `snapshot`.
    pub(super) fn disposable(&self, name: &str, snapshot: &Snapshot) -> Result<Worktree> {
        let attempt = || {
            let worktree = Worktree::at(&self.snapshots, name)?;
            worktree.restore(&worktree.observe()?, snapshot).map(|()| worktree)
        };
        // A test may have left it in a state that we can't read.
        attempt().or_else(|_: crate::base::Error| {
            crate::base::interrupt::check()?;
            Worktree::at(&self.snapshots, name)?.remove()?;
            attempt()
        })
    }
}
