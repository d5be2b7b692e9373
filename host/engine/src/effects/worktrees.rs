//! The folders in which a run's commands and agents work. A run's state is a snapshot, and a worktree is only made to
//! match one. Whatever else is found there is kept under a ref first.

use std::sync::Arc;

use super::copies::keep_cut_off_work;
use super::spec_build::build_state;
use super::{Ui, keep, replay, store_guard};
use crate::base::{Error, Result, files, interrupt};
use crate::journal::RunId;
use crate::repo::copies::TreeCopy;
use crate::repo::{ObjectId, RepoPath, Snapshot, Snapshots, Worktree, commit};
use crate::store::{BuildState, SpecId};
use crate::view::Tree;

/// The worktree in which one run's stages have their commands and agents work.
#[derive(Clone)]
pub struct Worktrees {
    snapshots: Arc<Snapshots>,
    run: RunId,
    ui: Ui,
    /// The spec that is being built. Its own worktree is then used, where a person may work too.
    spec: Option<SpecId>,
    /// The name of a throwaway copy that is used instead.
    scratch: Option<String>,
}

impl Worktrees {
    pub(super) fn new(snapshots: Arc<Snapshots>, run: RunId, ui: Ui, spec: Option<SpecId>) -> Self {
        Self { snapshots, run, ui, spec, scratch: None }
    }

    pub(super) fn in_scratch(&self, name: String) -> Self {
        Self { scratch: Some(name), ..self.clone() }
    }

    pub(crate) fn is_scratch(&self) -> bool {
        self.scratch.is_some()
    }

    pub(super) fn snapshots(&self) -> &Arc<Snapshots> {
        &self.snapshots
    }

    /// The state of the spec whose own worktree is in use. `None` if a copy is.
    pub(super) fn build_in_use(&self) -> Result<Option<BuildState>> {
        match (&self.scratch, &self.spec) {
            (None, Some(spec)) => build_state(&self.snapshots.repo, spec).map(Some),
            _ => Ok(None),
        }
    }

    /// The worktree as it is.
    pub fn current(&self) -> Result<Worktree> {
        let Some(build) = self.build_in_use()? else {
            return Worktree::at(&self.snapshots, self.scratch.as_deref().unwrap_or(self.run.as_str()));
        };
        build.require_worktree_on_branch(&self.snapshots.repo)?;
        Ok(build.open_worktree(&self.snapshots))
    }

    /// The worktree, made to hold `tree`. An error if a person has edited it.
    pub(crate) fn holding(&self, tree: &Tree) -> Result<Worktree> {
        let worktree = self.current()?;
        if self.restore_unless_edited(&worktree, tree)? {
            Ok(worktree)
        } else {
            Err(changed_by_hand(&worktree))
        }
    }

    /// Makes `worktree` hold `tree`. Edits that no step accounts for, such as those of an agent that was cut off, are
    /// kept under a ref. Gives `false` and touches nothing if the worktree is the spec's and a person has edited it.
    pub(crate) fn restore_unless_edited(&self, worktree: &Worktree, tree: &Tree) -> Result<bool> {
        let found = worktree.observe()?;
        if self.spec.is_some() && !self.is_scratch() && worktree.was_edited_by_hand(&found) {
            return Ok(false);
        }
        if worktree.is_unexpected(&found.snapshot) && found.snapshot.id != *tree.id()? {
            let why = "It was in the worktree, and no finished step had made it.";
            let name = self.keep(tree.head()?, &found.snapshot, why)?;
            (self.ui.note)(&unfinished_edits(&name));
        }
        if worktree.expected().is_some()
            && let Some(moved) = worktree.clear_way_for(&found, tree.snapshot()?)?
        {
            (self.ui.note)(&moved.to_string());
        }
        worktree.restore(&found, tree.snapshot()?)?;
        Ok(true)
    }

    /// Keeps `work` under a ref of the run's, and gives the ref.
    pub fn keep(&self, head: Option<&ObjectId>, work: &Snapshot, why: &str) -> Result<String> {
        keep(&self.snapshots, &self.run, head, work, why)
    }

    /// Saves the spec's files and the config as `worktree` has them, for [`Self::restore_store`].
    pub(super) fn save_store(&self, worktree: &Worktree) -> Result<()> {
        self.spec.as_ref().map_or(Ok(()), |spec| store_guard::save_store(worktree, spec))
    }

    /// Undoes any edit to the files that were saved, and gives the path of one that had been edited.
    pub(crate) fn restore_store(&self, worktree: &Worktree) -> Result<Option<RepoPath>> {
        let Some(spec) = &self.spec else { return Ok(None) };
        let undone = store_guard::restore_store(&self.snapshots, &self.run, worktree, spec)?;
        let Some((path, name)) = undone else { return Ok(None) };
        (self.ui.note)(&format!(
            "`{path}` can't change while a step is open; the edit was undone, and is kept at {name}"
        ));
        Ok(Some(path))
    }
}

/// The note for edits that no step accounts for, and that are now under the ref `name`.
pub(super) fn unfinished_edits(name: &str) -> String {
    format!("unfinished edits were in the worktree; they are kept at {name}")
}

/// The name of a spec's own worktree.
pub fn spec_worktree(spec: &SpecId) -> String {
    format!("spec-{spec}")
}

/// The worktree `name`, made to hold `snapshot`. Whatever else was in it is lost.
pub(super) fn disposable(snapshots: &Arc<Snapshots>, name: &str, snapshot: &Snapshot) -> Result<Worktree> {
    let restore = || -> Result<Worktree> {
        let worktree = Worktree::at(snapshots, name)?;
        worktree.restore(&worktree.observe()?, snapshot)?;
        Ok(worktree)
    };
    // A test may have left the folder in a state that can't be read, so the second try starts from nothing.
    restore().or_else(|_| {
        interrupt::check()?;
        Worktree::at(snapshots, name)?.remove()?;
        restore()
    })
}

/// Removes the worktrees and pins of a run that is over. Gives the refs of any edits that were still there.
pub fn clear_away(snapshots: &Arc<Snapshots>, run: &RunId, head: Option<&ObjectId>) -> Result<Vec<String>> {
    let parent = Worktree::parent(&snapshots.repo)?;
    let mut kept = Vec::new();
    for name in files::names_in(&parent)?.iter().filter(|name| name.starts_with(run.as_str())) {
        let worktree = Worktree::at(snapshots, name)?;
        if name == run.as_str() {
            kept.extend(keep_leftovers(&worktree, snapshots, run, head)?);
        }
        worktree.remove()?;
    }
    for mut copy in TreeCopy::left_open_by(snapshots, run.as_str())? {
        kept.extend(keep_cut_off_work(snapshots, &mut copy)?);
    }
    commit::delete_refs_under(&snapshots.repo, &replay::gc_roots(run))?;
    Ok(kept)
}

/// Keeps the edits in `worktree` that no step accounts for. Gives their ref, and a folder with what git can't hold.
fn keep_leftovers(
    worktree: &Worktree,
    snapshots: &Snapshots,
    run: &RunId,
    head: Option<&ObjectId>,
) -> Result<Vec<String>> {
    let mut kept = Vec::new();
    let moved = match worktree.observe() {
        Ok(found) => {
            if worktree.is_unexpected(&found.snapshot) {
                let why = "It was in the worktree when the run ended.";
                kept.push(keep(snapshots, run, head, &found.snapshot, why)?);
            }
            worktree.clear_way_for(&found, &found.snapshot)?
        }
        // A command may have left the folder in a state that can't be read, which must not keep the run from ending.
        Err(_) => {
            interrupt::check()?;
            worktree.set_all_aside()?
        }
    };
    kept.extend(moved.map(|moved| moved.folder));
    Ok(kept)
}

/// The error that ends a spec's run when a person has worked in its worktree meanwhile.
pub fn changed_by_hand(worktree: &Worktree) -> Error {
    Error::needs_person(format!("someone edited or committed in {} during the run", worktree.root.display()))
        .hint("their work was left as it is; run again to have it checked and reviewed")
}
