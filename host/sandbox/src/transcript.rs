//! Collects what all the instances of a stage report and print, up to the stage's `output` limit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};
use stagekeep_tree::base::lock;
use stagekeep_tree::policy::{Breach, Limit, Meter, Name};
use stagekeep_tree::repo::RepoPath;

use crate::{Finding, RecordedClock, Severity};

/// The bytes that a line, finding or decision costs beyond its text, so that empty ones count too.
const ITEM_COST: usize = 32;
const MAX_HINTS: usize = 10;

/// A choice that a stage made on a person's behalf.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Decision {
    /// What the stage chose.
    pub choice: String,
    /// Why the stage chose it.
    pub reason: String,
}

/// Everything that a stage reported and printed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StageOutput {
    /// Sorted by path and line. Findings past the `output` limit are dropped.
    pub findings: Vec<Finding>,
    /// The number of findings, including the dropped ones.
    pub finding_count: usize,
    /// The number of findings of severity `error`, including the dropped ones.
    pub error_count: usize,
    /// The stage's decisions. None is ever dropped.
    pub decisions: Vec<Decision>,
    /// The lines of stdout, stderr and the stage's log.
    pub output: Vec<String>,
    /// Whether lines past the `output` limit were dropped.
    pub output_truncated: bool,
    /// The host's guesses at why a command failed.
    pub hints: Vec<String>,
}

/// Something that happens while a stage is loaded or run.
#[derive(Debug, Clone, Copy)]
pub enum Live<'a> {
    /// The program, which has this many bytes, is not in the code cache and is being compiled.
    Compiling(u64),
    /// The program is ready to run.
    Compiled,
    /// The stage's first instance has started.
    Started,
    /// A passing note on how far the stage has come.
    Progress(&'a str),
    /// A line that the stage printed.
    Line(&'a str),
}

/// Is told of each [`Live`] event, with the name of the stage or its step. It is called on the stage's threads.
pub type Listener = Arc<dyn Fn(&Name, Live<'_>) + Send + Sync>;

/// Collects a [`StageOutput`] from instances that run on several threads.
pub struct Transcript {
    label: Name,
    listener: Listener,
    meter: Arc<Meter>,
    collected: Mutex<StageOutput>,
    /// Printed bytes have a total of their own, so that much printing can't crowd out findings.
    printed_bytes: Arc<AtomicU64>,
    clock: OnceLock<Arc<RecordedClock>>,
}

impl Transcript {
    pub(crate) fn new(label: Name, meter: Arc<Meter>, listener: Listener) -> Self {
        Self {
            label,
            listener,
            meter,
            collected: Mutex::default(),
            printed_bytes: Arc::default(),
            clock: OnceLock::new(),
        }
    }

    /// Adds a finding. A finding past the `output` limit is dropped, but still counts, and still fails the stage.
    pub fn add_finding(&self, finding: Finding) {
        let text =
            [Some(&*finding.message), finding.rule.as_deref(), finding.path.as_ref().map(RepoPath::as_str)];
        let cost = ITEM_COST + text.into_iter().flatten().map(str::len).sum::<usize>();
        let mut collected = lock(&self.collected);
        collected.finding_count += 1;
        collected.error_count += usize::from(finding.severity == Severity::Error);
        if self.meter.charge(Limit::Output, cost as u64).is_ok() {
            collected.findings.push(finding);
        }
    }

    /// Adds a hint for the person, unless the transcript has that hint already, or ten others.
    pub fn add_hint(&self, hint: &str) {
        let hints = &mut lock(&self.collected).hints;
        if hints.len() < MAX_HINTS && hints.iter().all(|known| known != hint) {
            hints.push(hint.into());
        }
    }

    /// An empty transcript for an instance that may have to start again. What the draft collects counts only once it
    /// is given to [`Self::append`].
    pub(crate) fn draft(&self) -> Self {
        let empty = Self::new(self.label.clone(), self.meter.clone(), self.listener.clone());
        Self { printed_bytes: self.printed_bytes.clone(), ..empty }
    }

    pub(crate) fn append(&self, draft: &Self) {
        let more = draft.take();
        for hint in &more.hints {
            self.add_hint(hint);
        }
        let mut collected = lock(&self.collected);
        collected.findings.extend(more.findings);
        collected.finding_count += more.finding_count;
        collected.error_count += more.error_count;
        collected.decisions.extend(more.decisions);
        collected.output.extend(more.output);
        collected.output_truncated |= more.output_truncated;
    }

    /// While `clock` is replaying, printed lines are collected but not shown, since an earlier run showed them.
    pub(crate) fn mute_during_replay(&self, clock: Arc<RecordedClock>) {
        let _ = self.clock.set(clock);
    }

    pub(crate) fn print(&self, text: &str) {
        let mut collected = lock(&self.collected);
        for line in text.lines() {
            let cost = (line.len() + ITEM_COST) as u64;
            let total = self.printed_bytes.fetch_add(cost, Ordering::Relaxed) + cost;
            if total > self.meter.limits.get(Limit::Output) {
                collected.output_truncated = true;
                return;
            }
            if !self.clock.get().is_some_and(|clock| clock.is_replaying()) {
                self.announce(Live::Line(line));
            }
            collected.output.push(line.to_owned());
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        lock(&self.collected).output_truncated
    }

    pub(crate) fn announce(&self, event: Live<'_>) {
        (self.listener)(&self.label, event);
    }

    /// A decision must never go unseen, so a decision past the `output` limit ends the stage.
    pub(crate) fn add_decision(&self, decision: Decision) -> Result<(), Breach> {
        self.meter
            .charge(Limit::Output, (ITEM_COST + decision.choice.len() + decision.reason.len()) as u64)?;
        lock(&self.collected).decisions.push(decision);
        Ok(())
    }

    pub(crate) fn take(&self) -> StageOutput {
        let mut collected = std::mem::take(&mut *lock(&self.collected));
        collected.findings.sort();
        collected
    }
}
