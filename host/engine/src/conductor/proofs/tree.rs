//! The proofs about which files a run has changed.

use super::Judgement;
use crate::base::Result;
use crate::base::text::count;
use crate::conductor::workspace::Workspace;
use crate::effects::{broken_rule, has_rules};
use crate::policy::Globs;

pub(super) fn changed(workspace: &Workspace) -> Result<Judgement> {
    Ok(match workspace.differences_to(workspace.tree())?.len() {
        0 => Judgement::Fails("nothing was changed".into()),
        files => Judgement::Holds(format!("{} changed", count(files, "file"))),
    })
}

pub(super) fn within(workspace: &Workspace, globs: &Globs) -> Result<Judgement> {
    let differences = workspace.differences_to(workspace.tree())?;
    Ok(match differences.iter().find(|difference| !globs.covers(difference.path.as_str())) {
        Some(outside) => Judgement::Fails(format!("`{}` was changed, and is outside {globs}", outside.path)),
        None => Judgement::Holds(String::new()),
    })
}

pub(super) fn same_checks(workspace: &Workspace) -> Result<Judgement> {
    Ok(match workspace.change_set()?.pinned().first() {
        Some(path) => Judgement::Fails(format!(
            "it changes `{path}`, which decides what the checks do, so their passing says less"
        )),
        None => Judgement::Holds(String::new()),
    })
}

/// Counts as skipped unless a rule is broken.
pub(super) fn guards(workspace: &Workspace) -> Result<Judgement> {
    let config = workspace.effects().config();
    let ledger = workspace.effects().ledger()?;
    if !has_rules(config, &ledger) {
        return Ok(Judgement::Skipped);
    }
    Ok(broken_rule(config, &ledger, &workspace.change_set()?).map_or(Judgement::Skipped, Judgement::Fails))
}
