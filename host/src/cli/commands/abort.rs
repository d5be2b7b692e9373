//! `abort`: gives up on a spec that is being built.

use serde_json::json;

use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::lifecycle;
use crate::store::BuildState;

#[derive(clap::Args)]
pub struct Args {
    /// By default, the one that `use` chose
    spec: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (BuildState::users_checkout(&context.recovered_repo()?)?, &context.console);
    // If the spec's files in its worktree can't be read, find the spec by its build state, so that it can
    // still be aborted.
    let spec = super::gate::find_spec(&repo, args.spec.as_deref()).or_else(|error| {
        let text = args.spec.as_deref().unwrap_or_default();
        let named: Vec<_> =
            BuildState::all(&repo)?.into_iter().filter(|build| build.spec.is_named_by(text)).collect();
        <[BuildState; 1]>::try_from(named).map(|[only]| only.spec).map_err(|_| error)
    })?;
    let leftovers = lifecycle::abort(&repo, &spec)?;
    console.line(format!("{spec} is back in your checkout, and no longer ready"));
    for name in &leftovers.refs {
        console.line(format!("its work is kept at {name}"));
    }
    console.lines(leftovers.notes_on_files());
    Ok(Ending::success(
        json!({"spec": spec, "kept": leftovers.refs.first(), "set_aside": leftovers.set_aside}),
    )
    .next(format!("stagekeep spec show {spec}")))
}
