//! Decides what a stage's run came to, and whether its changes land.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Changed, Run, StepReport, Writes};
use crate::base::Result;
use crate::config::Variables;
use crate::policy::{Globs, Name, Right, Used};
use crate::repo::RepoPath;
use crate::sandbox::{Finding, InstanceResult, Invocation, Severity};
use crate::view::{self, Change, ChangeKind, Content, Tree};

impl Run {
    /// `made` is the snapshot that has the changes, where the stage ran on snapshots and there is one.
    pub(super) fn settle(
        &mut self,
        step: &Name,
        invocation: Invocation,
        results: Vec<InstanceResult>,
        made: Option<Arc<Tree>>,
    ) -> Result<StepReport> {
        let stage = invocation.stage().clone();
        let used = self.used_by(&invocation, &results)?;
        let is_validated = made.is_some() && self.is_on_snapshots();
        let mut combined = invocation.combine(results, (!is_validated).then_some(&self.tree))?;

        let mut diff = None;
        if combined.errors.is_empty() {
            match self.writes {
                Writes::Findings => {
                    for change in &combined.changes {
                        invocation.transcript().add_finding(would_change(change));
                    }
                }
                Writes::Preview => diff = Some(combined.changes.iter().map(view::unified_diff).collect()),
                Writes::Land => combined.errors.extend(self.land(&combined.changes, made).err()),
            }
        }
        if let Some(error) = combined.errors.pop() {
            let tried_to_write =
                stage.access.holds(Right::Write) || error.message.contains(" may not write ");
            let is_untouched = tried_to_write && !error.message.starts_with(view::HALF_APPLIED);
            combined.errors.push(if is_untouched { error.detail("nothing was changed") } else { error });
        }

        let cached = invocation.known_clean;
        let report = invocation.finish(combined);
        Ok(StepReport {
            stage: stage.name,
            digest: Some(stage.program.digest),
            results: Variables(report.outcome.results),
            used: Some(used),
            files: report.files,
            cached,
            said: report.output,
            errors: report.errors,
            landed: self.writes == Writes::Land && !report.changes.is_empty(),
            changes: report
                .changes
                .iter()
                .map(|change| Changed { path: change.path.clone(), kind: change.kind() })
                .collect(),
            diff,
            milliseconds: report.elapsed.as_millis() as u64,
            ..StepReport::of_host(step.clone(), report.outcome.status, report.outcome.reason)
        })
    }

    fn used_by(&self, invocation: &Invocation, parts: &[InstanceResult]) -> Result<Used> {
        let stage = invocation.stage();
        let (access, changes) = (&stage.access, || parts.iter().flat_map(|part| &part.changes));
        if stage.program.is_per_file() {
            return Ok(Used { granted: access.granted.clone(), needed: access.granted.clone() });
        }
        let mut needed = parts.first().map(|part| part.used.clone()).unwrap_or_default();
        let narrowed = |right, paths: BTreeSet<RepoPath>| match paths.is_empty() {
            true => Ok(Globs::default()),
            false => self.tree.whole().map(|files| access.narrowed(right, &paths, files)),
        };
        let is_executable = |content: &Option<Content>| content.as_ref().is_some_and(Content::is_executable);
        // We can't see what an agent looked at, or which files a stage told apart by name alone.
        needed.read = match parts.iter().flat_map(|part| part.seen.iter().cloned()).collect::<BTreeSet<_>>() {
            seen if seen.is_empty() || needed.agent.is_some() => access.granted.read.clone(),
            seen => narrowed(Right::Read, seen)?,
        };
        needed.write = narrowed(Right::Write, changes().map(|change| change.path.clone()).collect())?;
        let flipped = changes().filter(|change| {
            change.after.is_some() && is_executable(&change.before) != is_executable(&change.after)
        });
        needed.executable = narrowed(Right::Executable, flipped.map(|change| change.path.clone()).collect())?;
        Ok(Used { granted: access.granted.clone(), needed })
    }

    fn land(&mut self, changes: &[Change], made: Option<Arc<Tree>>) -> Result<()> {
        self.tree = match made {
            _ if changes.is_empty() => return Ok(()),
            Some(made) if self.is_on_snapshots() => made,
            None if self.is_on_snapshots() => self.tree.with_changes(changes)?,
            _ => view::apply(&self.tree.repo, changes).and_then(|()| self.tree.again())?,
        };
        Ok(())
    }
}

fn would_change(change: &Change) -> Finding {
    let verb = match change.kind() {
        ChangeKind::Added => "create",
        ChangeKind::Modified => "change",
        ChangeKind::Removed => "remove",
    };
    let finding = Finding::new(
        Severity::Error,
        "would-change",
        format!("`stagekeep check --fix` would {verb} this file"),
    );
    Finding { path: Some(change.path.clone()), line: change.first_line(), ..finding }
}
