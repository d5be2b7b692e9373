use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::VarPath;
use crate::policy::{Globs, Name};

/// A fact that the host establishes for itself.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// Every check command passes.
    Checks,
    /// At least one of them runs, and exits with an error.
    ChecksFail,
    /// Those of them that have `on`, `pass_files` or `fixes` pass.
    FileChecks,
    /// Those of them that have `fixes` have made their fixes. It never fails.
    MakeFixes,
    /// The command passes.
    Passes(Name),
    /// The command runs, and exits with an error.
    Fails(Name),
    /// The last number that the command prints, for `lowers` and `raises` to beat.
    Measures(Name),
    /// Its number is below the best so far.
    Lowers(Name),
    /// Its number is above the best so far.
    Raises(Name),
    /// The tree differs from the run's base.
    Changed,
    /// Every file that differs from the run's base matches.
    Within(Globs),
    /// The text in this variable cites at least one `path:line`, and each of them exists.
    Citations(VarPath),
    /// No changed file decides what a check does.
    SameChecks,
    /// Every line that the tree had gained when this step passed is still there.
    Keeps(Name),
    /// The diff or commit in this variable applies, and the tree is then that.
    Applies(VarPath),
    /// Each acceptance criterion of the goal is met.
    Criteria,
    /// The committed tree has its checks and its review. The task in the variable `task` is then marked done.
    TaskDone,
    /// The same, with every task done. The spec is then closed on its branch, beside its evidence.
    SpecDone,
    /// The branch holds all of its base, which is merged in if it doesn't.
    UpToDate,
    /// The branch's commits change something.
    HasCommits,
    /// The tree is exactly what is committed.
    Committed,
    /// No change breaks a `forbid` rule or, under `--docs`, is to anything but docs.
    Guards,
    /// No earlier commit of the branch holds a secret.
    CleanHistory,
    /// `setup` passes in the spec's worktree.
    SetUp,
    /// `build` passes, `dev` is started on this tree, and its probe answers.
    Healthy,
}

impl Proof {
    pub fn command(&self) -> Option<&Name> {
        match self {
            Self::Passes(name)
            | Self::Fails(name)
            | Self::Measures(name)
            | Self::Lowers(name)
            | Self::Raises(name) => Some(name),
            _ => None,
        }
    }

    /// The step's name, unless it is given one.
    pub fn name(&self) -> Name {
        let word = match self {
            Self::Checks => "checks",
            Self::ChecksFail => "checks-fail",
            Self::FileChecks => "file-checks",
            Self::MakeFixes => "make_fixes",
            Self::SameChecks => "same-checks",
            Self::Keeps(_) => "keeps",
            Self::Applies(_) => "applies",
            Self::Criteria => "criteria",
            Self::Changed => "changed",
            Self::TaskDone => "task-done",
            Self::SpecDone => "spec-done",
            Self::UpToDate => "up-to-date",
            Self::HasCommits => "has-commits",
            Self::Committed => "committed",
            Self::Guards => "guards",
            Self::CleanHistory => "clean-history",
            Self::SetUp => "set-up",
            Self::Healthy => "healthy",
            Self::Within(_) => "within",
            Self::Citations(_) => "citations",
            _ => self.command().map_or("", Name::as_str),
        };
        Name::from_any(word)
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Checks => write!(f, "the check commands pass"),
            Self::ChecksFail => write!(f, "a check command fails"),
            Self::FileChecks => write!(f, "the check commands that work on files pass"),
            Self::MakeFixes => write!(f, "the check commands have made their fixes"),
            Self::SameChecks => write!(f, "the checks themselves are unchanged"),
            Self::Keeps(step) => write!(f, "the lines added by step `{step}` are still there"),
            Self::Applies(path) => write!(f, "the change in `{path}` applies"),
            Self::Criteria => write!(f, "the goal's criteria are met"),
            Self::Passes(name) => write!(f, "`{name}` passes"),
            Self::Fails(name) => write!(f, "`{name}` fails"),
            Self::Measures(name) => write!(f, "`{name}` gives a number"),
            Self::Lowers(name) => write!(f, "`{name}` gives a lower number"),
            Self::Raises(name) => write!(f, "`{name}` gives a higher number"),
            Self::TaskDone => write!(f, "the task is done"),
            Self::SpecDone => write!(f, "the spec is done"),
            Self::UpToDate => write!(f, "the branch holds its base"),
            Self::HasCommits => write!(f, "the branch has commits"),
            Self::Committed => write!(f, "everything is committed"),
            Self::Guards => write!(f, "no guard rule is broken"),
            Self::CleanHistory => write!(f, "no commit holds a secret"),
            Self::SetUp => write!(f, "`setup` passes"),
            Self::Healthy => write!(f, "`dev` is healthy"),
            Self::Changed => write!(f, "something changed"),
            Self::Within(globs) => write!(f, "all changes are within {globs}"),
            Self::Citations(path) => write!(f, "the citations in `{path}` exist"),
        }
    }
}
