//! `next` on the gated route.

use super::*;
use crate::base::Digest;
use crate::forge::Consent;
use crate::gate::{self, Gate};
use crate::journal::RunId;
use crate::lifecycle::decide::next;
use crate::lifecycle::hop::Hop;
use crate::lifecycle::options::Mode;

fn up_to(gate: Gate, facts: Facts) -> String {
    short(&next(&facts, &Mode::Gated { up_to: gate }, Consent::Named))
}

/// On the gated route, with agents configured.
pub(super) fn gated(facts: Facts) -> Facts {
    with(facts, |facts| {
        facts.ledger.work_kind = Some(gate::WorkKind::Feature);
        facts.gates.has_planning_agent = true;
        facts.gates.has_working_agent = true;
    })
}

fn answered(gate: Gate, facts: Facts) -> Facts {
    with(facts, |facts| {
        let asked = facts.ledger.ask(&facts.spec, gate.as_str(), Digest::of("about"), String::new());
        facts.ledger.open(asked, "someone".into(), gate::ApprovedBy::Confirmed, None);
    })
}

fn approved(facts: Facts) -> Facts {
    with(answered(Gate::Approve, gated(facts)), |facts| facts.gates.is_approved = true)
}

fn unplanned() -> Facts {
    with(gated(ready()), |facts| facts.gates.missing_plan = Some("fn-1.md".into()))
}

fn by_hand(facts: Facts) -> Facts {
    with(facts, |facts| facts.ledger.is_by_hand = true)
}

fn rejected(facts: Facts) -> Facts {
    with(facts, |facts| facts.ledger.needs_rework = true)
}

fn after(hops: &[Hop], facts: Facts) -> Facts {
    with(facts, |facts| facts.gates.passed = hops.into())
}

fn released() -> Facts {
    with(approved(merged()), |facts| facts.ledger.release.merge = Some(commit("b")))
}

table! {
    flow_leaves_a_gated_spec_alone:
        short(&next(&approved(verified()), &Mode::default(), Consent::Unattended)) => "stop OnGatedRoute(Verify)";
    flow_does_not_resume_a_gated_hop: short(&next(
        &Facts { unfinished: Some((Hop::Publish, RunId::new())), ..gated(published()) },
        &Mode::Land { pull: "7".into() },
        Consent::Named,
    )) => "stop OnGatedRoute(Approve)";
    a_gate_moves_no_other_spec: up_to(Gate::Release, verified()) => "stop NeedsPerson";

    an_agent_writes_a_missing_plan: up_to(Gate::Approve, unplanned()) => "run plan";
    a_person_has_to_write_their_own: up_to(Gate::Approve, by_hand(unplanned())) => "stop NeedsPerson";
    a_plan_is_made_once_and_then_asked_about: up_to(Gate::Approve, after(&[Hop::Plan], unplanned())) => "ask approve";
    a_rejected_plan_is_made_again:
        up_to(Gate::Approve, rejected(Facts { is_planned: true, ..gated(ready()) })) => "run plan";
    a_plan_with_work_done_is_not_made_again:
        up_to(Gate::Approve, rejected(Facts { is_planned: true, ..gated(half_done()) })) => "ask approve";
    no_later_gate_gets_past_a_stale_plan:
        up_to(Gate::Finish, with(approved(verified()), |it| it.gates.is_approved = false)) => "ask approve";

    an_approved_plan_is_worked_on: up_to(Gate::Approve, approved(half_done())) => "run work";
    an_approved_patch_is_worked_on_whole: up_to(Gate::Approve, approved(ready())) => "run work";
    a_person_gets_a_worktree: up_to(Gate::Approve, by_hand(approved(ready()))) => "run by-hand";
    a_project_with_no_agent_works_by_hand:
        up_to(Gate::Approve, with(approved(ready()), |it| it.gates.has_working_agent = false)) => "run by-hand";
    no_agent_does_a_persons_tasks: up_to(Gate::Approve, by_hand(approved(half_done()))) => "pass approve";
    rejected_work_goes_back_to_the_agent: up_to(Gate::Verify, rejected(approved(verified()))) => "run rework";

    the_tree_is_proved_in_every_invocation:
        up_to(Gate::Release, answered(Gate::Verify, approved(verified()))) => "run gate-verify";
    nothing_runs_past_the_gate_that_was_named:
        up_to(Gate::Verify, after(&[Hop::GateVerify], approved(verified()))) => "pass verify";
    the_release_is_asked_before_it_is_published:
        up_to(Gate::Release, after(&[Hop::GateVerify], approved(verified()))) => "run gate-release";
    changed_tools_are_asked_about_first: up_to(
        Gate::Release,
        with(after(&[Hop::GateVerify], approved(verified())), |it| it.gates.changed_tools = vec!["stagekeep".into()]),
    ) => "choose tools";
    an_answered_release_is_published:
        up_to(Gate::Release, after(&[Hop::GateVerify, Hop::GateRelease], approved(verified()))) => "run publish";
    a_merge_by_hand_goes_straight_to_its_record: up_to(Gate::Release, gated(merged())) => "run publish";
    a_release_is_not_made_twice: up_to(Gate::Release, released()) => "pass release";
    finishing_is_asked: up_to(Gate::Finish, released()) => "ask finish";
    a_finish_that_was_cut_off_is_not_asked_again:
        up_to(Gate::Finish, answered(Gate::Finish, released())) => "pass finish";
}
