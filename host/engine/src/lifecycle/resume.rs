//! Takes a run up again, together with the command that started it, or ends it for good.

use super::commands::{build_goal_or_spec, land, through_gates};
use super::gates::GateFlags;
use super::invocation::Invocation;
use super::launch::{Job, Launch, editor_of};
use super::options::{FlowOptions, Mode};
use super::routing::InputRouter;
use super::stop::Report;
use crate::base::{Error, Result};
use crate::conductor::{self, Plan, Reply, RunReport, Watcher, record_reply, saved_setting};
use crate::effects::Spent;
use crate::forge::Consent;
use crate::journal::{Journal, RunId};
use crate::repo::Repo;
use crate::store::SpecId;

pub enum Resumed {
    /// The run was the whole command.
    Run(Box<(Launch, RunReport)>),
    /// The run was a part of a command in this mode, which has gone on to its own end.
    Flow(Mode, Box<Report>),
}

/// `watcher` is given the run's launch, which says how the run is to be shown.
pub fn resume(
    repo: &Repo,
    id: &RunId,
    reply: Option<Reply>,
    consent: Consent,
    watcher: impl FnOnce(&Launch) -> Watcher,
) -> Result<Resumed> {
    let mut journal = Journal::open(repo, id)?;
    if let Some((status, reason)) = journal.ended() {
        return Err(Error::input(format!("run {id} has ended, so nothing was changed"))
            .detail(format!("{status}: {reason}"))
            .next(format!("stagekeep log {id}")));
    }
    let launch = Launch::of(&journal.header)?;
    let (checkout, config) = saved_setting(repo, &journal)?;
    if let Some(reply) = reply {
        record_reply(&mut journal, reply, &config)?;
    }
    let watcher = watcher(&launch);
    if journal.was_torn {
        (watcher.ui.note)("the journal's last write had been cut off; the run goes on from the one before");
    }
    let Some(options) = launch.options().cloned() else {
        let report = Plan::new(&checkout, config, launch.request()?)?.carry_on(journal, watcher);
        return Ok(Resumed::Run((launch, report).into()));
    };

    // The command finds the unfinished run for itself, and opens the journal again.
    drop(journal);
    let mode = options.mode.clone();
    let report = resume_command(&checkout, id, launch, options, consent, watcher);
    Ok(Resumed::Flow(mode, report.unwrap_or_else(Report::refused).into()))
}

fn resume_command(
    repo: &Repo,
    run: &RunId,
    launch: Launch,
    options: FlowOptions,
    consent: Consent,
    watcher: Watcher,
) -> Result<Report> {
    let spent = Spent::at_park(repo, run);
    let spec = if let Job::Hop(hop) = &launch.job { Some(hop.spec.clone()) } else { launch.about.clone() };
    match (options.mode.clone(), &spec) {
        (Mode::Attended { .. }, _) => {
            Ok(InputRouter::resumed(repo, options, spent, watcher)?.resume(run, launch, consent))
        }
        // This consent is worth nothing by itself: a gated spec is published only with a yes to `Release?` on record.
        (Mode::Gated { .. }, Some(spec)) => {
            let invocation = Invocation::resumed(repo, options, Consent::Named, spent, watcher)?;
            Ok(through_gates(&invocation, spec, GateFlags::default()))
        }
        (Mode::Land { .. }, _) => Ok(land(&Invocation::resumed(repo, options, consent, spent, watcher)?)),
        // Unlike a new `flow --auto`, it goes on whatever the checkout holds.
        _ => {
            let invocation = Invocation::resumed(repo, options, consent, spent, watcher)?;
            let named = spec.as_ref().map(SpecId::as_str);
            Ok(invocation.report(|history| build_goal_or_spec(&invocation, history, named)))
        }
    }
}

/// Stops the run if it is live, and ends it. Gives the refs and folders in which its work is kept.
pub fn cancel(repo: &Repo, run: &RunId) -> Result<Vec<String>> {
    conductor::cancel(repo, run, editor_of(repo, run))
}
