//! Entering the gated route, and passing its gates.

use super::questions::{note_on_tools, subject};
use super::tools::tools;
use crate::base::Result;
use crate::forge::Mergeable;
use crate::gate::{self, Gate, Ledger};
use crate::lifecycle::branch::{self, worktree};
use crate::lifecycle::decide::Facts;
use crate::lifecycle::invocation::{Invocation, Project};
use crate::lifecycle::stop::{Stop, StopKind};
use crate::repo::branches;
use crate::store::{BuildState, Spec, SpecId};

pub fn start_gated(
    invocation: &Invocation,
    id: &SpecId,
    kind: gate::WorkKind,
    is_by_hand: bool,
) -> Result<()> {
    let project = &invocation.project;
    let _lease = project.lease(id)?;
    let tools = tools(&project.config)?;
    Ledger::update(&project.repo, id, |ledger| {
        if !ledger.is_gated() {
            ledger.operators = project.config.gates.operators.clone();
            ledger.tools = tools;
        }
        ledger.work_kind = Some(kind);
        ledger.is_by_hand = is_by_hand;
    })
}

/// Says which checks have gone stale, and gives whether the base is to be merged in before `Verified?` is asked.
pub fn begin_verifying(project: &Project, spec: &Spec, build: &BuildState, facts: &Facts) -> Result<bool> {
    let (Some(subject), Some(head)) = (subject(project, spec)?, branches::tip(&project.repo, &build.branch)?)
    else {
        return Ok(true);
    };
    let stale = facts.ledger.checks.iter().filter(|(_, check)| check.tree != subject.tree);
    let stale: Vec<_> = stale.map(|(name, _)| name.as_str()).collect();
    if !stale.is_empty() {
        project.note(&format!("stale record(s) rerun after a worktree change: {}", stale.join(", ")));
    }
    // Merging the base in would take back a yes, so a hosted forge gets that only where it asks for it.
    if !project.forge.is_hosted() || facts.pull().is_some_and(|pull| pull.mergeable == Mergeable::Behind) {
        return Ok(true);
    }
    let basis = project.basis(spec, build, &head)?;
    Ok(!facts.ledger.has_opened(Gate::Verify, &subject, basis, &project.config.gates))
}

/// Does what follows the yes at `gate`, and gives the stop that says so.
pub fn pass(invocation: &Invocation, gate: Gate, facts: &Facts) -> Result<Stop> {
    let (project, Facts { spec: id, ledger, .. }) = (&invocation.project, facts);
    let kind = StopKind::GatePassed(gate);
    let Some(next_gate) = gate.after() else {
        branch::clean_up_merged(project, facts)?;
        let record = Ledger::archive(&project.repo, id)?.unwrap_or_default();
        let reason = format!("{id} is finished, and its answers are kept in {}.", record.display());
        return Ok(Stop::new(kind, reason + &note_on_tools(ledger)));
    };
    let stop = if let Some(merge) = &ledger.release.merge {
        let mut stop = Stop::naming_merge(kind, &format!("{id}: "), merge);
        stop.reason.extend(ledger.release.tag.as_ref().map(|tag| format!(" tag={tag}")));
        stop
    } else {
        // No hop may have run, and the person is about to be sent to the worktree.
        if gate == Gate::Approve && facts.merge().is_none() {
            branch::ensure_worktree(invocation, &project.spec(id)?, None)?;
            worktree::require_workable(project, &project.build(id)?)?;
        }
        Stop::new(kind, format!("{id} is in {}", project.build(id)?.worktree.display()))
    };
    Ok(stop.next(ledger.command_for(next_gate, id)))
}
