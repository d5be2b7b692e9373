//! Runs a command, and works out which of its edits are a fix.

use std::collections::BTreeMap;

use super::Task;
use super::selection::Selection;
use crate::base::text::clip;
use crate::base::{Error, ErrorKind, Result};
use crate::conductor::Writes;
use crate::conductor::run::Run;
use crate::config::Command;
use crate::effects::{Manner, Proved};
use crate::policy::{Access, Globs, Grant, Name, Refusal, Right};
use crate::repo::RepoPath;
use crate::sandbox::{Finding, Severity};
use crate::view::{self, Change, Content, Tree};

/// How often a command may fail while changing files. One fix may bring on another, as a linter's does a formatter's.
const MAX_RUNS: usize = 4;
const MAX_DIFF_SHOWN: usize = 4096;

pub(super) struct Fixed {
    /// The command's last run. Its `fixes` are the part of `changes` that no later run has looked at.
    pub last: Proved,
    /// The fixes of all the runs, as one change.
    pub changes: Vec<Change>,
    /// A finding for each fix that the command may not make.
    pub withheld: Vec<Finding>,
    /// The command was still failing and changing files at its last run, so `changes` is empty.
    pub is_endless: bool,
}

/// Many tools fail because they have fixed something. So where fixes are wanted, a command that fails and changes files
/// is run again on the result, and its last run is the one that is judged.
pub(super) fn run(run: &Run, task: &Task<'_>, selection: &Selection) -> Result<Fixed> {
    let mut fixable = if task.writes.is_some() { selection.files.clone() } else { Vec::new() };
    let mut arguments = selection.arguments.clone();
    let mut changes = BTreeMap::<RepoPath, Change>::new();
    let mut tree = run.tree().clone();
    let mut runs = 0;
    loop {
        let skipped_hooks = run.options().skipped_hooks.as_deref().filter(|_| task.command.runs_hooks());
        let manner = match task.command.pass_files {
            true => Manner::OnFiles { files: &arguments, skipped_hooks },
            false => Manner::With(&[]),
        };
        let mut last = run.effects().commands().run_for_proof(
            &tree,
            task.name,
            manner,
            &fixable,
            selection.start.as_ref(),
        )?;
        runs += 1;
        if task.writes.is_some() && !task.command.pass_files {
            // It can't be told which files are in scope, so it is bound to fix others too.
            last.edited.retain(|path| !task.command.is_on(path));
        }
        // A command that was killed may have left a file half written.
        if last.ran.exit_code.is_none_or(|code| code >= 126) || !last.edited.is_empty() {
            last.fixes.clear();
            return Ok(Fixed { last, changes: Vec::new(), withheld: Vec::new(), is_endless: false });
        }
        let withheld = withhold(task.name, task.command, &mut last.fixes);
        for fix in &last.fixes {
            changes.entry(fix.path.clone()).or_insert_with(|| fix.clone()).after.clone_from(&fix.after);
        }
        changes.retain(|_, change| change.before != change.after);

        let is_there = |path: &RepoPath| changes.get(path).is_none_or(|change| change.after.is_some());
        fixable.retain(is_there);
        arguments.retain(is_there);
        if last.ran.passed()
            || last.fixes.is_empty()
            || task.writes == Some(Writes::Findings)
            || arguments.is_empty()
        {
            return Ok(Fixed { last, changes: changes.into_values().collect(), withheld, is_endless: false });
        }
        if runs == MAX_RUNS {
            return Ok(Fixed { last, changes: Vec::new(), withheld, is_endless: true });
        }
        tree = tree.with_changes(&last.fixes)?;
    }
}

/// Takes out of `fixes` those that a stage could not make with the command's `on` as its grant.
fn withhold(name: &Name, command: &Command, fixes: &mut Vec<Change>) -> Vec<Finding> {
    let access = access(command);
    let mut findings = Vec::new();
    fixes.retain(|fix| {
        let is_executable = |content: &Option<Content>| content.as_ref().map(Content::is_executable);
        let why = match access.check(Right::Write, &fix.path) {
            Err(Refusal::NotNamed(why)) => {
                format!("{why}; to allow it, add {:?} to its `on`", Globs::literal(fix.path.as_str()))
            }
            Err(_) => "only stagekeep itself writes there".into(),
            Ok(()) if fix.after.is_some() && is_executable(&fix.before) != is_executable(&fix.after) => {
                "a fix can't change the executable bit".into()
            }
            Ok(()) => return true,
        };
        let diff = clip(&view::unified_diff(fix), MAX_DIFF_SHOWN);
        let message = format!("`{name}` would change this file, and may not: {why}\n{}", diff.trim_end());
        let finding = Finding::new(Severity::Error, "fix-withheld", message);
        findings.push(Finding { path: Some(fix.path.clone()), line: fix.first_line(), ..finding });
        false
    });
    findings
}

fn access(command: &Command) -> Access {
    let write = command.on.clone().or_else(|| Globs::parse(["**"]).ok()).unwrap_or_default();
    Access { granted: Grant { write, ..Grant::default() }, requested: None }
}

/// Why `changes` can't be made in `tree`, by the rules that hold for every stage.
pub(super) fn denial(tree: &Tree, name: &Name, changes: &[Change]) -> Result<Option<Error>> {
    Ok(view::validate_changes(tree, &Access::default(), changes)?.map(|denial| {
        let error = Error::new(ErrorKind::Denied, format!("`{name}` may not fix `{}`", denial.path));
        match denial.refusal {
            Refusal::Never(why) => error.detail(why),
            _ => error,
        }
        .detail("nothing was changed")
    }))
}
