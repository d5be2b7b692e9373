use serde_json::json;

use super::spec::for_editing;
use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::store::{Flight, Store};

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
        let (spec, _lease) = for_editing(&repo, Store::new(&repo).find(&spec)?)?;
        Flight::update(&repo, &spec.id, |flight| (flight.strikes, flight.fixes) = (0, 0))?;
        console.line(format!("{} has no strikes", spec.id));
        return Ok(Ending::success(json!({"id": spec.id})));
    }
    let struck: Vec<_> = Flight::all(&repo)?.into_iter().filter(|flight| flight.strikes > 0).collect();
    let why = |flight: &Flight| flight.last_failure.lines().next().unwrap_or_default().to_owned();
    struck
        .iter()
        .for_each(|flight| console.line(format!("{}  {}/2  {}", flight.spec, flight.strikes, why(flight))));
    let listed: Vec<_> = struck
        .iter()
        .map(|flight| json!({"spec": flight.spec, "count": flight.strikes, "reason": why(flight)}))
        .collect();
    Ok(Ending::success(json!({"count": listed.len(), "strikes": listed})))
}
