use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The name of a stage, route, step or command. It can't hold anything that would need escaping in a
/// line of output, a TOML key, a file name or a shell.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline, with = "String")]
pub struct Name(Arc<str>);

const MAX_LENGTH: usize = 64;

fn is_allowed(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_'
}

impl Name {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() <= MAX_LENGTH
            && text.starts_with(|c: char| c.is_ascii_lowercase())
            && text.chars().all(is_allowed)
        {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "`{}` is not a valid name: use up to {MAX_LENGTH} of a-z, 0-9, `-` and `_`, starting with a letter",
            crate::base::text::clip(text, 100)
        ))
    }

    /// The nearest valid name to `text`.
    pub fn from_any(text: &str) -> Self {
        let lower = text.to_lowercase();
        let rest = lower.trim_start_matches(|c: char| !c.is_ascii_lowercase());
        let name: String =
            rest.chars().take(MAX_LENGTH).map(|c| if is_allowed(c) { c } else { '-' }).collect();
        Self(if name.is_empty() { "stage".into() } else { name.into() })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0.to_string()
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}
