//! What the steps of one run share: its stages, its workspace, and the reports of the steps so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::step_key::StepKey;
use super::workspace::Workspace;
use super::{StepReport, Writes};
use crate::base::{Error, Result};
use crate::config::{Config, Saved, Stage};
use crate::effects::{Effects, Ui};
use crate::policy::Name;
use crate::sandbox::{Listener, LoadedStage, Outcome};
use crate::view::{Source, Tree};

/// The callbacks that hear about a run as it goes.
#[derive(Clone)]
pub struct Watcher {
    pub live: Listener,
    pub finished: Arc<dyn Fn(&StepReport) + Send + Sync>,
    pub ui: Ui,
}

impl Watcher {
    /// The same watcher, except that it shows no finished step.
    pub fn quiet(self) -> Self {
        Self { finished: Arc::new(|_| ()), ..self }
    }
}

/// A stage of the config, with its compiled code.
pub(super) struct ReadyStage {
    pub stage: Arc<Stage>,
    pub compiled: LoadedStage,
}

/// What the request's target says about how steps are taken.
#[derive(Default)]
pub(super) struct RunOptions {
    /// A proof runs its command even if the tree has a receipt for it.
    pub reruns_proofs: bool,
    /// Stages may pass over files that they have found clean before.
    pub reuses_results: bool,
    /// The steps, stages and commands that `--skip` names.
    pub skipped: BTreeSet<Name>,
    /// The user's `SKIP`, for prek or pre-commit. Only `check` heeds it, so that it never weakens a build's evidence.
    pub skipped_hooks: Option<String>,
    /// prek or pre-commit has started this check.
    pub is_a_hook: bool,
    /// See [`super::SpecBranch::is_behind`].
    pub is_behind: bool,
    /// See [`super::SpecBranch::shares_progress`].
    pub shares_progress: bool,
    /// The route's name, in a run that may leave no trace.
    pub dry_route: Option<String>,
}

pub(super) struct Run {
    stages: BTreeMap<Name, ReadyStage>,
    options: RunOptions,
    watcher: Watcher,
    workspace: Workspace,
    reports: Vec<StepReport>,
    steps_taken: usize,
}

impl Run {
    pub fn new(
        stages: BTreeMap<Name, ReadyStage>,
        options: RunOptions,
        watcher: Watcher,
        workspace: Workspace,
    ) -> Self {
        Self { stages, options, watcher, workspace, reports: Vec::new(), steps_taken: 0 }
    }

    /// The stage `name`, which has to be one that the plan has loaded.
    pub fn stage(&self, name: &Name) -> &ReadyStage {
        &self.stages[name]
    }

    pub fn options(&self) -> &RunOptions {
        &self.options
    }

    pub fn listener(&self) -> Listener {
        self.watcher.live.clone()
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub fn workspace_mut(&mut self) -> &mut Workspace {
        &mut self.workspace
    }

    pub fn tree(&self) -> &Arc<Tree> {
        self.workspace.tree()
    }

    pub fn effects(&self) -> &Effects {
        self.workspace.effects()
    }

    pub fn config(&self) -> &Arc<Config> {
        self.effects().config()
    }

    pub fn reports(&self) -> &[StepReport] {
        &self.reports
    }

    pub fn reports_mut(&mut self) -> &mut [StepReport] {
        &mut self.reports
    }

    pub fn into_reports(self) -> Vec<StepReport> {
        self.reports
    }

    /// Adds `steps` to the number of steps that the run has taken, and gives the new number.
    pub fn count_steps(&mut self, steps: usize) -> usize {
        self.steps_taken += steps;
        self.steps_taken
    }

    /// Writes the journal and a copy of each stage's bytes to disk, so that the run can be resumed with those stages.
    pub fn make_durable(&self) -> Result<()> {
        if let Some(route) = &self.options.dry_route {
            return Err(Error::input(format!(
                "`--explain` writes nothing, and a step of the route `{route}` has effects"
            ))
            .hint("give that step `when = \"not explain\"`"));
        }
        let log = self.effects().log();
        if !log.is_durable() {
            for ready in self.stages.values() {
                Saved::keep(self.effects().repo(), &ready.stage.program)?;
            }
        }
        log.make_durable()
    }

    /// Takes one step by calling `take`, unless the journal has the step's report. Either way, the workspace is then
    /// as the step left it.
    pub fn once(
        &mut self,
        key: StepKey<'_>,
        take: impl FnOnce(&mut Self) -> Result<StepReport>,
    ) -> Result<Outcome> {
        Ok(self.once_for_group(key, |run| Ok(vec![take(run)?]))?.remove(0))
    }

    /// As [`Self::once`], for steps that run side by side and are journaled as one.
    pub fn once_for_group(
        &mut self,
        key: StepKey<'_>,
        take: impl FnOnce(&mut Self) -> Result<Vec<StepReport>>,
    ) -> Result<Vec<Outcome>> {
        let log = self.effects().log().clone();
        let position = log.begin_step();
        let recorded =
            log.recorded(position, |digest, reports: &Vec<StepReport>| key.matches(digest, reports))?;
        let is_replayed = recorded.is_some();
        let reports = match recorded {
            Some(reports) => {
                self.restore_tree(&reports)?;
                reports
            }
            None => {
                let mut reports = take(self)?;
                self.note_tree(&mut reports)?;
                log.record(position, "step", key.digest(), &reports)?;
                reports
            }
        };

        let mut outcomes = Vec::new();
        for mut report in reports {
            report.kind = key.kind();
            self.workspace.note_author(&report);
            // A step that fails a check is shown again in a replay, so that it is on the screen with the verdict.
            if !is_replayed || (self.workspace.writes() == Writes::Findings && !report.status.is_ok()) {
                (self.watcher.finished)(&report);
            }
            outcomes.push(report.outcome());
            self.reports.push(report);
        }
        Ok(outcomes)
    }

    /// Puts the run's snapshot and commit in the last of a step's reports, for a replay to go on from.
    fn note_tree(&self, reports: &mut [StepReport]) -> Result<()> {
        let (Source::Stored { id, head }, Some(last)) = (&self.tree().source, reports.last_mut()) else {
            return Ok(());
        };
        last.tree = Some(id.clone());
        last.head.clone_from(head);
        // A spec's commit is safe from `git gc`, since the spec's branch holds it.
        let unheld = if self.effects().builds_a_spec() { None } else { head.as_ref() };
        self.effects().log().keep_from_gc(id, unheld)?;
        self.effects().save_position(id, head.as_ref(), true)
    }

    fn restore_tree(&mut self, reports: &[StepReport]) -> Result<()> {
        match reports.last() {
            Some(StepReport { tree: Some(id), head, .. }) if self.workspace.is_on_snapshots() => {
                self.workspace.move_to(id.clone(), head.clone())
            }
            _ => Ok(()),
        }
    }
}
