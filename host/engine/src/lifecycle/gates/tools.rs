//! The tools that judge a gated spec. If one changes on the way, the person chooses whether earlier answers stand.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::base::Result;
use crate::config::Config;
use crate::gate::{Gate, Ledger};
use crate::lifecycle::decide::Facts;
use crate::lifecycle::hop::Hop;
use crate::lifecycle::invocation::Project;
use crate::lifecycle::stop::{Stop, StopKind};
use crate::store::SpecId;

/// What the person chose to do about tools that changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Skew {
    /// Have the present tools check it again, and ask again.
    Update,
    /// Keep the answers that were given under the earlier tools.
    Proceed,
}

/// The version of stagekeep, and the digest of each stage that the gated route runs.
pub fn tools(config: &Config) -> Result<BTreeMap<String, String>> {
    let mut tools = BTreeMap::from([("stagekeep".into(), env!("CARGO_PKG_VERSION").into())]);
    for hop in [Hop::Work, Hop::GateVerify, Hop::GateRelease, Hop::Publish] {
        let steps = config.steps_under(config.route(hop.name())?);
        for name in steps.into_iter().filter_map(|step| step.action.stage()) {
            if let Entry::Vacant(entry) = tools.entry(format!("stage `{name}`")) {
                entry.insert(config.unchecked_stage(name)?.program.digest.hex());
            }
        }
    }
    Ok(tools)
}

pub fn ask_about_tools(Facts { spec, ledger, .. }: &Facts, changed: &[String]) -> Stop {
    let reason = format!(
        "{} changed since {spec} began; answer with `stagekeep release {spec} --skew update` to verify it again, or with `--skew proceed`",
        changed.join(", ")
    );
    Stop::new(StopKind::ToolsChanged, reason)
        .next(format!("{} --skew update", ledger.command_for(Gate::Release, spec)))
}

pub fn accept_tools(project: &Project, id: &SpecId, changed: &[String], answer: Skew) -> Result<()> {
    let present = tools(&project.config)?;
    Ledger::update(&project.repo, id, |ledger| {
        let word = if answer == Skew::Update { "update" } else { "proceed" };
        ledger.tools = present;
        ledger.release.skew =
            Some(format!("{} changed on the way, and the answer was to {word}", changed.join(", ")));
        if answer == Skew::Update {
            ledger.shut_from(Gate::Verify.as_str());
        }
    })
}
