//! What a command asked for. Each run's journal keeps it, so that `resume` and `agent submit` go on the same way.
//! Consent to a merge is not here, since it is never stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::text::shell_word;
use crate::config::{Backend, Budget, Variables};
use crate::forge::Consent;
use crate::gate::Gate;
use crate::policy::Name;
use crate::store::SpecId;

/// Which command is taking a spec forward.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredMode", into = "StoredMode")]
pub enum Mode {
    /// `flow --auto` and `flow --goal`. With `tick`, it stops after one hop.
    Auto { tick: bool },
    /// `flow` with a person or a driver at hand. `rows` are the rows of the route table that it has taken.
    Attended { rows: Vec<String> },
    /// `approve`, `verify`, `release` or `finish`.
    Gated { up_to: Gate },
    /// `land`, with the number or URL that it was given.
    Land { pull: String },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FlowOptions {
    #[serde(flatten)]
    pub mode: Mode,
    pub goal: Option<String>,
    /// Each spec is triaged before it is built.
    pub backlog: bool,
    /// The length of the lease, where specs are claimed on the remote.
    pub claim: Option<Duration>,
    /// The changes of a route that needs no spec go into the checkout.
    pub fix: bool,
    pub backend: Option<Backend>,
    pub budget: Budget,
    pub config_ref: Option<String>,
    pub variables: Variables,
    pub channel: Option<Name>,
}

/// A mode as format 1 of the journal spells it.
#[derive(Default, Serialize, Deserialize)]
struct StoredMode {
    tick: bool,
    taken: Option<Vec<String>>,
    gate: Option<Gate>,
    pull: Option<String>,
}

impl Mode {
    pub(super) fn is_attended(&self) -> bool {
        matches!(self, Self::Attended { .. })
    }

    pub(super) fn is_gated(&self) -> bool {
        matches!(self, Self::Gated { .. })
    }

    pub(super) fn is_land(&self) -> bool {
        matches!(self, Self::Land { .. })
    }

    pub(super) fn is_tick(&self) -> bool {
        matches!(self, Self::Auto { tick: true })
    }
}

impl Default for Mode {
    fn default() -> Self {
        Self::Auto { tick: false }
    }
}

impl From<StoredMode> for Mode {
    fn from(stored: StoredMode) -> Self {
        match stored {
            StoredMode { taken: Some(rows), .. } => Self::Attended { rows },
            StoredMode { gate: Some(up_to), .. } => Self::Gated { up_to },
            StoredMode { pull: Some(pull), .. } => Self::Land { pull },
            StoredMode { tick, .. } => Self::Auto { tick },
        }
    }
}

impl From<Mode> for StoredMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Auto { tick } => Self { tick, ..Self::default() },
            Mode::Attended { rows } => Self { taken: Some(rows), ..Self::default() },
            Mode::Gated { up_to } => Self { gate: Some(up_to), ..Self::default() },
            Mode::Land { pull } => Self { pull: Some(pull), ..Self::default() },
        }
    }
}

impl FlowOptions {
    /// The `flow` command that goes on with `spec`. It carries consent only if this invocation had it.
    pub(super) fn flow_command(&self, spec: &SpecId, consent: Consent) -> String {
        let mut command = match &self.goal {
            Some(goal) => format!("stagekeep flow --goal {}", shell_word(goal)),
            None if self.mode.is_attended() && consent == Consent::None => format!("stagekeep flow {spec}"),
            None => format!("stagekeep flow --auto {spec}"),
        };
        if let Some(backend) = self.backend {
            command += &format!(" --agent {}", backend.name());
        }
        if self.claim.is_some() {
            command += " --claim";
        }
        if consent != Consent::None {
            command += " --until=merge";
        }
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mode_comes_back_from_a_journal() {
        for mode in [
            Mode::Auto { tick: false },
            Mode::Auto { tick: true },
            Mode::Attended { rows: Vec::new() },
            Mode::Gated { up_to: Gate::Release },
            Mode::Land { pull: "7".into() },
        ] {
            let stored = serde_json::json!(FlowOptions { mode: mode.clone(), ..FlowOptions::default() });
            assert_eq!(FlowOptions::deserialize(stored).unwrap().mode, mode);
        }
    }
}
