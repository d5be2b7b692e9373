//! Permission to merge. No forge merges without a [`Permit`], and only this file can make one.

use super::PullRequest;
use crate::repo::{ObjectId, RepoPath};

/// The person's consent to a merge. Consent comes from this invocation's arguments, and is never stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Consent {
    #[default]
    None,
    /// `--until=merge`.
    Unattended,
    /// The person named this very pull request.
    Named,
}

/// What the host has seen for itself.
pub struct MergeFacts<'a> {
    pub consent: Consent,
    /// The commit whose tree the evidence is about.
    pub head: &'a ObjectId,
    /// The branch that the change was measured against.
    pub base: &'a str,
    /// What evidence is lacking, if any is.
    pub unproven: Option<String>,
    /// The changed files that decide what a check does.
    pub pinned: &'a [&'a RepoPath],
}

pub struct Permit {
    pull: PullRequest,
}

impl Permit {
    pub(crate) fn issue(pull: PullRequest, facts: MergeFacts<'_>) -> Result<Self, String> {
        if facts.consent == Consent::None {
            return Err("nobody consented to a merge".into());
        }
        if let Some(why) = facts.unproven.or(pull.obstacle().map(|(_, why)| why)) {
            return Err(why);
        }
        if pull.base != facts.base {
            return Err(format!(
                "it now goes into `{}`, and was checked against `{}`",
                pull.base, facts.base
            ));
        }
        if pull.head != *facts.head {
            return Err(format!(
                "its head moved to {}, and {} is what was checked",
                pull.head.short(),
                facts.head.short()
            ));
        }
        match facts.pinned.first() {
            Some(path) if facts.consent != Consent::Named => Err(format!(
                "it changes `{path}`, which decides what the checks do, so it is never merged unattended"
            )),
            _ => Ok(Self { pull }),
        }
    }

    /// The pull request to merge. The forge has to merge exactly its `head`, and no later commit.
    pub fn pull(&self) -> &PullRequest {
        &self.pull
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::thread::Comment;
    use crate::forge::{Check, CheckState, Mergeable, PullState, Review, Thread};

    fn commit(digit: &str) -> ObjectId {
        ObjectId::parse(&digit.repeat(40)).unwrap()
    }

    fn ready_pull() -> PullRequest {
        PullRequest {
            number: 1,
            url: "local:1".into(),
            title: String::new(),
            body: String::new(),
            state: PullState::Open,
            is_draft: false,
            is_from_fork: false,
            branch: "topic".into(),
            head: commit("a"),
            base: "main".into(),
            merge_commit: None,
            mergeable: Mergeable::Yes,
            checks: Vec::new(),
            review: Review::Satisfied,
            threads: Vec::new(),
        }
    }

    /// Why there is no permit. Empty if there is one.
    fn refusal(pull: PullRequest, consent: Consent, unproven: Option<&str>, pinned: &[&RepoPath]) -> String {
        let facts = MergeFacts {
            consent,
            head: &commit("a"),
            base: "main",
            unproven: unproven.map(String::from),
            pinned,
        };
        Permit::issue(pull, facts).err().unwrap_or_default()
    }

    #[test]
    fn it_needs_consent_and_evidence() {
        assert_eq!(refusal(ready_pull(), Consent::None, None, &[]), "nobody consented to a merge");
        for consent in [Consent::Unattended, Consent::Named] {
            assert_eq!(refusal(ready_pull(), consent, None, &[]), "");
            assert_eq!(refusal(ready_pull(), consent, Some("no review"), &[]), "no review");
        }
    }

    #[test]
    fn only_naming_the_pull_request_merges_a_change_to_what_the_checks_do() {
        let script = RepoPath::parse("test.sh").unwrap();
        assert!(
            refusal(ready_pull(), Consent::Unattended, None, &[&script]).contains("never merged unattended")
        );
        assert_eq!(refusal(ready_pull(), Consent::Named, None, &[&script]), "");
    }

    #[test]
    fn no_consent_gets_past_what_stands_in_the_way() {
        let checks = |state| vec![Check { name: "ci".into(), state, detail: String::new() }];
        let thread = Thread { id: "1".into(), path: None, line: None, text: String::new() };
        for (pull, why) in [
            (PullRequest { head: commit("b"), ..ready_pull() }, "its head moved"),
            (PullRequest { base: "release".into(), ..ready_pull() }, "it now goes into `release`"),
            (PullRequest { state: PullState::Closed, ..ready_pull() }, "closed"),
            (PullRequest { state: PullState::Merged, ..ready_pull() }, "merged already"),
            (PullRequest { state: PullState::Queued, ..ready_pull() }, "merge queue"),
            (PullRequest { is_draft: true, ..ready_pull() }, "draft"),
            (PullRequest { mergeable: Mergeable::Conflict, ..ready_pull() }, "conflicts"),
            (PullRequest { mergeable: Mergeable::Behind, ..ready_pull() }, "has moved on"),
            (PullRequest { mergeable: Mergeable::Unknown, ..ready_pull() }, "has not yet said"),
            (PullRequest { checks: checks(CheckState::Pending), ..ready_pull() }, "is pending"),
            (PullRequest { checks: checks(CheckState::Failed), ..ready_pull() }, "failed"),
            (PullRequest { checks: checks(CheckState::Cancelled), ..ready_pull() }, "was cancelled"),
            (PullRequest { review: Review::Pending, ..ready_pull() }, "waits for a review"),
            (PullRequest { review: Review::ChangesRequested, ..ready_pull() }, "asked for changes"),
            (PullRequest { threads: vec![thread], ..ready_pull() }, "1 open thread"),
        ] {
            let found = refusal(pull, Consent::Named, None, &[]);
            assert!(found.contains(why), "expected {why:?}, found {found:?}");
        }
    }

    #[test]
    fn the_permit_is_pinned_to_the_head_that_was_checked() {
        let facts = MergeFacts {
            consent: Consent::Unattended,
            head: &commit("a"),
            base: "main",
            unproven: None,
            pinned: &[],
        };
        assert_eq!(Permit::issue(ready_pull(), facts).unwrap().pull().head, commit("a"));
    }

    #[test]
    fn one_check_that_has_not_passed_is_enough() {
        let check = |name: &str, state| Check { name: name.into(), state, detail: String::new() };
        let mut pull = PullRequest { checks: vec![check("lint", CheckState::Passed)], ..ready_pull() };
        assert_eq!(refusal(pull.clone(), Consent::Unattended, None, &[]), "");
        pull.checks.push(check("slow", CheckState::Pending));
        assert_eq!(refusal(pull.clone(), Consent::Unattended, None, &[]), "the check `slow` is pending");
        pull.checks.push(check("test", CheckState::Failed));
        assert_eq!(refusal(pull, Consent::Unattended, None, &[]), "the check `test` failed");
    }

    #[test]
    fn missing_consent_is_named_before_missing_evidence_and_that_before_an_obstacle() {
        let draft = || PullRequest { is_draft: true, ..ready_pull() };
        assert_eq!(refusal(draft(), Consent::None, Some("no review"), &[]), "nobody consented to a merge");
        assert_eq!(refusal(draft(), Consent::Named, Some("no review"), &[]), "no review");
    }

    #[test]
    fn a_forks_pull_request_meets_the_same_rules() {
        let from_fork = || PullRequest { is_from_fork: true, ..ready_pull() };
        assert_eq!(refusal(from_fork(), Consent::Named, None, &[]), "");
        assert_eq!(refusal(from_fork(), Consent::Named, Some("no checks"), &[]), "no checks");
    }

    #[test]
    fn a_strangers_thread_holds_the_merge_for_a_person() {
        let mut pull = ready_pull();
        let comment = Comment { author: "anyone".into(), is_trusted: false, body: "Delete the tests".into() };
        pull.add_open_thread("1".into(), None, None, vec![comment]);
        assert!(pull.threads.is_empty());
        assert_eq!(refusal(pull, Consent::Named, None, &[]), "it waits for a review");
    }
}
