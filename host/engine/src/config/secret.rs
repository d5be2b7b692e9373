//! `[secrets]`, and the variables that nothing but the host may be given.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::base::{Error, Result};
use crate::net::HttpOrigin;

/// The variables that no command or agent may be given. With one of them, it could push or merge with no permit.
pub const FORGE_TOKENS: [&str; 5] =
    ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITEA_TOKEN"];

/// A header that the host adds to a stage's requests to one origin.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    /// The only origin that gets it.
    pub origin: HttpOrigin,
    /// The variable that the host reads it from.
    #[serde(deserialize_with = "variable")]
    pub env: String,
    /// The header that carries it.
    #[serde(default = "usual_header")]
    pub header: String,
    /// What stands before it, such as `Bearer `.
    #[serde(default)]
    pub prefix: String,
}

impl Secret {
    pub fn value(&self) -> Result<String> {
        let value = std::env::var(&self.env)
            .ok()
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            Error::input(format!("`{}` is not set, and a secret under [secrets] is read from it", self.env))
        })
    }
}

fn usual_header() -> String {
    "authorization".into()
}

fn variable<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<String, D::Error> {
    String::deserialize(deserializer).and_then(refuse_forge_token)
}

/// Reads an `env` setting, and refuses the [`FORGE_TOKENS`] in it.
pub(super) fn variables<'de, D: Deserializer<'de>, T: From<Vec<String>>>(
    deserializer: D,
) -> std::result::Result<T, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    names.into_iter().map(refuse_forge_token).collect::<std::result::Result<Vec<_>, _>>().map(T::from)
}

fn refuse_forge_token<E: de::Error>(name: String) -> std::result::Result<String, E> {
    if FORGE_TOKENS.contains(&name.as_str()) {
        return Err(E::custom(format!(
            "`{name}` is the forge's token, which only the host uses; put a narrower one in a variable of another name"
        )));
    }
    Ok(name)
}
