//! `[forge]` and `[budget]`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::repo::{Repo, branches};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Forge")]
pub struct ForgeSettings {
    /// By default, `git`.
    pub kind: Option<ForgeKind>,
    /// The repository's web address, where that doesn't follow from `origin`.
    pub url: Option<String>,
    /// The branch that pull requests go into.
    pub base: Option<String>,
    /// How a pull request is merged.
    pub merge: Option<MergeStyle>,
    /// Whether a pull request with no checks waits for some. By default, the CI files say.
    pub expects_ci: Option<bool>,
    /// The GitHub Apps whose review comments go to the agent. By default none, or all in a private repository.
    pub trusted_bots: Option<Vec<String>>,
}

impl ForgeSettings {
    /// The branch that pull requests go into, as far as this clone knows.
    pub fn base_in(&self, repo: &Repo) -> Result<String> {
        self.base.clone().map_or_else(|| branches::default_branch(repo), Ok)
    }

    pub fn is_hosted(&self) -> bool {
        self.kind.is_some_and(|kind| kind != ForgeKind::Git)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum ForgeKind {
    Git,
    Github,
    Gitea,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum MergeStyle {
    Merge,
    Squash,
    Rebase,
}

/// What one invocation of an unattended run may spend.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// Start no agent step after this long [default: 8h]
    #[serde(
        default,
        deserialize_with = "super::command::timeout",
        serialize_with = "as_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<String>")]
    pub time: Option<Duration>,
    /// Put at most this many steps to agents [default: 200]
    pub rounds: Option<u32>,
    /// Start no agent step once agents have reported this many tokens
    pub tokens: Option<u64>,
    /// Start no agent step once agents have reported this cost
    pub cost: Option<f64>,
}

impl Budget {
    pub fn or(self, other: Self) -> Self {
        Self {
            time: self.time.or(other.time),
            rounds: self.rounds.or(other.rounds),
            tokens: self.tokens.or(other.tokens),
            cost: self.cost.or(other.cost),
        }
    }
}

/// Writes a duration as the config has it, since the budget in a journal is read by the same code.
fn as_text<S: serde::Serializer>(
    time: &Option<Duration>,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    serializer
        .collect_str(&humantime::format_duration(time.unwrap_or_default().max(Duration::from_millis(1))))
}
