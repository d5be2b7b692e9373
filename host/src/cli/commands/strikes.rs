//! `strikes`: lists or clears strikes. A spec gets a strike for a hop that did not advance it.

use serde_json::json;

use super::spec::lock_for_editing;
use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::store::{BuildState, Store};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the specs with hops that moved nothing
    List,
    /// Reset a spec's count. One that was unreadied also needs `spec ready`
    Clear { spec: String },
}

pub fn run(command: Command, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    if let Command::Clear { spec } = command {
        let (spec, _lease) = lock_for_editing(&repo, Store::new(&repo).find(&spec)?)?;
        BuildState::update(&repo, &spec.id, |build| {
            build.strikes = 0;
            build.fixes = 0;
        })?;
        console.line(format!("{} has no strikes", spec.id));
        return Ok(Ending::success(json!({"id": spec.id})));
    }
    let struck: Vec<_> = BuildState::all(&repo)?.into_iter().filter(|build| build.strikes > 0).collect();
    let why = |build: &BuildState| build.last_failure.lines().next().unwrap_or_default().to_owned();
    for build in &struck {
        console.line(format!("{}  {}/2  {}", build.spec, build.strikes, why(build)));
    }
    let listed: Vec<_> = struck
        .iter()
        .map(|build| json!({"spec": build.spec, "count": build.strikes, "reason": why(build)}))
        .collect();
    Ok(Ending::success(json!({"count": listed.len(), "strikes": listed})))
}
