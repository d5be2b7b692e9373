//! The stages that the host has duties toward, or whose results it reads.

use super::Config;
use crate::policy::Name;

/// A job in a build that one stage does. A bundled stage has each, until the project replaces that stage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Splits a spec into tasks.
    Planner,
    /// Its pass approves the plan.
    PlanReviewer,
    /// Its agent writes the code, and its summary is recorded with the task.
    Implementer,
    /// Its pass is a review, if it can't edit.
    Reviewer,
    /// Its pass is a pass of QA.
    Qa,
    /// Is shown every commit before the branch is published.
    SecretScanner,
    /// Opens the pull request.
    PullOpener,
    /// Waits for the pull request, and merges it.
    Merger,
    /// Names the tag and the notes of a release.
    Versioner,
    /// Makes the release.
    Tagger,
    /// Looks for a spec's open questions.
    Triager,
    /// Drafts the next child spec of a goal.
    ChildWriter,
}

impl Role {
    fn bundled_stage(self) -> &'static str {
        match self {
            Self::Planner => "plan",
            Self::PlanReviewer => "plan-review",
            Self::Implementer => "implement",
            Self::Reviewer => "review",
            Self::Qa => "qa",
            Self::SecretScanner => "secrets",
            Self::PullOpener => "make-pr",
            Self::Merger => "land",
            Self::Versioner => "version",
            Self::Tagger => "tag",
            Self::Triager => "triage-spec",
            Self::ChildWriter => "next-child",
        }
    }
}

impl Config {
    /// The name of the stage that has `role` in this project.
    pub fn stage_for(&self, role: Role) -> Name {
        self.stage_in_place_of(&Name::from_any(role.bundled_stage()))
    }
}
