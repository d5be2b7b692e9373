//! Runs a stage that has effects: on a pinned snapshot, through the journal.

use std::sync::Arc;

use super::{Run, StepReport};
use crate::base::{Error, Result, interrupt};
use crate::config::Saved;
use crate::effects::{self, OpenReview, Session};
use crate::policy::Name;
use crate::sandbox::{Fault, Status};
use crate::view::Tree;

impl Run {
    /// Writes the journal and a copy of each stage's bytes to disk, so that the run can be resumed with those stages.
    pub(super) fn make_durable(&self) -> Result<()> {
        if self.is_dry {
            return Err(Error::input(
                "`--explain` writes nothing, and a step of the route `route` has effects",
            )
            .hint("give that step `when = \"not explain\"`"));
        }
        let mut effects = self.effects();
        if !effects.journal.is_durable() {
            for loaded in self.stages.values() {
                Saved::keep(&self.tree.repo, &loaded.stage.program)?;
            }
        }
        effects.journal.make_durable()
    }

    pub(super) fn run_durably(&mut self, step: &Name, stage: &Name) -> Result<StepReport> {
        self.make_durable()?;
        let mut invocation = self.new_invocation(step, stage);
        let (mut session, start) = Session::begin(
            self.effects.clone(),
            self.stages[stage].stage.clone(),
            step.clone(),
            invocation.meter().clone(),
            &self.tree,
        )?;
        session.on_a_branch = self.branch.is_some();
        self.prepare(&mut invocation, stage, &start)?;

        let mut view = invocation.view_of(&start)?;
        if let Some(files) = self.effects().review.as_ref().map(OpenReview::files).transpose()? {
            invocation.files = invocation.files.filtered(|entry| files.find(&entry.path).is_some());
            view = view.showing(files);
        }
        let (result, end, session) = invocation.run_with(view, session);
        interrupt::check()?;
        if let Err(Fault::Stop(error)) = result.outcome {
            return Err(error);
        }

        let mut report = self.settle(step, invocation, vec![result], Some(end.clone()))?;
        report.kept = session.kept;
        report.backends = session.backends;
        report.usage = session.usage;
        report.drafted = session.drafted;
        if !report.landed {
            report.kept.extend(self.keep_attempt(&start, &end, &report)?);
        }
        Ok(report)
    }

    /// Keeps a tree that was not applied under a git ref, and gives the ref. The work of agents and commands can't be
    /// made again for free, as a stage's own writes can.
    fn keep_attempt(&self, start: &Tree, end: &Arc<Tree>, report: &StepReport) -> Result<Option<String>> {
        if end.id()? == start.id()? {
            return Ok(None);
        }
        let why = match report.status {
            Status::Pass => format!("Stage {} made it in a run that writes nothing.", report.stage),
            status => format!("Stage {} ended as {}: {}", report.stage, status.as_str(), report.reason),
        };
        effects::keep(
            &self.tree.snapshots,
            &self.effects().journal.header.id,
            start.head()?,
            end.snapshot()?,
            &why,
        )
        .map(Some)
    }
}
