//! `cancel`: ends a run.

use serde_json::json;

use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::journal::runs;
use crate::lifecycle;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a start or end of it
    run: String,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let id = runs::find(&repo, &args.run)?;
    let kept = lifecycle::cancel(&repo, &id)?;
    context.console.line(format!("cancelled run {id}"));
    for name in &kept {
        context.console.line(format!("its work is kept at {name}"));
    }
    Ok(Ending::success(json!({"run": id, "kept": kept})))
}
