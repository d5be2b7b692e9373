//! `gate` steps, at which a route goes on only with a person's yes.

use super::StepReport;
use super::run::Run;
use super::step_key::{StepKey, StepKind};
use crate::base::Result;
use crate::base::text::clip;
use crate::effects::{self, Effects};
use crate::gate::{self, Gate, Ledger};
use crate::journal::{GateAsked, Question};
use crate::policy::Name;
use crate::sandbox::{Outcome, Status};
use crate::view::Tree;

/// How many pinned files the question `Release?` names.
const MAX_PINNED_SHOWN: usize = 10;

/// Takes the step `step`, which puts `question` to the person at the gate `gate`.
pub(super) fn ask(run: &mut Run, step: &Name, gate: &Name, question: &str) -> Result<Outcome> {
    let question = clip(question, 2000);
    run.make_durable()?;
    run.once(StepKey::Named(StepKind::Gate, step), |run| {
        let (status, reason) = if run.effects().builds_a_spec() {
            ask_in_ledger(run.effects(), run.tree(), gate.as_str(), &question)?
        } else {
            ask_and_wait(run.effects(), gate.as_str(), &question)?
        };
        let mut report = StepReport::of_host(step.clone(), status, reason);
        report.results.set("gate", gate.as_str());
        Ok(report)
    })
}

/// Looks for a yes in the spec's ledger, and otherwise writes the question there. A spec's run ends at a shut gate
/// instead of parking, so that its worktree is the person's until they answer.
fn ask_in_ledger(effects: &Effects, tree: &Tree, gate: &str, question: &str) -> Result<(Status, String)> {
    let build = effects.build()?;
    let subject = effects.subject(tree)?;
    let basis = build.basis(tree)?;
    let ledger = Ledger::update(effects.repo(), build.id(), |ledger| {
        ledger.set_basis(basis);
        ledger.clone()
    })?;
    let about = ledger.about(gate, &subject, &effects.config().gates);
    if let Some(approval) = ledger.approval(gate, about)
        && (Gate::named(gate) != Some(Gate::Release) || was_given_to(approval, question))
    {
        return Ok((Status::Pass, format!("{} said yes ({})", approval.who, approval.how)));
    }
    let text = format!("{question} The tree is {}.{}", subject.tree.short(), remark(effects, tree, gate)?);
    Ledger::update(effects.repo(), build.id(), |ledger| {
        ledger.ask(build.id(), gate, about, text.trim().into())
    })?;
    Ok((Status::NeedsHuman, "it waits for an answer".into()))
}

/// Whether `approval` is a yes to this very question of the route's, with or without the host's remarks after it.
/// A yes to a release is bound to its question as well as to the tree, because the question names the tag, and that
/// also depends on the config and on the other tags.
fn was_given_to(approval: &gate::Approval, question: &str) -> bool {
    approval.text.starts_with(question.trim())
}

/// What the host adds to the question of `Verified?` or `Release?`.
fn remark(effects: &Effects, tree: &Tree, gate: &str) -> Result<String> {
    let checklist = &effects.config().gates.checklist;
    match Gate::named(gate) {
        Some(Gate::Verify) if !checklist.is_empty() => {
            Ok(format!(" Your yes also confirms: {}.", checklist.join("; ")))
        }
        Some(Gate::Release) => {
            let changes = effects.build()?.change_set(tree)?;
            let pinned: Vec<_> =
                changes.pinned().iter().take(MAX_PINNED_SHOWN).map(|path| path.as_str()).collect();
            if pinned.is_empty() {
                return Ok(String::new());
            }
            Ok(format!(" It changes what the checks do: {}.", pinned.join(", ")))
        }
        _ => Ok(String::new()),
    }
}

/// Asks at the terminal, or parks the run. A run with no spec can wait, since its snapshot can't change meanwhile.
fn ask_and_wait(effects: &Effects, gate: &str, question: &str) -> Result<(Status, String)> {
    let log = effects.log();
    let asked = GateAsked {
        title: gate::title(gate),
        token: gate::token(gate, log.run().as_str(), log.next_seed()),
        needs_signature: !effects.config().gates.operators.is_empty(),
    };
    let answer = effects::ask_person(
        effects,
        &Question { gate: Some(asked), ..Question::yes_or_no(question.into()) },
    )?;
    let status = if effects::is_yes(&answer) { Status::Pass } else { Status::Fail };
    Ok((status, format!("the answer was {answer}")))
}
