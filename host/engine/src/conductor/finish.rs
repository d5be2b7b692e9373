//! The end of a run: it is either closed and cleared away, or left to be resumed.

use super::run::Run;
use super::{RunReport, SpecBranch, spec_branch};
use crate::base::{Error, ErrorKind, Result};
use crate::effects::{self, Effects, Spent};
use crate::journal::runs;
use crate::sandbox::Outcome;
use crate::view::Tree;

/// Gives the run's report. `starts_afresh` is for a run that its caller would start again, with the config as it is
/// then, rather than resume.
pub(super) fn finish(
    run: Run,
    mut outcome: Result<Outcome>,
    branch: Option<&SpecBranch>,
    starts_afresh: bool,
) -> RunReport {
    let effects = run.effects().clone();
    let tree = run.tree().clone();
    let log = effects.log();
    let mut is_over = match &outcome {
        Ok(_) => true,
        Err(error) => ends_the_run(error, starts_afresh, log.waiting().is_some()),
    };
    if is_over
        && let Some(branch) = branch
        && let Err(error) = spec_branch::reset_worktree(run.workspace(), branch.edits_by)
    {
        outcome = Err(error);
        is_over = false;
    }
    let mut report = RunReport::new(outcome, run.into_reports());
    if !log.is_durable() {
        return report;
    }

    if matches!(report.exit_kind(), Some(ErrorKind::NeedsAgent | ErrorKind::NeedsPerson)) {
        report.wait = log.waiting();
    }
    let spent = match (&report.wait, &effects.agents().spending) {
        (Some(_), Some(spending)) => Some(spending.spent()),
        _ => None,
    };
    if let Err(error) = Spent::save(spent, effects.repo(), log.run()) {
        report.stop_with(error);
    }
    if is_over && let Err(error) = close(&effects, &tree, &mut report) {
        report.stop_with(error);
    }
    report.is_resumable = !log.has_ended();
    report.run = Some(log.run().clone());
    report
}

/// Whether a run that stopped with `error` is over. If not, it can be resumed.
fn ends_the_run(error: &Error, starts_afresh: bool, is_parked: bool) -> bool {
    if starts_afresh {
        // Starting afresh after a full disk would pay an agent again for work that it has finished.
        error.kind != ErrorKind::Interrupted && !is_parked && !error.is_disk_full()
    } else {
        // An error in the config or the input would only come again.
        error.kind == ErrorKind::Input
    }
}

fn close(effects: &Effects, tree: &Tree, report: &mut RunReport) -> Result<()> {
    report.kept = effects::clear_away(&tree.snapshots, effects.log().run(), tree.head()?)?;
    effects.log().end(report.status.as_str(), &report.reason)?;
    runs::prune(effects.repo(), runs::KEPT_FOR).map(drop)
}
