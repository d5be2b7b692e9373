//! `runs`: lists runs, or prunes old ones.

use std::time::Duration;

use serde_json::json;

use crate::base::Result;
use crate::base::text::count;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};
use crate::effects::parked_error;
use crate::journal::runs::{self, State};
use crate::lifecycle::command_for_run;

const SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Also list the runs that ended before the last 20
    #[arg(long)]
    all: bool,
    /// Remove the runs that ended longer ago than this, such as 7d or 0s. After 30 days they go by themselves
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration, conflicts_with = "all")]
    prune: Option<Duration>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    if let Some(age) = args.prune {
        let pruned = runs::prune(&repo, age)?;
        context.console.line(format!("removed {}", count(pruned, "run")));
        return Ok(Ending::success(json!({"pruned": pruned})));
    }
    let mut ids = runs::all(&repo)?;
    if !args.all {
        ids.drain(..ids.len().saturating_sub(SHOWN));
        ids.extend(runs::unfinished(&repo)?.into_iter().map(|run| run.id));
        ids.sort();
        ids.dedup();
    }
    let mut listed = Vec::new();
    for run in ids.into_iter().rev().map(|id| runs::summary(&repo, id)) {
        let next = command_for_run(&run);
        let reason = match &run.state {
            State::Running | State::Stopped => String::new(),
            State::Waiting(wait) => parked_error(&run.id, wait).message.clone(),
            State::Ended { reason, .. } => reason.clone(),
            State::Unreadable(error) => error.message.clone(),
        };
        let title = run.header.as_ref().map_or("", |header| &header.title);
        let line = format!(
            "{}  {:14} {:>8}  {title}  {}",
            run.id,
            run.state.name(),
            describe::ago(run.updated),
            next.as_ref().unwrap_or(&reason)
        );
        context.console.line(line.trim_end());
        listed.push(json!({
            "run": run.id,
            "state": run.state.name(),
            "title": title,
            "reason": reason,
            "updated": run.updated,
            "next": next,
        }));
    }
    if listed.is_empty() {
        context.console.line("there are no runs");
    }
    Ok(Ending::success(json!({"runs": listed})))
}
