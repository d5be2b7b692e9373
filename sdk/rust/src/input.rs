use serde::de::DeserializeOwned;

use crate::{Mode, Result, bindings};

/// What the host gives a stage.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Input {
    /// The regular files in scope that the stage may read, sorted.
    pub files: Vec<String>,
    /// What followed `--` on the command line.
    pub args: Vec<String>,
    /// Whether writes land, or become findings.
    pub mode: Mode,
    /// The commit that [`repo::diff`](crate::repo::diff) compares against.
    pub base: Option<String>,
    /// The commit that is checked out.
    pub head: Option<String>,
    /// The id of the spec that the run is bound to.
    pub spec: Option<String>,
    config: String,
    variables: String,
}

impl Input {
    /// The stage's `config` table.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.config).map_err(|error| format!("bad config: {error}").into())
    }

    /// The variables that the project listed in the stage's `context`, by name.
    pub fn variables<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.variables).map_err(|error| format!("bad variables: {error}").into())
    }
}

impl From<bindings::Input> for Input {
    fn from(input: bindings::Input) -> Self {
        let bindings::Input { config, variables, args, mode, files, base, head, spec } = input;
        Self { files, args, mode, base, head, spec, config, variables }
    }
}
