//! The variables that each hop's route is given. Routes and stages may read them, so their names are public.

use serde::Serialize;

use crate::config::Variables;
use crate::store::{BuildState, SpecId, TaskId};

/// For every hop.
#[derive(Serialize)]
struct Common<'a, Own> {
    spec: &'a SpecId,
    base: &'a str,
    last_failure: &'a str,
    task: Assignment,
    /// The base may have moved on, and is to be merged in.
    behind: bool,
    #[serde(flatten)]
    own: Own,
}

/// A task of the spec or, with no id, whatever else the implementer is asked to do.
#[derive(Clone, Serialize)]
pub struct Assignment {
    pub id: Option<TaskId>,
    pub title: String,
}

/// For the hops from `plan` to `make-pr`.
#[derive(Serialize)]
pub struct Building {
    pub tasks: Vec<Assignment>,
    pub needs_baseline: bool,
    pub fixes_checks: bool,
    /// No stage has changed the branch yet.
    pub untouched: bool,
}

/// For the `land` stage.
#[derive(Default, Serialize)]
pub struct Landing {
    pub has_spec: bool,
    /// It may wait for CI.
    pub patient: bool,
    pub may_merge: bool,
    pub can_fix: bool,
    /// How often a landing has pushed a fix.
    pub fixes: u32,
    /// The threads that were handed to the agent.
    pub handed: Vec<String>,
}

#[derive(Serialize)]
pub struct Releasing {
    pub no_version: bool,
}

#[derive(Serialize)]
pub struct Publishing {
    pub is_merged: bool,
    pub tag_name: Option<String>,
    pub notes: String,
    pub round: u32,
    #[serde(flatten)]
    pub landing: Landing,
}

impl Assignment {
    pub fn without_id(title: String) -> Self {
        Self { id: None, title }
    }
}

pub fn variables(build: &BuildState, task: Assignment, behind: bool, own: impl Serialize) -> Variables {
    let BuildState { spec, base, last_failure, .. } = build;
    let all = serde_json::json!(Common { spec, base, last_failure, task, behind, own });
    Variables(all.as_object().cloned().unwrap_or_default())
}

/// Reads `behind` back. Format 1 of the journal keeps it only among the variables.
pub fn is_behind(variables: &Variables) -> bool {
    variables.0.get("behind").is_some_and(|behind| *behind == true)
}
