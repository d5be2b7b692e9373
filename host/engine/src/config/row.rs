//! What makes a route a row of the table that `flow` routes its input by.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Template;
use crate::policy::Name;

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// The kind of input that the route is for, in words that an agent chooses by. Empty for a route that is no row.
    pub about: String,
    pub needs: Option<Fact>,
    /// Patterns of input that choose the route with no agent.
    pub matches: Vec<String>,
    /// The route that builds the spec which this route drafts.
    pub builds: Option<Name>,
    /// The command to print as the next one.
    pub recommend: Option<Template>,
}

/// Something that the input names, and that the host has found to exist.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum Fact {
    Spec,
    Pull,
    Ticket,
    Branch,
}

impl Fact {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Spec => "a spec",
            Self::Pull => "a pull request",
            Self::Ticket => "a ticket of the forge's",
            Self::Branch => "a branch or commit",
        }
    }
}
