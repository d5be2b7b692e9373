//! Goal mode: measure, have one child spec written, build and land it, and measure again.

use serde::Deserialize;
use serde_json::json;

use super::{Pilot, PilotReport, PilotVerdict, Stop};
use crate::base::{Digest, Error, Result};
use crate::conductor::criteria_proof::READINGS;
use crate::conductor::pilot::errand::Purpose;
use crate::conductor::{RunReport, StepReport};
use crate::config::Variables;
use crate::repo::ObjectId;
use crate::sandbox::Status;
use crate::store::goal::{Child, Goal, Reading};
use crate::store::{Criterion, Spec, SpecId, in_store};

const ROUTE: &str = "goal";
const STAGE: &str = "next-child";

impl Pilot {
    pub(super) fn pursue(&mut self, text: &str) -> Result<Stop> {
        let (goal, _) = self.goal(text)?;
        let (id, _lease) = (goal.id.clone(), self.hold(&goal.id)?);
        self.spec = Some(id.clone());
        if let Some(parked) = self.parked(&goal)? {
            return Ok(parked);
        }
        loop {
            let mut record = Goal::load(&self.repo, &id)?;
            if let Some(stop) =
                record.children.last().map(|child| self.deliver(&child.spec)).transpose()?.flatten()
            {
                return Ok(stop);
            }
            self.spec = Some(id.clone());
            let branch = self.forge.default_branch()?;
            let base = self
                .forge
                .fetch(&branch)?
                .ok_or_else(|| Error::needs_person(format!("there is no branch `{branch}` to measure")))?;
            let mut variables = Variables::default();
            let title = |child: &Child| {
                self.store
                    .spec(&child.spec)
                    .map(|spec| spec.map(|spec| format!("{}: {}", spec.id, spec.fields.title)))
            };
            variables.set(
                "children",
                record
                    .children
                    .iter()
                    .filter_map(|child| title(child).transpose())
                    .collect::<Result<Vec<_>>>()?,
            );
            variables.set("has_agent", self.backend_of(STAGE).is_some());
            let (at, run) = self.errand(ROUTE, Purpose::Goal, &id, Some(base.clone()), &variables)?;
            let stop = self.read_goal(&goal, &mut record, at.as_ref().filter(|&at| *at == base), &run);
            self.runs.push(run);
            if let Some(stop) = stop? {
                return Ok(stop);
            }
        }
    }

    /// How each criterion would be judged. It writes nothing.
    pub(super) fn explain_goal(mut self, text: &str) -> (PilotReport, Vec<String>) {
        let line = |criterion: &Criterion| match &criterion.measure {
            Some((command, target)) => format!("measured by `{command}` {target}: {}", criterion.text),
            None => format!("put to you: {}", criterion.text),
        };
        match self.goal(text) {
            Ok((goal, criteria)) => {
                self.spec = Some(goal.id);
                (
                    self.report(Stop::new(PilotVerdict::NoWork, super::DRY_RUN)),
                    criteria.iter().map(line).collect(),
                )
            }
            Err(error) => (self.report(Stop::by(error)), Vec::new()),
        }
    }

    fn goal(&self, text: &str) -> Result<(Spec, Vec<Criterion>)> {
        let goal = self.store.find(text).map_err(|error| {
            error.hint("a goal is a spec; `stagekeep flow --route outcome TEXT` drafts one")
        })?;
        if goal.fields.ready || goal.open_build().is_some() {
            let undo = format!(
                "stagekeep {} {}",
                if goal.open_build().is_some() { "abort" } else { "spec unready" },
                goal.id
            );
            return Err(Error::input(format!(
                "{} is to be built as one change, so it can't be a goal too",
                goal.id
            ))
            .hint(format!("run `{undo}`"))
            .next(undo));
        }
        let criteria = Criterion::all_in(&self.store.body(&goal)?.1, &self.config)
            .map_err(|error| error.about(&goal.id))?;
        Ok((goal, criteria))
    }

    /// `None` once the child is merged, or has been given up.
    fn deliver(&mut self, child: &SpecId) -> Result<Option<Stop>> {
        let is_over = |pilot: &Self| {
            Ok::<_, Error>(
                pilot.store.spec(child)?.is_none_or(|spec| spec.open_build().is_none() && !spec.is_open()),
            )
        };
        if is_over(self)? {
            return Ok(None);
        }
        (self.spec, self.orders.spec) = (Some(child.clone()), Some(child.to_string()));
        let stop = match self.select(true)?.0 {
            Ok((_, _lease)) => self.build(child)?,
            Err(stop) if stop.verdict == PilotVerdict::NoWork => {
                Stop::new(PilotVerdict::NeedsHuman, format!("its child can't be built: {}", stop.reason))
                    .next(format!("stagekeep spec show {child}"))
            }
            Err(stop) => stop,
        };
        Ok((!is_over(self)?).then_some(stop))
    }

    /// `at` is `None` where the base has moved on since the run began. `None` to go on.
    fn read_goal(
        &mut self,
        goal: &Spec,
        record: &mut Goal,
        at: Option<&ObjectId>,
        run: &RunReport,
    ) -> Result<Option<Stop>> {
        if let Some(stop) = Stop::of_unfinished(run) {
            return Ok(Some(stop));
        }
        let of_proof = |step: &StepReport| {
            let results = Some(&step.results.0).filter(|_| step.digest.is_none())?;
            Some((
                step.status,
                step.reason.clone(),
                Digest::deserialize(results.get("goal")?).ok()?,
                Vec::<Reading>::deserialize(results.get(READINGS)?).ok()?,
            ))
        };
        let Some((status, reason, hash, readings)) = run.steps.iter().rev().find_map(of_proof) else {
            return Ok(Some(Stop::of_trouble(ROUTE, run)));
        };
        let is_current = hash == self.store.hash(goal)?;
        match (status, at.filter(|_| is_current), run.steps.iter().flat_map(|step| &step.drafted).next_back())
        {
            (Status::Pass, Some(commit), _) => self.close_goal(goal, commit, &readings, run).map(Some),
            (Status::Pass, None, _) => Ok(None),
            (Status::NeedsHuman, ..) => {
                let stop = Stop::new(
                    PilotVerdict::Blocked,
                    format!("no advancement ({reason}); editing the goal resets it"),
                );
                Ok(Some(stop.next(format!("stagekeep spec show {}", goal.id))))
            }
            (.., Some(child)) if run.status.is_ok() => {
                let commands: Vec<_> = readings
                    .iter()
                    .filter_map(|reading| Some(reading.criterion.measure.as_ref()?.0.clone()))
                    .collect();
                let mends_a_check = |reading: &Reading| {
                    !reading.is_met
                        && reading
                            .criterion
                            .measure
                            .as_ref()
                            .is_some_and(|(name, _)| self.config.checks().any(|check| check == name))
                };
                let fields = json!({"ready": true, "measured_by": commands, "fixes_checks": readings.iter().any(mends_a_check)});
                record.children.push(Child { spec: child.clone(), goal: hash, before: readings });
                record.save(&self.repo, &goal.id)?;
                self.hops.push("capture".into());
                self.store.set(&self.spec_now(child)?, fields).map(|()| None)
            }
            _ => self.require_agent(STAGE, &goal.id).map(|()| Some(Stop::of_trouble("capture", run))),
        }
    }

    fn close_goal(
        &self,
        goal: &Spec,
        commit: &ObjectId,
        readings: &[Reading],
        run: &RunReport,
    ) -> Result<Stop> {
        let receipts: Vec<_> = run.steps.iter().filter_map(|step| step.receipt.as_ref()).collect();
        let evidence = json!({"commit": commit, "criteria": readings, "receipts": receipts});
        self.store
            .flow_dir(goal)?
            .put_json(&in_store(&format!("evidence/{}/goal.json", goal.id)), &evidence)?;
        self.store.set(goal, json!({"status": "done"}))?;
        let seen: Vec<_> = readings.iter().map(|reading| reading.evidence.as_str()).collect();
        Ok(Stop::new(
            PilotVerdict::GoalMet,
            format!("goal {}; every criterion holds at {}: {}", goal.id, commit.short(), seen.join("; ")),
        ))
    }
}
