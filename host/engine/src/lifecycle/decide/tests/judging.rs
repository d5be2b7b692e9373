//! `judge`.

use super::gated::gated;
use super::*;
use crate::conductor::RunReport;
use crate::forge::{Consent, Thread};
use crate::gate::Gate;
use crate::lifecycle::decide::{HopResult, judge};
use crate::lifecycle::hop::Hop;
use crate::lifecycle::options::{FlowOptions, Mode};
use crate::sandbox::Status;

/// A hop that passed, under `flow --auto --until=merge`.
struct Case {
    hop: Hop,
    before: Facts,
    after: Facts,
    status: Status,
    mode: Mode,
    consent: Consent,
    has_edited: bool,
    was_cancelled: bool,
    landings: usize,
}

fn ran(hop: Hop, before: Facts, after: Facts) -> Case {
    let (mode, consent) = (Mode::default(), Consent::Unattended);
    Case {
        hop,
        before,
        after,
        status: Status::Pass,
        mode,
        consent,
        has_edited: false,
        was_cancelled: false,
        landings: 1,
    }
}

fn landed(after: Facts) -> Case {
    ran(Hop::Land, published(), after)
}

fn named(case: Case) -> Case {
    Case { mode: Mode::Land { pull: "7".into() }, consent: Consent::Named, ..case }
}

fn at_gate(case: Case) -> Case {
    Case { mode: Mode::Gated { up_to: Gate::Release }, after: gated(case.after), ..case }
}

fn action(case: Case) -> Option<Action> {
    let mut run = RunReport::of_nothing();
    run.status = case.status;
    run.was_cancelled = case.was_cancelled;
    run.reason = "the stage says merged=abc".into();
    let result = HopResult {
        hop: case.hop,
        run: &run,
        before: case.before.progress(),
        is_at_gate: false,
        changed_nothing: false,
        has_asked: false,
        has_edited: case.has_edited,
        questions: None,
        landings: case.landings,
    };
    judge(&result, &case.after, &FlowOptions { mode: case.mode, ..FlowOptions::default() }, case.consent)
}

fn judged(case: Case) -> String {
    action(case).map_or("go on".into(), |action| short(&action))
}

fn behind() -> Facts {
    with_pull(published(), |pull| pull.mergeable = Mergeable::Behind)
}

fn pushed_again() -> Facts {
    with_check(with_pull(published(), |pull| pull.head = commit("c")), CheckState::Pending)
}

fn with_thread() -> Facts {
    let thread = Thread { id: "1".into(), path: None, line: None, text: "Why?".into() };
    with_pull(published(), |pull| pull.threads.push(thread))
}

table! {
    progress_goes_on: judged(ran(Hop::Work, half_done(), verified())) => "go on";
    a_pass_that_moved_nothing_is_a_strike: judged(ran(Hop::Work, half_done(), half_done())) => "strike";
    a_failure_that_finished_a_task_is_no_strike:
        judged(Case { status: Status::Fail, ..ran(Hop::Work, ready(), half_done()) }) => "go on";
    an_error_is_no_strike:
        judged(Case { status: Status::Error, ..ran(Hop::Work, half_done(), half_done()) }) => "stop NeedsPerson";
    a_tick_stops_after_its_hop:
        judged(Case { mode: Mode::Auto { tick: true }, ..ran(Hop::Work, half_done(), verified()) }) => "stop Advanced";
    without_consent_the_pull_request_is_the_end:
        judged(Case { consent: Consent::None, ..ran(Hop::MakePr, verified(), published()) }) => "stop Advanced";
    a_late_cancel_keeps_the_merge_from_starting:
        judged(Case { was_cancelled: true, ..ran(Hop::MakePr, verified(), published()) }) => "stop NeedsPerson";
    a_late_cancel_hides_no_merge: judged(Case { was_cancelled: true, ..landed(merged()) }) => "stop Merged";
    with_consent_the_pull_request_is_not_the_end: judged(ran(Hop::MakePr, verified(), published())) => "go on";
    evidence_that_lapsed_during_a_park_is_renewed: judged(Case {
        status: Status::Error,
        ..ran(Hop::MakePr, verified(), with_evidence(verified(), |it| it.is_verified = false))
    }) => "go on";

    the_forge_says_that_it_merged: judged(Case { status: Status::Error, ..landed(merged()) }) => "stop Merged";
    a_stage_cannot_claim_a_merge: judged(landed(published())) => "strike";
    land_counts_no_strike: judged(named(landed(published()))) => "stop Blocked";
    pending_checks_wait: judged(named(landed(with_check(published(), CheckState::Pending)))) => "stop Queued";
    a_cancelled_check_blocks: judged(named(landed(with_check(published(), CheckState::Cancelled)))) => "stop Blocked";
    a_draft_awaits_review: judged(named(landed(with_pull(published(), |it| it.is_draft = true)))) => "stop AwaitingReview";
    a_conflict_blocks:
        judged(named(landed(with_pull(published(), |it| it.mergeable = Mergeable::Conflict)))) => "stop Blocked";
    a_pushed_fix_is_for_ci: judged(Case { has_edited: true, ..landed(pushed_again()) }) => "stop FixingCi";
    a_pushed_fix_is_for_the_threads_that_were_open:
        judged(Case { has_edited: true, ..ran(Hop::Land, with_thread(), pushed_again()) }) => "stop Resolving";
    another_persons_push_is_no_fix: judged(landed(pushed_again())) => "stop Queued";
    a_base_that_moved_is_tried_again: judged(landed(behind())) => "go on";
    a_base_that_keeps_moving_is_given_up_on: judged(Case { landings: 3, ..landed(behind()) }) => "stop Queued";
    a_landing_resumed_without_consent_waits:
        judged(Case { consent: Consent::None, ..named(landed(published())) }) => "stop Queued";

    a_gated_hop_needs_no_progress: judged(at_gate(ran(Hop::GateVerify, verified(), verified()))) => "go on";
    a_gated_failure_is_refused:
        judged(at_gate(Case { status: Status::Fail, ..ran(Hop::Work, half_done(), half_done()) })) => "stop NeedsPerson";
    a_release_waits_for_ci:
        judged(at_gate(ran(Hop::Publish, verified(), with_check(published(), CheckState::Pending)))) => "stop Queued";
    a_release_that_did_not_merge_is_refused:
        judged(at_gate(ran(Hop::Publish, verified(), published()))) => "stop NeedsPerson";
}

#[test]
fn a_stages_words_never_read_as_a_merge() {
    let Some(Action::Stop(stop)) = action(named(Case { status: Status::Fail, ..landed(published()) })) else {
        panic!("it has to stop");
    };
    assert_eq!(stop.reason, "the stage says merged =abc");
}
