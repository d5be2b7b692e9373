//! Starts and resumes the runs of one command, under one budget.

use std::sync::Arc;

use super::launch::{HopRun, Job, Launch, SideRun, SideRunKind};
use super::options::{FlowOptions, Mode};
use crate::base::Result;
use crate::conductor::{Plan, RunReport, Watcher, saved_setting};
use crate::config::{Config, Variables};
use crate::effects::{SpecContext, Spending, Spent, Ui};
use crate::journal::{Journal, RunId};
use crate::repo::{ObjectId, Repo};
use crate::store::{BuildState, SpecId};

#[derive(Clone)]
pub struct Runner {
    repo: Repo,
    config: Arc<Config>,
    options: FlowOptions,
    spending: Arc<Spending>,
    watcher: Watcher,
}

impl Runner {
    pub fn new(repo: &Repo, options: FlowOptions, spent: Spent, watcher: Watcher) -> Result<Self> {
        let config = Arc::new(Config::load(repo, options.config_ref.as_deref())?);
        let spending = Arc::new(Spending::new(options.budget.or(config.budget), spent));
        let watcher = for_mode(watcher, &options.mode);
        Ok(Self { repo: repo.clone(), config, options, spending, watcher })
    }

    pub fn watched_by(&self, watcher: Watcher) -> Self {
        Self { watcher: for_mode(watcher, &self.options.mode), ..self.clone() }
    }

    /// The same runner in the user's checkout, where this one was started in a spec's worktree.
    pub fn in_users_checkout(&self) -> Result<Self> {
        let repo = BuildState::users_checkout(&self.repo)?;
        if repo.root == self.repo.root {
            return Ok(self.clone());
        }
        let config = Arc::new(Config::load(&repo, self.options.config_ref.as_deref())?);
        Ok(Self { repo, config, ..self.clone() })
    }

    pub fn repo(&self) -> &Repo {
        &self.repo
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn options(&self) -> &FlowOptions {
        &self.options
    }

    pub fn spending(&self) -> &Spending {
        &self.spending
    }

    pub fn ui(&self) -> &Ui {
        &self.watcher.ui
    }

    /// Notes a row of the route table that an attended `flow` takes.
    pub fn take_row(&mut self, name: &str) {
        if let Mode::Attended { rows } = &mut self.options.mode {
            rows.push(name.into());
        }
    }

    pub fn start_hop(&self, hop: HopRun, variables: Variables, context: SpecContext) -> Result<RunReport> {
        self.start(Job::Hop(hop.into()), variables, None, Some(context))
    }

    /// Runs a route on no spec's branch. `subject` is the spec that its stages see as the run's own, and `at` is
    /// the commit that it looks at in place of the checkout.
    pub fn start_side_run(
        &self,
        route: &str,
        kind: SideRunKind,
        subject: Option<SpecId>,
        at: Option<ObjectId>,
        variables: Variables,
    ) -> Result<RunReport> {
        let options = self.options.clone();
        let side_run = SideRun { route: route.into(), kind, options, subject: subject.clone(), at };
        self.start(Job::SideRun(side_run.into()), variables, subject, None)
    }

    /// Goes on with a run, under the config and in the checkout that it began with.
    pub fn resume(&self, run: &RunId, context: Option<SpecContext>) -> Result<(Launch, RunReport)> {
        let journal = Journal::open(&self.repo, run)?;
        let launch = Launch::of(&journal.header)?;
        let (checkout, config) = saved_setting(&self.repo, &journal)?;
        let plan = Plan::new(&checkout, config, launch.request_with(context, Some(self.spending.clone()))?)?;
        Ok((launch, plan.carry_on(journal, self.watcher.clone())))
    }

    fn start(
        &self,
        job: Job,
        own: Variables,
        about: Option<SpecId>,
        context: Option<SpecContext>,
    ) -> Result<RunReport> {
        let FlowOptions { mut variables, backend, channel, .. } = self.options.clone();
        variables.0.extend(own.0);
        let launch = Launch { job, variables, backend, channel, about };
        let request = launch.request_with(context, Some(self.spending.clone()))?;
        Ok(launch.start(Plan::new(&self.repo, self.config.clone(), request)?, self.watcher.clone()))
    }
}

/// An unattended command waits for nobody, even at a terminal.
fn for_mode(mut watcher: Watcher, mode: &Mode) -> Watcher {
    if matches!(mode, Mode::Auto { .. } | Mode::Land { .. }) {
        watcher.ui.ask = None;
    }
    watcher
}
