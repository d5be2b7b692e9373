//! The gated route. Each call starts from the first gate and passes those that are open, so it is always
//! safe to run again, and can never get past one that has gone stale.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::answers::{Yes, ask_again};
use super::{Hop, Marks, Pilot, flight};
use crate::base::text::{clip, count};
use crate::base::{Error, Result};
use crate::conductor::RunReport;
use crate::conductor::hop::is_hands_on;
use crate::config::Config;
use crate::effects::{IMPLEMENTER, pull_of};
use crate::forge::{Mergeable, Obstacle, PullRequest};
use crate::gate::{self, Asked, Gate, Ledger, Mode};
use crate::journal::{Question, runs};
use crate::repo::{ObjectId, Snapshots, history, listing};
use crate::sandbox::Status;
use crate::store::{Done, Flight, Spec, SpecId, TaskStatus, markdown};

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
type Ended = Result<Option<GateEnd>>;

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

    fn answer_and_advance(&mut self, id: &SpecId, gate: Gate, says: &Says) -> Result<GateEnd> {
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
        for _ in 0..super::MAX_HOPS {
            let end = self.advance(id, last, says)?;
            let GateEnd::Asked(asked, _) = &end else { return Ok(end) };
            let needs_signature = self.ledger(id)?.signers(&self.config.gates).is_some();
            let yes = match self.watcher.attendant.ask.clone() {
                _ if says.yolo && Gate::named(&asked.gate).is_none_or(|asked| asked >= gate) => Yes::Yolo,
                Some(ask) if !needs_signature => {
                    let text = format!("{} — {}", gate::title(&asked.gate), asked.text);
                    if ask(&Question {
                        stage: None,
                        text,
                        options: vec!["yes".into(), "no".into()],
                        gate: None,
                    })? != "yes"
                    {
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

    fn advance(&mut self, id: &SpecId, last: Gate, says: &Says) -> Result<GateEnd> {
        self.drop_overtaken_run(id)?;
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
        let place = spec.in_flight().map(|flight| flight.worktree.display().to_string()).unwrap_or_default();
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

    /// A run that was cut off or parked is about the tree as it was, and must not undo what the person did since.
    fn drop_overtaken_run(&self, id: &SpecId) -> Result<()> {
        let Some(run) = self.unfinished_run(id)? else { return Ok(()) };
        let title =
            runs::summary(&self.repo, run.clone()).header.map(|header| header.title).unwrap_or_default();
        let worktree = self.worktree(&Snapshots::new(&self.repo), id)?;
        if title.split(' ').next().is_some_and(is_hands_on)
            && (!worktree.root.exists() || worktree.is_unexpected(&worktree.observe()?.snapshot))
        {
            crate::conductor::cancel(&self.repo, &run)?;
        }
        Ok(())
    }

    fn approve(&mut self, id: &SpecId) -> Ended {
        let (spec, ledger) = (self.spec_now(id)?, self.ledger(id)?);
        let (path, body) = self.store.body(&spec)?;
        let has_plan =
            ledger.mode != Some(Mode::Feature) || !markdown::is_blank(&body) || !spec.tasks.is_empty();
        let is_redone = ledger.needs_rework
            && ledger.next_gate() == Gate::Approve
            && spec.in_flight().is_some_and(|flight| flight.is_planned);
        let can_plan = !ledger.is_by_hand && self.backend_of("plan").is_some() && spec.done_count() == 0;
        if (!has_plan || is_redone) && can_plan {
            if let Some(end) = self.gated_hop(id, "plan", json!({}))? {
                return Ok(Some(end));
            }
        } else if !has_plan {
            let path = self.store.shelf(&spec)?.root.join(path.to_path());
            return Err(Error::failed(format!("there is no written plan; write it in {}", path.display()))
                .hint(format!("a small change needs none: `stagekeep start {id} --patch`")));
        }

        let spec = self.spec_now(id)?;
        let file = self.store.shelf(&spec)?.root.join(path.to_path());
        let tasks: Vec<String> = self.plan_of(&spec)?.into_iter().map(|(title, _)| title).collect();
        let kind = match ledger.mode {
            Some(Mode::Patch) => "a patch, which needs no plan",
            Some(Mode::Docs) => "a change to docs alone",
            _ => "a feature",
        };
        let listed = if tasks.is_empty() {
            String::new()
        } else {
            format!(", with {}: {}", count(tasks.len(), "task"), clip(&tasks.join("; "), 1000))
        };
        let text = format!(
            "{id}, \"{}\", as {kind}. It is written in {}{listed}.",
            clip(&spec.fields.title, 200),
            file.display()
        );
        if let Some(end) = self.ask(&spec, Gate::Approve, text)? {
            return Ok(Some(end));
        }
        self.implement(id)
    }

    fn implement(&mut self, id: &SpecId) -> Ended {
        let is_new = self.subject(&self.spec_now(id)?)?.is_none();
        let (spec, ledger) = (self.airborne(id)?, self.ledger(id)?);
        if ledger.is_by_hand || self.backend_of(IMPLEMENTER).is_none() {
            return if is_new { self.gated_hop(id, "by-hand", json!({})) } else { Ok(None) };
        }
        if spec.tasks.is_empty() {
            self.add_whole_task(&spec)?;
        }
        if !self.spec_now(id)?.runnable_tasks().is_empty() {
            let ran = self.begin_hop("work", self.position(id)?)?;
            return ran.map_or(Ok(None), |ran| self.after(ran));
        }
        if ledger.needs_rework { self.gated_hop(id, "rework", json!({})) } else { Ok(None) }
    }

    fn verify(&mut self, id: &SpecId) -> Ended {
        let (ledger, subject) = (self.ledger(id)?, self.subject(&self.spec_now(id)?)?);
        let is_stale = |tree: &ObjectId| subject.as_ref().is_some_and(|subject| subject.tree != *tree);
        let stale: Vec<_> = ledger
            .checks
            .iter()
            .filter(|(_, (tree, _))| is_stale(tree))
            .map(|(name, _)| name.as_str())
            .collect();
        if !stale.is_empty() {
            self.note(&format!("stale record(s) rerun after a worktree change: {}", stale.join(", ")));
        }
        // Once it is answered, a hosted forge needs the base merged in only where it says so.
        let is_open =
            subject.is_some_and(|subject| ledger.has_opened(Gate::Verify, &subject, &self.config.gates));
        let behind = !is_open
            || !self.forge.is_hosted()
            || self.pull(id)?.is_some_and(|pull| pull.mergeable == Mergeable::Behind);
        self.gated_hop(id, "gate-verify", json!({"behind": behind}))
    }

    fn release(&mut self, id: &SpecId, answer: Option<Skew>) -> Ended {
        let now = tools(&self.config)?;
        let changed = self.ledger(id)?.skew(&now).join(", ");
        if !changed.is_empty() {
            let Some(answer) = answer else {
                return Ok(Some(GateEnd::Choice(format!(
                    "{changed} changed since {id} began; answer with `stagekeep release {id} --skew update` to verify it again, or with `--skew proceed`"
                ))));
            };
            Ledger::update(&self.repo, id, |ledger| {
                ledger.tools = now;
                ledger.release.skew = Some(format!(
                    "{changed} changed on the way, and the answer was to {}",
                    if answer == Skew::Update { "update" } else { "proceed" }
                ));
                if answer == Skew::Update {
                    ledger.shut_from(Gate::Verify.as_str());
                }
            })?;
            if let Some(end) = (answer == Skew::Update).then(|| self.verify(id)).transpose()?.flatten() {
                return Ok(Some(end));
            }
        }
        self.forge.remote().map_or(Ok(()), |remote| remote.fetch_tags())?;
        self.gated_hop(id, "gate-release", json!({"no_version": self.ledger(id)?.has_no_version}))
    }

    fn publish(&mut self, id: &SpecId) -> Ended {
        let ledger = self.ledger(id)?;
        if ledger.release.merge.is_some() {
            return Ok(None);
        }
        let pull = self.pull(id)?;
        let is_merged = pull.as_ref().is_some_and(|pull| pull.merge_commit.is_some());
        let spec = self.spec_now(id)?;
        if spec.tasks.is_empty() {
            self.add_whole_task(&spec)?;
        }
        let spec = self.spec_now(id)?;
        let done = Done { summary: spec.fields.title.clone(), ..Done::default() };
        for task in spec.tasks.iter().filter(|task| !task.is(TaskStatus::Done)) {
            self.store.set_task(&spec, &task.id, TaskStatus::Done, &done)?;
        }
        let tag = ledger.release.tag.filter(|_| ledger.approvals.contains_key(Gate::Release.as_str()));
        let variables = json!({
            "is_merged": is_merged, "tag_name": tag, "notes": ledger.release.notes,
            "patient": true, "may_merge": true, "can_fix": false, "fixes": 0, "handed": [], "round": 1,
        });
        self.gated_hop(id, "publish", variables)
    }

    fn finish(&mut self, id: &SpecId) -> Result<GateEnd> {
        let (spec, ledger) = (self.spec_now(id)?, self.ledger(id)?);
        let skew = ledger.release.skew.as_ref().map(|skew| format!(" Note that {skew}.")).unwrap_or_default();
        if let (Some(flight), Some(pull)) = (spec.in_flight(), self.pull(id)?) {
            // A finish that was cut off has been answered, and may have taken half of the worktree.
            let is_resumed = ledger.approvals.contains_key(Gate::Finish.as_str());
            if !is_resumed && flight::has_undelivered_code(&self.repo, flight, &pull.head)? {
                return Err(Error::failed(format!(
                    "{} holds work that the merge doesn't have",
                    flight.worktree.display()
                ))
                .hint("move it to another branch, or undo it"));
            }
            let git_dir = flight
                .git_dir
                .as_ref()
                .filter(|git_dir| git_dir.exists() && flight.worktree.exists() && !is_resumed);
            let ignored = git_dir
                .map(|git_dir| listing::ignored_in(&flight.worktree, git_dir))
                .transpose()?
                .unwrap_or_default()
                .join(", ");
            let ignored = if ignored.is_empty() {
                ignored
            } else {
                format!(" What git ignores there goes too: {}.", clip(&ignored, 500))
            };
            let text = format!(
                "{id} is released. This stops its dev server, and removes its worktree and its local branch.{ignored}{skew}"
            );
            if let Some(end) =
                (!is_resumed).then(|| self.ask(&spec, Gate::Finish, text)).transpose()?.flatten()
            {
                return Ok(end);
            }
            self.arrive(flight, &pull)?;
        }
        let record = Ledger::archive(&self.repo, id)?.unwrap_or_default();
        Ok(GateEnd::Passed(
            Gate::Finish,
            format!("{id} is finished, and its answers are kept in {}.{skew}", record.display()),
        ))
    }

    /// For the two gates that have no tree to prove.
    fn ask(&self, spec: &Spec, gate: Gate, text: String) -> Ended {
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
                Some(_) => format!(
                    "An operator signs with `stagekeep sign {}`, which prints the answer",
                    asked.token
                ),
                None => format!(
                    "Answer with `{}`",
                    gate::answer_command(&asked.gate, id.as_str(), ledger.is_gated())
                ),
            };
            format!("NEEDS-OPERATOR {} — {} {how}", gate::title(&asked.gate), asked.text)
        };
        Ok(ledger.question.as_ref().map(|asked| GateEnd::Asked(asked.clone(), line(asked))))
    }

    fn gated_hop(&mut self, id: &SpecId, name: &str, mut variables: Value) -> Ended {
        let spec = self.airborne(id)?;
        let flight = spec.in_flight().ok_or_else(|| Error::failed(format!("{id} has no worktree")))?;
        let checkpoint = self.fork_point(flight)?.unwrap_or(flight.checkpoint.clone());
        variables["task"] = json!({"id": null, "title": format!("Rework {id}")});
        variables["base"] = flight.base.as_str().into();
        let hop = Hop {
            name: name.into(),
            spec: id.clone(),
            orders: self.orders.clone(),
            checkpoint,
            before: Marks::default(),
        };
        let ran = self.run_hop(hop, flight, variables)?;
        self.after(ran)
    }

    /// Records what a hop came to.
    fn after(&mut self, (hop, run): (Hop, RunReport)) -> Ended {
        let end = self.read_hop(&hop, &run);
        self.runs.push(run);
        end
    }

    fn read_hop(&self, Hop { name, spec: id, .. }: &Hop, run: &RunReport) -> Ended {
        if run.wait.is_some() {
            return Ok(Some(GateEnd::Parked));
        }
        let result = |stage: &str, key: &str| {
            run.current()
                .find(|step| step.stage.as_str() == stage)
                .and_then(|step| Some(step.results.0.get(key)?.as_str()?.to_owned()))
        };
        let pull = (name == "publish").then(|| self.pull(id)).transpose()?.flatten();
        let merge = pull.as_ref().and_then(|pull| pull.merge_commit.clone());
        let is_released =
            Ledger::update(&self.repo, id, |ledger| {
                for step in run.steps.iter().filter(|step| {
                    step.digest.is_none() && self.config.checks().any(|check| *check == step.step)
                }) {
                    ledger.checks.extend(
                        step.tree.clone().map(|tree| (step.step.clone(), (tree, Some(step.status.is_ok())))),
                    );
                }
                ledger.needs_rework &=
                    !(run.status.is_ok() && matches!(name.as_str(), "plan" | "work" | "rework"));
                match name.as_str() {
                    "gate-release" => {
                        (ledger.release.tag, ledger.release.notes) =
                            (result("version", "tag"), result("version", "notes").unwrap_or_default())
                    }
                    "publish" if run.status.is_ok() => {
                        let url = result("tag", "url");
                        let is_tagged = url.is_some()
                            || ledger.release.tag.is_none()
                            || !ledger.approvals.contains_key(Gate::Release.as_str());
                        ledger.release.merge = merge.clone().filter(|_| is_tagged);
                        ledger.release.tag.take_if(|_| ledger.release.merge.is_some() && url.is_none());
                        ledger.release.url = url;
                    }
                    _ => {}
                }
                ledger.release.merge.is_some()
            })?;
        if matches!(name.as_str(), "plan" | "work" | "rework") {
            let failure = if run.status == Status::Fail {
                crate::conductor::report::failures(&run.steps)
            } else {
                String::new()
            };
            Flight::update(&self.repo, id, |flight| {
                if run.status.is_ok() || !failure.is_empty() {
                    flight.last_failure = failure;
                }
            })?;
        }
        if super::is_at_gate(run) {
            return self.asked(id);
        }
        match (run.status.is_ok(), pull.as_ref().filter(|_| !is_released).map(PullRequest::obstacle)) {
            (false, _) => Err(run.error.clone().unwrap_or_else(|| Error::failed(&run.reason))),
            (true, None) if name != "publish" || is_released => Ok(None),
            (
                true,
                Some(Some((
                    Obstacle::Queued
                    | Obstacle::Draft
                    | Obstacle::Review
                    | Obstacle::Waiting
                    | Obstacle::Behind,
                    why,
                ))),
            ) => Ok(Some(GateEnd::Waiting(format!(
                "{}: {why}",
                pull.map(|pull| pull.url).unwrap_or_default()
            )))),
            // A merge queue took it while the hop ran.
            (true, Some(Some((Obstacle::Merged, _)))) => {
                Ok(Some(GateEnd::Waiting("it is merged, and not tagged yet".into())))
            }
            (true, why) => Err(Error::failed(format!(
                "it was not merged: {}",
                why.flatten().map_or("the `land` stage did not".into(), |(_, why)| why)
            ))),
        }
    }

    /// The spec, with a worktree that holds it.
    fn airborne(&self, id: &SpecId) -> Result<Spec> {
        let spec = self.spec_now(id)?;
        match spec.in_flight().filter(|flight| flight.git_dir.is_some() && flight.worktree.exists()) {
            Some(flight) => self.reclaim_spec(&spec, flight).map(drop)?,
            None if history::head(&self.repo)?.is_none() && self.refuse_dirty_checkout().is_err() => {
                return Err(Error::failed(
                    "nothing is committed yet, so the worktree would be empty; commit the project first",
                ));
            }
            None => self.take_off(&spec)?,
        }
        self.spec_now(id)
    }

    fn pull(&self, id: &SpecId) -> Result<Option<PullRequest>> {
        Flight::load(&self.repo, id)?.map_or(Ok(None), |flight| pull_of(&self.repo, &*self.forge, &flight))
    }

    fn ledger(&self, id: &SpecId) -> Result<Ledger> {
        Ledger::load(&self.repo, id)
    }
}
