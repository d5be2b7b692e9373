//! The rules that no change may break: the project's `forbid` guards, and the limit of `--docs` to docs.

use super::ChangeSet;
use crate::config::Config;
use crate::gate::{Ledger, WorkKind};

/// Whether any change could break a rule.
pub fn has_rules(config: &Config, ledger: &Ledger) -> bool {
    config.guards.iter().any(|guard| !guard.asks) || ledger.work_kind == Some(WorkKind::Docs)
}

/// The first rule that `changes` break, in words.
pub fn broken_rule(config: &Config, ledger: &Ledger, changes: &ChangeSet) -> Option<String> {
    for path in changes.iter().map(|change| change.path.as_str()) {
        if let Some(guard) = config.guards.iter().find(|guard| !guard.asks && guard.covers_path(path)) {
            return Some(format!("`{path}` may not be changed: {}", guard.reason));
        }
        if ledger.work_kind == Some(WorkKind::Docs) && !config.gates.is_doc(path) {
            return Some(format!("it was approved with `--docs`, and `{path}` is not one of the docs"));
        }
    }
    None
}
