//! The stages that the host has duties toward, or whose results it reads.

use super::Config;
use crate::base::Result;
use crate::policy::Name;

/// The bundled stage that puts one prompt to an agent. It passes whatever the answer says.
const PROMPT_STAGE: &str = "agent";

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

    /// Refuses the prompt stage in a role where the host takes a pass for a verdict.
    pub(super) fn check_judging_roles(&self) -> Result<()> {
        for role in [Role::PlanReviewer, Role::Reviewer, Role::Qa, Role::SecretScanner] {
            let (name, bundled) = (self.stage_for(role), role.bundled_stage());
            let Some(table) = self.stages.get(&name).filter(|table| table.value.source.is_none()) else {
                continue;
            };
            if table.value.uses.as_ref().map_or(&name, |used| used.get_ref()).as_str() != PROMPT_STAGE {
                continue;
            }
            let error = table.error(format!(
                "the `{PROMPT_STAGE}` stage passes whatever its agent answers, so it can't stand for `{bundled}`"
            ));
            return Err(match role {
                Role::SecretScanner => error.hint("add it to the route `check` instead"),
                _ => error.hint(format!(
                    "keep `{bundled}`, and put your words in `config.instructions` under [stages.{bundled}]"
                )),
            });
        }
        Ok(())
    }
}
