//! The files that a run works on, where its commits go, and what it has changed so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{StepReport, Writes};
use crate::base::{Digest, Result};
use crate::effects::{ChangeSet, Effects, Span, as_commit};
use crate::policy::Name;
use crate::repo::{Difference, ObjectId, history};
use crate::view::{self, Change, Source, Tree};

/// A `scratch` route gets a workspace of its own, which is then thrown away.
pub(super) struct Workspace {
    effects: Effects,
    /// The user's checkout or index, or else a snapshot. A snapshot is all the state that a run has: worktrees are
    /// only made to match it.
    tree: Arc<Tree>,
    writes: Writes,
    /// The snapshot of the checkout or commit that the run began with. `None` on a spec's branch or in the checkout.
    start: Option<ObjectId>,
    /// The snapshot at the last commit, in a run that began on the user's uncommitted files.
    committed: Option<ObjectId>,
    /// Someone else's change that `applies` has put in the tree. It has what a snapshot can't, such as `.flow/`.
    proposal: Option<Span>,
    /// The branch that `commit` steps move. With none, they only make a commit.
    branch: Option<String>,
    /// The stages whose changes are not committed yet, with their digests.
    authors: BTreeMap<Name, Digest>,
}

impl Workspace {
    pub fn new(effects: Effects, tree: Arc<Tree>, writes: Writes) -> Self {
        Self {
            effects,
            tree,
            writes,
            start: None,
            committed: None,
            proposal: None,
            branch: None,
            authors: BTreeMap::new(),
        }
    }

    /// A workspace on `tree` whose changes reach no branch, and whose commands and agents work in the copy `name`.
    pub fn scratch(&self, name: String, tree: Arc<Tree>) -> Self {
        Self {
            start: self.start.clone(),
            committed: self.committed.clone(),
            proposal: self.proposal.clone(),
            ..Self::new(self.effects.in_scratch(name), tree, Writes::Apply)
        }
    }

    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    pub fn tree(&self) -> &Arc<Tree> {
        &self.tree
    }

    pub fn writes(&self) -> Writes {
        self.writes
    }

    pub fn start(&self) -> Option<&ObjectId> {
        self.start.as_ref()
    }

    pub fn committed(&self) -> Option<&ObjectId> {
        self.committed.as_ref()
    }

    pub fn has_proposal(&self) -> bool {
        self.proposal.is_some()
    }

    pub fn branch(&self) -> Option<&str> {
        self.branch.as_deref()
    }

    pub fn is_on_snapshots(&self) -> bool {
        matches!(self.tree.source, Source::Stored { .. })
    }

    pub fn is_on_spec_branch(&self) -> bool {
        self.effects.builds_a_spec() && self.branch.is_some()
    }

    /// Goes on from the snapshot `id`, on top of the commit `head`.
    pub fn move_to(&mut self, id: ObjectId, head: Option<ObjectId>) -> Result<()> {
        self.tree = self.tree.stored(id, head)?;
        Ok(())
    }

    /// Has stages measure changes from `base` from now on.
    pub fn measure_from(&mut self, base: Option<ObjectId>) -> Result<()> {
        self.tree = self.tree.since(base)?;
        Ok(())
    }

    /// Starts from the files of `commit`, in place of the checkout.
    pub fn start_at(&mut self, commit: &ObjectId) -> Result<()> {
        let snapshot = self.tree.snapshots.of_tree(commit)?;
        self.start = Some(snapshot.id.clone());
        self.move_to(snapshot.id, Some(commit.clone()))
    }

    /// Leaves the checkout for a snapshot of it, unless the workspace is on snapshots already.
    pub fn leave_checkout(&mut self) -> Result<()> {
        if self.is_on_snapshots() {
            return Ok(());
        }
        let (id, head) = self.effects.log().once_as_step("snapshot", "checkout", || {
            let (id, head) = (self.tree.id()?, self.tree.head()?);
            self.effects.log().keep_from_gc(id, head)?;
            self.effects.save_position(id, head, true)?;
            Ok((id.clone(), head.cloned()))
        })?;
        self.start = Some(id.clone());
        self.move_to(id, head)
    }

    /// Has `commit` steps move `branch`. They leave out whatever was uncommitted in the snapshot that the run began with.
    pub fn commit_to(&mut self, branch: Option<String>) {
        self.branch = branch;
        self.committed.clone_from(&self.start);
    }

    /// Notes that the tree is now someone else's change on top of its commit, so that stages see that change as the diff.
    pub fn judge_proposal(&mut self, proposal: Option<Span>) -> Result<()> {
        self.proposal = proposal;
        self.start = None;
        self.measure_from(self.tree.head()?.cloned())
    }

    /// Applies a stage's changes. `made` is a snapshot that has them already, if the stage ran on one.
    pub fn apply(&mut self, changes: &[Change], made: Option<Arc<Tree>>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.tree = match made {
            Some(made) if self.is_on_snapshots() => made,
            None if self.is_on_snapshots() => self.tree.with_changes(changes)?,
            _ if self.tree.source == Source::Index => {
                view::apply_staged(&self.tree, changes)?;
                self.tree.again()?
            }
            _ => {
                view::apply(&self.tree.repo, changes)?;
                self.tree.again()?
            }
        };
        Ok(())
    }

    /// Notes the stage of `report` for the next commit's trailers, if its changes were applied.
    pub fn note_author(&mut self, report: &StepReport) {
        if report.is_applied
            && let Some(digest) = report.digest
        {
            self.authors.insert(report.stage.clone(), digest);
        }
    }

    pub fn take_authors(&mut self) -> BTreeMap<Name, Digest> {
        std::mem::take(&mut self.authors)
    }

    pub fn note_commit(&mut self) -> Result<()> {
        if self.committed.is_some() {
            self.committed = Some(self.tree.id()?.clone());
        }
        Ok(())
    }

    /// Keeps the tree under a ref, with the reason of `report`, and adds the ref to the report.
    pub fn keep(&self, report: StepReport) -> Result<StepReport> {
        let kept = self.effects.worktrees().keep(self.tree.head()?, self.tree.snapshot()?, &report.reason)?;
        Ok(StepReport { kept: vec![kept], ..report })
    }

    /// How `tree` differs from the snapshot that the run began with or, if there is none, from its base commit.
    pub fn differences_to(&self, tree: &Tree) -> Result<Vec<Difference>> {
        match &self.start {
            Some(start) => Ok(tree.snapshots.load(start)?.files.differences(tree.whole()?)),
            None => Ok(tree.differences()?.to_vec()),
        }
    }

    /// All that the run would hand over: the change that it judges, its spec's branch, or its own edits.
    pub fn change_set(&self) -> Result<ChangeSet> {
        if let Some(span) = &self.proposal {
            self.effects.change_set_of(span)
        } else if self.effects.builds_a_spec() {
            self.effects.build()?.change_set_at(&as_commit(&self.tree)?)
        } else if let Some(start) = &self.start {
            self.effects.change_set_of(&Span { from: Some(start.clone()), to: self.tree.id()?.clone() })
        } else {
            self.effects.classify(|classifier| classifier.of_differences(self.tree.differences()?))
        }
    }

    /// The change that stages are given as their diff, in a run with no spec.
    pub fn span_since_base(&self) -> Result<Span> {
        if let Some(span) = &self.proposal {
            return Ok(span.clone());
        }
        let from = self.tree.base()?.cloned();
        // Under `narrow` the base is a snapshot, which only another snapshot can be compared with.
        let is_snapshot = match &from {
            Some(id) => history::find_commit(&self.tree.repo, id.as_str())?.is_none(),
            None => false,
        };
        let to = if is_snapshot { self.tree.id()?.clone() } else { as_commit(&self.tree)? };
        Ok(Span { from, to })
    }
}
