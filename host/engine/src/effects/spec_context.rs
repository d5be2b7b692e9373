//! A run that builds a spec: its store, its forge, its change and its evidence.

use std::sync::Arc;

use super::{ChangeSet, Classifier, Effects, RequiredEvidence, Span, base_of, pull_of};
use crate::base::{Digest, Error, Result};
use crate::evidence::{Receipt, Subject};
use crate::forge::{Consent, Forge, Lease, PullRequest};
use crate::gate::{Ledger, WorkKind};
use crate::repo::ObjectId;
use crate::store::{BuildState, Spec, SpecId, Store};
use crate::view::Tree;

/// None of this is journaled: it is this invocation's.
#[derive(Clone)]
pub struct SpecContext {
    pub spec: SpecId,
    pub forge: Arc<dyn Forge>,
    pub consent: Consent,
    /// Set under `--claim`.
    pub lease: Option<Arc<Lease>>,
}

/// The names of a spec's own worktree and of the one for its proofs.
pub fn worktree_names(spec: &SpecId) -> (String, String) {
    (format!("spec-{spec}"), format!("proofs-{spec}"))
}

impl Effects {
    pub fn spec_context(&self) -> Result<&SpecContext> {
        self.spec_context
            .as_ref()
            .ok_or_else(|| Error::input("this run builds no spec, so it has no branch or pull request"))
    }

    pub fn build(&self) -> Result<BuildState> {
        let spec = &self.spec_context()?.spec;
        BuildState::load(self.repo(), spec)?
            .ok_or_else(|| Error::input(format!("{spec} is no longer being built")))
    }

    /// `None` in a run that has none.
    pub fn spec(&self) -> Result<Option<Spec>> {
        let id = self.spec_context.as_ref().map(|spec_context| &spec_context.spec).or(self.about.as_ref());
        id.map_or(Ok(None), |id| Store::new(self.repo()).spec(id))
    }

    pub fn subject(&self, tree: &Tree) -> Result<Subject> {
        Ok(Subject {
            tree: tree.id()?.clone(),
            spec: self.spec()?.map(|spec| Store::new(self.repo()).hash(&spec)).transpose()?,
        })
    }

    pub fn is_committed(&self, tree: &Tree) -> Result<bool> {
        tree.snapshots.is_committed(tree.head()?, tree.snapshot()?)
    }

    /// The receipts for `tree`, if it has them all and is exactly what was committed.
    pub fn earned(&self, tree: &Tree) -> Result<std::result::Result<Vec<Receipt>, String>> {
        if !self.is_committed(tree)? {
            return Ok(Err("the tree has changes that are not committed".into()));
        }
        let (basis, subject, ledger) = (self.basis(tree)?, self.subject(tree)?, self.ledger()?);
        Ok(match super::verified_receipts(self.repo(), &self.config, &subject, basis, &ledger)? {
            super::Evidence::Complete(receipts) => Ok(receipts),
            super::Evidence::Missing(why) => Err(why),
        })
    }

    pub(super) fn ledger(&self) -> Result<Ledger> {
        self.spec_context
            .as_ref()
            .map_or(Ok(Ledger::default()), |spec_context| Ledger::load(self.repo(), &spec_context.spec))
    }

    /// Whether any change could break a rule.
    pub fn has_rules(&self) -> Result<bool> {
        Ok(self.config.guards.iter().any(|guard| !guard.asks) || self.ledger()?.mode == Some(WorkKind::Docs))
    }

    /// The first of the project's rules, or of `--docs`, that a change to one of these breaks.
    pub fn broken_rule(&self, changes: &ChangeSet) -> Result<Option<String>> {
        let is_docs_only = self.ledger()?.mode == Some(WorkKind::Docs);
        Ok(changes.iter().map(|change| &change.path).find_map(|path| {
            let forbidden =
                self.config.guards.iter().find(|guard| !guard.asks && guard.covers_path(path.as_str()));
            let is_code = is_docs_only && !self.config.gates.is_doc(path.as_str());
            forbidden.map(|guard| format!("`{path}` may not be changed: {}", guard.reason)).or(is_code
                .then(|| format!("it was approved with `--docs`, and `{path}` is not one of the docs")))
        }))
    }

    pub fn fork_point(&self, tree: &Tree) -> Result<Option<ObjectId>> {
        self.base()?
            .map_or(Ok(None), |base| crate::repo::history::fork_point(self.repo(), &base, head_of(tree)?))
    }

    pub fn base(&self) -> Result<Option<ObjectId>> {
        base_of(self.repo(), &*self.spec_context()?.forge, &self.build()?)
    }

    pub(super) fn pull(&self) -> Result<Option<PullRequest>> {
        pull_of(self.repo(), &*self.spec_context()?.forge, &self.build()?)
    }

    pub fn change_set(&self, tree: &Tree) -> Result<ChangeSet> {
        self.change_set_at(head_of(tree)?)
    }

    /// What merging the commit `head` would change.
    pub fn change_set_at(&self, head: &ObjectId) -> Result<ChangeSet> {
        self.change_set_of(&Span::of_merge(self.repo(), self.base()?.as_ref(), head)?)
    }

    pub fn change_set_of(&self, span: &Span) -> Result<ChangeSet> {
        self.classify(|classifier| classifier.change_set(span))
    }

    pub fn basis(&self, tree: &Tree) -> Result<Digest> {
        self.classify(|classifier| classifier.basis(self.base()?.as_ref(), head_of(tree)?))
    }

    pub fn required(&self, tree: &Tree) -> Result<RequiredEvidence> {
        RequiredEvidence::of(&self.config, self.basis(tree)?)
    }

    pub fn classify<T>(&self, with: impl FnOnce(Classifier<'_>) -> Result<T>) -> Result<T> {
        let spec = if self.spec_context.is_some() { self.spec()? } else { None };
        with(Classifier { repo: self.repo(), config: &self.config, spec: spec.as_ref() })
    }
}

pub(super) fn head_of(tree: &Tree) -> Result<&ObjectId> {
    tree.head()?.ok_or_else(|| Error::failed("the branch has no commit"))
}
