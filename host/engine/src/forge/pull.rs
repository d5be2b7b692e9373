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
    /// The branch is in another repository, so we can't push to it.
    pub is_from_fork: bool,
    pub branch: String,
    pub head: ObjectId,
    pub base: String,
    pub merge_commit: Option<ObjectId>,
    pub mergeable: Mergeable,
    /// Every check of `head`, from every page.
    pub checks: Vec<Check>,
    pub review: Review,
    /// The review threads that are still open.
    pub threads: Vec<Thread>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PullState {
    Open,
    /// The pull request is in a merge queue, and the forge will merge it by itself.
    Queued,
    Merged,
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mergeable {
    Yes,
    /// The base has to be merged into the branch first.
    Behind,
    Conflict,
    /// The forge has not worked it out yet.
    Unknown,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    /// What the forge says about the check, and where its log is.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckState {
    Pending,
    /// Skipped and neutral count as this.
    Passed,
    Failed,
    /// The check did not pass, and no edit would fix that.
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
    /// The thread's comments, each after its author's name.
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

    /// The first obstacle to a merge, and a description of it for people.
    pub fn obstacle(&self) -> Option<(Obstacle, String)> {
        let check = |state, how: &str| {
            let check = self.checks.iter().find(|check| check.state == state)?;
            let detail =
                check.detail.lines().next().map(|line| format!(" ({})", crate::base::text::clip(line, 200)));
            Some(format!("the check `{}` {how}{}", check.name, detail.unwrap_or_default()))
        };
        let base = &self.base;
        Some(if self.state == PullState::Merged {
            (Obstacle::Merged, "it is merged already".into())
        } else if self.state == PullState::Closed {
            (Obstacle::Closed, "it was closed without being merged".into())
        } else if self.state == PullState::Queued {
            (Obstacle::Queued, "it is in the merge queue".into())
        } else if self.mergeable == Mergeable::Conflict {
            (Obstacle::Conflict, format!("it conflicts with `{base}`"))
        } else if !self.threads.is_empty() {
            (Obstacle::Threads, crate::base::text::count(self.threads.len(), "open thread"))
        } else if let Some(why) = check(CheckState::Failed, "failed") {
            (Obstacle::RedChecks, why)
        } else if let Some(why) = check(CheckState::Cancelled, "was cancelled") {
            (Obstacle::CancelledChecks, why)
        } else if self.is_draft {
            (Obstacle::Draft, "it is a draft".into())
        } else if self.review == Review::ChangesRequested {
            (Obstacle::Review, "a reviewer asked for changes".into())
        } else if self.mergeable == Mergeable::Behind {
            (Obstacle::Behind, format!("`{base}` has moved on"))
        } else if let Some(why) = check(CheckState::Pending, "is pending") {
            (Obstacle::Waiting, why)
        } else if self.review == Review::Pending {
            (Obstacle::Review, "it waits for a review".into())
        } else if self.mergeable == Mergeable::Unknown {
            (Obstacle::Waiting, "the forge has not yet said that it can be merged".into())
        } else {
            return None;
        })
    }
}
