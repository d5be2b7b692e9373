//! The route language: which step runs next, with which variables, and on which workspace.

use std::collections::BTreeSet;

use serde_json::Value;

use super::conclusion::{Visit, conclude, results_of};
use super::proofs::{self, BestValues};
use super::report::failures;
use super::run::Run;
use super::step_key::StepKey;
use super::variables::{LAST_FAILURE, ROUND};
use super::{StepReport, commit, gates, stages};
use crate::base::text::{clip, count};
use crate::base::{Result, interrupt};
use crate::config::{Action, ForEach, Jump, Route, Step, Variables};
use crate::policy::Name;
use crate::repo::Worktree;
use crate::sandbox::{Outcome, Status};

/// How often jumps may bring one pass of a route back to a step.
const MAX_VISITS: usize = 100;
/// The limit for a whole run, since loops within loops multiply.
const MAX_STEPS: usize = 1_000_000;

const NEEDS_SNAPSHOTS: &str = "run this route with `stagekeep flow --route`";

struct Interpreter<'a> {
    run: &'a mut Run,
    variables: Variables,
    best_values: BestValues,
}

/// Takes the steps of `route`, and gives what they came to.
pub(super) fn run_route(run: &mut Run, route: &Route, variables: Variables) -> Result<Outcome> {
    Interpreter { run, variables, best_values: BestValues::default() }.route(route)
}

impl Interpreter<'_> {
    fn route(&mut self, route: &Route) -> Result<Outcome> {
        let mut visits: Vec<Option<Visit>> = vec![None; route.steps.len()];
        let mut at = 0;
        while at < route.steps.len() {
            let first_report = self.run.reports().len();
            let together = self.side_by_side(&route.steps[at..]);
            let mut jump = None;
            if together.len() > 1 {
                let outcomes = stages::run_group(self.run, &mut self.variables, &together)?;
                for (report, outcome) in (first_report..).zip(outcomes) {
                    let own =
                        self.after_step(route, at, Some(outcome), report..report + 1, &mut visits[at])?;
                    jump = jump.or(own);
                    at += 1;
                }
            } else {
                let outcome = self.step(&route.steps[at])?;
                let reports = first_report..self.run.reports().len();
                jump = self.after_step(route, at, outcome, reports, &mut visits[at])?;
                at += 1;
            }

            let last = &route.steps[at - 1].name;
            match jump {
                None => {}
                Some(Jump::Step(name)) => at = route.position(name).unwrap_or(at),
                Some(Jump::End) => break,
                Some(Jump::Fail) => return Ok(conclude(route, visits, self.run.reports(), Some(last))),
                Some(Jump::Human) => {
                    let mut outcome = conclude(route, visits, self.run.reports(), Some(last));
                    if !route.description.is_empty() {
                        outcome.reason = format!("{}: {}", route.description, outcome.reason);
                    }
                    return Ok(Outcome { status: Status::NeedsHuman, ..outcome });
                }
            }
        }
        Ok(conclude(route, visits, self.run.reports(), None))
    }

    /// Sets the variables and the `visit` of the route's step number `at`, and gives where the route jumps next.
    /// `outcome` is `None` if the step's `when` did not hold.
    fn after_step<'r>(
        &mut self,
        route: &'r Route,
        at: usize,
        outcome: Option<Outcome>,
        reports: std::ops::Range<usize>,
        visit: &mut Option<Visit>,
    ) -> Result<Option<&'r Jump>> {
        let step = &route.steps[at];
        let did_run = outcome.is_some();
        let outcome = outcome.unwrap_or_else(|| Outcome::new(Status::Skipped, ""));
        self.set_results(step, &outcome)?;
        let handler = match outcome.status {
            Status::Fail => step.on_fail.as_ref(),
            Status::Error => step.on_error.as_ref(),
            _ => None,
        };
        let goes_on = outcome.status.is_ok() || (route.keep_going && outcome.status != Status::NeedsHuman);
        let jump = if handler.is_some() {
            self.variables.set(LAST_FAILURE, failures(&self.run.reports()[reports.clone()]));
            handler
        } else if !goes_on {
            Some(&Jump::End)
        } else if did_run {
            step.next.as_ref()
        } else {
            None
        };

        let count = visit.as_ref().map_or(1, |earlier| earlier.count + 1);
        if count > MAX_VISITS {
            return Err(step
                .error(format!("the route came back to step `{}` {MAX_VISITS} times", step.name))
                .hint("to repeat steps, put them in a route and give it `max_rounds`"));
        }
        let mut latest = Visit { outcome, is_handled: handler.is_some(), reports, count };
        match visit.take() {
            // A step that is skipped this time keeps the outcome and the findings of its earlier run.
            Some(earlier) if !did_run => latest = Visit { count, ..earlier },
            Some(earlier) => {
                for report in &mut self.run.reports_mut()[earlier.reports] {
                    report.superseded = true;
                }
            }
            None => {}
        }
        *visit = Some(latest);
        Ok(jump)
    }

    /// The name and stage of the steps at the start of `steps` that can run at the same time: plain stage steps that
    /// are sure to run, and that read no result of each other's.
    fn side_by_side<'s>(&self, steps: &'s [Step]) -> Vec<(&'s Name, &'s Name)> {
        let mut together = Vec::new();
        let mut being_set = BTreeSet::new();
        for step in steps {
            let Action::Stage(name) = &step.action else { break };
            if step.is_among(&self.run.options().skipped) {
                break;
            }
            let context = &self.run.stage(name).stage.context;
            let is_plain = step.for_each.is_none()
                && step.max_rounds.is_none()
                && !step.narrow
                && step.jumps().next().is_none();
            let will_run = step.when.as_ref().is_none_or(|when| when.holds(&self.variables).unwrap_or(false))
                && context.iter().all(|path| self.variables.get(path).is_ok());
            let mut reads = context.iter().chain(step.when.iter().flat_map(|when| when.variables()));
            let reads_a_neighbour = reads.any(|path| being_set.contains(path.root()));
            if !is_plain || !will_run || reads_a_neighbour || !stages::can_run_beside_others(self.run, name) {
                break;
            }
            being_set.extend(step.outputs.keys().chain([&step.name]).map(Name::as_str));
            together.push((&step.name, name));
        }
        together
    }

    /// Takes a step, with its `when` and `narrow`. `None` if its `when` doesn't hold, or `--skip` names it.
    fn step(&mut self, step: &Step) -> Result<Option<Outcome>> {
        if step.is_among(&self.run.options().skipped) {
            return Ok(None);
        }
        if let Some(when) = &step.when
            && !when.holds(&self.variables).map_err(|error| step.blame(error))?
        {
            return Ok(None);
        }
        if !step.narrow {
            return self.for_each(step).map(Some);
        }
        self.require_snapshots(step, "`narrow` needs a run on snapshots")?;
        let outer = self.run.tree().scope.base.clone();
        let here = self.run.tree().id()?.clone();
        self.run.workspace_mut().measure_from(Some(here))?;
        let outcome = self.for_each(step)?;
        self.run.workspace_mut().measure_from(outer)?;
        Ok(Some(outcome))
    }

    /// Takes a step for each of its items, until one doesn't pass.
    fn for_each(&mut self, step: &Step) -> Result<Outcome> {
        let Some((items, variable)) = &step.for_each else { return self.rounds(step) };
        let items = match items {
            ForEach::Items(items) => items.clone(),
            ForEach::Variable(path) => match self.variables.get(path).map_err(|error| step.blame(error))? {
                Value::Array(items) => items.clone(),
                _ => return Err(step.error(format!("`for_each` needs a list, and `{path}` is not one"))),
            },
        };
        let mut whole = Outcome::new(Status::Skipped, "");
        let mut each = Vec::new();
        for item in items {
            let outcome = self.with_variable(variable.as_str(), item, |this| this.rounds(step))?;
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
        let first_report = self.run.reports().len();
        let mut own_failure = None;
        let mut round = 0;
        loop {
            round += 1;
            let this_round = self.run.reports().len();
            let mut outcome = self.with_variable(ROUND, round.into(), |this| this.act(step))?;
            outcome.results.set("rounds", round);
            let (earlier, latest) =
                self.run.reports_mut()[first_report..].split_at_mut(this_round - first_report);
            for report in earlier {
                report.superseded |= report.stage_output.error_count == 0
                    || latest.iter().any(|again| again.step == report.step);
            }
            if outcome.status != Status::Fail {
                // The next step must not be told of a failure that this round has fixed.
                if own_failure.is_some() && self.variables.0.get(LAST_FAILURE) == own_failure.as_ref() {
                    self.variables.set(LAST_FAILURE, "");
                }
                return Ok(outcome);
            }
            if round == most {
                let reason = format!("{} (after {})", outcome.reason, count(round as usize, "round"));
                return Ok(Outcome { reason, ..outcome });
            }
            // The next round can see how this one ended.
            self.variables.set(LAST_FAILURE, failures(&self.run.reports()[this_round..]));
            own_failure = self.variables.0.get(LAST_FAILURE).cloned();
            self.variables.set(&step.name, results_of(&outcome).0);
        }
    }

    /// Does a step's action, once.
    fn act(&mut self, step: &Step) -> Result<Outcome> {
        interrupt::check()?;
        let number = self.run.count_steps(1);
        if number > MAX_STEPS {
            return Err(step.error(format!("a run takes at most {MAX_STEPS} steps")));
        }
        let config = self.run.config().clone();
        match &step.action {
            Action::Stage(stage) => stages::run_step(self.run, &mut self.variables, &step.name, stage),
            Action::Route(name) => self.route(config.route(name.as_str())?),
            Action::Scratch(name) => self.scratch(config.route(name.as_str())?, number),
            Action::Try(name) => self.try_route(step, config.route(name.as_str())?),
            Action::Prove(proof) => {
                proofs::prove(self.run, step, proof, &mut self.variables, &mut self.best_values)
            }
            Action::Commit(message) => {
                self.require_snapshots(step, "`check` and `run` never commit in your checkout")?;
                let message = message.fill(&self.variables).map_err(|error| step.blame(error))?;
                commit::commit(self.run, &step.name, &message)
            }
            Action::Gate(gate, ask) => {
                let question = ask.fill(&self.variables).map_err(|error| step.blame(error))?;
                gates::ask(self.run, &step.name, gate, &question)
            }
        }
    }

    /// Runs `route` in a workspace of its own, so that only its variables and its reports outlast it. `number` is the
    /// step's, and names the copy of the tree.
    fn scratch(&mut self, route: &Route, number: usize) -> Result<Outcome> {
        let name = format!("{}-scratch-{number}", self.run.effects().log().run());
        let first_report = self.run.reports().len();
        let inner = self.run.workspace().scratch(name.clone(), self.run.tree().clone());
        let outer = std::mem::replace(self.run.workspace_mut(), inner);
        let outcome = self.route_in_scratch(route);
        *self.run.workspace_mut() = outer;
        for report in &mut self.run.reports_mut()[first_report..] {
            report.is_applied = false;
        }
        let outcome = outcome?;
        Worktree::at(&self.run.tree().snapshots, &name)?.remove()?;
        Ok(outcome)
    }

    fn route_in_scratch(&mut self, route: &Route) -> Result<Outcome> {
        self.run.workspace_mut().leave_checkout()?;
        let outcome = self.route(route)?;
        if !self.run.workspace().has_proposal() || !outcome.status.is_ok() {
            return Ok(outcome);
        }
        // Someone else's change is not called safe while it has paths that only a person may let through.
        let changes = self.run.workspace().change_set()?;
        let Some((_, paths)) = changes.unapproved(&[], None) else { return Ok(outcome) };
        let reason = format!("it changes {}; read that yourself", clip(&changes.with_reasons(&paths), 1500));
        Ok(Outcome { status: Status::NeedsHuman, reason, ..outcome })
    }

    /// Runs `route`, and undoes its changes if it fails. That counts as a skip, and the next step can read the failure
    /// in `last_failure`.
    fn try_route(&mut self, step: &Step, route: &Route) -> Result<Outcome> {
        self.require_snapshots(step, "`check` and `run` can't undo a step")?;
        let tree_before = self.run.tree().id()?.clone();
        let best_before = self.best_values.clone();
        let first_report = self.run.reports().len();
        let outcome = self.route(route)?;
        if outcome.status != Status::Fail {
            self.variables.set(LAST_FAILURE, "");
            return Ok(outcome);
        }
        let failure = failures(&self.run.reports()[first_report..]);
        self.variables.set(LAST_FAILURE, format!("That try was undone. {failure}"));
        for report in &mut self.run.reports_mut()[first_report..] {
            report.superseded = true;
            report.is_applied = false;
        }
        self.best_values = best_before;
        self.run.once(StepKey::Undo, |run| {
            let reason = format!("undone: {}", outcome.reason);
            let mut report = StepReport::of_host(step.name.clone(), Status::Skipped, reason);
            if *run.tree().id()? != tree_before {
                report = run.workspace().keep(report)?;
                let head = run.tree().head()?.cloned();
                run.workspace_mut().move_to(tree_before, head)?;
            }
            Ok(report)
        })
    }

    /// Sets `<step>.*`, and the variables that the step's `outputs` name.
    fn set_results(&mut self, step: &Step, outcome: &Outcome) -> Result<()> {
        let results = results_of(outcome);
        for (variable, path) in &step.outputs {
            match results.get(path) {
                Ok(value) => self.variables.set(variable, value.clone()),
                Err(error) if outcome.status == Status::Pass => {
                    return Err(step
                        .error(format!("step `{}` has no result `{path}`", step.name))
                        .hints(error.hints.clone()));
                }
                // A value from an earlier round must not be taken for this round's.
                Err(_) => self.variables.0.remove(variable.as_str()),
            };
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

    fn require_snapshots(&self, step: &Step, why: &str) -> Result<()> {
        if self.run.workspace().is_on_snapshots() {
            Ok(())
        } else {
            Err(step.error(why).hint(NEEDS_SNAPSHOTS))
        }
    }
}
