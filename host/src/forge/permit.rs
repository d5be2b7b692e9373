//! Leave to merge. No forge merges without a [`Permit`], and this file is the only one that can make one.

use super::PullRequest;
use crate::repo::{ObjectId, RepoPath};

/// It comes from this invocation's arguments, and is never stored.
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
pub struct Facts<'a> {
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
    pub fn issue(pull: PullRequest, facts: Facts<'_>) -> Result<Self, String> {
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
        match facts.pinned.first().filter(|_| facts.consent != Consent::Named) {
            Some(path) => Err(format!(
                "it changes `{path}`, which decides what the checks do, so it is never merged unattended"
            )),
            None => Ok(Self { pull }),
        }
    }

    /// The merge has to be pinned to this pull request's `head`.
    pub fn pull(&self) -> &PullRequest {
        &self.pull
    }
}
