//! What is known about a spec. It comes from the store, git, receipts and the forge, never from what a stage says.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::forge::PullRequest;
use crate::gate::Ledger;
use crate::journal::RunId;
use crate::lifecycle::hop::Hop;
use crate::repo::{ObjectId, RepoPath};
use crate::store::{SpecId, TaskId};

#[derive(Debug, Clone)]
pub struct Facts {
    pub spec: SpecId,
    /// `false` for a pull request that `land` named, and that no spec is behind.
    pub has_spec: bool,
    pub is_open: bool,
    pub tasks: Tasks,
    /// It has no tasks, and its flag or its text asks for a plan.
    pub wants_plan: bool,
    /// Its tasks came from the planner.
    pub is_planned: bool,
    pub has_passed_plan_review: bool,
    pub build: Build,
    /// Empty before the build starts.
    pub worktree: PathBuf,
    pub ledger: Ledger,
    pub unfinished: Option<(Hop, RunId)>,
    /// `None` where the forge was not asked, as for `status`.
    pub forge: Option<ForgeFacts>,
    /// `None` where the worktree was not read, as for `--explain`, which may write nothing.
    pub evidence: Option<EvidenceFacts>,
    /// Filled in only for the gated route's own commands.
    pub gates: GateFacts,
}

#[derive(Debug, Clone, Default)]
pub struct Tasks {
    pub total: usize,
    pub done: usize,
    /// The first task that can be done now.
    pub runnable: Option<TaskId>,
    /// Each task that is not done, with its status.
    pub left: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Build {
    NotStarted,
    Open {
        has_worktree: bool,
    },
    /// The record of a merged build stays until the user's checkout has the merge.
    Merged(ObjectId),
}

#[derive(Debug, Clone, Default)]
pub struct ForgeFacts {
    pub pull: Option<PullRequest>,
    /// An open pull request has all of the branch's commits.
    pub is_published: bool,
    /// The tip of the spec's branch in this clone, once its tasks are done.
    pub finished_tip: Option<ObjectId>,
    /// A changed file that decides what the checks do. It is looked for only before an unattended merge.
    pub pinned: Option<RepoPath>,
}

#[derive(Debug, Clone, Default)]
pub struct EvidenceFacts {
    /// The worktree is committed, and has passed its checks and its review.
    pub is_verified: bool,
    pub has_qa: bool,
    pub has_passed_qa: bool,
    /// The pull request has changes that only a person may allow, and nobody has allowed them.
    pub needs_a_yes: bool,
}

#[derive(Debug, Clone, Default)]
pub struct GateFacts {
    /// It is a feature with no text and no tasks, and its plan goes in this file.
    pub missing_plan: Option<String>,
    /// `Approve?` has a yes for the plan as it is now.
    pub is_approved: bool,
    pub has_planning_agent: bool,
    pub has_working_agent: bool,
    /// The tools that differ from those that the spec began with.
    pub changed_tools: Vec<String>,
    /// The hops that this invocation has passed since the last answer. Each command proves the earlier gates
    /// again, so that it can never get past one that has gone stale.
    pub passed: Vec<Hop>,
}

/// What counts as progress. Commits alone don't, since an agent can make those for ever.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub tasks: usize,
    pub done: usize,
    pub is_plan_approved: bool,
    #[serde(rename = "is_earned")]
    pub is_verified: bool,
    pub has_passed_qa: bool,
    pub is_published: bool,
    pub pull_head: Option<String>,
    pub had_threads: bool,
    #[serde(default)]
    pub needs_a_yes: bool,
}

impl Facts {
    /// An open spec about which nothing else is known.
    pub fn new(spec: SpecId) -> Self {
        Self {
            spec,
            has_spec: true,
            is_open: true,
            tasks: Tasks::default(),
            wants_plan: false,
            is_planned: false,
            has_passed_plan_review: false,
            build: Build::NotStarted,
            worktree: PathBuf::new(),
            ledger: Ledger::default(),
            unfinished: None,
            forge: None,
            evidence: None,
            gates: GateFacts::default(),
        }
    }

    pub fn pull(&self) -> Option<&PullRequest> {
        self.forge.as_ref()?.pull.as_ref()
    }

    /// The merge commit, as the forge shows it.
    pub fn merge(&self) -> Option<&ObjectId> {
        self.pull()?.merge_commit.as_ref()
    }

    pub fn is_being_built(&self) -> bool {
        matches!(self.build, Build::Open { .. })
    }

    pub fn progress(&self) -> Progress {
        let open_pull = self.pull().filter(|pull| pull.is_open());
        let evidence = self.evidence.clone().unwrap_or_default();
        Progress {
            tasks: self.tasks.total,
            done: self.tasks.done,
            is_plan_approved: self.has_passed_plan_review,
            is_verified: evidence.is_verified,
            has_passed_qa: evidence.has_passed_qa,
            is_published: self.forge.as_ref().is_some_and(|forge| forge.is_published),
            pull_head: open_pull.map(|pull| pull.head.to_string()),
            had_threads: open_pull.is_some_and(|pull| !pull.threads.is_empty()),
            needs_a_yes: evidence.needs_a_yes,
        }
    }
}

impl Tasks {
    pub fn are_finished(&self) -> bool {
        self.total > 0 && self.done == self.total
    }
}

impl Progress {
    pub fn is_beyond(&self, before: &Self) -> bool {
        let is_newly_reached = |(now, then): (bool, bool)| now && !then;
        self.done > before.done
            || self.milestones().into_iter().zip(before.milestones()).any(is_newly_reached)
    }

    fn milestones(&self) -> [bool; 6] {
        [
            self.tasks > 0,
            self.is_plan_approved,
            self.is_verified,
            self.has_passed_qa,
            self.is_published,
            self.is_published && !self.needs_a_yes,
        ]
    }
}
