//! The `criteria` proof: each of a goal's criteria is measured by its command, or put to the person.

use serde::{Deserialize, Serialize};

use super::commands::{self, BestValues, CommandResults, Expect, numbers_in};
use crate::base::text::clip;
use crate::base::{Digest, Error, Result};
use crate::conductor::run::Run;
use crate::conductor::step_key::{StepKey, StepKind};
use crate::conductor::{StepReport, gates};
use crate::config::{Step, Variables};
use crate::policy::Name;
use crate::sandbox::{Outcome, Status};
use crate::store::goal::{Goal, IDLE_CHILDREN, Reading};
use crate::store::{Criterion, CriterionTarget, Measure, SpecId, Store};

/// What the proof `criteria` found.
pub struct CriteriaReport {
    pub status: Status,
    pub reason: String,
    /// The hash of the goal's text when the criteria were read from it.
    pub goal: Digest,
    pub readings: Vec<Reading>,
}

/// The step's results.
#[derive(Serialize, Deserialize)]
struct CriteriaResults {
    readings: Vec<Reading>,
    goal: Digest,
}

impl CriteriaReport {
    pub(in crate::conductor) fn of(step: &StepReport) -> Option<Self> {
        let CriteriaResults { readings, goal } = CriteriaResults::deserialize(&step.results.0).ok()?;
        Some(Self { status: step.status, reason: step.reason.clone(), goal, readings })
    }
}

pub(super) fn prove(run: &mut Run, best: &mut BestValues, step: &Step) -> Result<Outcome> {
    let effects = run.effects();
    let (goal, hash, criteria): (SpecId, Digest, Vec<Criterion>) =
        effects.log().once_as_step("specs", "criteria", || {
            let goal = effects
                .spec()?
                .ok_or_else(|| step.error("this proof is for the route that `flow --goal` runs"))?;
            let store = Store::new(effects.repo());
            Ok((
                goal.id.clone(),
                store.hash(&goal)?,
                Criterion::all_in(&store.body(&goal)?.1, effects.config())?,
            ))
        })?;

    let mut readings = Vec::new();
    for criterion in criteria {
        readings.push(measure(run, best, criterion)?);
    }
    // The person is asked about the other criteria only once every command says yes.
    if readings.iter().all(|reading| reading.is_met || reading.criterion.measure.is_none()) {
        for reading in readings.iter_mut().filter(|reading| reading.criterion.measure.is_none()) {
            let commit = run.tree().head()?.map(|head| head.short()).unwrap_or_default();
            let question =
                format!("Is this criterion of {goal} met at commit {commit}? {}", reading.criterion.text);
            let answer = gates::ask(run, &step.name, &Name::from_any("met"), &question)?;
            reading.is_met = answer.status == Status::Pass;
            reading.evidence = answer.reason;
        }
    }

    run.once(StepKey::Named(StepKind::Criteria, &step.name), |run| {
        let met = readings.iter().filter(|reading| reading.is_met).count();
        let tally = format!("{met} of {} criteria met", readings.len());
        let (status, reason) = if met == readings.len() {
            (Status::Pass, tally)
        } else if Goal::load(run.effects().repo(), &goal)?.is_stalled(hash, &readings) {
            (Status::NeedsHuman, format!("{IDLE_CHILDREN} merged children moved nothing; {tally}"))
        } else {
            (Status::Fail, tally)
        };
        let mut report = StepReport::of_host(step.name.clone(), status, reason);
        for Reading { criterion, is_met, evidence, .. } in &readings {
            let state = if *is_met { "met" } else { "not met" };
            report.stage_output.output.push(format!("{state}: {} ({evidence})", criterion.text));
        }
        report.results = Variables::of(&CriteriaResults { readings, goal: hash });
        Ok(report)
    })
}

/// Runs the criterion's command. A criterion that has none reads as not met.
fn measure(run: &mut Run, best: &mut BestValues, criterion: Criterion) -> Result<Reading> {
    let Some(Measure { command: name, target }) = criterion.measure.clone() else {
        let evidence = "not asked until the measured ones are met".into();
        return Ok(Reading { criterion, is_met: false, value: None, evidence });
    };
    let expect =
        if matches!(target, CriterionTarget::Passes) { Expect::PassOnAllFiles } else { Expect::Number };
    let outcome = commands::prove(run, best, &name, &name, expect)?;
    if !outcome.status.is_ok() {
        return Ok(Reading { criterion, is_met: false, value: None, evidence: outcome.reason });
    }
    let CommandResults { output, value, .. } = CommandResults::of(&outcome);
    let last_line = output.trim_end().lines().next_back().unwrap_or_default();
    let (is_met, evidence) = match value {
        Some(_) if numbers_in(last_line).count() > 1 => {
            let line = clip(last_line, 200);
            return Err(Error::input(format!("the last line of `{name}` holds several numbers: {line}"))
                .hint("have it end with a line that holds only the one to compare"));
        }
        Some(value) => (target.is_met_by(value), format!("`{name}` gave {value}")),
        None => (expect == Expect::PassOnAllFiles, format!("`{name}` passed")),
    };
    Ok(Reading { criterion, is_met, value, evidence })
}
