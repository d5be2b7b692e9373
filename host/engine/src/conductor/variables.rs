//! The variables that the engine itself sets for routes and stages, and the one that it reads.

use super::Writes;
use crate::config::{Command, Config, Variables};
use crate::store::TaskId;
use crate::view::{Source, Tree};

/// What went wrong, for a failure's handler or for the next round.
pub const LAST_FAILURE: &str = "last_failure";
/// The number of the round, in a step with `max_rounds`.
pub(super) const ROUND: &str = "round";

/// Adds the variables that every run has.
pub(super) fn add_initial(variables: &mut Variables, config: &Config, tree: &Tree, writes: Writes) {
    // An agent has only what the project's `setup` installs.
    let checks = config.checks().map(|name| &config.commands[name]).filter(|command| command.setup.is_none());
    let line = |command: &Command| match command.pass_files {
        true => format!("{}\n", command.run_with("FILE...")),
        false => format!("{}\n", command.run),
    };
    let checks: String = checks.map(line).collect();
    variables.0.entry(LAST_FAILURE).or_insert("".into());
    variables.0.entry("check_commands").or_insert(checks.into());
    variables.set("fix", writes != Writes::Findings);
    variables.set("narrowed", !tree.scope.paths.iter().all(|path| path.is_root()));
}

/// Sets `head` to the run's commit, in a run that works on snapshots.
pub(super) fn set_head(variables: &mut Variables, tree: &Tree) {
    if let Source::Stored { head, .. } = &tree.source {
        variables.set("head", head.as_ref().map(ToString::to_string));
    }
}

/// The task that the route is working on. A route names it in the variable `task`, as by `for_each = "tasks"` with
/// `as = "task"`. A review is filed for that task, and the proof `task_done` marks it.
pub(super) fn current_task(variables: &Variables) -> Option<TaskId> {
    TaskId::parse(variables.0.get("task")?["id"].as_str()?)
}
