//! Tables for `next` and `judge`. Each row starts from one of the states here, and changes what it is about.

mod building;
mod gated;
mod judging;

use super::{Action, Build, EvidenceFacts, Facts, ForgeFacts, Tasks};
use crate::forge::{Check, CheckState, Mergeable, PullRequest, PullState, Review};
use crate::repo::ObjectId;
use crate::store::{SpecId, TaskId};

/// One test for each `name: actual => expected` row.
macro_rules! table {
    ($($name:ident: $actual:expr => $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!($actual, $expected);
        }
    )*};
}
use table;

/// An action in a few words, without its prose.
fn short(action: &Action) -> String {
    match action {
        Action::Run(hop, _) => format!("run {hop}"),
        Action::Resume(hop, _) => format!("resume {hop}"),
        Action::Ask(gate) => format!("ask {}", gate.as_str()),
        Action::Relay(hop) => format!("relay {hop}"),
        Action::ChooseTools(_) => "choose tools".into(),
        Action::Pass(gate) => format!("pass {}", gate.as_str()),
        Action::Strike(_) => "strike".into(),
        Action::Stop(stop) => format!("stop {:?}", stop.kind),
    }
}

fn commit(digit: &str) -> ObjectId {
    serde_json::from_value(digit.repeat(40).into()).unwrap()
}

fn with(mut facts: Facts, change: impl FnOnce(&mut Facts)) -> Facts {
    change(&mut facts);
    facts
}

fn with_pull(facts: Facts, change: impl FnOnce(&mut PullRequest)) -> Facts {
    with(facts, |facts| change(facts.forge.as_mut().unwrap().pull.as_mut().unwrap()))
}

fn with_evidence(facts: Facts, change: impl FnOnce(&mut EvidenceFacts)) -> Facts {
    with(facts, |facts| change(facts.evidence.as_mut().unwrap()))
}

fn with_check(facts: Facts, state: CheckState) -> Facts {
    with_pull(facts, |pull| pull.checks.push(Check { name: "ci".into(), state, detail: String::new() }))
}

/// A spec with no tasks and no branch.
fn ready() -> Facts {
    Facts {
        forge: Some(ForgeFacts::default()),
        evidence: Some(EvidenceFacts::default()),
        ..Facts::new(SpecId::parse("fn-1-greet").unwrap())
    }
}

/// One of its two tasks is done.
fn half_done() -> Facts {
    let runnable = TaskId::parse("fn-1-greet.2");
    let tasks = Tasks { total: 2, done: 1, runnable, left: vec!["fn-1-greet.2 (todo)".into()] };
    Facts { tasks, build: Build::Open { has_worktree: true }, ..ready() }
}

/// Both tasks are done, checked and reviewed.
fn verified() -> Facts {
    Facts {
        tasks: Tasks { total: 2, done: 2, ..Tasks::default() },
        forge: Some(ForgeFacts { finished_tip: Some(commit("a")), ..ForgeFacts::default() }),
        evidence: Some(EvidenceFacts { is_verified: true, ..EvidenceFacts::default() }),
        ..half_done()
    }
}

/// It has a pull request with nothing in its way.
fn published() -> Facts {
    let pull = PullRequest {
        number: 7,
        url: "local:7".into(),
        title: "Greet".into(),
        body: String::new(),
        state: PullState::Open,
        is_draft: false,
        is_from_fork: false,
        branch: "fn-1-greet".into(),
        head: commit("a"),
        base: "main".into(),
        merge_commit: None,
        mergeable: Mergeable::Yes,
        checks: Vec::new(),
        review: Review::Satisfied,
        threads: Vec::new(),
    };
    let forge =
        ForgeFacts { pull: Some(pull), is_published: true, finished_tip: Some(commit("a")), pinned: None };
    Facts { forge: Some(forge), is_open: false, ..verified() }
}

fn merged() -> Facts {
    with_pull(published(), |pull| {
        pull.state = PullState::Merged;
        pull.merge_commit = Some(commit("b"));
    })
}
