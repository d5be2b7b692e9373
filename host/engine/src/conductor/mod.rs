//! Sequences stages, decides what lands, and gives the verdict. Everything that runs is a route.

mod base_merge;
mod batch;
mod branch;
mod change_proofs;
mod changes;
mod clean_files;
mod criteria_proof;
mod durable;
mod gate_steps;
mod history_scan;
mod hop;
mod interpreter;
mod keeps;
mod overtaken;
mod plan;
mod prove;
mod report;
mod request;
mod resume;
mod review;
mod settle;
mod verdict;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub use change_proofs::Proposal;
pub use hop::QA_CLAIM;
pub use interpreter::LAST_FAILURE;
pub use overtaken::is_overtaken;
pub use plan::Plan;
pub use report::{Changed, StepReport};
pub use request::{Editor, Milestone, RunRequest, SpecBranch, Steps, Target, Writes};
pub use resume::{Reply, cancel, record_reply, saved_setting};
use serde::Serialize;
pub use verdict::{CriteriaReport, RunReport, Verdict};

use crate::base::{Digest, Result, lock};
use crate::config::{Config, Stage, Variables};
use crate::effects::{Effects, Span, Ui};
use crate::policy::Name;
use crate::repo::ObjectId;
pub use crate::sandbox::pool;
use crate::sandbox::{Listener, LoadedStage, Outcome};
use crate::store::SpecId;
use crate::view::{Source, Tree};

/// Hears about a run as it goes.
#[derive(Clone)]
pub struct Watcher {
    pub live: Listener,
    pub finished: Arc<dyn Fn(&StepReport) + Send + Sync>,
    pub ui: Ui,
}

impl Watcher {
    /// One that shows no step.
    pub fn quiet(self) -> Self {
        Self { finished: Arc::new(|_| ()), ..self }
    }
}

struct Loaded {
    stage: Arc<Stage>,
    compiled: LoadedStage,
}

struct Run {
    config: Arc<Config>,
    stages: BTreeMap<Name, Arc<Loaded>>,
    effects: Arc<Mutex<Effects>>,
    /// The user's checkout or index, or else a snapshot. A snapshot is all the state that a run has:
    /// worktrees are only made to match it.
    tree: Arc<Tree>,
    /// The snapshot that the run began with, if it works on snapshots.
    start: Option<ObjectId>,
    /// The snapshot at the last commit, in a run that began on the user's uncommitted files.
    committed: Option<ObjectId>,
    /// Someone else's change that `applies` has put in the tree. It holds what a snapshot can't, such as `.flow/`.
    proposal: Option<Span>,
    spec: Option<SpecId>,
    /// Where `commit` steps go. `None` where they only make a commit, as in a `scratch` route.
    branch: Option<String>,
    /// The stages whose changes are not committed yet.
    authors: BTreeMap<Name, Digest>,
    /// The best number that each measuring command has given.
    metrics: BTreeMap<Name, f64>,
    writes: Writes,
    /// Whether a proof runs its command even with a fresh receipt.
    reruns_proofs: bool,
    /// Only a plain `check` may pass over files that were clean before.
    reuses_results: bool,
    /// No agent works in this hop, so an edit in the worktree is the person's.
    is_hands_on: bool,
    /// The hop began under `--claim`. A replay takes the same steps, however it was resumed.
    is_under_claim: bool,
    is_behind: bool,
    /// It is only explaining, so it may leave no trace.
    is_dry: bool,
    watcher: Watcher,
    variables: Variables,
    reports: Vec<StepReport>,
    steps_taken: usize,
}

impl Run {
    fn effects(&self) -> MutexGuard<'_, Effects> {
        lock(&self.effects)
    }

    fn is_on_snapshots(&self) -> bool {
        matches!(self.tree.source, Source::Stored { .. })
    }

    /// Takes a step, unless the journal has its reports. Either way the run is then as the step left it.
    fn once(
        &mut self,
        request: &impl Serialize,
        take: impl FnOnce(&mut Self) -> Result<Vec<StepReport>>,
    ) -> Result<Vec<Outcome>> {
        let (key, request) = (self.effects().begin_step(), Digest::of_json(request));
        let recorded = self.effects().recorded::<Vec<StepReport>>(key, request)?;
        let is_replayed = recorded.is_some();
        let mut reports = recorded.map_or_else(|| take(self), Ok)?;
        if !is_replayed {
            if let (Source::Stored { id, head }, Some(last)) = (&self.tree.source, reports.last_mut()) {
                (last.tree, last.head) = (Some(id.clone()), head.clone());
                self.effects().pin(id, head.as_ref().filter(|_| self.spec.is_none()))?;
                self.effects().note_position(id, head.as_ref(), true)?;
            }
            for report in &mut reports {
                self.close_review(report)?;
                self.note_in_build(report)?;
            }
            self.effects().record(key, "step", request, &reports)?;
        }

        let mut outcomes = Vec::new();
        for report in reports {
            if let Some(id) = report.tree.as_ref().filter(|_| is_replayed && self.is_on_snapshots()) {
                self.tree = self.tree.stored(id.clone(), report.head.clone())?;
            }
            if let Some(digest) = report.digest.filter(|_| report.landed) {
                self.authors.insert(report.stage.clone(), digest);
            }
            // What fails a check has to be on the screen with its verdict.
            if !is_replayed || (self.writes == Writes::Findings && !report.status.is_ok()) {
                (self.watcher.finished)(&report);
            }
            outcomes.push(report.outcome());
            self.reports.push(report);
        }
        Ok(outcomes)
    }

    fn once_for_one(
        &mut self,
        request: &impl Serialize,
        take: impl FnOnce(&mut Self) -> Result<StepReport>,
    ) -> Result<Outcome> {
        Ok(self.once(request, |run| Ok(vec![take(run)?]))?.remove(0))
    }
}
