//! A run on a snapshot, which leaves the checkout alone until its work is delivered at the end.

use super::StepReport;
use super::commit::{ask_about_agents_work, commit};
use super::interpreter::run_route;
use super::run::Run;
use super::step_key::StepKey;
use crate::base::text::count;
use crate::base::{Error, ErrorKind, Result};
use crate::config::{Route, Variables};
use crate::policy::{Access, Limits, Meter, Name};
use crate::repo::ObjectId;
use crate::sandbox::{Outcome, Status};
use crate::view::{self, Tree};

/// Runs `route` on a snapshot of the checkout, or of the commit `at`. If the route passes, its changes are applied to
/// the checkout with `fix`, and are otherwise committed to a new branch. If not, they are kept under a ref.
pub(super) fn run(
    run: &mut Run,
    route: &Route,
    variables: Variables,
    at: Option<&ObjectId>,
    fix: bool,
) -> Result<Outcome> {
    run.make_durable()?;
    let checkout = run.tree().clone();
    let branch = format!("stagekeep/{}", run.effects().log().run());
    let workspace = run.workspace_mut();
    match at {
        Some(commit) => workspace.start_at(commit)?,
        None => workspace.leave_checkout()?,
    }
    workspace.commit_to(if fix { None } else { Some(branch) });
    let start = run.tree().clone();

    let outcome = run_route(run, route, variables);
    // Only an error in the input ends the run. After any other it can be resumed, so its work stays where it is.
    if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Input) {
        return outcome;
    }
    let delivered = if fix { run.workspace().start() } else { run.workspace().committed() };
    if delivered == Some(run.tree().id()?) {
        return outcome;
    }

    let step = Name::from_any("finish");
    let delivery = if !outcome.as_ref().is_ok_and(|outcome| outcome.status.is_ok()) {
        let report = StepReport::of_host(step, Status::Skipped, "the changes were not committed");
        run.once(StepKey::Keep, |run| run.workspace().keep(report))?
    } else if fix {
        run.once(StepKey::ApplyToCheckout, |run| deliver_to_checkout(run, step, &start, &checkout))?
    } else {
        let message = format!("Apply the changes of `{}`", run.effects().log().header().title);
        commit(run, &Name::from_any("commit"), &message)?
    };
    if delivery.status.is_ok() { outcome } else { Ok(delivery) }
}

fn deliver_to_checkout(run: &Run, step: Name, start: &Tree, checkout: &Tree) -> Result<StepReport> {
    if let Some(refusal) = ask_about_agents_work(run, &step, run.workspace().start())? {
        return Ok(refusal);
    }
    match apply_changes(start, run.tree(), checkout) {
        Ok(files) => {
            let reason = format!("{} changed in the checkout", count(files, "file"));
            Ok(StepReport::of_host(step, Status::Pass, reason))
        }
        Err(error) => {
            let report = StepReport::of_host(step, Status::Error, &error.message);
            run.workspace().keep(StepReport { errors: vec![error], ..report })
        }
    }
}

/// Makes the changes from `start` to `end` in the checkout, and gives the number of files.
fn apply_changes(start: &Tree, end: &Tree, checkout: &Tree) -> Result<usize> {
    let changes = start
        .changes_to(end.snapshot()?, &Meter::new(Limits::default()))
        .map_err(|_| Error::failed("the changes are too large to land at once"))?;
    if let Some(denial) = view::validate_changes(&*checkout.again()?, &Access::default(), &changes)? {
        return Err(Error::failed(format!("`{}` can't be written in the checkout", denial.path)));
    }
    view::apply(&checkout.repo, &changes)?;
    Ok(changes.len())
}
