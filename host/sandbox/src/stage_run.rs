//! One run of one stage: its input and files, and the instances that work on them.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use stagekeep_tree::base::text::count;
use stagekeep_tree::base::{Error, Result};
use stagekeep_tree::policy::{Breach, Denial, Grant, Limit, Meter, Name, Refusal, Right};
use stagekeep_tree::repo::{Listing, RepoPath};
use stagekeep_tree::view::{self, Change, SharedReads, Source, Tree, View, ViewError};

use crate::guest::{EffectState, InstanceState};
use crate::instance::{self, Call, Commits};
use crate::{
    Capabilities, Fault, Finding, Listener, Live, LoadedStage, Severity, Stage, StageOutcome, Status,
    Transcript,
};

/// How many times an instance is started, if files keep vanishing while it runs.
const MAX_ATTEMPTS: usize = 20;
/// The reason that is given for a stage that was not started.
pub const NO_FILES: &str = "no files in scope";

/// What a stage is told, beside its arguments and its files. A plain WASI command sees none of it.
#[derive(Debug, Clone)]
pub struct Input {
    /// The stage's settings, as the text of a JSON object. The sandbox doesn't check them against the manifest.
    pub config: String,
    /// The variables that the stage may see, as the text of a JSON object.
    pub variables: String,
    /// Whether the stage is told that its writes will be applied. The sandbox itself never applies them.
    pub fix: bool,
    /// The id of the spec that the run is about.
    pub spec: Option<String>,
}

/// No settings, no variables and no spec, with `fix` set.
impl Default for Input {
    fn default() -> Self {
        Self { config: "{}".into(), variables: "{}".into(), fix: true, spec: None }
    }
}

/// One run of one stage. A `per-file` stage has many instances in a run, which share its limits and its transcript.
///
/// [`LoadedStage::run`] takes these steps, which a host can also take itself:
///
/// 1. [`new`](Self::new) and [`prepare`](Self::prepare);
/// 2. [`run_together`](crate::run_together), or [`run_with`](Self::run_with) for a stage that needs capabilities;
/// 3. [`combine`](Self::combine) and [`finish`](Self::finish).
///
/// The thread that does so needs a stack of [`THREAD_STACK`](crate::THREAD_STACK), and must not be running an async
/// task. To make the run cancellable, [enter](crate::CancelToken::enter) a token on that thread.
pub struct StageRun {
    loaded: LoadedStage,
    meter: Arc<Meter>,
    transcript: Arc<Transcript>,
    input: Input,
    commits: Commits,
    /// The files that the stage is asked to look at. A host may narrow the list after [`prepare`](Self::prepare).
    pub files: Listing,
    /// How many files the host took out of `files` because it knows that they would pass.
    pub known_clean: usize,
    started: Once,
    files_done: AtomicUsize,
    /// Set once an instance has ended in error, after which no other instance is started.
    has_failed: AtomicBool,
}

/// How one instance ended.
pub struct InstanceResult {
    /// What the instance returned, or why it returned nothing.
    pub outcome: Result<StageOutcome, Fault>,
    /// What the instance tried and was not allowed to do.
    pub denials: Vec<Error>,
    /// Whether one of the `denials` is of a write.
    pub was_denied_a_write: bool,
    /// The files that the instance changed. Empty unless it passed.
    pub changes: Vec<Change>,
    /// The time from the start of the stage's first instance to the end of this one.
    pub elapsed: Duration,
    /// The files that the instance opened. For a `per-file` stage, the files whose attributes or base size it asked for.
    pub seen: Vec<RepoPath>,
    /// The files that were listed for the instance, and had been removed by the time that it needed them.
    pub vanished: Vec<RepoPath>,
    /// The capabilities that the instance asked for.
    pub used: Grant,
}

impl StageRun {
    /// A run with no files yet. `listener` is told of the run's events under the name `label`.
    pub fn new(loaded: &LoadedStage, label: &Name, listener: Listener) -> Self {
        let meter = Arc::new(Meter::new(loaded.stage.limits));
        Self {
            loaded: loaded.clone(),
            transcript: Arc::new(Transcript::new(label.clone(), meter.clone(), listener)),
            meter,
            input: Input::default(),
            commits: Commits::default(),
            files: Listing::default(),
            known_clean: 0,
            started: Once::new(),
            files_done: AtomicUsize::new(0),
            has_failed: AtomicBool::new(false),
        }
    }

    /// The stage that is run.
    pub fn stage(&self) -> &Stage {
        &self.loaded.stage
    }

    /// The stage's running totals against its limits.
    pub fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    /// What the stage has reported so far. A host may add findings of its own.
    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    /// What [`prepare`](Self::prepare) was given.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Sets the input, and lists the files in `tree`'s scope that the stage may read. Adds a warning if the grant
    /// hides files that the stage's manifest asks for, so that the stage can't silently pass on files it never saw.
    pub fn prepare(&mut self, tree: &Tree, input: Input) -> Result<()> {
        self.input = input;
        let stage = self.loaded.stage.clone();
        if !stage.access.holds(Right::Read) {
            return self.warn_of_missing_read_grant();
        }
        self.files = stage.access.readable(tree.scoped()?);
        if !stage.program.is_per_file() {
            self.commits.head = tree.head()?.map(ToString::to_string);
            self.commits.base = tree.base()?.map(ToString::to_string);
        }
        let withheld = stage.access.withheld_secrets(tree.scoped()?);
        if withheld > 0 {
            let files = count(withheld, "likely secret file");
            self.warn(
                "secrets-withheld",
                format!("it did not see {files}: it asks for `@secrets`, which its `read` grant leaves out"),
            );
        }
        Ok(())
    }

    /// A view of all the files in `tree` that the stage may read, for [`run_with`](Self::run_with).
    pub fn view_of(&self, tree: &Arc<Tree>) -> Result<View> {
        View::whole(tree.clone(), self.stage().access.clone(), self.meter.clone())
    }

    /// Runs the stage as one instance that can call `capabilities`. Gives the instance's result, the tree that the
    /// instance ended on, and `capabilities` back.
    ///
    /// The instance is never started again, since its calls may have had effects. So if files may vanish from the
    /// checkout meanwhile, give it a view of a snapshot.
    pub fn run_with<C: Capabilities>(&self, view: View, capabilities: C) -> (InstanceResult, Arc<Tree>, C) {
        if let Some(clock) = capabilities.clock() {
            self.transcript.mute_during_replay(clock);
        }
        let start = view.tree().clone();
        let effects = EffectState { capabilities: Some(Box::new(capabilities)), ..EffectState::default() };
        let state = InstanceState { view, effects };
        let (result, state) = self.run_instance(state, self.transcript.clone(), &self.files, |view| {
            self.changes_since(&start, view)
        });
        let capabilities =
            state.effects.capabilities.and_then(|boxed| (boxed as Box<dyn Any>).downcast().ok());
        (result, state.view.tree().clone(), *capabilities.expect("an instance hands back what it was given"))
    }

    /// Runs one instance with no capabilities on `files`. `None` if another instance has already ended in error.
    pub(crate) fn run_batch(
        &self,
        tree: &Arc<Tree>,
        files: Listing,
        reads: Option<Arc<SharedReads>>,
    ) -> Option<InstanceResult> {
        if self.has_failed.load(Ordering::Relaxed) {
            return None;
        }
        let is_per_file = self.stage().program.is_per_file();
        let view = if is_per_file {
            let access = self.stage().access.clone();
            let view =
                View::batch(tree.clone(), files.clone(), self.files.clone(), access, self.meter.clone());
            Ok(view.sharing(reads))
        } else {
            self.view_of(tree)
        };
        let result = view
            .and_then(|view| self.run_until_no_file_vanishes(view, &files))
            .unwrap_or_else(|error| self.result_with(Err(Fault::Other(error))));
        self.has_failed.fetch_or(result.outcome.is_err() || !result.denials.is_empty(), Ordering::Relaxed);
        if is_per_file {
            let done = files.len() + self.files_done.fetch_add(files.len(), Ordering::Relaxed);
            self.transcript.announce(Live::Progress(&format!("{done}/{} files", self.files.len())));
        }
        Some(result)
    }

    /// Starts an instance again, without the file, if a listed file was gone when the instance needed it. Editors and
    /// builds remove files at any time, and this spares every stage from expecting that.
    fn run_until_no_file_vanishes(&self, mut view: View, listed: &Listing) -> Result<InstanceResult> {
        let mut files = listed.clone();
        let mut attempts = 1;
        let mut result = loop {
            let draft = Arc::new(self.transcript.draft());
            let state = InstanceState { view, effects: EffectState::default() };
            let (result, state) = self.run_instance(state, draft.clone(), &files, View::take_changes);
            if state.view.vanished().is_empty() || !result.denials.is_empty() || attempts == MAX_ATTEMPTS {
                self.transcript.append(&draft);
                break result;
            }
            attempts += 1;
            view = state.view.refreshed()?;
            files = files.filtered(|entry| view.find(&entry.path).is_some());
            if files.is_empty() && self.stage().program.is_per_file() {
                break self.result_with(Ok(StageOutcome::new(Status::Skipped, NO_FILES)));
            }
        };
        if files.len() < listed.len() {
            let gone = listed.iter().filter(|entry| files.find(&entry.path).is_none());
            result.vanished = gone.map(|entry| entry.path.clone()).collect();
        }
        Ok(result)
    }

    /// Runs one instance once. `take_changes` is called only if the instance passed with no denial.
    fn run_instance(
        &self,
        state: InstanceState,
        transcript: Arc<Transcript>,
        files: &Listing,
        take_changes: impl FnOnce(&mut View) -> view::Result<Vec<Change>>,
    ) -> (InstanceResult, InstanceState) {
        self.started.call_once(|| self.transcript.announce(Live::Started));
        let meter = self.meter.clone();
        let call = Call { state, meter, transcript, input: &self.input, commits: &self.commits, files };
        let (mut state, outcome) = instance::run(&self.loaded, call);
        let InstanceState { view, effects } = &mut state;

        let mut result = self.result_with(outcome);
        result.seen = view.take_seen();
        result.used = std::mem::take(&mut effects.used);
        if result.passed() && view.denials().is_empty() && effects.denials.is_empty() {
            match take_changes(view) {
                Ok(changes) => result.changes = changes,
                Err(ViewError::Breach(breach)) => result.outcome = Err(Fault::Breach(breach)),
                Err(ViewError::Failed(error)) => result.outcome = Err(Fault::Other(error)),
                // The view has recorded a denial, which is added below.
                Err(_) => {}
            }
        }
        result.denials = view.denials().iter().map(|denial| self.stage().explain(denial)).collect();
        result.was_denied_a_write = view.denials().iter().any(|denial| denial.right == Right::Write);
        result.denials.append(&mut effects.denials);
        (result, state)
    }

    /// The stage's own writes, together with whatever its capabilities changed by moving the view to a snapshot.
    fn changes_since(&self, start: &Tree, view: &mut View) -> view::Result<Vec<Change>> {
        if !matches!(view.tree().source, Source::Stored { .. }) {
            return view.take_changes();
        }
        let end = view.flush()?;
        // The meter has counted only the files that the stage wrote itself.
        let changed = start.snapshot()?.files.differences(&end.snapshot()?.files).len() as u64;
        if changed > self.meter.limits.get(Limit::Files) {
            return Err(Breach(Limit::Files).into());
        }
        start.changes_to(end.snapshot()?, &self.meter)
    }

    fn result_with(&self, outcome: Result<StageOutcome, Fault>) -> InstanceResult {
        InstanceResult {
            outcome,
            denials: Vec::new(),
            was_denied_a_write: false,
            changes: Vec::new(),
            elapsed: self.meter.elapsed(),
            seen: Vec::new(),
            vanished: Vec::new(),
            used: Grant::default(),
        }
    }

    /// For a stage that holds no `read` right. If its manifest asks for one and it has no other way to work, that is
    /// an error for a `per-file` stage, and a warning for any other.
    fn warn_of_missing_read_grant(&self) -> Result<()> {
        let stage = self.stage();
        let Some(requested) = &stage.access.requested else { return Ok(()) };
        if requested.read.is_empty() || stage.has_effects() {
            return Ok(());
        }
        let error = stage
            .explain(&Denial::new(Right::Read, "./", Refusal::NotGranted))
            .detail(format!("its manifest requests: read = {}", requested.read));
        if stage.program.is_per_file() {
            return Err(error);
        }
        let hints = error.hints.join("; ");
        self.warn(
            "no-read-grant",
            format!("it asks to read files and was granted none, so it saw none; {hints}"),
        );
        Ok(())
    }

    fn warn(&self, rule: &str, message: String) {
        self.transcript.add_finding(Finding::new(Severity::Warning, rule, message));
    }
}

impl InstanceResult {
    /// Whether the instance returned [`Status::Pass`]. It may still have been denied something.
    pub fn passed(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|outcome| outcome.status == Status::Pass)
    }
}
