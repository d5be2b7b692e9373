//! What a caller asks the engine to run, and on what.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::config::{Backend, Overrides, Variables};
use crate::effects::{SpecContext, Spending};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo};
use crate::store::SpecId;
use crate::view::{Scope, Source, Tree};

/// All that decides a run, beside its config. A run that is resumed has to be given the same `steps`, `target`
/// and `variables` as it began with.
#[derive(Clone)]
pub struct RunRequest {
    /// What `runs` and commit messages call the run. It decides nothing.
    pub title: String,
    pub steps: Steps,
    pub target: Target,
    pub variables: Variables,
    /// The back end for every stage, whatever the config says.
    pub backend: Option<Backend>,
    /// Someone drives this run, and answers the agent steps that have no back end.
    pub is_attended: bool,
    /// The MCP server to wake when an agent step parks.
    pub channel: Option<Name>,
    /// The spec that stages see as the run's own, in a run that is on no spec's branch.
    pub about: Option<SpecId>,
    /// The budget that agent steps count against.
    pub spending: Option<Arc<Spending>>,
}

#[derive(Debug, Clone)]
#[expect(clippy::large_enum_variant, reason = "a run has only one")]
pub enum Steps {
    Route(String),
    /// Stages and commands by name. Each runs, whatever the others come to.
    Named(Vec<String>),
    /// One stage. `file` is set where `stage` is a path.
    Stage {
        stage: String,
        file: Option<PathBuf>,
        overrides: Overrides,
    },
}

/// The files that a run works on, and where its changes end up.
#[derive(Clone)]
pub enum Target {
    /// A part of the checkout or the index, to be judged as it is now.
    Check {
        scope: Scope,
        /// The steps, stages and commands to leave out.
        skip: Vec<String>,
        writes: Writes,
        /// Stages may pass over the files that they have found clean before.
        reuses_results: bool,
        /// Changes are made to the staged files, and go to the index as well as to the checkout.
        stages_fixes: bool,
    },
    /// The whole checkout.
    Checkout {
        writes: Writes,
        /// The run may leave no trace, so a step with effects is an error.
        is_dry: bool,
    },
    /// A snapshot of the checkout or of the commit `at`. With `fix`, the changes end up in the checkout, and
    /// otherwise on a new branch.
    Snapshot {
        at: Option<ObjectId>,
        fix: bool,
    },
    SpecBranch(SpecBranch),
}

/// The branch and the worktree of a spec that is being built.
#[derive(Clone)]
pub struct SpecBranch {
    pub context: SpecContext,
    /// The commit that stages measure changes from.
    pub review_base: ObjectId,
    pub edits_by: Editor,
    /// The base is merged in before the first step, unless it conflicts.
    pub merges_base_first: bool,
    /// A hosted forge needs the base merged in, so the proof `up_to_date` does that.
    pub is_behind: bool,
    /// Each finished task is pushed under the spec's claim.
    pub shares_progress: bool,
    pub records: Option<Milestone>,
}

/// Who edits a spec's worktree while a run is open. An agent's unfinished edits are undone, and a person's never are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Editor {
    Agent,
    Person,
}

/// A fact about the spec that is recorded if the route passes, and the stage in the matching role has passed in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Milestone {
    PlanApproved,
    QaPassed,
}

/// What becomes of the changes that a stage makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writes {
    /// Each changed file is a finding.
    Findings,
    /// They are applied to the run's tree.
    #[serde(rename = "land")]
    Apply,
    /// They are shown as a diff.
    Preview,
}

impl Target {
    /// The tree that a run on this target starts from.
    pub fn tree(&self, repo: &Repo) -> Result<Arc<Tree>> {
        match self {
            Self::Check { scope, writes, stages_fixes, .. }
                if scope.staged && (*writes != Writes::Apply || *stages_fixes) =>
            {
                Tree::new(repo, Source::Index, scope.clone())
            }
            Self::Check { scope, .. } => Tree::new(repo, Source::Checkout, scope.clone()),
            _ => Tree::new(repo, Source::Checkout, Scope::default()),
        }
    }

    pub(super) fn writes(&self) -> Writes {
        match self {
            Self::Check { writes, .. } | Self::Checkout { writes, .. } => *writes,
            Self::Snapshot { .. } | Self::SpecBranch(_) => Writes::Apply,
        }
    }

    pub(super) fn is_dry(&self) -> bool {
        matches!(self, Self::Checkout { is_dry: true, .. })
    }

    pub(super) fn spec_branch(&self) -> Option<&SpecBranch> {
        if let Self::SpecBranch(branch) = self { Some(branch) } else { None }
    }
}
