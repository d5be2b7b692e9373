//! `version`: prints the version, and the tools that changed since each gated spec began.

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
    let specs = match context.repo() {
        Ok(repo) => specs_with_changed_tools(&repo)?,
        Err(_) => Vec::new(),
    };
    for (spec, changed) in &specs {
        context.console.line(format!("{} changed since {spec} began", changed.join(", ")));
    }
    let skew: Vec<_> =
        specs.iter().map(|(spec, changed)| json!({"spec": spec, "changed": changed})).collect();
    Ok(Ending::success(json!({"version": version, "skew": skew})))
}

/// Each gated spec whose tools have changed since it began, with the names of those tools.
pub fn specs_with_changed_tools(repo: &Repo) -> Result<Vec<(SpecId, Vec<String>)>> {
    let mut gated = Vec::new();
    for spec in Store::new(repo).specs()? {
        let ledger = Ledger::load(repo, &spec.id)?;
        if ledger.is_gated() {
            gated.push((spec.id, ledger));
        }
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
