//! The kinds of hop. This is the only place that knows their names.

use serde::{Deserialize, Serialize};

use crate::conductor::{Editor, Milestone};
use crate::config::Role;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hop {
    Plan,
    PlanReview,
    Work,
    Qa,
    MakePr,
    Land,
    /// Sets the worktree up for a person. This hop and those below it are the gated route's.
    ByHand,
    /// Has the agent answer a rejection.
    Rework,
    GateVerify,
    GateRelease,
    /// Opens the pull request, merges it and tags the merge.
    Publish,
}

impl Hop {
    /// The name that users see, which is also that of the hop's bundled route.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::PlanReview => "plan-review",
            Self::Work => "work",
            Self::Qa => "qa",
            Self::MakePr => "make-pr",
            Self::Land => "land",
            Self::ByHand => "by-hand",
            Self::Rework => "rework",
            Self::GateVerify => "gate-verify",
            Self::GateRelease => "gate-release",
            Self::Publish => "publish",
        }
    }

    /// The role that must have an agent before this hop starts.
    pub fn needs_agent(self) -> Option<Role> {
        match self {
            Self::Plan => Some(Role::Planner),
            Self::PlanReview => Some(Role::PlanReviewer),
            Self::Work | Self::Rework => Some(Role::Implementer),
            Self::Qa => Some(Role::Qa),
            _ => None,
        }
    }

    /// Whose edits turn up in the worktree during this hop. An agent's may be undone, and a person's never are.
    pub fn edits_by(self) -> Editor {
        match self {
            Self::ByHand | Self::GateVerify | Self::GateRelease | Self::Publish => Editor::Person,
            _ => Editor::Agent,
        }
    }

    /// What the host records when this hop passes.
    pub fn milestone(self) -> Option<Milestone> {
        match self {
            Self::PlanReview => Some(Milestone::PlanApproved),
            Self::Qa => Some(Milestone::QaPassed),
            _ => None,
        }
    }
}

impl std::fmt::Display for Hop {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
