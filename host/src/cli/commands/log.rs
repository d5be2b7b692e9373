//! `log`: prints a run's journal.

use serde_json::json;

use crate::base::Result;
use crate::base::text::clip;
use crate::cli::console::DIM;
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::StepReport;
use crate::effects::parked_error;
use crate::journal::{Line, Record, runs};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a start or end of it
    run: String,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let id = runs::find(&repo, &args.run)?;
    let lines = runs::lines(&repo, &id)?;
    for Line { time, record } in &lines {
        let when = crate::cli::describe::timestamp(*time);
        let event = |text: String| console.labelled(DIM, &format!("{when} "), text);
        match record {
            Record::Started(header) => {
                event(format!("started `{}` in {}", header.title, header.checkout.display()))
            }
            Record::Intent { kind, .. } if matches!(kind.as_str(), "snapshot" | "time") => {}
            Record::Intent { kind, about, .. } => event(format!("{kind} {about}")),
            Record::Done { kind, result, .. } if kind == "step" => {
                let reports: Vec<StepReport> = serde_json::from_value(result.clone()).unwrap_or_default();
                for report in &reports {
                    steps::show(console, report, false);
                }
            }
            Record::Done { kind, result, .. } => match kind.as_str() {
                "agent" => event(format!("answer: {}", clip(&result["value"]["answer"].to_string(), 500))),
                "command" => event(format!("exit status {}", result["value"]["exit_code"])),
                "question" => event(format!("answer: {result}")),
                _ => {}
            },
            Record::Parked { wait, .. } => event(format!("parked: {}", parked_error(&id, wait))),
            Record::Answered { .. } => event("answered".into()),
            Record::Ended { status, reason } => event(format!("ended as {status}: {reason}")),
        }
    }
    Ok(Ending::success(
        json!({"run": id, "state": runs::summary(&repo, id.clone()).state.name(), "records": lines}),
    ))
}
