//! Unattended runs. The pilot only picks the next route to run, from what it reads in the store, the
//! receipts and the forge, and reads them again afterwards to see whether anything moved.

mod answers;
mod backlog;
mod build;
mod claiming;
mod drain;
mod each_gate;
pub mod errand;
mod gated;
mod gated_hops;
mod goal;
mod hops;
mod landing;
mod launch;
mod position;
mod report;
mod select;
mod teardown;
mod worktree;

use std::sync::Arc;

pub use answers::{Yes, ask_again};
pub use build::abort;
pub use drain::Tower;
pub use gated::{GateEnd, GateReport, Says, Skew, tools};
pub use launch::{Job, Launch, Resumed, editor_of, resume};
pub use report::{LandReport, LandVerdict, PilotReport, PilotVerdict};
use serde::{Deserialize, Serialize};
pub use worktree::recover_builds;

use self::position::{Marks, Next, Position};
use self::report::Stop;
use super::{RunReport, Watcher};
use crate::base::{Error, ErrorKind, Result};
use crate::config::{Backend, Budget, Config, Variables};
use crate::effects::{SpecContext, Spending, Spent};
use crate::forge::{self, Consent, Forge};
use crate::gate::{Gate, Ledger};
use crate::journal::{RunId, runs};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo};
use crate::store::goal::Goal;
use crate::store::{BuildState, Spec, SpecId, Store};

const STRIKES: u8 = 2;
/// The description of the one task that a spec with no plan gets.
const WHOLE_SPEC: &str = "The whole spec.";

const DRY_RUN: &str = "dry-run: classification only, nothing dispatched";

/// What an invocation asks for, beside consent. A hop's journal keeps it, so that `agent submit` goes on the same way.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    pub spec: Option<String>,
    /// The pull request that `land` named.
    pub pull: Option<String>,
    pub tick: bool,
    /// The gate whose command this is.
    pub gate: Option<Gate>,
    pub backend: Option<Backend>,
    pub budget: Budget,
    /// How much of it was used before a park.
    #[serde(skip)]
    pub spent: Spent,
    pub config_ref: Option<String>,
    pub variables: Variables,
    pub backlog: bool,
    pub goal: Option<String>,
    /// Set where someone attends: the rows that led here.
    pub taken: Option<Vec<String>>,
    /// The changes of a row go into the checkout.
    pub fix: bool,
    pub channel: Option<Name>,
    /// The length of the lease, where specs are claimed on the remote.
    pub claim: Option<std::time::Duration>,
}

impl Orders {
    pub(super) fn launch(self, job: Job, variables: Variables) -> Launch {
        Launch { job, variables, backend: self.backend, channel: self.channel, about: None }
    }
}

/// What a hop's journal holds about it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hop {
    pub name: String,
    /// Where it is not the one of the hop's name.
    pub route: Option<String>,
    pub spec: SpecId,
    pub orders: Orders,
    pub(super) checkpoint: ObjectId,
    before: Marks,
}

pub struct Pilot {
    repo: Repo,
    config: Arc<Config>,
    store: Store,
    forge: Arc<dyn Forge>,
    orders: Orders,
    consent: Consent,
    spending: Arc<Spending>,
    watcher: Watcher,
    spec: Option<SpecId>,
    hops: Vec<String>,
    /// Where those of the spec that is being built begin.
    first_hop: usize,
    runs: Vec<RunReport>,
    /// What the last landing came to.
    landed: Option<Stop<LandVerdict>>,
    /// On the spec that is being built.
    claimed: Option<Arc<forge::Lease>>,
}

impl Pilot {
    pub fn new(repo: &Repo, orders: Orders, consent: Consent, mut watcher: Watcher) -> Result<Self> {
        // Nobody is to be waited for, even at a terminal.
        watcher.ui.ask = None;
        Self::attended(repo, orders, consent, watcher)
    }

    pub fn attended(repo: &Repo, orders: Orders, consent: Consent, watcher: Watcher) -> Result<Self> {
        let repo = &BuildState::users_checkout(repo)?;
        let config = Arc::new(Config::load(repo, orders.config_ref.as_deref())?);
        let (forge, spending) = (
            forge::connect(repo, &config.forge)?.into(),
            Arc::new(Spending::new(orders.budget.or(config.budget), orders.spent)),
        );
        Ok(Self::with(repo, config, forge, spending, orders, consent, watcher))
    }

    fn with(
        repo: &Repo,
        config: Arc<Config>,
        forge: Arc<dyn Forge>,
        spending: Arc<Spending>,
        orders: Orders,
        consent: Consent,
        watcher: Watcher,
    ) -> Self {
        let (repo, store, (spec, hops, first_hop, runs, landed, claimed)) =
            (repo.clone(), Store::new(repo), Default::default());
        Self {
            repo,
            config,
            store,
            forge,
            orders,
            consent,
            spending,
            watcher,
            spec,
            hops,
            first_hop,
            runs,
            landed,
            claimed,
        }
    }

    /// `is_resumed` is for `agent submit` and `resume`, which go on whatever the checkout holds.
    pub fn fly(mut self, is_resumed: bool) -> PilotReport {
        let mut attempt = || {
            if !is_resumed {
                select::refuse_dirty_checkout(&self.repo)?;
            }
            if let Some(goal) = self.orders.goal.clone() {
                return self.pursue(&goal);
            }
            let (spec, _lease) = match self.select(true)?.0 {
                Ok(chosen) => chosen,
                Err(stop) => return Ok(stop),
            };
            Ok(self.fly_one(&spec.id))
        };
        let stop = attempt().unwrap_or_else(Stop::by);
        self.report(stop)
    }

    fn fly_one(&mut self, id: &SpecId) -> Stop {
        self.spec = Some(id.clone());
        let mut attempt = || {
            self.catch_up(id)?;
            self.triage(&self.spec_now(id)?)?.map_or_else(|| self.build(id), Ok)
        };
        let stop = attempt().unwrap_or_else(Stop::by);
        self.release_claim(id, &stop);
        stop
    }

    /// Takes one spec as far as the person's next decision.
    pub(super) fn attend(mut self, id: &SpecId) -> PilotReport {
        self.spec = Some(id.clone());
        let mut attempt = || {
            let spec = self.spec_now(id)?;
            if let Some(stop) = self.gated_stop(id)? {
                return Ok(stop);
            }
            if spec.is_under_way() && !spec.is_wanted(true) {
                let stop =
                    Stop::new(PilotVerdict::NeedsHuman, format!("your review of {id}, which is not ready"));
                let how =
                    if Goal::fits(&self.repo, &self.config, &spec)? { "flow --goal" } else { "spec ready" };
                return Ok(stop.next(format!("stagekeep {how} {id}")));
            }
            if spec.build.is_none() && select::refuse_dirty_checkout(&self.repo).is_err() {
                self.note("it is built from the base branch, without your uncommitted changes");
            }
            self.select(true)?.0.map_or_else(Ok, |(_, _lease)| self.build(id))
        };
        let stop = attempt().unwrap_or_else(Stop::by);
        self.report(stop)
    }

    /// What would be picked and why not the others, one line each. It writes nothing.
    pub fn explain(mut self) -> (PilotReport, Vec<String>) {
        if let Some(goal) = self.orders.goal.clone() {
            return self.explain_goal(&goal);
        }
        let mut lines = Vec::new();
        let mut attempt = || {
            let repo = self.repo.clone();
            let (selection, dirt) =
                rayon::join(|| self.select(false), || select::refuse_dirty_checkout(&repo).err());
            let (chosen, passed_over) = selection?;
            lines.extend(dirt.map(|error| format!("a real run would stop: {error}")));
            lines.extend(passed_over.iter().map(|passed| format!("not {}: {}", passed.spec, passed.why)));
            let (spec, _) = match chosen {
                Ok(chosen) => chosen,
                Err(stop) => return Ok(stop),
            };
            self.spec = Some(spec.id.clone());
            if self.needs_triage(&spec)? {
                self.hops.push(backlog::TRIAGE.into());
                return Ok(Stop::new(
                    PilotVerdict::Triaged,
                    format!("dry-run: {} has no open question, and an agent would triage it", spec.id),
                ));
            }
            let pull = self.forge.find(&spec.branch())?;
            let position =
                Position { marks: Marks { is_earned: true, ..Marks::of(&spec, pull.as_ref()) }, spec, pull };
            match self.next(&position)? {
                Next::Hop(name, why) => {
                    lines.insert(0, format!("{} goes to `{name}`: {why}", position.spec.id));
                    self.hops.push(name.into());
                }
                Next::Stop(stop) => {
                    lines.insert(0, format!("{} would stop: {}", position.spec.id, stop.reason))
                }
            }
            Ok(Stop::new(PilotVerdict::NoWork, DRY_RUN))
        };
        let stop = attempt().unwrap_or_else(Stop::by);
        (self.report(stop), lines)
    }

    /// Only its own commands move a spec that is on the gated route.
    fn gated_stop(&self, id: &SpecId) -> Result<Option<Stop>> {
        let ledger = Ledger::load(&self.repo, id)?;
        Ok(ledger.is_gated().then(|| {
            Stop::new(PilotVerdict::NoWork, format!("{id} is on the gated route"))
                .next(ask_again(id, &ledger))
        }))
    }

    fn hold(&self, id: &SpecId) -> Result<std::fs::File> {
        BuildState::lease(&self.repo, id)?
            .ok_or_else(|| Error::failed(format!("{id} is held by another run")))
    }

    fn spec_now(&self, id: &SpecId) -> Result<Spec> {
        self.store.spec(id)?.ok_or_else(|| Error::input(format!("spec {id} has vanished")))
    }

    fn note(&self, text: &str) {
        (self.watcher.ui.note)(text);
    }

    fn unfinished_run(&self, id: &SpecId) -> Result<Option<RunId>> {
        Ok(runs::unfinished(&self.repo)?.into_iter().find(|run| run.builds(id.as_str())).map(|run| run.id))
    }

    fn backend_of(&self, stage: &str) -> Option<Backend> {
        let is_attended = self.orders.taken.is_some();
        crate::effects::choose_backend(&self.config, &Name::from_any(stage), self.orders.backend, is_attended)
    }

    fn spec_context(&self, spec: &SpecId) -> SpecContext {
        SpecContext {
            spec: spec.clone(),
            forge: self.forge.clone(),
            consent: self.consent,
            lease: self.claimed.clone(),
        }
    }

    /// The command that goes on with `spec`. It carries consent only if this invocation had it.
    fn again(&self, spec: &SpecId) -> String {
        let what = match (&self.orders.goal, &self.orders.taken) {
            (Some(goal), _) => format!("--goal {}", crate::base::text::shell_word(goal)),
            (_, Some(_)) if self.consent == Consent::None => spec.to_string(),
            _ => format!("--auto {spec}"),
        };
        let backend =
            self.orders.backend.map(|backend| format!(" --agent {}", backend.name())).unwrap_or_default();
        format!(
            "stagekeep flow {what}{backend}{}{}",
            if self.orders.claim.is_some() { " --claim" } else { "" },
            if self.consent == Consent::None { "" } else { " --until=merge" }
        )
    }

    fn report(self, stop: Stop) -> PilotReport {
        let trouble = match stop.verdict {
            PilotVerdict::Advanced
            | PilotVerdict::NoWork
            | PilotVerdict::DeferredToLand
            | PilotVerdict::Triaged
            | PilotVerdict::GoalMet => None,
            PilotVerdict::Asked => Some(ErrorKind::NeedsPerson),
            PilotVerdict::Blocked => Some(ErrorKind::Failed),
            PilotVerdict::WaitingAgent => Some(ErrorKind::NeedsAgent),
            PilotVerdict::NeedsHuman => Some(report::trouble_of(stop.error.as_ref())),
        };
        self.report_with(stop, trouble)
    }

    fn report_with<Verdict>(self, stop: Stop<Verdict>, trouble: Option<ErrorKind>) -> PilotReport<Verdict> {
        PilotReport {
            stop,
            trouble,
            spec: self.spec,
            hops: self.hops,
            runs: self.runs,
            usage: self.spending.usage(),
            has_consent: self.consent != Consent::None,
        }
    }
}
