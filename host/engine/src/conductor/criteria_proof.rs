//! The `criteria` proof: each of a goal's criteria is measured by its command, or put to the person.

use serde_json::json;

use super::prove::numbers_in;
use super::{Run, StepReport};
use crate::base::text::clip;
use crate::base::{Error, Result};
use crate::config::{Proof, Step};
use crate::policy::Name;
use crate::sandbox::{Outcome, Status};
use crate::store::goal::{Goal, IDLE_CHILDREN, Reading};
use crate::store::{Criterion, Store, Target};

pub(super) const READINGS: &str = "readings";

impl Run {
    pub(super) fn prove_criteria(&mut self, step: &Step) -> Result<Outcome> {
        let config = self.config.clone();
        let mut effects = self.effects();
        effects.begin_step();
        let (goal, hash, criteria): (_, _, Vec<Criterion>) =
            effects.once("specs", "criteria", &(), |effects, _| {
                let goal = effects
                    .spec()?
                    .ok_or_else(|| step.error("this proof is for the route that `flow --goal` runs"))?;
                let store = Store::new(effects.repo());
                Ok((goal.id.clone(), store.hash(&goal)?, Criterion::all_in(&store.body(&goal)?.1, &config)?))
            })?;
        drop(effects);

        let mut readings =
            criteria.into_iter().map(|criterion| self.read(criterion)).collect::<Result<Vec<_>>>()?;
        // The person's time is not spent while a command still says no.
        if readings.iter().all(|reading| reading.is_met || reading.criterion.measure.is_none()) {
            for reading in readings.iter_mut().filter(|reading| reading.criterion.measure.is_none()) {
                let commit = self.tree.head()?.map(|head| head.short()).unwrap_or_default();
                let question =
                    format!("Is this criterion of {goal} met at commit {commit}? {}", reading.criterion.text);
                let answer = self.ask_at_gate(&step.name, &Name::from_any("met"), &question)?;
                (reading.is_met, reading.evidence) = (answer.status == Status::Pass, answer.reason);
            }
        }

        self.once_for_one(&("criteria", &readings), |run| {
            let met = readings.iter().filter(|reading| reading.is_met).count();
            let tally = format!("{met} of {} criteria met", readings.len());
            let (status, reason) = match () {
                () if met == readings.len() => (Status::Pass, tally),
                () if Goal::load(&run.tree.repo, &goal)?.is_stalled(hash, &readings) => {
                    (Status::NeedsHuman, format!("{IDLE_CHILDREN} merged children moved nothing; {tally}"))
                }
                () => (Status::Fail, tally),
            };
            let mut report = StepReport::of_host(step.name.clone(), status, reason);
            let line = |reading: &Reading| {
                format!(
                    "{}: {} ({})",
                    if reading.is_met { "met" } else { "not met" },
                    reading.criterion.text,
                    reading.evidence
                )
            };
            report.said.output = readings.iter().map(line).collect();
            report.results.set(READINGS, json!(readings));
            report.results.set("goal", json!(hash));
            Ok(report)
        })
    }

    fn read(&mut self, criterion: Criterion) -> Result<Reading> {
        let Some((name, target)) = criterion.measure.clone() else {
            return Ok(Reading {
                criterion,
                is_met: false,
                value: None,
                evidence: "not asked until the measured ones are met".into(),
            });
        };
        let is_pass_enough = matches!(target, Target::Passes);
        let proof = if is_pass_enough { Proof::Passes(name.clone()) } else { Proof::Measures(name.clone()) };
        let outcome = self.prove_command(&name, &name, &proof)?;
        let value = outcome
            .results
            .0
            .get("value")
            .and_then(serde_json::Value::as_f64)
            .filter(|_| outcome.status.is_ok());
        let last_line = outcome
            .results
            .0
            .get("output")
            .and_then(|output| output.as_str()?.trim_end().lines().next_back())
            .unwrap_or_default();
        let (is_met, evidence) = match value {
            Some(_) if numbers_in(last_line).count() > 1 => {
                return Err(Error::input(format!(
                    "the last line of `{name}` holds several numbers: {}",
                    clip(last_line, 200)
                ))
                .hint("have it end with a line that holds only the one to compare"));
            }
            Some(value) => (target.is_met_by(value), format!("`{name}` gave {value}")),
            None if outcome.status.is_ok() => (is_pass_enough, format!("`{name}` passed")),
            None => (false, outcome.reason),
        };
        Ok(Reading { criterion, is_met, value, evidence })
    }
}
