//! What a run does outside its own memory: it runs commands and agents, asks people, and calls the store and the
//! forge. Each such effect of a run's steps goes through [`ReplayLog::once`], so that a resumed run doesn't repeat it.

mod advice;
mod asking;
mod base;
mod capabilities;
mod change_set;
#[cfg(test)]
mod change_set_tests;
mod child_edits;
mod child_work;
mod children;
mod ci_triggers;
mod ci_wait;
mod command_run;
mod commands;
mod copies;
mod dev;
mod forge_calls;
mod guards;
mod http_calls;
mod kept;
mod launcher;
mod publishing;
mod pull_body;
mod replay;
mod required_evidence;
mod review;
mod session;
mod setup;
mod spec_build;
mod spec_calls;
mod spending;
mod store_guard;
mod ui;
mod worktrees;

use std::sync::Arc;

pub use asking::confirm;
pub(crate) use asking::{AgentOptions, ask_person, choose_backend, is_yes, no_backend_error, signed_yes};
pub use base::base_of;
pub(crate) use base::{fork_point_of, refuse_dropped_commits};
pub(crate) use change_set::{ChangeSet, Classifier, Span, as_commit};
pub(crate) use ci_wait::pull_of;
pub(crate) use command_run::Manner;
pub use command_run::Ran;
pub(crate) use commands::{CommandRunner, Proved};
pub(crate) use dev::{Deployed, stop_dev};
pub use dev::{deploy, dev_worktree};
pub(crate) use guards::{broken_rule, has_rules};
pub use kept::keep;
pub(crate) use kept::kept_ref;
pub(crate) use publishing::Publisher;
pub(crate) use replay::ReplayLog;
pub use replay::parked_error;
pub use required_evidence::Evidence;
pub(crate) use required_evidence::{RequiredEvidence, verified_receipts};
pub(crate) use review::{OpenReview, ReviewScope};
pub(crate) use session::{Session, SessionSetup};
pub use spec_build::is_committed;
pub(crate) use spec_build::{SpecBuild, SpecContext};
pub(crate) use spending::Spending;
pub use spending::Spent;
pub(crate) use store_guard::restore_store;
pub use ui::{MockEffects, Ui};
pub use worktrees::{Worktrees, spec_worktree};
pub(crate) use worktrees::{changed_by_hand, clear_away};

use self::copies::Copies;
use crate::base::{Error, Result};
use crate::config::Config;
use crate::evidence::Subject;
use crate::gate::Ledger;
use crate::journal::{Journal, runs};
use crate::repo::copies::CopyKind;
use crate::repo::{ObjectId, Repo, Snapshots};
use crate::sandbox::Refused;
use crate::store::{Spec, SpecId, Store};
use crate::view::Tree;

/// The parts through which one run acts. Only the log changes, and clones share it.
#[derive(Clone)]
pub struct Effects {
    log: Arc<ReplayLog>,
    config: Arc<Config>,
    ui: Ui,
    worktrees: Worktrees,
    commands: CommandRunner,
    agents: AgentOptions,
    build: Option<SpecBuild>,
    /// The spec that is being built, or else the one that the run is about.
    spec: Option<SpecId>,
}

/// What a run is for, which decides its spec and its worktrees.
pub enum Purpose {
    Build(SpecContext),
    /// `check` or `run`, on the user's own files.
    Checkout,
    Other,
}

impl Effects {
    /// `about` is the spec of a run that builds none.
    pub fn new(
        journal: Journal,
        config: Arc<Config>,
        snapshots: Arc<Snapshots>,
        ui: Ui,
        agents: AgentOptions,
        purpose: Purpose,
        about: Option<SpecId>,
    ) -> Self {
        let repo = &snapshots.repo;
        let run = journal.header.id.clone();
        let kind = if matches!(purpose, Purpose::Checkout) { CopyKind::Check } else { CopyKind::Proofs };
        let build = match purpose {
            Purpose::Build(context) => Some(SpecBuild::new(context, repo.clone(), config.clone())),
            Purpose::Checkout | Purpose::Other => None,
        };
        let built_spec = build.as_ref().map(|build| build.id().clone());
        let copies = Copies::new(snapshots.clone(), ui.clone(), kind, run.clone(), built_spec.clone());
        Self {
            log: Arc::new(ReplayLog::new(repo.clone(), journal)),
            commands: CommandRunner::new(config.clone(), snapshots.clone(), ui.clone(), copies),
            worktrees: Worktrees::new(snapshots, run, ui.clone(), built_spec.clone()),
            spec: built_spec.or(about),
            config,
            ui,
            agents,
            build,
        }
    }

    /// The same effects, with commands and agents at work in a throwaway copy of the tree that is called `name`.
    pub(crate) fn in_scratch(&self, name: String) -> Self {
        Self { worktrees: self.worktrees.in_scratch(name), ..self.clone() }
    }

    pub fn log(&self) -> &Arc<ReplayLog> {
        &self.log
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn repo(&self) -> &Repo {
        &self.worktrees.snapshots().repo
    }

    pub fn ui(&self) -> &Ui {
        &self.ui
    }

    pub fn worktrees(&self) -> &Worktrees {
        &self.worktrees
    }

    pub fn commands(&self) -> &CommandRunner {
        &self.commands
    }

    pub fn agents(&self) -> &AgentOptions {
        &self.agents
    }

    pub fn builds_a_spec(&self) -> bool {
        self.build.is_some()
    }

    /// The spec that the run builds. An error in a run that builds none.
    pub fn build(&self) -> Result<&SpecBuild> {
        self.build
            .as_ref()
            .ok_or_else(|| Error::input("this run builds no spec, so it has no branch or pull request"))
    }

    /// The id of the spec that stages see as the run's own.
    pub(crate) fn spec_id(&self) -> Option<&SpecId> {
        self.spec.as_ref()
    }

    /// The spec that stages see as the run's own, as the store has it now.
    pub fn spec(&self) -> Result<Option<Spec>> {
        self.spec.as_ref().map_or(Ok(None), |id| Store::new(self.repo()).spec(id))
    }

    /// What a receipt for `tree` is filed under.
    pub fn subject(&self, tree: &Tree) -> Result<Subject> {
        spec_build::subject_of(tree, self.spec()?.as_ref())
    }

    /// The answers given at the spec's gates. Empty in a run that builds no spec.
    pub fn ledger(&self) -> Result<Ledger> {
        self.build.as_ref().map_or_else(|| Ok(Ledger::default()), SpecBuild::ledger)
    }

    /// Calls `classify` with the classifier of this run's changes.
    pub fn classify<T>(&self, classify: impl FnOnce(Classifier<'_>) -> Result<T>) -> Result<T> {
        match &self.build {
            Some(build) => build.classify(classify),
            None => classify(Classifier { repo: self.repo(), config: &self.config, spec: None }),
        }
    }

    pub(crate) fn change_set_of(&self, span: &Span) -> Result<ChangeSet> {
        self.classify(|classifier| classifier.change_set(span))
    }

    /// Saves which snapshot and commit hold the run's work, for `cancel`, which may have no readable journal to go by.
    pub(crate) fn save_position(
        &self,
        tree: &ObjectId,
        head: Option<&ObjectId>,
        is_between_steps: bool,
    ) -> Result<()> {
        if self.worktrees.is_scratch() || !self.log.is_durable() {
            return Ok(());
        }
        runs::set_position(self.repo(), self.log.run(), tree, head, is_between_steps)
    }
}
