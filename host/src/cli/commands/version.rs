use serde_json::json;

use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::config::{Config, ConfigSource};
use crate::gate::Ledger;
use crate::lifecycle;
use crate::repo::Repo;
use crate::store::{SpecId, Store};

pub fn run(context: &Context) -> Result<Ending> {
    let version = env!("CARGO_PKG_VERSION");
    context.console.line(format!("stagekeep {version}"));
    let skewed = context.repo().map_or(Ok(Vec::new()), |repo| skewed(&repo))?;
    for (spec, changed) in &skewed {
        context.console.line(format!("{} changed since {spec} began", changed.join(", ")));
    }
    let skew: Vec<_> =
        skewed.iter().map(|(spec, changed)| json!({"spec": spec, "changed": changed})).collect();
    Ok(Ending::success(json!({"version": version, "skew": skew})))
}

/// Each spec on the gated route that began under other tools, and which those are.
pub fn skewed(repo: &Repo) -> Result<Vec<(SpecId, Vec<String>)>> {
    let mut gated = Vec::new();
    for spec in Store::new(repo).specs()? {
        gated.extend(
            Some(Ledger::load(repo, &spec.id)?).filter(Ledger::is_gated).map(|ledger| (spec.id, ledger)),
        );
    }
    if gated.is_empty() {
        return Ok(Vec::new());
    }
    let now = lifecycle::tools(&Config::read(ConfigSource::new(repo, None)?)?)?;
    Ok(gated
        .into_iter()
        .map(|(spec, ledger)| (spec, ledger.skew(&now)))
        .filter(|(_, changed)| !changed.is_empty())
        .collect())
}
