//! Building one spec: hop after hop, each judged by what it moved.

use serde_json::json;

use super::{GateEnd, Hop, Job, Launch, Next, Pilot, PilotVerdict, Position, STRIKES, Stop, WHOLE_SPEC};
use crate::base::{Error, Result, files};
use crate::conductor::{Plan, RunReport, saved_setting};
use crate::forge::Consent;
use crate::gate::{self};
use crate::journal::{Journal, RunId};
use crate::policy::CONFIG_PATH;
use crate::sandbox::Status;
use crate::store::{BuildState, NewTask, Spec, SpecId};

/// A spec needs about six. More means that its routes undo each other's work.
pub(super) const MAX_HOPS: usize = 100;

impl Pilot {
    pub(super) fn build(&mut self, id: &SpecId) -> Result<Stop> {
        if let Some(stop) = self.gated_stop(id)? {
            return Ok(Stop { verdict: PilotVerdict::NeedsHuman, ..stop });
        }
        self.first_hop = self.hops.len();
        let mut runway = None;
        while self.hops.len() < self.first_hop + MAX_HOPS {
            self.mend_worktree(id)?;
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
    pub(super) fn begin_hop(&mut self, name: &str, position: Position) -> Result<Option<(Hop, RunReport)>> {
        let Position { spec, pull, marks } = position;
        if !matches!(name, "make-pr" | "land") {
            let implementer = self.config.stage_for(crate::config::Role::Implementer);
            self.require_agent(if name == "work" { implementer.as_str() } else { name }, &spec.id)?;
        }
        let Some(build) = spec.open_build().filter(|build| build.has_worktree()) else {
            return self.take_off(&spec).map(|()| None);
        };
        build.require_worktree_on_branch(&self.repo)?;
        if self.reclaim_spec(&spec, build)? {
            return Ok(None);
        }
        if name == "work" && spec.tasks.is_empty() {
            return self.add_whole_task(&spec).map(|()| None);
        }
        self.require_workable(build)?;
        let build = &BuildState::load(&self.repo, &spec.id)?.unwrap_or(build.clone());
        if let Some(pull) = pull.as_ref().filter(|_| name == "land") {
            if self.follow(build, pull)? {
                return Ok(None);
            }
            return self.landing_hop(build, pull, marks).map(Some);
        }

        let tasks: Vec<_> = spec
            .runnable_tasks()
            .into_iter()
            .map(|task| json!({"id": task.id, "title": task.title}))
            .collect();
        let mut checkpoint = build.checkpoint.clone();
        if tasks.is_empty() {
            // Nothing says which part of the branch is in doubt.
            checkpoint = self.fork_point(build)?.unwrap_or(checkpoint);
        }
        let fixes_checks = spec.fields.fixes_checks;
        let needs_baseline = !build.has_baseline && !fixes_checks;
        let behind = needs_baseline || tasks.is_empty() || !build.last_failure.is_empty();
        let route = self.own_route(&spec)?.filter(|_| name == "work" && !tasks.is_empty());
        let mend = json!({"id": null, "title": format!("Mend {}", spec.id)});
        let variables = json!({
            "task": tasks.first().filter(|_| route.is_some()).unwrap_or(&mend), "tasks": tasks, "behind": behind,
            "needs_baseline": needs_baseline, "fixes_checks": fixes_checks, "untouched": !build.has_baseline,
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
            build,
            variables,
        )
        .map(Some)
    }

    /// A spec can choose only among the routes that the table builds with.
    pub(super) fn own_route(&self, spec: &Spec) -> Result<Option<String>> {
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

    pub(super) fn require_agent(&self, stage: &str, spec: &SpecId) -> Result<()> {
        self.backend_of(stage).map(drop).ok_or_else(|| {
            Error::needs_person(format!("no agent is configured, and {spec} needs one"))
                .hint(format!("set `backend` under [agent] in {CONFIG_PATH}, or pass `--agent driver` to answer the steps yourself"))
        })
    }

    pub(super) fn run_hop(
        &self,
        hop: Hop,
        build: &BuildState,
        own: serde_json::Value,
    ) -> Result<(Hop, RunReport)> {
        let mut variables = self.orders.variables.clone();
        variables.0.extend(own.as_object().cloned().unwrap_or_default());
        variables.set("spec", build.spec.as_str());
        variables.set(crate::conductor::interpreter::LAST_FAILURE, build.last_failure.as_str());
        let launch = self.orders.clone().launch(Job::Hop(hop.clone().into()), variables);
        let request = launch.request(Some(self.spec_context(&hop.spec)), Some(self.spending.clone()))?;
        let report =
            Plan::new(&self.repo, self.config.clone(), request)?.start(json!(launch), self.watcher.clone());
        Ok((hop, report))
    }

    pub(super) fn resume_hop(&self, run: &RunId) -> Result<(Hop, RunReport)> {
        let journal = Journal::open(&self.repo, run)?;
        let launch = Launch::of(&journal)?;
        let (checkout, config) = saved_setting(&self.repo, &journal)?;
        let Job::Hop(hop) = launch.job.clone() else {
            return Err(Error::failed(format!("run {run} is no hop of a spec")));
        };
        if let Some(build) = BuildState::load(&self.repo, &hop.spec)? {
            self.require_workable(&build)?;
        }
        let request = launch.request(Some(self.spec_context(&hop.spec)), Some(self.spending.clone()))?;
        let report = Plan::new(&checkout, config, request)?.carry_on(journal, self.watcher.clone());
        Ok((*hop, report))
    }

    /// `None` to go on to the next hop.
    pub(super) fn judge(&mut self, hop: &Hop, run: &RunReport) -> Result<Option<Stop>> {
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
        BuildState::update(&self.repo, &hop.spec, |build| {
            build.last_failure = if run.status == Status::Fail {
                crate::conductor::report::failures(&run.steps)
            } else {
                String::new()
            };
            build.strikes = if has_advanced { 0 } else { build.strikes };
            build.question.clone_from(&question);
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
            // Its evidence lapsed while it was parked, so it is earned again.
            (Status::Error, _)
                if hop.before.is_earned && !position.marks.is_earned && hop.name == "make-pr" =>
            {
                None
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

    pub(super) fn strike(&self, spec: &Spec, why: &str) -> Result<Stop> {
        let strikes = spec.build.as_ref().map_or(0, |build| build.strikes).saturating_add(1).min(STRIKES);
        BuildState::update(&self.repo, &spec.id, |build| build.strikes = strikes)?;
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

    pub(super) fn add_whole_task(&self, spec: &Spec) -> Result<()> {
        let (title, description, acceptance) =
            (spec.fields.title.clone(), WHOLE_SPEC.into(), "Its acceptance criteria.".into());
        self.store.add_task(spec, &NewTask { title, description, acceptance, ..NewTask::default() }).map(drop)
    }
}

pub(super) fn is_at_gate(run: &RunReport) -> bool {
    run.steps.last().is_some_and(|step| {
        step.status == Status::NeedsHuman && step.digest.is_none() && step.results.0.contains_key("gate")
    })
}
