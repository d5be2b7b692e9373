//! What stays the same while one command runs.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use super::options::{FlowOptions, Mode};
use super::runner::Runner;
use super::stop::{History, Report, Stop};
use crate::base::{Digest, Error, Result};
use crate::conductor::Watcher;
use crate::config::{Config, Role};
use crate::effects::{Classifier, Spent, base_of, choose_backend, no_backend_error, pull_of};
use crate::forge::{self, Consent, Forge, PullRequest};
use crate::repo::{ObjectId, Repo};
use crate::store::{BuildState, Spec, SpecId, Store};

/// One command that may build specs.
#[derive(Clone)]
pub struct Invocation {
    pub(super) project: Project,
    pub(super) runner: Runner,
    pub(super) consent: Consent,
}

/// The user's checkout, with its config and its forge.
#[derive(Clone)]
pub(super) struct Project {
    pub repo: Repo,
    pub config: Arc<Config>,
    pub forge: Arc<dyn Forge>,
    note: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Invocation {
    pub fn new(repo: &Repo, options: FlowOptions, consent: Consent, watcher: Watcher) -> Result<Self> {
        Self::resumed(repo, options, consent, Spent::default(), watcher)
    }

    /// `spent` is how much of the budget was used before a run parked.
    pub(super) fn resumed(
        repo: &Repo,
        options: FlowOptions,
        consent: Consent,
        spent: Spent,
        watcher: Watcher,
    ) -> Result<Self> {
        Self::of(Runner::new(&BuildState::users_checkout(repo)?, options, spent, watcher)?, consent)
    }

    pub(super) fn of(runner: Runner, consent: Consent) -> Result<Self> {
        let (repo, config) = (runner.repo().clone(), runner.config().clone());
        let forge = forge::connect(&repo, &config.forge)?.into();
        let project = Project { repo, config, forge, note: runner.ui().note.clone() };
        Ok(Self { project, runner, consent })
    }

    /// The same command and budget, shown by another watcher.
    pub(super) fn watched_by(&self, watcher: Watcher) -> Self {
        let project = Project { note: watcher.ui.note.clone(), ..self.project.clone() };
        Self { project, runner: self.runner.watched_by(watcher), consent: self.consent }
    }

    pub(super) fn options(&self) -> &FlowOptions {
        self.runner.options()
    }

    pub(super) fn mode(&self) -> &Mode {
        &self.options().mode
    }

    pub(super) fn has_agent(&self, role: Role) -> bool {
        let config = &self.project.config;
        choose_backend(config, &config.stage_for(role), self.options().backend, self.mode().is_attended())
            .is_some()
    }

    pub(super) fn require_agent(&self, role: Role, spec: &SpecId) -> Result<()> {
        if self.has_agent(role) { Ok(()) } else { Err(no_backend_error(spec)) }
    }

    /// Does `work`, and reports what it did. An error is one more way to stop.
    pub(super) fn report(&self, work: impl FnOnce(&mut History) -> Result<Stop>) -> Report {
        let mut history = History::default();
        let stop = work(&mut history).unwrap_or_else(Stop::by);
        Report {
            usage: self.runner.spending().usage(),
            has_consent: self.consent != Consent::None,
            ..Report::new(stop, history)
        }
    }
}

impl Project {
    pub fn store(&self) -> Store {
        Store::new(&self.repo)
    }

    pub fn spec(&self, id: &SpecId) -> Result<Spec> {
        self.store().spec(id)?.ok_or_else(|| Error::input(format!("spec {id} has vanished")))
    }

    /// Where the text of `spec` is now: in the checkout, or in the spec's worktree.
    pub fn file_of(&self, spec: &Spec) -> Result<PathBuf> {
        let store = self.store();
        Ok(store.flow_dir(spec)?.root.join(store.body(spec)?.0.to_path()))
    }

    pub fn build(&self, id: &SpecId) -> Result<BuildState> {
        BuildState::load(&self.repo, id)?.ok_or_else(|| Error::failed(format!("{id} has vanished")))
    }

    /// `None` also where the spec is not being built.
    pub fn pull_of_build(&self, id: &SpecId) -> Result<Option<PullRequest>> {
        match BuildState::load(&self.repo, id)? {
            Some(build) => pull_of(&self.repo, &*self.forge, &build),
            None => Ok(None),
        }
    }

    /// Keeps other runs from the spec until the file is dropped.
    pub fn lease(&self, id: &SpecId) -> Result<File> {
        BuildState::lease(&self.repo, id)?
            .ok_or_else(|| Error::failed(format!("{id} is held by another run")))
    }

    pub fn classifier<'a>(&'a self, spec: &'a Spec) -> Classifier<'a> {
        Classifier { repo: &self.repo, config: &self.config, spec: Some(spec) }
    }

    /// What evidence about the commit `head` rests on, beside its tree.
    pub fn basis(&self, spec: &Spec, build: &BuildState, head: &ObjectId) -> Result<Digest> {
        self.classifier(spec).basis(base_of(&self.repo, &*self.forge, build)?.as_ref(), head)
    }

    pub fn note(&self, text: &str) {
        (self.note)(text);
    }

    pub fn note_all(&self, notes: impl IntoIterator<Item = impl ToString>) {
        for note in notes {
            self.note(&note.to_string());
        }
    }

    pub fn note_kept(&self, refs: &[String]) {
        self.note_all(refs.iter().map(|name| format!("unfinished work is kept at {name}")));
    }
}
