//! The one route interpreter: which step runs next, and what the route comes to.

use std::ops::Range;

use serde_json::Value;

use super::report::failures;
use super::{Run, Writes};
use crate::base::text::{clip, count};
use crate::base::{Result, interrupt};
use crate::config::{Action, ForEach, Role, Route, Step, Target, Variables};
use crate::policy::{Name, Right};
use crate::sandbox::{Outcome, Status};

/// The variable that tells a handler, or the next round, what went wrong.
pub const LAST_FAILURE: &str = "last_failure";

/// How often jumps may bring one pass of a route back to a step.
const MAX_VISITS: usize = 100;
/// For a whole run, since loops within loops multiply.
const MAX_STEPS: usize = 1_000_000;

/// The last time that a step ran in this pass of its route.
#[derive(Clone)]
struct Visit {
    outcome: Outcome,
    /// It did not pass, and `on_fail` or `on_error` took over.
    is_handled: bool,
    reports: Range<usize>,
    number: usize,
}

impl Run {
    pub(super) fn route(&mut self, route: &Route) -> Result<Outcome> {
        let mut visits: Vec<Option<Visit>> = vec![None; route.steps.len()];
        let mut ended_by = None;
        let mut at = 0;
        while at < route.steps.len() {
            let first_report = self.reports.len();
            let together = self.side_by_side(&route.steps[at..]);
            let outcomes = if together.len() > 1 {
                self.run_stages(&together)?.into_iter().map(Some).collect()
            } else {
                vec![self.step(&route.steps[at])?]
            };

            let mut target = None;
            for (offset, outcome) in outcomes.into_iter().enumerate() {
                let step = &route.steps[at];
                let did_run = outcome.is_some();
                let outcome = outcome.unwrap_or_else(|| Outcome::new(Status::Skipped, ""));
                self.publish(step, &outcome)?;
                let handler = match outcome.status {
                    Status::Fail => step.on_fail.as_ref(),
                    Status::Error => step.on_error.as_ref(),
                    _ => None,
                };
                if handler.is_some() {
                    self.variables.set(LAST_FAILURE, failures(&self.reports[first_report..]));
                }
                let goes_on =
                    outcome.status.is_ok() || (route.keep_going && outcome.status != Status::NeedsHuman);
                let otherwise =
                    if goes_on { step.next.as_ref().filter(|_| did_run) } else { Some(&Target::End) };
                target = target.or(handler).or(otherwise);

                let number = visits[at].as_ref().map_or(1, |earlier| earlier.number + 1);
                if number > MAX_VISITS {
                    return Err(step
                        .error(format!("the route came back to step `{}` {MAX_VISITS} times", step.name))
                        .hint("to repeat steps, put them in a route and give it `max_rounds`"));
                }
                let reports = if together.len() > 1 {
                    first_report + offset..first_report + offset + 1
                } else {
                    first_report..self.reports.len()
                };
                let mut visit = Visit { outcome, is_handled: handler.is_some(), reports, number };
                match visits[at].take() {
                    // Not running again undoes nothing that the step found before.
                    Some(earlier) if !did_run => visit = Visit { number, ..earlier },
                    Some(earlier) => self.supersede(earlier.reports),
                    None => {}
                }
                visits[at] = Some(visit);
                at += 1;
            }
            match target {
                None => {}
                Some(Target::Step(name)) => at = route.position(name).unwrap_or(at),
                Some(Target::End) => break,
                Some(Target::Human) => {
                    let outcome = self.conclude(route, visits, Some(&route.steps[at - 1].name));
                    let reason = if route.description.is_empty() {
                        outcome.reason
                    } else {
                        format!("{}: {}", route.description, outcome.reason)
                    };
                    return Ok(Outcome { status: Status::NeedsHuman, reason, ..outcome });
                }
                Some(Target::Fail) => {
                    ended_by = Some(&route.steps[at - 1].name);
                    break;
                }
            }
        }
        Ok(self.conclude(route, visits, ended_by))
    }

    /// A handler takes over a step's failure. Error findings stand until their step runs again.
    fn conclude(&self, route: &Route, visits: Vec<Option<Visit>>, failed_at: Option<&Name>) -> Outcome {
        let mut whole = Outcome::new(Status::Skipped, "");
        let (mut reasons, mut has_failure) = (Vec::new(), false);
        for (step, visit) in route.steps.iter().zip(visits) {
            let Some(Visit { outcome, is_handled, reports, .. }) = visit else { continue };
            let standing =
                self.reports[reports].iter().find(|report| !report.superseded && report.said.error_count > 0);
            let has_findings = standing.is_some();
            let still_fails = has_findings || (is_handled && (failed_at.is_some() || outcome.hides_failure));
            let mut status = if is_handled { Status::Pass } else { outcome.status };
            if still_fails {
                status = status.max(Status::Fail);
            }
            has_failure |= status == Status::Fail || outcome.hides_failure;
            whole.status = whole.status.max(status);
            whole.results.set(&step.name, results_of(&outcome).0);
            if !status.is_ok() {
                reasons.push(
                    standing
                        .filter(|_| outcome.status.is_ok())
                        .map_or(outcome.reason, |report| report.outcome().reason),
                );
            }
        }
        if let Some(step) = failed_at.filter(|_| whole.status.is_ok()) {
            whole.status = Status::Fail;
            reasons.push(format!("the route went from {step} to `fail`"));
        }
        reasons.retain(|reason| !reason.is_empty());
        let hides_failure = has_failure && whole.status == Status::Error;
        Outcome { reason: clip(&reasons.join("; "), 2000), hides_failure, ..whole }
    }

    /// The steps at the start of `steps` that can run at the same time: stages that change nothing,
    /// and depend on none of the others.
    fn side_by_side<'a>(&self, steps: &'a [Step]) -> Vec<(&'a Name, &'a Name)> {
        let mut together = Vec::new();
        let mut being_set = std::collections::BTreeSet::new();
        for step in steps {
            let Action::Stage(name) = &step.action else { break };
            let stage = &self.stages[name].stage;
            let mut reads = stage.context.iter().chain(step.when.iter().flat_map(|when| when.variables()));
            if stage.has_effects()
                || *name == self.config.stage_for(Role::Reviewer)
                || step.for_each.is_some()
                || step.max_rounds.is_some()
                || step.narrow
                || step.targets().next().is_some()
                || (self.writes == Writes::Land && stage.access.holds(Right::Write))
                || reads.any(|path| being_set.contains(path.root()))
                || !step.when.as_ref().is_none_or(|when| when.holds(&self.variables).unwrap_or(false))
                || stage.context.iter().any(|path| self.variables.get(path).is_err())
            {
                break;
            }
            being_set.extend(step.outputs.keys().chain([&step.name]).map(Name::as_str));
            together.push((&step.name, name));
        }
        together
    }

    /// `None` where its `when` doesn't hold.
    fn step(&mut self, step: &Step) -> Result<Option<Outcome>> {
        let in_step = |error: crate::base::Error| step.blame(error);
        if !step.when.as_ref().map_or(Ok(true), |when| when.holds(&self.variables)).map_err(in_step)? {
            return Ok(None);
        }
        if !step.narrow {
            return self.each(step).map(Some);
        }
        if !self.is_on_snapshots() {
            return Err(step
                .error("`narrow` needs a run on snapshots")
                .hint("run this route with `stagekeep flow --route`"));
        }
        let outer = self.tree.scope.base.clone();
        self.tree = self.tree.since(Some(self.tree.id()?.clone()))?;
        let outcome = self.each(step)?;
        self.tree = self.tree.since(outer)?;
        Ok(Some(outcome))
    }

    fn each(&mut self, step: &Step) -> Result<Outcome> {
        let in_step = |error: crate::base::Error| step.blame(error);
        let Some((items, variable)) = &step.for_each else { return self.rounds(step) };
        let items = match items {
            ForEach::Items(items) => items.clone(),
            ForEach::Variable(path) => (self.variables.get(path).map_err(in_step)?.as_array().cloned())
                .ok_or_else(|| step.error(format!("`for_each` needs a list, and `{path}` is not one")))?,
        };
        let mut whole = Outcome::new(Status::Skipped, "");
        let mut each = Vec::new();
        for item in items {
            let outcome = self.with_variable(variable.as_str(), item, |run| run.rounds(step))?;
            each.push(Value::from(results_of(&outcome).0));
            if outcome.status > whole.status {
                whole = Outcome { results: whole.results, ..outcome };
            }
            if !whole.status.is_ok() {
                break;
            }
        }
        whole.results.set("items", each);
        Ok(whole)
    }

    /// Repeats a step that fails, up to its `max_rounds`.
    fn rounds(&mut self, step: &Step) -> Result<Outcome> {
        let Some(most) = step.max_rounds else { return self.act(step) };
        let (mut round, first_report, mut told) = (0, self.reports.len(), None);
        loop {
            round += 1;
            let this_round = self.reports.len();
            let mut outcome = self.with_variable("round", round.into(), |run| run.act(step))?;
            outcome.results.set("rounds", round);
            let (earlier, latest) = self.reports[first_report..].split_at_mut(this_round - first_report);
            for report in earlier {
                report.superseded |=
                    report.said.error_count == 0 || latest.iter().any(|again| again.step == report.step);
            }
            if outcome.status != Status::Fail {
                // What has been mended must not be handed to the next step as still wrong.
                if told.is_some() && self.variables.0.get(LAST_FAILURE) == told.as_ref() {
                    self.variables.set(LAST_FAILURE, "");
                }
                return Ok(outcome);
            }
            if round == most {
                let reason = format!("{} (after {})", outcome.reason, count(round as usize, "round"));
                return Ok(Outcome { reason, ..outcome });
            }
            // The next round can see how this one ended.
            self.variables.set(LAST_FAILURE, failures(&self.reports[this_round..]));
            told = self.variables.0.get(LAST_FAILURE).cloned();
            self.variables.set(&step.name, results_of(&outcome).0);
        }
    }

    fn act(&mut self, step: &Step) -> Result<Outcome> {
        interrupt::check()?;
        self.steps_taken += 1;
        if self.steps_taken > MAX_STEPS {
            return Err(step.error(format!("a run takes at most {MAX_STEPS} steps")));
        }
        match &step.action {
            Action::Stage(stage) => self.stage_step(&step.name, stage),
            Action::Route(name) => self.route(self.config.clone().route(name.as_str())?),
            Action::Scratch(name) => self.scratch(self.config.clone().route(name.as_str())?),
            Action::Try(name) => self.attempt(step, self.config.clone().route(name.as_str())?),
            Action::Prove(proof) => self.prove(step, proof),
            Action::Commit(message) => self.commit_step(step, message),
            Action::Gate(name, ask) => self.gate_step(step, name, ask),
        }
    }

    /// The host prepares for a stage that reviews or that may publish, so that no route can leave that out.
    fn stage_step(&mut self, step: &Name, stage: &Name) -> Result<Outcome> {
        let (base, is_reviewer) =
            (self.tree.scope.base.clone(), *stage == self.config.stage_for(Role::Reviewer));
        if !self.effects().has_taken_next_step() {
            let cursor = self.effects().begin_host_steps();
            let refusal = self.scan_before_publishing(&self.stages[stage].stage.access.clone())?;
            if is_reviewer && refusal.is_none() {
                self.open_review()?;
            }
            self.effects().end_host_steps(cursor);
            if let Some(refusal) = refusal {
                return Ok(refusal);
            }
        }
        let outcome = self.run_stages(&[(step, stage)])?.remove(0);
        if is_reviewer && self.is_on_snapshots() {
            self.tree = self.tree.since(base)?;
        }
        Ok(outcome)
    }

    /// Sets `<step>.*`, and the step's `outputs`.
    fn publish(&mut self, step: &Step, outcome: &Outcome) -> Result<()> {
        let results = results_of(outcome);
        for (variable, path) in &step.outputs {
            match results.get(path) {
                Ok(value) => drop(self.variables.set(variable, value.clone())),
                Err(error) if outcome.status == Status::Pass => {
                    return Err(step
                        .error(format!("step `{}` has no result `{path}`", step.name))
                        .hints(error.hints.clone()));
                }
                // A value from an earlier round must not pass for this one's.
                Err(_) => drop(self.variables.0.remove(variable.as_str())),
            }
        }
        self.variables.set(&step.name, results.0);
        Ok(())
    }

    fn with_variable<T>(&mut self, name: &str, value: Value, body: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.variables.set(name, value);
        let result = body(self);
        match outer {
            Some(outer) => self.variables.set(name, outer),
            None => self.variables.0.remove(name),
        };
        result
    }

    fn supersede(&mut self, reports: Range<usize>) {
        self.reports[reports].iter_mut().for_each(|report| report.superseded = true);
    }
}

/// The host's own go in last, so that a stage can't set its status by a result of that name.
fn results_of(outcome: &Outcome) -> Variables {
    let mut results = outcome.results.clone();
    results.set("status", outcome.status.as_str());
    results.set("reason", outcome.reason.as_str());
    results
}
