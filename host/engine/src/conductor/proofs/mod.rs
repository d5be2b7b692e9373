//! `prove` steps, in which the host establishes a fact for itself.

mod applies;
mod citations;
mod commands;
mod criteria;
mod keeps;
mod on_files;
mod progress;
mod spec_worktree;
mod tree;

pub(crate) use applies::Proposal;
use commands::Expect;
pub(super) use commands::{BestValues, will_run_a_check};
pub(crate) use criteria::CriteriaReport;

use super::run::Run;
use super::step_key::{StepKey, StepKind};
use super::workspace::Workspace;
use super::{StepReport, stages};
use crate::base::Result;
use crate::config::{Command, Proof, Step, Variables};
use crate::evidence::{Receipt, Statement};
use crate::policy::Name;
use crate::sandbox::{Outcome, Status};

/// Whether a fact holds, with the reason that the step shows.
#[derive(Debug, PartialEq)]
enum Judgement {
    Holds(String),
    Fails(String),
    /// There was nothing to prove.
    Skipped,
}

/// Takes the step `step`, which makes `proof`.
pub(super) fn prove(
    run: &mut Run,
    step: &Step,
    proof: &Proof,
    variables: &mut Variables,
    best: &mut BestValues,
) -> Result<Outcome> {
    let name = &step.name;
    match proof {
        Proof::Checks => commands::checks_pass(run, best, |_| true),
        Proof::FileChecks => commands::checks_pass(run, best, Command::works_on_files),
        Proof::MakeFixes => commands::make_fixes(run),
        Proof::ChecksFail => commands::a_check_fails(run, best),
        Proof::Passes(command) => commands::prove(run, best, name, command, Expect::Pass),
        Proof::Fails(command) => commands::prove(run, best, name, command, Expect::Failure),
        Proof::Measures(command) => commands::prove(run, best, name, command, Expect::Number),
        Proof::Lowers(command) => commands::prove(run, best, name, command, Expect::LowerNumber),
        Proof::Raises(command) => commands::prove(run, best, name, command, Expect::HigherNumber),
        Proof::Criteria => criteria::prove(run, best, step),

        Proof::Changed => {
            with_receipt(run, StepKind::Changed, name, proof, |run| tree::changed(run.workspace()))
        }
        Proof::Within(globs) => {
            with_receipt(run, StepKind::Other, name, proof, |run| tree::within(run.workspace(), globs))
        }
        Proof::SameChecks => {
            with_receipt(run, StepKind::Other, name, proof, |run| tree::same_checks(run.workspace()))
        }
        Proof::Keeps(earlier) => {
            with_receipt(run, StepKind::Other, name, proof, |run| keeps::judge(run, earlier))
        }
        Proof::Citations(text) => with_receipt(run, StepKind::Other, name, proof, |run| {
            citations::judge(run.tree(), variables.get(text)?)
        }),
        Proof::Guards => run.once(StepKey::Named(StepKind::Other, name), |run| {
            Ok(tree::guards(run.workspace())?.report(name))
        }),
        Proof::Applies(change) => applies::prove(run, step, change, variables),

        Proof::Committed => in_spec_run(run, step, |at| Ok(spec_worktree::committed(at)?.report(name))),
        Proof::HasCommits => in_spec_run(run, step, |at| Ok(spec_worktree::has_commits(at)?.report(name))),
        Proof::SetUp => in_spec_run(run, step, |at| spec_worktree::set_up(at, name)),
        Proof::Healthy => in_spec_run(run, step, |at| spec_worktree::healthy(at, name)),
        Proof::CleanHistory => Ok(stages::scan_history(run, variables, name)?.outcome),

        Proof::TaskDone => progress::task_done(run, step, variables),
        Proof::SpecDone => progress::spec_done(run, step),
        Proof::UpToDate => progress::up_to_date(run, step),
    }
}

/// Takes a step that only looks at the tree, and files a receipt if the fact holds.
fn with_receipt(
    run: &mut Run,
    kind: StepKind,
    step: &Name,
    proof: &Proof,
    judge: impl FnOnce(&Run) -> Result<Judgement>,
) -> Result<Outcome> {
    run.once(StepKey::Named(kind, step), |run| {
        let mut report = judge(run)?.report(step);
        if report.status == Status::Pass {
            let receipt =
                Receipt::new(run.effects().subject(run.tree())?, Statement::Holds(proof.to_string()));
            receipt.file(run.effects().repo())?;
            report.receipt = Some(receipt);
        }
        Ok(report)
    })
}

/// Takes a step that only a run which builds a spec can take.
fn in_spec_run(
    run: &mut Run,
    step: &Step,
    take: impl FnOnce(&Workspace) -> Result<StepReport>,
) -> Result<Outcome> {
    if !run.effects().builds_a_spec() {
        return Err(step.error("this proof is for the routes that run on a spec's branch"));
    }
    run.once(StepKey::Named(StepKind::Other, &step.name), |run| take(run.workspace()))
}

impl Judgement {
    fn report(self, step: &Name) -> StepReport {
        match self {
            Self::Holds(reason) => StepReport::of_host(step.clone(), Status::Pass, reason),
            Self::Fails(reason) => StepReport::of_host(step.clone(), Status::Fail, reason),
            Self::Skipped => StepReport::of_host(step.clone(), Status::Skipped, ""),
        }
    }
}
