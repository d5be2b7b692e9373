//! The one loop that builds a spec, in every mode: observe, decide, act, and record.

use std::fs::File;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use super::branch::{self, worktree};
use super::decide::{Action, Facts, HopResult, judge, next, wrong_route};
use super::gates::{self, GateFlags, Skew};
use super::hop::Hop;
use super::invocation::Invocation;
use super::launch::{HopRun, Job};
use super::options::Mode;
use super::prepare::{Prepared, prepare};
use super::stop::{History, Stop};
use super::{backlog, observe, record};
use crate::base::{Error, Result, files};
use crate::conductor::RunReport;
use crate::effects::SpecContext;
use crate::forge::{Lease, PullRequest};
use crate::gate::{Gate, Ledger};
use crate::journal::{RunId, runs};
use crate::sandbox::Status;
use crate::store::{BuildState, SpecId};

/// A spec needs about ten turns. Many more mean that its routes undo each other's work.
const MAX_TURNS: usize = 200;

/// Builds one spec, whose lease the caller holds.
pub struct Builder<'a> {
    invocation: &'a Invocation,
    history: &'a mut History,
    spec: SpecId,
    /// The pull request that `land` was given.
    named_pull: Option<PullRequest>,
    claim: Option<Arc<Lease>>,
    flags: GateFlags,
    /// The hop that ended in the last turn, and is not judged yet. Its run is the last in `history`.
    last_hop: Option<HopRun>,
    /// The hops that have passed since the last answer at a gate.
    passed: Vec<Hop>,
    landings: usize,
    merge_lock: Option<File>,
}

impl<'a> Builder<'a> {
    pub fn new(invocation: &'a Invocation, history: &'a mut History, spec: &SpecId) -> Self {
        Self {
            invocation,
            history,
            spec: spec.clone(),
            named_pull: None,
            claim: None,
            flags: GateFlags::default(),
            last_hop: None,
            passed: Vec::new(),
            landings: 0,
            merge_lock: None,
        }
    }

    pub fn under_claim(self, claim: Option<Arc<Lease>>) -> Self {
        Self { claim, ..self }
    }

    pub fn landing(self, pull: &PullRequest) -> Self {
        Self { named_pull: Some(pull.clone()), ..self }
    }

    pub fn with_flags(self, flags: GateFlags) -> Self {
        Self { flags, ..self }
    }

    pub fn build(mut self) -> Result<Stop> {
        let (project, mode) = (&self.invocation.project, self.mode());
        // A command that doesn't apply must not even repair the worktree.
        if let Some(stop) = wrong_route(&self.spec, &Ledger::load(&project.repo, &self.spec)?, &mode) {
            return Ok(stop);
        }
        for _ in 0..MAX_TURNS {
            if self.may_use_worktree()? {
                worktree::repair(project, &self.spec)?;
            }
            let mut facts =
                observe::everything(self.invocation, &mode, &self.spec, self.named_pull.as_ref())?;
            facts.gates.passed.clone_from(&self.passed);
            let action = match self.judge_last_hop(&facts)? {
                Some(action) => action,
                None => next(&facts, &mode, self.invocation.consent),
            };
            if let Break(stop) = self.perform(action, &facts)? {
                return Ok(stop);
            }
        }
        Err(Error::needs_person(format!("{} took {MAX_TURNS} turns and is still not done", self.spec)))
    }

    /// `--yolo` reaches past the gate that was named, for this invocation only.
    fn mode(&self) -> Mode {
        if self.flags.yolo { Mode::Gated { up_to: Gate::Finish } } else { self.invocation.mode().clone() }
    }

    /// A pull request that is merged or closed needs no worktree, unless a run is still to be finished there.
    fn may_use_worktree(&self) -> Result<bool> {
        Ok(self.named_pull.as_ref().is_none_or(PullRequest::is_open)
            || runs::unfinished(&self.invocation.project.repo)?
                .iter()
                .any(|run| run.builds(self.spec.as_str())))
    }

    fn judge_last_hop(&mut self, facts: &Facts) -> Result<Option<Action>> {
        let (Some(HopRun { hop, before, .. }), Some(run)) = (self.last_hop.take(), self.history.runs.last())
        else {
            return Ok(None);
        };
        let project = &self.invocation.project;
        if facts.progress().is_beyond(&before) {
            BuildState::update(&project.repo, &self.spec, |build| build.strikes = 0)?;
        }
        let mut questions = None;
        if run.status == Status::NeedsHuman && facts.has_spec {
            questions = backlog::open_questions(self.invocation, &project.spec(&self.spec)?)?;
        }
        let result = HopResult {
            hop,
            run,
            before,
            is_at_gate: run.is_at_gate(),
            changed_nothing: run.changed_nothing(),
            has_asked: record::asking_step(run).is_some(),
            has_edited: record::has_implementer_edited(project, run),
            questions,
            landings: self.landings,
        };
        Ok(judge(&result, facts, self.invocation.options(), self.invocation.consent))
    }

    fn perform(&mut self, action: Action, facts: &Facts) -> Result<ControlFlow<Stop>> {
        let (invocation, project) = (self.invocation, &self.invocation.project);
        match action {
            // Each local merge is a fast-forward, which would put the other specs that are landing behind again.
            Action::Run(Hop::Land, _) if self.merge_lock.is_none() && !project.forge.is_hosted() => {
                self.merge_lock = Some(files::wait_for_lock(&project.repo.state_dir().join("landing.lock"))?);
                Ok(Continue(()))
            }
            Action::Run(hop, _) => self.start_hop(hop, facts),
            Action::Resume(_, run) => self.resume_hop(&run),
            Action::Ask(gate) => {
                gates::ask(project, gate, facts)?;
                self.relay_question(gate.as_str())
            }
            Action::Relay(hop) => self.relay_question(hop.name()),
            Action::ChooseTools(changed) => {
                let Some(answer) = self.flags.skew else {
                    return Ok(Break(gates::ask_about_tools(facts, &changed)));
                };
                gates::accept_tools(project, &self.spec, &changed, answer)?;
                if answer == Skew::Update {
                    self.passed.retain(|hop| *hop != Hop::GateVerify);
                }
                Ok(Continue(()))
            }
            Action::Pass(gate) => gates::pass(invocation, gate, facts).map(Break),
            Action::Strike(why) => record::strike(invocation, &self.spec, &why).map(Break),
            Action::Stop(stop) => {
                if stop.kind.is_merged() {
                    branch::clean_up_merged(project, facts)?;
                }
                Ok(Break(stop))
            }
        }
    }

    fn start_hop(&mut self, hop: Hop, facts: &Facts) -> Result<ControlFlow<Stop>> {
        let Prepared::Ready(hop_run, variables) =
            prepare(self.invocation, hop, facts, self.claim.as_deref())?
        else {
            return Ok(Continue(()));
        };
        let run = self.invocation.runner.start_hop((*hop_run).clone(), variables, self.context())?;
        if run.status.is_ok() {
            self.passed.push(hop);
        }
        self.record(*hop_run, run)
    }

    /// A resumed hop doesn't count as passed, since its first steps may have run days ago.
    fn resume_hop(&mut self, run: &RunId) -> Result<ControlFlow<Stop>> {
        let project = &self.invocation.project;
        if let Some(build) = BuildState::load(&project.repo, &self.spec)? {
            worktree::require_workable(project, &build)?;
        }
        let (launch, report) = self.invocation.runner.resume(run, Some(self.context()))?;
        match launch.job {
            Job::Hop(hop_run) => self.record(*hop_run, report),
            _ => Err(Error::failed(format!("run {run} is no hop of a spec"))),
        }
    }

    fn record(&mut self, hop_run: HopRun, run: RunReport) -> Result<ControlFlow<Stop>> {
        let (project, hop) = (&self.invocation.project, hop_run.hop);
        self.history.taken.push(hop.name().into());
        let run = self.history.runs.push_mut(run);
        if let Some(mut stop) = Stop::of_unfinished(run) {
            // A cancelled run can't be resumed, but its spec can be built on.
            if run.was_cancelled
                && matches!(self.invocation.mode(), Mode::Auto { .. } | Mode::Attended { .. })
            {
                stop.next = Some(self.invocation.options().flow_command(&self.spec, self.invocation.consent));
            }
            return Ok(Break(stop));
        }
        record::update_build(project, &self.spec, hop, run)?;
        if self.invocation.mode().is_gated() {
            record::update_ledger(project, &self.spec, hop, run)?;
        }
        self.landings += usize::from(hop == Hop::Land);
        self.last_hop = Some(hop_run);
        Ok(Continue(()))
    }

    /// Stops with the ledger's question, unless the person answers it now. `asker` is the hop or gate that put it.
    fn relay_question(&mut self, asker: &str) -> Result<ControlFlow<Stop>> {
        let question = gates::open_question(&self.invocation.project, &self.spec)?;
        if gates::answer_inline(self.invocation, &self.spec, &question, self.flags.yolo)? {
            self.passed.clear();
            return Ok(Continue(()));
        }
        Ok(Break(gates::stop_for(asker, question)))
    }

    fn context(&self) -> SpecContext {
        SpecContext {
            spec: self.spec.clone(),
            forge: self.invocation.project.forge.clone(),
            consent: self.invocation.consent,
            lease: self.claim.clone(),
        }
    }
}
