//! Runs several stages side by side, and a `per-file` stage as many instances.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use super::{Loaded, Run, StepReport, Writes, pool};
use crate::base::{Error, Result, interrupt};
use crate::config::{Stage, Variables};
use crate::policy::{Denial, Meter, Name, Refusal, Right};
use crate::sandbox::{Call, Fault, Finding, Input, Live, Outcome, Severity, Status, Transcript};
use crate::view::{Change, Listing, View, ViewError};

/// Enough files to be worth a fresh instance, and few enough to keep every core busy to the end.
const BATCH_FILES: std::ops::RangeInclusive<usize> = 16..=512;
/// Stages that are not split get a thread each, as they may be sleeping, up to this many.
const MOST_SIDE_BY_SIDE: usize = 8;

/// One stage's run.
pub(super) struct Task {
    pub step: Name,
    pub loaded: Arc<Loaded>,
    pub meter: Arc<Meter>,
    pub transcript: Arc<Transcript>,
    pub files: Listing,
    input: Input,
    started: Once,
    files_done: AtomicUsize,
    /// One instance ended in error, so the rest need not start.
    is_lost: AtomicBool,
}

/// What one instance came to.
pub(super) struct Part {
    pub outcome: Result<Outcome, Fault>,
    pub denials: Vec<Denial>,
    pub changes: Vec<Change>,
    pub elapsed: Duration,
}

impl Run {
    /// Takes each step's name and stage. No two of them may land changes.
    pub(super) fn run_stages(&mut self, steps: &[(&Name, &Name)]) -> Result<Vec<StepReport>> {
        let tasks: Vec<Task> =
            steps.iter().map(|(step, stage)| self.task(step, stage)).collect::<Result<_>>()?;
        let mut jobs: Vec<_> = tasks
            .iter()
            .enumerate()
            .flat_map(|(index, task)| {
                task.split().into_iter().enumerate().map(move |(order, files)| (order, index, files))
            })
            .collect();
        // Stages take turns, so that they read the same files at about the same time.
        jobs.sort_by_key(|&(order, index, _)| (order, index));
        let unsplit = tasks.iter().filter(|task| !task.stage().program.is_per_file()).count();
        let threads = if jobs.len() > 1 { pool::cores().max(unsplit.min(MOST_SIDE_BY_SIDE)) } else { 1 };

        let mut parts: Vec<Vec<Part>> = tasks.iter().map(|_| Vec::new()).collect();
        for (index, part) in
            pool::map(jobs, threads, |(_, index, files)| (index, self.instance(&tasks[index], files)))
        {
            parts[index].extend(part);
        }
        interrupt::check()?;
        tasks.into_iter().zip(parts).map(|(task, parts)| self.settle(task, parts)).collect()
    }

    fn task(&self, step: &Name, stage: &Name) -> Result<Task> {
        let loaded = self.stages[stage].clone();
        let stage = &loaded.stage;
        let meter = Arc::new(Meter::new(stage.limits));
        let transcript = Arc::new(Transcript::new(step.clone(), meter.clone(), self.watcher.live.clone()));
        let mut variables = Variables::default();
        for path in &stage.context {
            let value = self
                .variables
                .get(path)
                .map_err(|error| error.about(format!("in the `context` of stage `{}`", stage.name)))?;
            variables.set(path.as_str(), value.clone());
        }
        let mut input = Input {
            config: serde_json::Value::from(stage.config.clone()).to_string(),
            variables: serde_json::Value::from(variables.0).to_string(),
            fix: self.writes != Writes::Findings,
            ..Input::default()
        };

        let mut files = Listing::default();
        if stage.access.holds(Right::Read) {
            files = self.tree.scoped()?.readable(&stage.access);
            if !stage.program.is_per_file() {
                input.head = self.tree.head()?.map(ToString::to_string);
                input.base = self.tree.base()?.map(ToString::to_string);
            }
        } else if let Some(error) = missing_read_grant(stage) {
            if stage.program.is_per_file() {
                return Err(error);
            }
            let message = format!(
                "it asks to read files and was granted none, so it saw none; {}",
                error.hints.join("; ")
            );
            transcript.add_finding(Finding::new(Severity::Warning, "no-read-grant", message));
        }
        let (files_done, is_lost) = Default::default();
        Ok(Task {
            step: step.clone(),
            loaded,
            meter,
            transcript,
            files,
            input,
            started: Once::new(),
            files_done,
            is_lost,
        })
    }

    fn instance(&self, task: &Task, files: Listing) -> Option<Part> {
        if task.is_lost.load(Ordering::Relaxed) {
            return None;
        }
        task.started.call_once(|| (self.watcher.live)(&task.step, Live::Started));
        let Loaded { stage, compiled } = &*task.loaded;
        let (tree, access, meter) = (self.tree.clone(), stage.access.clone(), task.meter.clone());
        let is_per_file = stage.program.is_per_file();
        let view = if is_per_file {
            Ok(View::batch(tree, files.clone(), access, meter))
        } else {
            View::whole(tree, access, meter)
        };
        let mut part = Part {
            outcome: Ok(Outcome::new(Status::Skipped, "")),
            denials: vec![],
            changes: vec![],
            elapsed: Duration::ZERO,
        };
        match view {
            Err(error) => part.outcome = Err(Fault::Other(error)),
            Ok(view) => {
                let paths = files.iter().map(|entry| entry.path.clone()).collect();
                let (meter, transcript) = (task.meter.clone(), task.transcript.clone());
                let (mut view, outcome) =
                    compiled.run(Call { stage, view, meter, transcript, input: &task.input, files: paths });
                part.outcome = outcome;
                if part.outcome.as_ref().is_ok_and(|outcome| outcome.status == Status::Pass)
                    && view.denials().is_empty()
                {
                    match view.take_changes() {
                        Ok(changes) => part.changes = changes,
                        Err(ViewError::Breach(breach)) => part.outcome = Err(Fault::Breach(breach)),
                        Err(ViewError::Failed(error)) => part.outcome = Err(Fault::Other(error)),
                        // A denial, which the view has recorded.
                        Err(_) => {}
                    }
                }
                part.denials = view.denials().to_vec();
            }
        }
        task.is_lost.fetch_or(part.outcome.is_err() || !part.denials.is_empty(), Ordering::Relaxed);
        if is_per_file {
            let done = files.len() + task.files_done.fetch_add(files.len(), Ordering::Relaxed);
            task.transcript.progress(&format!("{done}/{} files", task.files.len()));
        }
        part.elapsed = task.meter.elapsed();
        Some(part)
    }
}

impl Task {
    pub fn stage(&self) -> &Stage {
        &self.loaded.stage
    }

    fn split(&self) -> Vec<Listing> {
        if !self.stage().program.is_per_file() {
            return vec![self.files.clone()];
        }
        let least = *BATCH_FILES.start();
        let even = if self.files.len() <= least { least } else { self.files.len() / (pool::cores() * 8) };
        self.files.chunks(even.clamp(least, *BATCH_FILES.end())).map(Listing::from).collect()
    }
}

/// A stage that was meant to read and can't would pass on a tree that it never saw.
fn missing_read_grant(stage: &Stage) -> Option<Error> {
    let requested = &stage.access.requested.as_ref().filter(|requested| !requested.read.is_empty())?.read;
    let error = Denial::new(Right::Read, "./", Refusal::NotGranted).to_error(
        &stage.name,
        &stage.access,
        stage.origin,
    );
    Some(error.detail(format!("its manifest requests: read = {requested}")))
}
