//! The gated route. Each call starts from the first gate and passes those that are open, so it is always
//! safe to run again, and can never get past one that has gone stale.

use std::collections::BTreeMap;

use super::Pilot;
use super::answers::{Yes, ask_again};
use crate::base::{Error, Result};
use crate::conductor::RunReport;
use crate::config::Config;
use crate::effects::pull_of;
use crate::forge::PullRequest;
use crate::gate::{self, Asked, Gate, Ledger, Mode};
use crate::journal::Question;
use crate::repo::history;
use crate::store::{BuildState, Spec, SpecId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Skew {
    /// Have the present tools check it again, and ask again
    Update,
    /// Keep the answers that were given under the earlier tools
    Proceed,
}

/// What this invocation says. None of it is stored, unless it answers a question.
#[derive(Debug, Clone, Default)]
pub struct Says {
    pub yes: Option<Yes>,
    pub yolo: bool,
    pub no_version: Option<bool>,
    pub skew: Option<Skew>,
}

pub enum GateEnd {
    Passed(Gate, String),
    /// The question, and the line that relays it.
    Asked(Asked, String),
    /// A question of the host's that is no gate's.
    Choice(String),
    Waiting(String),
    /// The last run parked.
    Parked,
    Refused(Error),
}

pub struct GateReport {
    pub spec: Option<SpecId>,
    pub end: GateEnd,
    pub next: Option<String>,
    pub runs: Vec<RunReport>,
}

/// `Some` ends the invocation.
pub(super) type Ended = Result<Option<GateEnd>>;

/// The version of stagekeep, and the digest of each stage that the gated route runs.
pub fn tools(config: &Config) -> Result<BTreeMap<String, String>> {
    let mut tools = BTreeMap::from([("stagekeep".into(), env!("CARGO_PKG_VERSION").into())]);
    for route in ["work", "gate-verify", "gate-release", "publish"] {
        for name in
            config.steps_under(config.route(route)?).into_iter().filter_map(|step| step.action.stage())
        {
            if let std::collections::btree_map::Entry::Vacant(entry) = tools.entry(format!("stage `{name}`"))
            {
                entry.insert(config.unchecked_stage(name)?.program.digest.hex());
            }
        }
    }
    Ok(tools)
}

impl Pilot {
    pub fn start_gated(&self, id: &SpecId, mode: Mode, is_by_hand: bool) -> Result<()> {
        let (_lease, tools) = (self.hold(id)?, tools(&self.config)?);
        Ledger::update(&self.repo, id, |ledger| {
            if !ledger.is_gated() {
                (ledger.operators, ledger.tools) = (self.config.gates.operators.clone(), tools);
            }
            (ledger.mode, ledger.is_by_hand) = (Some(mode), is_by_hand);
        })
    }

    pub fn through_gates(mut self, id: SpecId, gate: Gate, says: &Says) -> GateReport {
        self.orders.gate = Some(gate);
        let end = self.answer_and_advance(&id, gate, says).unwrap_or_else(GateEnd::Refused);
        let ledger = Ledger::load(&self.repo, &id).unwrap_or_default();
        let next = match &end {
            GateEnd::Passed(gate, _) => gate.after().map(|gate| format!("stagekeep {} {id}", gate.as_str())),
            GateEnd::Asked(asked, _) => Some(gate::answer_command(&asked.gate, id.as_str(), true)),
            GateEnd::Choice(_) => Some(format!("stagekeep release {id} --skew update")),
            GateEnd::Parked => self.runs.last().and_then(|run| run.error.as_ref()?.next.clone()),
            GateEnd::Refused(error) if error.next.is_some() => error.next.clone(),
            GateEnd::Waiting(_) | GateEnd::Refused(_) => {
                Some(ask_again(&id, &ledger)).filter(|_| ledger.is_gated())
            }
        };
        let needs_flag = |next: &str| {
            ledger.has_no_version && next.starts_with("stagekeep release ") && !next.contains("--confirmed")
        };
        let next = next.map(|next| if needs_flag(&next) { next + " --no-version" } else { next });
        GateReport { spec: Some(id), end, next, runs: self.runs }
    }

    pub(super) fn answer_and_advance(&mut self, id: &SpecId, gate: Gate, says: &Says) -> Result<GateEnd> {
        let _lease = self.hold(id)?;
        if !self.ledger(id)?.is_gated() {
            return Err(Error::input(format!(
                "{id} is not on the gated route: it was never started, or it has ended"
            ))
            .next("stagekeep status"));
        }
        if let Some(has_no_version) = says.no_version {
            Ledger::update(&self.repo, id, |ledger| ledger.has_no_version = has_no_version)?;
        }
        says.yes.iter().try_for_each(|yes| self.take_yes(id, gate.as_str(), yes.clone()))?;
        let last = if says.yolo { Gate::Finish } else { gate };
        for _ in 0..super::hops::MAX_HOPS {
            let end = self.advance(id, last, says)?;
            let GateEnd::Asked(asked, _) = &end else { return Ok(end) };
            let needs_signature = self.ledger(id)?.signers(&self.config.gates).is_some();
            let yes = match self.watcher.ui.ask.clone() {
                _ if says.yolo && Gate::named(&asked.gate).is_none_or(|asked| asked >= gate) => Yes::Yolo,
                Some(ask) if !needs_signature => {
                    let text = format!("{} — {}", gate::title(&asked.gate), asked.text);
                    if ask(&Question::yes_or_no(text))? != "yes" {
                        Ledger::update(&self.repo, id, |ledger| ledger.question = None)?;
                        return Err(Error::failed("you said no, so the gate stays shut"));
                    }
                    Yes::Terminal
                }
                _ => return Ok(end),
            };
            self.take_yes(id, &asked.gate, yes)?;
        }
        Err(Error::needs_person(format!("{id} keeps changing between its gates")))
    }

    pub(super) fn advance(&mut self, id: &SpecId, last: Gate, says: &Says) -> Result<GateEnd> {
        self.mend_worktree(id)?;
        if let Some(run) = self.unfinished_run(id)? {
            let ran = self.resume_hop(&run)?;
            if let Some(end) = self.after(ran)? {
                return Ok(end);
            }
        }
        let is_merged = self.ledger(id)?.release.merge.is_some()
            || self.pull(id)?.is_some_and(|pull| pull.merge_commit.is_some());
        for gate in Gate::ALL.into_iter().filter(|gate| *gate <= last) {
            let end = match gate {
                Gate::Approve | Gate::Verify if is_merged => None,
                Gate::Approve => self.approve(id)?,
                Gate::Verify => self.verify(id)?,
                Gate::Release if is_merged => self.publish(id)?,
                Gate::Release => {
                    self.release(id, says.skew)?.map_or_else(|| self.publish(id), |end| Ok(Some(end)))?
                }
                Gate::Finish => return self.finish(id),
            };
            if let Some(end) = end {
                return Ok(end);
            }
        }
        let (spec, release) = (self.spec_now(id)?, self.ledger(id)?.release);
        let place = spec.open_build().map(|build| build.worktree.display().to_string()).unwrap_or_default();
        Ok(GateEnd::Passed(
            last,
            match release.merge {
                Some(merge) => format!(
                    "{id}: merged={merge}{}",
                    release.tag.map(|tag| format!(" tag={tag}")).unwrap_or_default()
                ),
                None => format!("{id} is in {place}"),
            },
        ))
    }

    /// For the two gates that have no tree to prove.
    pub(super) fn ask(&self, spec: &Spec, gate: Gate, text: String) -> Ended {
        let ledger = self.ledger(&spec.id)?;
        let about = self.about(gate.as_str(), spec, &ledger)?;
        if ledger.approval(gate.as_str(), about).is_some() {
            return Ok(None);
        }
        Ledger::update(&self.repo, &spec.id, |ledger| ledger.ask(&spec.id, gate.as_str(), about, text))?;
        self.asked(&spec.id)
    }

    pub(super) fn asked(&self, id: &SpecId) -> Ended {
        let ledger = self.ledger(id)?;
        let line = |asked: &Asked| {
            let how = match ledger.signers(&self.config.gates) {
                Some(_) => gate::how_to_sign(&asked.token),
                None => format!(
                    "Answer with `{}`",
                    gate::answer_command(&asked.gate, id.as_str(), ledger.is_gated())
                ),
            };
            gate::marker(&gate::title(&asked.gate), &asked.text, &how)
        };
        Ok(ledger.question.as_ref().map(|asked| GateEnd::Asked(asked.clone(), line(asked))))
    }

    /// The spec, with a worktree that holds it.
    pub(super) fn airborne(&self, id: &SpecId) -> Result<Spec> {
        let spec = self.spec_now(id)?;
        match spec.open_build().filter(|build| build.has_worktree()) {
            Some(build) => {
                self.require_workable(build)?;
                self.reclaim_spec(&spec, build)?;
            }
            None if history::head(&self.repo)?.is_none()
                && super::select::refuse_dirty_checkout(&self.repo).is_err() =>
            {
                return Err(Error::failed(
                    "nothing is committed yet, so the worktree would be empty; commit the project first",
                ));
            }
            None => self.take_off(&spec)?,
        }
        self.spec_now(id)
    }

    pub(super) fn pull(&self, id: &SpecId) -> Result<Option<PullRequest>> {
        BuildState::load(&self.repo, id)?.map_or(Ok(None), |build| pull_of(&self.repo, &*self.forge, &build))
    }

    pub(super) fn ledger(&self, id: &SpecId) -> Result<Ledger> {
        Ledger::load(&self.repo, id)
    }
}
