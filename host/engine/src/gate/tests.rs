use super::*;
use crate::repo::ObjectId;

fn subject(digit: &str) -> Subject {
    Subject { tree: ObjectId::parse(&digit.repeat(40)).unwrap(), spec: Some(Digest::of("spec")) }
}

fn ask(ledger: &mut Ledger, gate: Gate) -> Asked {
    let about = ledger.about(gate.as_str(), &subject("a"), &GateSettings::default());
    ledger.ask(&SpecId::parse("fn-1-greet").unwrap(), gate.as_str(), about, "Well?".into())
}

/// A ledger in which every gate up to `last` has a yes, about the tree `a` on the basis `one`.
fn opened_up_to(last: Gate) -> Ledger {
    let mut ledger = Ledger { work_kind: Some(WorkKind::Patch), ..Ledger::default() };
    ledger.set_basis(Digest::of("one"));
    for gate in Gate::ALL.into_iter().filter(|gate| *gate <= last) {
        let asked = ask(&mut ledger, gate);
        ledger.open(asked, "someone".into(), ApprovedBy::Confirmed, None);
    }
    ledger
}

fn is_verified(ledger: &Ledger, subject: &Subject, basis: &str) -> bool {
    ledger.has_opened(Gate::Verify, subject, Digest::of(basis), &GateSettings::default())
}

#[test]
fn a_yes_holds_only_for_the_same_tree_spec_basis_and_checklist() {
    let ledger = opened_up_to(Gate::Verify);
    assert!(is_verified(&ledger, &subject("a"), "one"));
    assert!(!is_verified(&ledger, &subject("b"), "one"));
    assert!(!is_verified(&ledger, &Subject { spec: Some(Digest::of("edited")), ..subject("a") }, "one"));
    assert!(!is_verified(&ledger, &subject("a"), "two"));
    let longer: GateSettings = toml::from_str("checklist = ['It works on a phone']").unwrap();
    assert!(!ledger.has_opened(Gate::Verify, &subject("a"), Digest::of("one"), &longer));
}

#[test]
fn another_basis_takes_back_every_answer_but_that_about_the_plan() {
    let mut ledger = opened_up_to(Gate::Release);
    ledger.set_basis(Digest::of("one"));
    assert_eq!(ledger.approvals.len(), 3);
    ledger.set_basis(Digest::of("two"));
    assert_eq!(ledger.next_gate(), Gate::Verify);
    assert_eq!(ledger.approvals.len(), 1);
}

#[test]
fn a_yes_that_was_stored_with_no_basis_holds_and_gets_one() {
    let mut stored = serde_json::json!(opened_up_to(Gate::Verify));
    stored.as_object_mut().unwrap().remove("basis");
    let mut ledger: Ledger = serde_json::from_value(stored).unwrap();
    ledger.set_basis(Digest::of("two"));
    assert!(is_verified(&ledger, &subject("a"), "two") && !is_verified(&ledger, &subject("a"), "one"));
}

#[test]
fn asking_a_gate_shuts_it_and_those_after_it() {
    for (gate, left) in [(Gate::Approve, 0), (Gate::Verify, 1), (Gate::Release, 2)] {
        let mut ledger = opened_up_to(Gate::Release);
        ask(&mut ledger, gate);
        assert_eq!((ledger.approvals.len(), ledger.next_gate()), (left, gate));
    }
}

#[test]
fn a_question_keeps_its_token_until_it_is_answered() {
    let mut ledger = opened_up_to(Gate::Approve);
    let first = ask(&mut ledger, Gate::Verify);
    assert_eq!(ask(&mut ledger, Gate::Verify).token, first.token);
    ledger.open(first.clone(), "someone".into(), ApprovedBy::Signed, None);
    assert_ne!(ask(&mut ledger, Gate::Verify).token, first.token);
}

#[test]
fn an_edit_to_the_config_adds_no_signer_and_cannot_end_signing() {
    let keys = |names: &[&str]| names.iter().map(ToString::to_string).collect::<Vec<_>>();
    let none: &[&str] = &[];
    for (at_start, now, expected) in [
        (none, none, None),
        (none, &["a"][..], Some(keys(&["a"]))),
        (&["a"], &["a", "b"], Some(keys(&["a"]))),
        (&["a", "b"], &["b"], Some(keys(&["b"]))),
        (&["a"], none, Some(Vec::new())),
    ] {
        let mut settings = GateSettings::default();
        settings.operators = keys(now);
        assert_eq!(Ledger { operators: keys(at_start), ..Ledger::default() }.signers(&settings), expected);
    }
}

#[test]
fn a_yes_at_one_gate_opens_no_other() {
    let ledger = opened_up_to(Gate::Approve);
    assert!(!is_verified(&ledger, &subject("a"), "one"));
    assert_eq!(ledger.next_gate(), Gate::Verify);
}

#[test]
fn a_yes_lapses_with_the_kind_of_work() {
    let mut ledger = opened_up_to(Gate::Verify);
    ledger.work_kind = Some(WorkKind::Docs);
    assert!(!is_verified(&ledger, &subject("a"), "one"));
}

#[test]
fn dropping_the_version_shuts_only_the_release() {
    let mut ledger = opened_up_to(Gate::Release);
    ledger.has_no_version = true;
    assert!(is_verified(&ledger, &subject("a"), "one"));
    assert!(!ledger.has_opened(Gate::Release, &subject("a"), Digest::of("one"), &GateSettings::default()));
}

#[test]
fn the_release_stays_the_next_gate_until_it_is_merged() {
    let mut ledger = opened_up_to(Gate::Release);
    assert_eq!(ledger.next_gate(), Gate::Release);
    ledger.release.merge = Some(subject("c").tree);
    ledger.shut_from(Gate::Verify.as_str());
    assert_eq!(ledger.next_gate(), Gate::Finish);
}

#[test]
fn asking_a_projects_own_gate_shuts_no_bundled_one() {
    let mut ledger = opened_up_to(Gate::Release);
    ledger.ask(&SpecId::parse("fn-1-greet").unwrap(), "legal", Digest::of("about"), "May it go?".into());
    assert_eq!(ledger.approvals.len(), 3);
}

#[test]
fn another_basis_withdraws_the_open_question() {
    let mut ledger = opened_up_to(Gate::Approve);
    let first = ask(&mut ledger, Gate::Verify);
    ledger.set_basis(Digest::of("two"));
    assert!(ledger.question.is_none());
    assert_ne!(ask(&mut ledger, Gate::Verify).token, first.token);
}

#[test]
fn only_a_tool_that_is_still_used_and_has_changed_is_skew() {
    let tools = |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, id)| (name.into(), id.into())).collect();
    let ledger =
        Ledger { tools: tools(&[("same", "1"), ("changed", "1"), ("gone", "1")]), ..Ledger::default() };
    assert_eq!(ledger.skew(&tools(&[("same", "1"), ("changed", "2"), ("new", "1")])), ["changed"]);
}

#[test]
fn a_ledger_is_stored_in_format_1() {
    let tree = subject("a").tree;
    let mut ledger = opened_up_to(Gate::Approve);
    ledger.rejection = Some(Rejection { gate: "verify".into(), reason: "too slow".into() });
    ledger
        .checks
        .insert(Name::parse("test").unwrap(), LastCheck { tree: tree.clone(), has_passed: Some(true) });
    let stored = serde_json::json!(ledger);
    assert_eq!(stored["mode"], "patch");
    assert_eq!(stored["approvals"]["approve"]["how"], "confirmed");
    assert_eq!(stored["rejection"], serde_json::json!(["verify", "too slow"]));
    assert_eq!(stored["checks"], serde_json::json!({"test": [tree, true]}));
    let read: Ledger = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::json!(read), stored);
}
