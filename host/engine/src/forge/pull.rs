//! A pull request, the same on every forge.

use serde::{Deserialize, Serialize};

use crate::repo::ObjectId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub state: PullState,
    pub is_draft: bool,
    /// Its branch is in another repository, so it is not ours to push to.
    pub is_from_fork: bool,
    pub branch: String,
    pub head: ObjectId,
    pub base: String,
    pub merge_commit: Option<ObjectId>,
    pub mergeable: Mergeable,
    /// All of them for `head`, from every page.
    pub checks: Vec<Check>,
    pub review: Review,
    /// Only those that are still open.
    pub threads: Vec<Thread>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullState {
    Open,
    /// The forge will merge it by itself, from a merge queue.
    Queued,
    Merged,
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mergeable {
    Yes,
    /// The base has to be merged into it first.
    Behind,
    Conflict,
    /// The forge has not worked it out yet.
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What the forge says about it, and where its log is.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckState {
    Pending,
    /// Skipped and neutral count as this.
    Passed,
    Failed,
    /// Not green, and nothing that an edit would mend.
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Review {
    /// Approved, or nobody was asked and no rule needs it.
    Satisfied,
    /// Someone was asked, or a rule needs an approval.
    Pending,
    ChangesRequested,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Thread {
    pub id: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// Its comments, each after its author's name.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub labels: Vec<String>,
}

/// Why a pull request may not be merged now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Merged,
    Closed,
    Queued,
    Conflict,
    Threads,
    RedChecks,
    CancelledChecks,
    Draft,
    Review,
    Behind,
    Waiting,
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        matches!(self.state, PullState::Open | PullState::Queued)
    }

    /// The first that applies, and what to tell people.
    pub fn obstacle(&self) -> Option<(Obstacle, String)> {
        let check = |state, how: &str| {
            let check = self.checks.iter().find(|check| check.state == state)?;
            let detail =
                check.detail.lines().next().map(|line| format!(" ({})", crate::base::text::clip(line, 200)));
            Some(format!("the check `{}` {how}{}", check.name, detail.unwrap_or_default()))
        };
        let when = |applies: bool, obstacle, why: &str| applies.then(|| (obstacle, why.to_owned()));
        when(self.state == PullState::Merged, Obstacle::Merged, "it is merged already")
            .or(when(self.state == PullState::Closed, Obstacle::Closed, "it was closed without being merged"))
            .or(when(self.state == PullState::Queued, Obstacle::Queued, "it is in the merge queue"))
            .or(when(
                self.mergeable == Mergeable::Conflict,
                Obstacle::Conflict,
                &format!("it conflicts with `{}`", self.base),
            ))
            .or(when(
                !self.threads.is_empty(),
                Obstacle::Threads,
                &crate::base::text::count(self.threads.len(), "open thread"),
            ))
            .or(check(CheckState::Failed, "failed").map(|why| (Obstacle::RedChecks, why)))
            .or(check(CheckState::Cancelled, "was cancelled").map(|why| (Obstacle::CancelledChecks, why)))
            .or(when(self.is_draft, Obstacle::Draft, "it is a draft"))
            .or(when(
                self.review == Review::ChangesRequested,
                Obstacle::Review,
                "a reviewer asked for changes",
            ))
            .or(when(
                self.mergeable == Mergeable::Behind,
                Obstacle::Behind,
                &format!("`{}` has moved on", self.base),
            ))
            .or(check(CheckState::Pending, "is pending").map(|why| (Obstacle::Waiting, why)))
            .or(when(self.review == Review::Pending, Obstacle::Review, "it waits for a review"))
            .or(when(
                self.mergeable == Mergeable::Unknown,
                Obstacle::Waiting,
                "the forge has not yet said that it can be merged",
            ))
    }
}
