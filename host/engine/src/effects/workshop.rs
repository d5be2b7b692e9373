//! A run's worktrees, and the work that it must not lose.

use std::sync::Arc;

use super::{Effects, Workplace};
use crate::base::{Error, Result, files, interrupt, now_s};
use crate::journal::RunId;
use crate::repo::commit::{self, Draft};
use crate::repo::{ObjectId, Snapshot, Snapshots, Worktree};
use crate::view::Tree;

pub(super) fn pins(run: &RunId) -> String {
    format!("refs/stagekeep/runs/{run}")
}

/// A new name for a ref that keeps work of `owner`, which is a spec or a run.
pub fn kept_ref(owner: &str) -> String {
    named_kept_ref(owner, RunId::new().as_str())
}

pub(super) fn named_kept_ref(owner: &str, name: &str) -> String {
    format!("refs/stagekeep/kept/{owner}/{name}")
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
    let name = named_kept_ref(run.as_str(), &work.id.short());
    let target = snapshots.commit_to_keep(&draft)?.or(head.cloned()).unwrap_or(work.id.clone());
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
            kept.extend(keep_leftovers(&worktree, snapshots, run, head)?);
        }
        worktree.remove()?;
    }
    commit::delete_refs_under(&snapshots.repo, &pins(run))?;
    Ok(kept)
}

/// Gives the ref, and the folder for what git can't hold.
fn keep_leftovers(
    worktree: &Worktree,
    snapshots: &Snapshots,
    run: &RunId,
    head: Option<&ObjectId>,
) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    // A child may have left it in a state that we can't read, which must not keep the run from ending.
    let moved = match worktree.observe() {
        Ok(found) => {
            if worktree.is_unexpected(&found.snapshot) {
                kept.push(keep(
                    snapshots,
                    run,
                    head,
                    &found.snapshot,
                    "It was in the worktree when the run ended.",
                )?);
            }
            worktree.clear_way_for(&found, &found.snapshot)?
        }
        Err(_) => interrupt::check().and_then(|()| worktree.set_all_aside())?,
    };
    kept.extend(moved.map(|moved| moved.folder));
    Ok(kept)
}

/// The error that ends a spec's run when a person has worked in its worktree meanwhile.
pub fn changed_by_hand(worktree: &Worktree) -> Error {
    Error::needs_person(format!("someone edited or committed in {} during the run", worktree.root.display()))
        .hint("their work was left as it is; run again to have it checked and reviewed")
}

impl Effects {
    /// The worktree where this run's children work, as it is.
    pub fn working_copy(&self) -> Result<Worktree> {
        if let Workplace::Copy(name) = &self.worktree {
            return Worktree::at(&self.snapshots, name);
        }
        let build = self.build()?;
        build.require_worktree_on_branch(self.repo())?;
        Ok(build.open_worktree(&self.snapshots))
    }

    /// The same, holding `tree`. Edits that nobody accounted for, such as those of an agent that was cut off, are
    /// kept under a ref first.
    pub fn worktree_holding(&self, tree: &Tree) -> Result<Worktree> {
        let worktree = self.working_copy()?;
        if self.restore_unless_edited(&worktree, tree)? {
            Ok(worktree)
        } else {
            Err(changed_by_hand(&worktree))
        }
    }

    /// `false`, with nothing touched, if `worktree` is the spec's and a person has edited it.
    pub fn restore_unless_edited(&self, worktree: &Worktree, tree: &Tree) -> Result<bool> {
        let found = worktree.observe()?;
        if matches!(self.worktree, Workplace::Spec) && worktree.was_edited_by_hand(&found) {
            return Ok(false);
        }
        if worktree.is_unexpected(&found.snapshot) && found.snapshot.id != *tree.id()? {
            let why = "It was in the worktree, and no finished step had made it.";
            let name = keep(&self.snapshots, &self.journal.header.id, tree.head()?, &found.snapshot, why)?;
            (self.ui.note)(&format!("unfinished edits were in the worktree; they are kept at {name}"));
        }
        if worktree.expected().is_some()
            && let Some(moved) = worktree.clear_way_for(&found, tree.snapshot()?)?
        {
            (self.ui.note)(&moved.to_string());
        }
        worktree.restore(&found, tree.snapshot()?)?;
        Ok(true)
    }

    /// A worktree in which nothing is worth keeping, holding `snapshot`.
    pub(super) fn disposable(&self, name: &str, snapshot: &Snapshot) -> Result<Worktree> {
        let attempt = || {
            let worktree = Worktree::at(&self.snapshots, name)?;
            worktree.restore(&worktree.observe()?, snapshot).map(|()| worktree)
        };
        // A test may have left it in a state that we can't read.
        attempt().or_else(|_: Error| {
            interrupt::check()?;
            Worktree::at(&self.snapshots, name)?.remove()?;
            attempt()
        })
    }
}
