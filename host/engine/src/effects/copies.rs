//! The pooled copy of the tree in which one run's commands work, and whose trees may leave anything there for later runs.

use std::sync::{Arc, Mutex, MutexGuard};

use super::children::Place;
use super::spec_build::build_state;
use super::worktrees::unfinished_edits;
use super::{Ui, keep};
use crate::base::{Result, lock};
use crate::journal::RunId;
use crate::repo::copies::{ChildFolders, CopyKind, Leftovers, Setup, TreeCopy};
use crate::repo::{ObjectId, Snapshots, Worktree, branches, history};
use crate::store::SpecId;
use crate::view::{Scope, Source, Tree};

/// `None` until the run first needs its copy.
pub(super) type RunsCopy = Option<TreeCopy>;

/// Who may use what a setup has made. Whoever wrote the tree that it ran on could have rigged it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audience {
    Everyone,
    /// The runs that start from a checkout, and build no spec.
    Checkouts,
    /// The one spec, or else the one run, whose edits the tree has.
    Owner,
}

/// A run takes one copy from the pool, and has it until the run ends or parks.
pub(super) struct Copies {
    snapshots: Arc<Snapshots>,
    ui: Ui,
    kind: CopyKind,
    run: RunId,
    /// The spec that the run builds.
    spec: Option<SpecId>,
    copy: Mutex<RunsCopy>,
    /// The layers under a worktree, which must not be removed while a child may be at work there.
    in_use: Mutex<Vec<Setup>>,
}

impl Copies {
    pub fn new(snapshots: Arc<Snapshots>, ui: Ui, kind: CopyKind, run: RunId, spec: Option<SpecId>) -> Self {
        Self { snapshots, ui, kind, run, spec, copy: Mutex::default(), in_use: Mutex::default() }
    }

    pub fn lock(&self) -> MutexGuard<'_, RunsCopy> {
        lock(&self.copy)
    }

    pub fn keep_in_use(&self, layers: Vec<Setup>) {
        *lock(&self.in_use) = layers;
    }

    /// The run's copy, made to hold `tree`.
    pub fn holding<'c>(&self, copy: &'c mut RunsCopy, tree: &Tree) -> Result<&'c mut TreeCopy> {
        let copy = self.take(copy)?;
        copy.hold(tree.contents()?)?;
        Ok(copy)
    }

    pub fn take<'c>(&self, copy: &'c mut RunsCopy) -> Result<&'c mut TreeCopy> {
        Ok(match copy {
            Some(copy) => copy,
            None => {
                let mut taken = TreeCopy::take(&self.snapshots, self.kind)?;
                if let Some(name) = keep_cut_off_work(&self.snapshots, &mut taken)? {
                    (self.ui.note)(&unfinished_edits(&name));
                }
                copy.insert(taken)
            }
        })
    }

    /// `folders` of `copy`, which holds `tree`, with git.
    pub fn place<'t>(&self, copy: &TreeCopy, folders: ChildFolders, tree: &'t Tree) -> Result<Place<'t>> {
        Ok(Place { folders, editable: Some((tree, copy.git(self.branch()?.as_deref())?)) })
    }

    /// The branch that children are to see themselves on.
    pub fn branch(&self) -> Result<Option<String>> {
        let repo = &self.snapshots.repo;
        match &self.spec {
            Some(spec) => Ok(Some(build_state(repo, spec)?.local_branch())),
            None => branches::current(repo, &repo.git_dir),
        }
    }

    /// See [`Audience::Owner`].
    pub fn owner(&self) -> &str {
        self.spec.as_ref().map_or(self.run.as_str(), SpecId::as_str)
    }

    /// The commit whose checks may leave files for this run's proofs. `None` in a run on the user's checkout.
    pub fn base(&self) -> Result<Option<ObjectId>> {
        match (&self.spec, self.kind) {
            (Some(spec), _) => Ok(build_state(&self.snapshots.repo, spec)?.built_on),
            (None, CopyKind::Check) => Ok(None),
            (None, _) => history::head(&self.snapshots.repo),
        }
    }

    /// What becomes of the files that a proof on `tree` leaves.
    pub fn leftovers_of_proof(&self, tree: &Tree) -> Result<Leftovers> {
        let is_kept = match tree.source {
            Source::Checkout | Source::Index => self.kind == CopyKind::Check,
            Source::Stored { .. } => self.is_base(tree)?,
        };
        Ok(if is_kept { Leftovers::Kept } else { Leftovers::Discarded })
    }

    /// Who may use a setup that runs on `tree`.
    pub fn audience_of(&self, tree: &Tree) -> Result<Audience> {
        if self.spec.is_some() {
            return Ok(if self.is_base(tree)? { Audience::Everyone } else { Audience::Owner });
        }
        let repo = &tree.repo;
        if matches!(tree.source, Source::Stored { .. })
            && !self.is_base(tree)?
            && Tree::new(repo, Source::Checkout, Scope::default())?.id()? != tree.id()?
        {
            return Ok(Audience::Owner);
        }
        // Commits that are not merged may be a stranger's, and a spec's worktree has an agent's edits.
        let is_merged = || -> Result<bool> {
            let (Some(head), Ok(base)) = (history::head(repo)?, branches::default_branch(repo)) else {
                return Ok(false);
            };
            let tips = [branches::last_seen(repo, &base, false)?, branches::last_seen(repo, &base, true)?];
            Ok(tips.iter().flatten().any(|tip| history::is_ancestor(repo, &head, tip).unwrap_or(false)))
        };
        let is_for_all = !repo.root.starts_with(Worktree::parent(repo)?) && is_merged()?;
        Ok(if is_for_all { Audience::Everyone } else { Audience::Checkouts })
    }

    /// The audiences that this run belongs to, the widest first.
    pub fn audiences(&self) -> impl Iterator<Item = Audience> {
        let checkouts = self.spec.is_none().then_some(Audience::Checkouts);
        [Some(Audience::Everyone), checkouts, Some(Audience::Owner)].into_iter().flatten()
    }

    pub fn name_of(&self, audience: Audience) -> &str {
        match audience {
            Audience::Everyone => "everyone",
            Audience::Checkouts => "checkouts",
            Audience::Owner => self.owner(),
        }
    }

    fn is_base(&self, tree: &Tree) -> Result<bool> {
        self.base()?.map_or(Ok(false), |base| tree.contents()?.is_as_committed(&tree.repo, &base))
    }
}

/// Keeps the edits of a stage's command that was cut off in `copy` under a ref of its run, and gives the ref.
pub(super) fn keep_cut_off_work(snapshots: &Snapshots, copy: &mut TreeCopy) -> Result<Option<String>> {
    let mut kept = None;
    if let Some((command, work)) = copy.cut_off_work()? {
        let run = RunId::from_stored(command.run);
        kept = Some(keep(snapshots, &run, command.head.as_ref(), &work, "A command was cut off.")?);
    }
    copy.note_open(None).map(|()| kept)
}
