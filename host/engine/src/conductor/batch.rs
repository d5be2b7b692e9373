//! Runs several stages side by side, and a `per-file` stage as many instances.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use super::clean_files::{CleanFiles, WORTH_KEEPING};
use super::settle::NO_FILES;
use super::{Loaded, Run, StepReport, Watcher, Writes, pool};
use crate::base::text::count;
use crate::base::{Error, Result, interrupt};
use crate::config::Stage;
use crate::policy::{Denial, Grant, Meter, Name, Refusal, Right};
use crate::repo::{Listing, RepoPath};
use crate::sandbox::{Call, Fault, Finding, Holdings, Input, Live, Outcome, Severity, Status, Transcript};
use crate::view::{self, Change, SharedReads, Source, Tree, View, ViewError};

/// Enough files to be worth a fresh instance, and few enough to keep every core busy to the end.
const BATCH_FILES: std::ops::RangeInclusive<usize> = 16..=128;
/// Stages that are not split get a thread each, as they may be sleeping, up to this many.
const MOST_SIDE_BY_SIDE: usize = 8;
/// How often an instance starts, if files keep vanishing under it.
const MOST_ATTEMPTS: usize = 20;

/// One stage's run.
pub(super) struct Task {
    pub step: Name,
    pub loaded: Arc<Loaded>,
    pub meter: Arc<Meter>,
    pub transcript: Arc<Transcript>,
    pub files: Listing,
    /// How many more were in scope, and are known to be clean.
    pub passed_over: usize,
    input: Input,
    started: Once,
    files_done: AtomicUsize,
    /// One instance ended in error, so the rest need not start.
    is_lost: AtomicBool,
}

/// What one instance came to.
pub(super) struct Part {
    pub outcome: Result<Outcome, Fault>,
    pub denials: Vec<Error>,
    pub changes: Vec<Change>,
    pub elapsed: Duration,
    pub seen: Vec<RepoPath>,
    /// The files that it was to be given, and that had vanished.
    pub vanished: Vec<RepoPath>,
    /// The capabilities that it called on.
    pub used: Grant,
}

impl Run {
    /// Takes each step's name and stage. No two of them may land changes.
    pub(super) fn run_stages(&mut self, steps: &[(&Name, &Name)]) -> Result<Vec<Outcome>> {
        self.steps_taken += steps.len();
        if let Source::Stored { head, .. } = &self.tree.source {
            self.variables.set("head", head.as_ref().map(ToString::to_string));
        }
        self.once(&steps, |run| {
            let was_journaled = {
                let effects = run.effects();
                effects.journal.has_done(effects.next_key())
            };
            let has_effects =
                was_journaled || steps.iter().any(|(_, stage)| run.stages[*stage].stage.has_effects());
            if !has_effects && let Some(reports) = run.run_together(steps)? {
                return Ok(reports);
            }
            let one_by_one =
                steps.iter().map(|&(step, stage)| match run.stages[stage].stage.program.is_per_file() {
                    true => Ok(run.run_together(&[(step, stage)])?.unwrap_or_default()),
                    false => Ok(vec![run.run_durably(step, stage)?]),
                });
            Ok(one_by_one.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// `None` if one of them turns out to ask the person. Until then it has done nothing, so it can start again.
    fn run_together(&mut self, steps: &[(&Name, &Name)]) -> Result<Option<Vec<StepReport>>> {
        let mut tasks: Vec<_> = steps
            .iter()
            .map(|(step, stage)| Task::new(step, self.stages[*stage].clone(), &self.watcher))
            .collect();
        tasks.iter_mut().try_for_each(|task| self.prepare(task, &self.tree))?;
        let caches: Vec<_> = tasks.iter_mut().map(|task| self.pass_over_clean_files(task)).collect();
        // A job is an unsplit stage, or the same batch for each of the others, so that its files are read once.
        let (mut jobs, mut batches): (Vec<Vec<_>>, Vec<Vec<_>>) = Default::default();
        for (index, task) in tasks.iter().enumerate() {
            if !task.stage().program.is_per_file() {
                jobs.push(vec![(index, task.files.clone())]);
                continue;
            }
            let own = task.split();
            batches.resize_with(batches.len().max(own.len()), Vec::new);
            batches.iter_mut().zip(own).for_each(|(batch, files)| batch.push((index, files)));
        }
        let unsplit = jobs.len();
        jobs.extend(batches);
        let threads = if jobs.len() > 1 { pool::cores().max(unsplit.min(MOST_SIDE_BY_SIDE)) } else { 1 };
        let work = |job: Vec<(usize, Listing)>| {
            let reads = (job.len() > 1).then(|| Arc::new(SharedReads::with_room_for(&job[0].1)));
            job.into_iter()
                .map(|(index, files)| (index, self.instance(&tasks[index], files, reads.clone())))
                .collect::<Vec<_>>()
        };
        let mut parts: Vec<Vec<Part>> = tasks.iter().map(|_| Vec::new()).collect();
        pool::map(jobs, threads, work)
            .into_iter()
            .flatten()
            .for_each(|(index, part)| parts[index].extend(part));
        interrupt::check()?;
        if parts.iter().flatten().any(|part| matches!(part.outcome, Err(Fault::NeedsJournal))) {
            return Ok(None);
        }
        let tree = self.tree.clone();
        let settle = |((task, parts), cache): ((Task, Vec<Part>), Option<CleanFiles>)| {
            let checked = task.files.clone();
            let unsure =
                parts.iter().flat_map(|part| part.seen.iter().chain(&part.vanished)).cloned().collect();
            let cache = cache.filter(|_| parts.iter().all(Part::is_plain_pass));
            let report = self.settle(task, parts, None)?;
            cache.into_iter().for_each(|cache| cache.update(&tree, &checked, &unsure, &report));
            Ok(report)
        };
        tasks.into_iter().zip(parts).zip(caches).map(settle).collect::<Result<_>>().map(Some)
    }

    fn pass_over_clean_files(&self, task: &mut Task) -> Option<CleanFiles> {
        let is_wanted =
            self.reuses_results && self.tree.source == Source::Checkout && task.files.len() >= WORTH_KEEPING;
        let mut cache = (is_wanted && task.stage().program.is_per_file())
            .then(|| CleanFiles::open(&self.tree, task.stage(), &task.input))?;
        let rest = cache.rest_of(&task.files);
        (task.passed_over, task.files) = (task.files.len() - rest.len(), rest);
        Some(cache)
    }

    /// Fills in the task's input and files.
    pub(super) fn prepare(&self, task: &mut Task, tree: &Tree) -> Result<()> {
        let stage = task.loaded.stage.clone();
        let (config, variables) = stage.given(&self.variables)?;
        let fix = self.writes != Writes::Findings;
        task.input = Input {
            config: config.to_string(),
            variables: variables.to_string(),
            fix,
            spec: self.spec.clone().or(self.effects().about.clone()).map(String::from),
            ..Input::default()
        };
        let warn =
            |rule, message| task.transcript.add_finding(Finding::new(Severity::Warning, rule, message));
        if stage.access.holds(Right::Read) {
            task.files = stage.access.readable(tree.scoped()?);
            if !stage.program.is_per_file() {
                task.input.head = tree.head()?.map(ToString::to_string);
                task.input.base = tree.base()?.map(ToString::to_string);
            }
            if let withheld @ 1.. = stage.access.withheld_secrets(tree.scoped()?) {
                let files = count(withheld, "likely secret file");
                warn(
                    "secrets-withheld",
                    format!(
                        "it did not see {files}: it asks for `@secrets`, which its `read` grant leaves out"
                    ),
                );
            }
        } else if let Some(error) = missing_read_grant(&stage).filter(|_| !stage.has_effects()) {
            if stage.program.is_per_file() {
                return Err(error);
            }
            warn(
                "no-read-grant",
                format!(
                    "it asks to read files and was granted none, so it saw none; {}",
                    error.hints.join("; ")
                ),
            );
        }
        Ok(())
    }

    pub(super) fn call(
        &self,
        task: &Task,
        holdings: Holdings,
        files: &Listing,
    ) -> (Holdings, Result<Outcome, Fault>) {
        self.call_with(task, task.transcript.clone(), holdings, files)
    }

    fn call_with(
        &self,
        task: &Task,
        transcript: Arc<Transcript>,
        holdings: Holdings,
        files: &Listing,
    ) -> (Holdings, Result<Outcome, Fault>) {
        task.started.call_once(|| (self.watcher.live)(&task.step, Live::Started));
        let Loaded { stage, compiled } = &*task.loaded;
        let files = files.iter().map(|entry| entry.path.clone()).collect();
        compiled.run(Call {
            stage,
            holdings,
            meter: task.meter.clone(),
            transcript,
            input: &task.input,
            files,
        })
    }

    fn instance(&self, task: &Task, files: Listing, reads: Option<Arc<SharedReads>>) -> Option<Part> {
        if task.is_lost.load(Ordering::Relaxed) {
            return None;
        }
        let stage = task.stage();
        let (tree, access, meter) = (self.tree.clone(), stage.access.clone(), task.meter.clone());
        let is_per_file = stage.program.is_per_file();
        let view = if is_per_file {
            Ok(View::batch(tree, files.clone(), task.files.clone(), access, meter).sharing(reads))
        } else {
            View::whole(tree, access, meter)
        };
        let part = view
            .and_then(|view| self.until_none_vanishes(task, view, &files))
            .unwrap_or_else(|error| Part::new(Err(Fault::Other(error)), task));
        task.is_lost.fetch_or(part.outcome.is_err() || !part.denials.is_empty(), Ordering::Relaxed);
        if is_per_file {
            let done = files.len() + task.files_done.fetch_add(files.len(), Ordering::Relaxed);
            task.transcript.progress(&format!("{done}/{} files", task.files.len()));
        }
        Some(part)
    }

    /// Editors and builds remove files at any time. So that no stage has to expect that, one that missed a
    /// file starts again without it.
    fn until_none_vanishes(&self, task: &Task, mut view: View, listed: &Listing) -> Result<Part> {
        let mut files = listed.clone();
        let mut attempts = 1;
        loop {
            let draft = Arc::new(task.transcript.draft());
            let (mut part, used) = self.attempt_instance(task, draft.clone(), view, &files);
            if used.vanished().is_empty() || !part.denials.is_empty() || attempts == MOST_ATTEMPTS {
                task.transcript.append(&draft);
                if files.len() < listed.len() {
                    let gone = listed.iter().filter(|entry| files.find(&entry.path).is_none());
                    part.vanished = gone.map(|entry| entry.path.clone()).collect();
                }
                return Ok(part);
            }
            attempts += 1;
            view = used.refreshed()?;
            files = files.filtered(|entry| view.find(&entry.path).is_some());
            if files.is_empty() && task.stage().program.is_per_file() {
                let vanished = listed.iter().map(|entry| entry.path.clone()).collect();
                return Ok(Part { vanished, ..Part::new(Ok(Outcome::new(Status::Skipped, NO_FILES)), task) });
            }
        }
    }

    fn attempt_instance(
        &self,
        task: &Task,
        transcript: Arc<Transcript>,
        view: View,
        files: &Listing,
    ) -> (Part, View) {
        let stage = task.stage();
        let (Holdings { mut view, denial, .. }, outcome) =
            self.call_with(task, transcript, Holdings { view, session: None, denial: None }, files);
        let mut part = Part { seen: view.take_seen(), ..Part::new(outcome, task) };
        if part.passed() && view.denials().is_empty() && denial.is_none() {
            part.take_changes(view.take_changes());
        }
        part.denials.extend(
            view.denials()
                .iter()
                .map(|denial| denial.to_error(&stage.name, &stage.access, stage.origin))
                .chain(denial),
        );
        (part, view)
    }
}

impl Part {
    pub fn new(outcome: Result<Outcome, Fault>, task: &Task) -> Self {
        Self {
            outcome,
            denials: Vec::new(),
            changes: Vec::new(),
            elapsed: task.meter.elapsed(),
            seen: Vec::new(),
            vanished: Vec::new(),
            used: Grant::default(),
        }
    }

    pub fn passed(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|outcome| outcome.status == Status::Pass)
    }

    fn is_plain_pass(&self) -> bool {
        self.passed() && self.outcome.as_ref().is_ok_and(|outcome| outcome.reason.is_empty())
    }

    pub fn take_changes(&mut self, changes: view::Result<Vec<Change>>) {
        match changes {
            Ok(changes) => self.changes = changes,
            Err(ViewError::Breach(breach)) => self.outcome = Err(Fault::Breach(breach)),
            Err(ViewError::Failed(error)) => self.outcome = Err(Fault::Other(error)),
            // A denial, which the view has recorded.
            Err(_) => {}
        }
    }
}

impl Task {
    pub fn new(step: &Name, loaded: Arc<Loaded>, watcher: &Watcher) -> Self {
        let meter = Arc::new(Meter::new(loaded.stage.limits));
        let transcript = Arc::new(Transcript::new(step.clone(), meter.clone(), watcher.live.clone()));
        let (files, input, files_done, is_lost, passed_over) = Default::default();
        Self {
            step: step.clone(),
            loaded,
            meter,
            transcript,
            files,
            input,
            started: Once::new(),
            files_done,
            is_lost,
            passed_over,
        }
    }

    pub fn stage(&self) -> &Stage {
        &self.loaded.stage
    }

    fn split(&self) -> Vec<Listing> {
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
