//! `next` off the gated route.

use super::*;
use crate::forge::Consent;
use crate::journal::RunId;
use crate::lifecycle::decide::next;
use crate::lifecycle::hop::Hop;
use crate::lifecycle::options::Mode;
use crate::repo::RepoPath;

fn auto(facts: Facts) -> String {
    short(&next(&facts, &Mode::default(), Consent::None))
}

fn until_merge(facts: Facts) -> String {
    short(&next(&facts, &Mode::default(), Consent::Unattended))
}

fn land(facts: Facts) -> String {
    short(&next(&facts, &Mode::Land { pull: "7".into() }, Consent::Named))
}

/// What `status` sees.
fn from_records(facts: Facts) -> String {
    auto(Facts { forge: None, evidence: None, ..facts })
}

fn unverified(facts: Facts) -> Facts {
    with_evidence(facts, |evidence| evidence.is_verified = false)
}

fn pinned() -> Facts {
    with(published(), |facts| facts.forge.as_mut().unwrap().pinned = RepoPath::parse("test.sh").ok())
}

fn closed() -> Facts {
    with_pull(published(), |pull| pull.state = PullState::Closed)
}

table! {
    a_spec_with_no_tasks_is_worked_on_whole: auto(ready()) => "run work";
    a_spec_that_asks_for_a_plan_gets_one: auto(Facts { wants_plan: true, ..ready() }) => "run plan";
    an_agents_plan_is_reviewed: auto(Facts { is_planned: true, ..half_done() }) => "run plan-review";
    a_reviewed_plan_is_worked_on:
        auto(Facts { is_planned: true, has_passed_plan_review: true, ..half_done() }) => "run work";
    a_persons_plan_needs_no_review: auto(half_done()) => "run work";
    blocked_tasks_need_a_person: auto(with(half_done(), |it| it.tasks.runnable = None)) => "stop NeedsPerson";
    done_tasks_with_no_branch_need_a_person:
        auto(Facts { tasks: verified().tasks, ..ready() }) => "stop NeedsPerson";
    done_tasks_on_a_persons_branch_are_verified:
        auto(Facts { build: Build::NotStarted, ..unverified(verified()) }) => "run work";
    stale_evidence_is_renewed: auto(unverified(verified())) => "run work";
    qa_comes_before_the_pull_request: auto(with_evidence(verified(), |it| it.has_qa = true)) => "run qa";
    qa_runs_once: auto(with_evidence(verified(), |it| (it.has_qa, it.has_passed_qa) = (true, true))) => "run make-pr";
    qa_is_not_repeated_for_an_open_pull_request:
        until_merge(with_evidence(published(), |it| it.has_qa = true)) => "run land";
    a_verified_spec_is_published: auto(verified()) => "run make-pr";
    consent_skips_no_hop: until_merge(verified()) => "run make-pr";

    without_consent_a_pull_request_waits: auto(published()) => "stop Queued";
    with_consent_a_pull_request_lands: until_merge(published()) => "run land";
    new_commits_are_published:
        auto(with(published(), |it| it.forge.as_mut().unwrap().is_published = false)) => "run make-pr";
    a_task_added_later_is_done_first: until_merge(Facts { tasks: half_done().tasks, ..published() }) => "run work";
    nothing_lands_on_stale_evidence: until_merge(unverified(published())) => "run work";
    naming_a_pull_request_renews_no_evidence: land(unverified(published())) => "run work";
    a_protected_change_is_asked_about_before_landing:
        land(with_evidence(published(), |it| it.needs_a_yes = true)) => "run make-pr";
    a_pinned_change_never_lands_unattended: until_merge(pinned()) => "stop NeedsPerson";
    a_pinned_change_lands_when_it_is_named: land(pinned()) => "run land";
    a_pull_request_from_another_clone_is_landed:
        until_merge(Facts { build: Build::NotStarted, tasks: Tasks::default(), ..published() }) => "run land";
    a_pull_request_with_no_spec_is_landed:
        land(Facts { has_spec: false, tasks: Tasks::default(), evidence: None, ..published() }) => "run land";

    a_merged_spec_is_left_alone: until_merge(merged()) => "stop AlreadyMerged";
    a_recorded_merge_needs_no_forge:
        from_records(Facts { build: Build::Merged(commit("b")), ..verified() }) => "stop AlreadyMerged";
    a_closed_pull_request_is_not_opened_again: until_merge(closed()) => "stop NeedsPerson";
    a_closed_pull_request_is_not_landed: land(closed()) => "stop NeedsPerson";
    a_closed_spec_is_not_built: auto(Facts { is_open: false, ..ready() }) => "stop NeedsPerson";
    an_unfinished_run_comes_first:
        auto(Facts { unfinished: Some((Hop::Land, RunId::new())), ..merged() }) => "resume land";

    status_agrees_on_a_spec_with_no_tasks: from_records(ready()) => "run work";
    status_agrees_on_an_unreviewed_plan: from_records(Facts { is_planned: true, ..half_done() }) => "run plan-review";
    status_agrees_on_finished_tasks: from_records(verified()) => "run make-pr";
    status_takes_a_spec_closed_on_its_branch_for_published: from_records(published()) => "run land";
}

#[test]
fn only_land_says_merged_of_an_earlier_merge() {
    let reason = |mode| match next(&merged(), &mode, Consent::Named) {
        Action::Stop(stop) => stop.reason,
        other => panic!("{other:?}"),
    };
    assert!(!reason(Mode::default()).contains("merged="));
    assert_eq!(reason(Mode::Land { pull: "7".into() }), format!("already merged={}", commit("b")));
}
