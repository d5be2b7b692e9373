//! Unattended runs. The pilot only picks the next route to run, from what it reads in the store, the
//! receipts and the forge, and reads them again afterwards to see whether anything moved.

mod answers;
mod backlog;
mod claiming;
mod drain;
mod each_gate;
mod flight;
mod gated;
mod gated_hops;
mod goal;
mod landing;
mod report;
mod select;

use std::sync::Arc;

pub use answers::{Yes, ask_again};
pub use drain::Tower;
pub use flight::abort;
pub use gated::{GateEnd, GateReport, Says, Skew, tools};
pub use report::{LandReport, LandVerdict, PilotReport, PilotVerdict};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::claiming::Claimed;
use self::report::Stop;
use self::select::{Marks, Next, Position};
use super::{Job, Launch, Plan, RunReport, Watcher};
use crate::base::{Error, ErrorKind, Result, files};
use crate::config::{Backend, Budget, Config, Variables};
use crate::effects::{Binding, IMPLEMENTER, Spending};
use crate::forge::{self, Consent, Forge};
use crate::gate::{self, Gate, Ledger};
use crate::journal::{Journal, RunId, runs};
use crate::policy::{CONFIG_PATH, Name};
use crate::repo::{ObjectId, Repo};
use crate::sandbox::Status;
use crate::store::goal::Goal;
use crate::store::{Flight, NewTask, Spec, SpecId, Store};

const STRIKES: u8 = 2;
/// A spec needs about six. More means that its routes undo each other's work.
const MAX_HOPS: usize = 100;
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
    claimed: Option<Claimed>,
}

impl Pilot {
    pub fn new(repo: &Repo, orders: Orders, consent: Consent, mut watcher: Watcher) -> Result<Self> {
        // Nobody is to be waited for, even at a terminal.
        watcher.attendant.ask = None;
        Self::attended(repo, orders, consent, watcher)
    }

    pub fn attended(repo: &Repo, orders: Orders, consent: Consent, watcher: Watcher) -> Result<Self> {
        let config = Arc::new(Config::load(repo, orders.config_ref.as_deref())?);
        let (forge, spending) = (
            forge::connect(repo, &config.forge)?.into(),
            Arc::new(Spending::new(orders.budget.or(config.budget))),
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
            if (spec.is_open() || spec.in_flight().is_some()) && !spec.is_wanted(true) {
                let stop =
                    Stop::new(PilotVerdict::NeedsHuman, format!("your review of {id}, which is not ready"));
                let how =
                    if Goal::fits(&self.repo, &self.config, &spec)? { "flow --goal" } else { "spec ready" };
                return Ok(stop.next(format!("stagekeep {how} {id}")));
            }
            if spec.flight.is_none() && select::refuse_dirty_checkout(&self.repo).is_err() {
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

    fn build(&mut self, id: &SpecId) -> Result<Stop> {
        if let Some(stop) = self.gated_stop(id)? {
            return Ok(Stop { verdict: PilotVerdict::NeedsHuman, ..stop });
        }
        self.first_hop = self.hops.len();
        let mut runway = None;
        while self.hops.len() < self.first_hop + MAX_HOPS {
            let (hop, run) = match self.unfinished_run(id)? {
                Some(run) => self.resume_hop(&run)?,
                None => {
                    let position = self.position(id)?;
                    match self.next(&position)? {
                        Next::Stop(stop) => return self.arrive_if_merged(&position).map(|()| stop),
                        // Each merge here is a fast-forward, which would put the others that are landing behind again.
                        Next::Hop("land", _) if runway.is_none() && !self.forge.is_hosted() => {
                            runway = Some(files::wait_for_lock(&self.repo.state_dir().join("landing.lock"))?);
                            continue;
                        }
                        Next::Hop(name, _) => match self.begin_hop(name, position)? {
                            Some(ran) => ran,
                            None => continue,
                        },
                    }
                }
            };
            self.hops.push(hop.name.clone());
            let stop = self.judge(&hop, &run);
            self.runs.push(run);
            if let Some(stop) = stop? {
                return Ok(stop);
            }
        }
        Err(Error::needs_person(format!("{id} took {MAX_HOPS} hops and is still not done")))
    }

    /// `None` where getting ready changed what there is to do.
    fn begin_hop(&mut self, name: &str, position: Position) -> Result<Option<(Hop, RunReport)>> {
        let Position { spec, pull, marks } = position;
        if !matches!(name, "make-pr" | "land") {
            self.require_agent(if name == "work" { IMPLEMENTER } else { name }, &spec.id)?;
        }
        let Some(flight) = spec.in_flight().filter(|flight| flight.has_worktree()) else {
            return self.take_off(&spec).map(|()| None);
        };
        if self.reclaim_spec(&spec, flight)? {
            return Ok(None);
        }
        if name == "work" && spec.tasks.is_empty() {
            return self.add_whole_task(&spec).map(|()| None);
        }
        if let Some(pull) = pull.as_ref().filter(|_| name == "land") {
            if self.follow(flight, pull)? {
                return Ok(None);
            }
            return self.landing_hop(flight, pull, marks).map(Some);
        }

        let tasks: Vec<_> = spec
            .runnable_tasks()
            .into_iter()
            .map(|task| json!({"id": task.id, "title": task.title}))
            .collect();
        let mut checkpoint = flight.checkpoint.clone();
        if tasks.is_empty() {
            // Nothing says which part of the branch is in doubt.
            checkpoint = self.fork_point(flight)?.unwrap_or(checkpoint);
        }
        let fixes_checks = spec.fields.fixes_checks || select::is_about_the_checks(&spec.fields.title);
        let needs_baseline = !flight.has_baseline && !fixes_checks;
        let behind = needs_baseline || tasks.is_empty() || !flight.last_failure.is_empty();
        let route = self.own_route(&spec)?.filter(|_| name == "work" && !tasks.is_empty());
        let mend = json!({"id": null, "title": format!("Mend {}", spec.id)});
        let variables = json!({
            "task": tasks.first().filter(|_| route.is_some()).unwrap_or(&mend), "tasks": tasks, "behind": behind,
            "needs_baseline": needs_baseline, "fixes_checks": fixes_checks, "untouched": !flight.has_baseline,
        });
        self.run_hop(
            Hop {
                name: name.into(),
                route,
                spec: spec.id.clone(),
                orders: self.orders.clone(),
                checkpoint,
                before: marks,
            },
            flight,
            variables,
        )
        .map(Some)
    }

    /// A spec can choose only among the routes that the table builds with.
    fn own_route(&self, spec: &Spec) -> Result<Option<String>> {
        let Some(name) = spec.fields.built_by.clone().filter(|name| name != "work") else { return Ok(None) };
        if self
            .config
            .routes()
            .values()
            .any(|route| route.row.builds.as_ref().is_some_and(|build| build.as_str() == name))
        {
            return Ok(Some(name));
        }
        Err(Error::input(format!(
            "{} is to be built by `{name}`, and no route has that as its `builds`",
            spec.id
        ))
        .hint(format!("correct `built_by` in {}", spec.path)))
    }

    fn require_agent(&self, stage: &str, spec: &SpecId) -> Result<()> {
        self.backend_of(stage).map(drop).ok_or_else(|| {
            Error::needs_person(format!("no agent is configured, and {spec} needs one"))
                .hint(format!("set `backend` under [agent] in {CONFIG_PATH}, or pass `--agent driver` to answer the steps yourself"))
        })
    }

    fn run_hop(&self, hop: Hop, flight: &Flight, own: serde_json::Value) -> Result<(Hop, RunReport)> {
        let mut variables = self.orders.variables.clone();
        variables.0.extend(own.as_object().cloned().unwrap_or_default());
        variables.set("spec", flight.spec.as_str());
        variables.set(super::interpreter::LAST_FAILURE, flight.last_failure.as_str());
        let launch = self.orders.clone().launch(Job::Hop(hop.clone().into()), variables);
        let report = Plan::new(&self.repo, self.config.clone(), launch)?
            .bound_to(self.binding(&hop.spec))
            .spending(&self.spending)
            .start(self.watcher.clone());
        Ok((hop, report))
    }

    fn resume_hop(&self, run: &RunId) -> Result<(Hop, RunReport)> {
        let journal = Journal::open(&self.repo, run)?;
        let plan = Plan::of_journal(&self.repo, &journal)?;
        let Job::Hop(hop) = plan.launch.job.clone() else {
            return Err(Error::failed(format!("run {run} is no hop of a spec")));
        };
        let report = plan
            .bound_to(self.binding(&hop.spec))
            .spending(&self.spending)
            .carry_on(journal, self.watcher.clone());
        Ok((*hop, report))
    }

    /// `None` to go on to the next hop.
    fn judge(&mut self, hop: &Hop, run: &RunReport) -> Result<Option<Stop>> {
        if let Some(stop) = Stop::of_unfinished(run) {
            return Ok(Some(stop));
        }
        if is_at_gate(run)
            && let Some(GateEnd::Asked(asked, line)) = self.asked(&hop.spec)?
        {
            let stop = Stop::new(
                PilotVerdict::NeedsHuman,
                format!("{}: {} waits for an answer", hop.name, gate::title(&asked.gate)),
            );
            return Ok(Some(Stop {
                question: Some(line),
                ..stop.next(gate::answer_command(&asked.gate, hop.spec.as_str(), false))
            }));
        }
        let position = self.position(&hop.spec)?;
        let has_advanced = position.marks.is_beyond(&hop.before);
        let asked = run.steps.iter().find(|step| step.status == Status::NeedsHuman && step.digest.is_some());
        let question = asked
            .map(|step| self.store.hash(&position.spec).map(|hash| (step.reason.clone(), hash)))
            .transpose()?;
        Flight::update(&self.repo, &hop.spec, |flight| {
            flight.last_failure =
                if run.status == Status::Fail { super::report::failures(&run.steps) } else { String::new() };
            flight.strikes = if has_advanced { 0 } else { flight.strikes };
            flight.question.clone_from(&question);
        })?;
        if hop.name == "land" {
            return self.stop_after_landing(hop, run, &position);
        }
        if let Some(commit) = position.pull.as_ref().and_then(|pull| pull.merge_commit.as_ref()) {
            self.arrive_if_merged(&position)?;
            return Ok(Some(Stop::merged(PilotVerdict::Advanced, &format!("{}: ", hop.name), commit)));
        }
        Ok(match (run.status, position.pull.filter(|pull| pull.is_open())) {
            (Status::NeedsHuman, _) if let Some(parked) = self.parked(&position.spec)? => Some(parked),
            (Status::NeedsHuman, _) if question.is_some() => {
                Some(Stop::of_trouble(&hop.name, run).next(format!("stagekeep spec show {}", hop.spec)))
            }
            (Status::Error | Status::NeedsHuman, _) => Some(Stop::of_trouble(&hop.name, run)),
            _ if !has_advanced => {
                let is_idle = run.steps.last().is_some_and(|step| step.step.as_str() == "changed");
                let task =
                    position.spec.runnable_tasks().first().filter(|_| is_idle).map(|task| task.id.clone());
                let way_out =
                    task.map(|task| format!("; if {task} needs no edit, run `stagekeep task done {task}`"));
                Some(self.strike(
                    &position.spec,
                    &format!("{}: {}{}", hop.name, run.reason, way_out.unwrap_or_default()),
                )?)
            }
            (_, Some(pull))
                if hop.name == "make-pr" && (self.orders.tick || self.consent == Consent::None) =>
            {
                Some(
                    Stop::new(PilotVerdict::Advanced, format!("make-pr: open PR {}", pull.url))
                        .about(&pull)
                        .next(format!("stagekeep land {}", pull.number)),
                )
            }
            _ if self.orders.tick => {
                let reason = format!(
                    "{}: {} of {} tasks done",
                    hop.name,
                    position.spec.done_count(),
                    position.spec.tasks.len()
                );
                Some(
                    Stop::new(PilotVerdict::Advanced, reason)
                        .next(format!("{} --tick", self.again(&hop.spec))),
                )
            }
            _ => None,
        })
    }

    fn strike(&self, spec: &Spec, why: &str) -> Result<Stop> {
        let strikes = spec.flight.as_ref().map_or(0, |flight| flight.strikes).saturating_add(1).min(STRIKES);
        Flight::update(&self.repo, &spec.id, |flight| flight.strikes = strikes)?;
        let (count, next) = if strikes < STRIKES {
            (format!("strike {strikes}/{STRIKES}"), format!("stagekeep strikes clear {}", spec.id))
        } else {
            self.store.set(spec, json!({"ready": false}))?;
            (
                format!("strike {strikes}/{STRIKES}, spec unreadied"),
                format!("stagekeep spec ready {}", spec.id),
            )
        };
        let stop =
            Stop::new(PilotVerdict::Blocked, format!("no advancement ({count}); `{next}` resets it; {why}"));
        Ok(stop.next(if strikes < STRIKES { self.again(&spec.id) } else { next }))
    }

    fn add_whole_task(&self, spec: &Spec) -> Result<()> {
        let (title, description, acceptance) =
            (spec.fields.title.clone(), WHOLE_SPEC.into(), "Its acceptance criteria.".into());
        self.store.add_task(spec, &NewTask { title, description, acceptance, ..NewTask::default() }).map(drop)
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
        Flight::lease(&self.repo, id)?.ok_or_else(|| Error::failed(format!("{id} is held by another run")))
    }

    fn spec_now(&self, id: &SpecId) -> Result<Spec> {
        self.store.spec(id)?.ok_or_else(|| Error::input(format!("spec {id} has vanished")))
    }

    fn note(&self, text: &str) {
        (self.watcher.attendant.note)(text);
    }

    fn unfinished_run(&self, id: &SpecId) -> Result<Option<RunId>> {
        Ok(runs::unfinished(&self.repo)?.into_iter().find(|run| run.builds(id.as_str())).map(|run| run.id))
    }

    fn backend_of(&self, stage: &str) -> Option<Backend> {
        let name = Name::from_any(stage);
        let needs_none =
            self.config.unchecked_stage(&name).is_ok_and(|stage| stage.access.granted.agent.is_none());
        self.orders
            .backend
            .or(self.config.agents.for_stage(&name).backend)
            .or((needs_none || self.orders.taken.is_some()).then_some(Backend::Driver))
    }

    fn binding(&self, spec: &SpecId) -> Binding {
        let lease = self.claimed.as_ref().map(|own| own.lease.clone());
        Binding { spec: spec.clone(), forge: self.forge.clone(), consent: self.consent, lease }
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

fn is_at_gate(run: &RunReport) -> bool {
    run.steps.last().is_some_and(|step| {
        step.status == Status::NeedsHuman && step.digest.is_none() && step.results.0.contains_key("gate")
    })
}
