//! The spec that a run builds, and what the store, the forge and the receipts say about it now.

use std::sync::Arc;

use super::{ChangeSet, Classifier, Evidence, RequiredEvidence, Span, base_of, pull_of, verified_receipts};
use crate::base::{Digest, Error, Result};
use crate::config::Config;
use crate::evidence::Subject;
use crate::forge::{Consent, Forge, Lease, PullRequest};
use crate::gate::Ledger;
use crate::repo::{ObjectId, Repo, history};
use crate::store::{BuildState, Spec, SpecId, Store};
use crate::view::Tree;

pub(super) const NOT_COMMITTED: &str = "the tree has changes that are not committed";

/// What the caller gives a run that builds a spec. None of it is journaled, so consent to a merge lasts only as
/// long as the command that gave it.
#[derive(Clone)]
pub struct SpecContext {
    pub spec: SpecId,
    pub forge: Arc<dyn Forge>,
    pub consent: Consent,
    /// Set under `--claim`.
    pub lease: Option<Arc<Lease>>,
}

/// Answers questions about a spec that is being built. It keeps no answer: each call reads afresh.
#[derive(Clone)]
pub struct SpecBuild {
    context: SpecContext,
    repo: Repo,
    config: Arc<Config>,
}

impl SpecBuild {
    pub(super) fn new(context: SpecContext, repo: Repo, config: Arc<Config>) -> Self {
        Self { context, repo, config }
    }

    pub fn id(&self) -> &SpecId {
        &self.context.spec
    }

    pub fn forge(&self) -> &dyn Forge {
        &*self.context.forge
    }

    pub(super) fn consent(&self) -> Consent {
        self.context.consent
    }

    pub(super) fn lease(&self) -> Option<&Lease> {
        self.context.lease.as_deref()
    }

    pub fn state(&self) -> Result<BuildState> {
        build_state(&self.repo, self.id())
    }

    pub(crate) fn update_state(&self, change: impl FnOnce(&mut BuildState)) -> Result<()> {
        BuildState::update(&self.repo, self.id(), change)
    }

    /// `None` for a pull request that has no spec in the store.
    pub fn spec(&self) -> Result<Option<Spec>> {
        Store::new(&self.repo).spec(self.id())
    }

    pub fn ledger(&self) -> Result<Ledger> {
        Ledger::load(&self.repo, self.id())
    }

    /// The tip of the base branch.
    pub fn base(&self) -> Result<Option<ObjectId>> {
        base_of(&self.repo, self.forge(), &self.state()?)
    }

    /// The commit at which the history of `tree` left the base.
    pub fn fork_point(&self, tree: &Tree) -> Result<Option<ObjectId>> {
        self.base()?.map_or(Ok(None), |base| history::fork_point(&self.repo, &base, head_of(tree)?))
    }

    pub(super) fn pull(&self) -> Result<Option<PullRequest>> {
        pull_of(&self.repo, self.forge(), &self.state()?)
    }

    pub(super) fn existing_pull(&self) -> Result<PullRequest> {
        self.pull()?.ok_or_else(|| Error::failed("the forge shows no pull request for this branch"))
    }

    /// What merging the commit of `tree` would change.
    pub fn change_set(&self, tree: &Tree) -> Result<ChangeSet> {
        self.change_set_at(head_of(tree)?)
    }

    /// What merging the commit `head` would change.
    pub(crate) fn change_set_at(&self, head: &ObjectId) -> Result<ChangeSet> {
        let span = Span::of_merge(&self.repo, self.base()?.as_ref(), head)?;
        self.classify(|classifier| classifier.change_set(&span))
    }

    /// See [`Classifier::basis`].
    pub(crate) fn basis(&self, tree: &Tree) -> Result<Digest> {
        self.classify(|classifier| classifier.basis(self.base()?.as_ref(), head_of(tree)?))
    }

    pub(crate) fn required_evidence(&self, tree: &Tree) -> Result<RequiredEvidence> {
        RequiredEvidence::of(&self.config, self.basis(tree)?)
    }

    /// The receipts for `tree`, if it has them all and is exactly what was committed.
    pub fn evidence(&self, tree: &Tree) -> Result<Evidence> {
        if !is_committed(tree)? {
            return Ok(Evidence::Missing(NOT_COMMITTED.into()));
        }
        let subject = subject_of(tree, self.spec()?.as_ref())?;
        verified_receipts(&self.repo, &self.config, &subject, self.basis(tree)?, &self.ledger()?)
    }

    pub(super) fn classify<T>(&self, classify: impl FnOnce(Classifier<'_>) -> Result<T>) -> Result<T> {
        classify(Classifier { repo: &self.repo, config: &self.config, spec: self.spec()?.as_ref() })
    }
}

/// Whether the files of `tree` are exactly those of its commit.
pub fn is_committed(tree: &Tree) -> Result<bool> {
    tree.snapshots.is_committed(tree.head()?, tree.snapshot()?)
}

pub(super) fn build_state(repo: &Repo, spec: &SpecId) -> Result<BuildState> {
    BuildState::load(repo, spec)?.ok_or_else(|| Error::input(format!("{spec} is no longer being built")))
}

pub(super) fn subject_of(tree: &Tree, spec: Option<&Spec>) -> Result<Subject> {
    let spec = spec.map(|spec| Store::new(&tree.repo).hash(spec)).transpose()?;
    Ok(Subject { tree: tree.id()?.clone(), spec })
}

pub(super) fn head_of(tree: &Tree) -> Result<&ObjectId> {
    tree.head()?.ok_or_else(|| Error::failed("the branch has no commit"))
}
