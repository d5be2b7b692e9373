//! Runs a stage that has effects: on a pinned snapshot, through the journal.

use std::sync::Arc;

use super::batch::{Part, Task};
use super::{Run, StepReport};
use crate::base::{Error, Result, interrupt};
use crate::config::Saved;
use crate::effects::{self, OpenReview, Session};
use crate::policy::{Breach, Limit, Name};
use crate::sandbox::{Fault, Holdings, Status};
use crate::view::{Tree, View};

impl Run {
    /// From here on the run can be resumed, with the stage bytes that it has now.
    pub(super) fn make_durable(&self) -> Result<()> {
        if self.is_dry {
            return Err(Error::input(
                "`--explain` writes nothing, and a step of the route `route` has effects",
            )
            .hint("give that step `when = \"not explain\"`"));
        }
        let mut effects = self.effects();
        if !effects.journal.is_durable() {
            self.stages
                .values()
                .try_for_each(|loaded| Saved::keep(&self.tree.repo, &loaded.stage.program))?;
        }
        effects.journal.make_durable()
    }

    pub(super) fn run_durably(&mut self, step: &Name, stage: &Name) -> Result<StepReport> {
        self.make_durable()?;
        let mut task = Task::new(step, self.stages[stage].clone(), &self.watcher);
        let stage = task.loaded.stage.clone();
        let (mut session, start) = Session::begin(
            self.effects.clone(),
            stage.clone(),
            step.clone(),
            task.meter.clone(),
            &self.tree,
        )?;
        session.on_a_branch = self.branch.is_some();
        task.transcript.mute_during_replay(session.time.clone());
        self.prepare(&mut task, &start)?;

        let mut view = View::whole(start.clone(), stage.access.clone(), task.meter.clone())?;
        if let Some(files) = self.effects().review.as_ref().map(OpenReview::files).transpose()? {
            task.files = task.files.filtered(|entry| files.find(&entry.path).is_some());
            view = view.showing(files);
        }
        let (Holdings { mut view, session, .. }, outcome) =
            self.call(&task, Holdings { view, session: Some(session), denial: None }, &task.files);
        interrupt::check()?;
        let session = session.expect("the sandbox gives back what it was given");
        if let Err(Fault::Stop(error)) = outcome {
            return Err(error);
        }

        let mut part = Part { seen: view.take_seen(), used: session.used, ..Part::new(outcome, &task) };
        if part.passed() && session.denials.is_empty() {
            let changes = Session::flush(&mut view, &stage).and_then(|end| {
                // Only the stage's own writes have been counted so far.
                let changed = start.snapshot()?.files.differences(&end.snapshot()?.files).len() as u64;
                if changed > stage.limits.get(Limit::Files) {
                    return Err(Breach(Limit::Files).into());
                }
                start.changes_to(end.snapshot()?, &task.meter)
            });
            part.take_changes(changes);
        }
        part.denials.extend(
            view.denials().iter().map(|denial| denial.to_error(&stage.name, &stage.access, stage.origin)),
        );
        part.denials.extend(session.denials);
        let mut report = self.settle(task, vec![part], Some(view.tree().clone()))?;
        (report.kept, report.backends, report.usage, report.drafted) =
            (session.kept, session.backends, session.usage, session.drafted);
        if !report.landed {
            report.kept.extend(self.keep_attempt(&start, view.tree(), &report)?);
        }
        Ok(report)
    }

    /// What agents and commands did can't just be made again, as a stage's own writes can.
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
