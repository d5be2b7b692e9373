//! The fields of a spec and a task that we read. Edits go through the JSON itself, so the rest is kept.

use serde::{Deserialize, Deserializer, Serialize};

use super::{BuildState, SpecId, TaskId};
use crate::repo::RepoPath;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    #[default]
    Todo,
    InProgress,
    Blocked,
    Done,
}

#[derive(Debug, Clone, Deserialize)]
pub struct SpecFields {
    pub title: String,
    /// Real stores hold other words too, such as `closed`. Only `open` is built, and only `done` is depended on.
    #[serde(deserialize_with = "keyword")]
    pub status: String,
    #[serde(default, deserialize_with = "or_default")]
    pub ready: bool,
    pub branch_name: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub depends_on_epics: Vec<String>,
    pub plan_review_status: Option<String>,
    /// `Some(false)` asks for a plan.
    pub no_plan: Option<bool>,
    /// The checks may fail before any edit, since fixing them is the spec's job.
    #[serde(default, deserialize_with = "or_default")]
    pub fixes_checks: bool,
    /// The route that does the spec's tasks, if the route that drafted the spec named one.
    pub built_by: Option<String>,
    /// For the child of a goal, the commands that measure the goal.
    #[serde(default, deserialize_with = "or_default")]
    pub measured_by: Vec<String>,
    pub tracker: Option<Tracker>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Tracker {
    pub identifier: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Spec {
    pub id: SpecId,
    pub fields: SpecFields,
    pub tasks: Vec<Task>,
    /// The spec's JSON file.
    pub path: RepoPath,
    /// Set while the spec is being built, and after its merge until the checkout has the merge.
    pub build: Option<BuildState>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct TaskFields {
    pub id: Option<String>,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub status: Option<String>,
    pub priority: Option<serde_json::Value>,
    pub depends_on: Option<Vec<String>>,
    pub deps: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub title: String,
    pub status: String,
    pub priority: Option<serde_json::Value>,
    pub depends_on: Vec<String>,
}

impl Spec {
    pub fn is_open(&self) -> bool {
        self.fields.status == "open"
    }

    /// Whether the spec is open, or is closed on a branch that is not merged yet.
    pub(crate) fn is_under_way(&self) -> bool {
        self.is_open() || self.open_build().is_some()
    }

    /// Whether the spec may be built. A spec that a route has just drafted needs no `spec ready` while a person
    /// attends.
    pub fn is_wanted(&self, is_attended: bool) -> bool {
        self.fields.ready || (is_attended && self.fields.built_by.is_some())
    }

    /// Whether the spec is done and merged, which is what specs that depend on it wait for.
    pub(crate) fn is_delivered(&self) -> bool {
        self.fields.status == "done" && self.build.as_ref().is_none_or(|build| build.merged.is_some())
    }

    /// The spec's build, unless the build is merged.
    pub fn open_build(&self) -> Option<&BuildState> {
        self.build.as_ref().filter(|build| build.merged.is_none())
    }

    pub fn done_count(&self) -> usize {
        self.tasks.iter().filter(|task| task.is(TaskStatus::Done)).count()
    }

    pub(crate) fn is_finished(&self) -> bool {
        !self.tasks.is_empty() && self.done_count() == self.tasks.len()
    }

    pub fn branch(&self) -> String {
        let named = self.build.as_ref().map(|build| &build.branch).or(self.fields.branch_name.as_ref());
        named.filter(|name| !name.is_empty()).cloned().unwrap_or_else(|| self.id.to_string())
    }

    /// The tasks that can be done, each after those that it depends on, and otherwise by priority.
    pub(crate) fn runnable_tasks(&self) -> Vec<&Task> {
        let mut waiting: Vec<_> = self
            .tasks
            .iter()
            .filter(|task| task.is(TaskStatus::Todo) || task.is(TaskStatus::InProgress))
            .collect();
        waiting.sort_by_key(|task| task.priority.as_ref().and_then(serde_json::Value::as_i64).unwrap_or(999));
        let mut met: std::collections::HashSet<_> = self
            .tasks
            .iter()
            .filter(|task| task.is(TaskStatus::Done))
            .map(|task| task.id.to_string())
            .collect();
        let mut order = Vec::new();
        while let Some(next) =
            waiting.iter().position(|task| task.depends_on.iter().all(|needed| met.contains(needed)))
        {
            met.insert(waiting[next].id.to_string());
            order.push(waiting.remove(next));
        }
        order
    }
}

impl Task {
    pub fn is(&self, status: TaskStatus) -> bool {
        self.status == status.as_str()
    }
}

impl TaskStatus {
    pub const ALL: [Self; 4] = [Self::Todo, Self::InProgress, Self::Blocked, Self::Done];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Todo => "todo",
            Self::InProgress => "in_progress",
            Self::Blocked => "blocked",
            Self::Done => "done",
        }
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Reads a status in any letter case. A spec that someone marked `Open` by hand must not read as "no work".
fn keyword<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    String::deserialize(deserializer).map(|word| word.trim().to_lowercase())
}
