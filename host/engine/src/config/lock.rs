//! `.flow/stagekeep.lock`: the digest of each stage that `stage add` installed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::toml_file::TomlFile;
use crate::base::{Digest, Error, Result, user_dirs};
use crate::policy::{Grant, Name};

pub const LOCK_PATH: &str = ".flow/stagekeep.lock";
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u32,
    #[serde(default)]
    pub stages: BTreeMap<Name, Pin>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub source: String,
    pub version: Option<String>,
    /// The digest of the `.wasm` file itself.
    pub digest: Digest,
    /// What the stage's manifest requested, so that an update can be compared with that, and read in a diff.
    pub requests: Option<Grant>,
}

impl Default for Lock {
    fn default() -> Self {
        Self { format: FORMAT, stages: BTreeMap::new() }
    }
}

impl Lock {
    pub(super) fn parse(file: &TomlFile) -> Result<Self> {
        let restore = "stagekeep writes this file, so restore it from git";
        let format = file
            .parse::<toml::Table>()
            .map_err(|error| error.hint(restore))?
            .get("format")
            .and_then(toml::Value::as_integer);
        if format > Some(FORMAT.into()) {
            return Err(Error::input(format!("{} was written by a newer stagekeep", file.name))
                .hint("upgrade stagekeep"));
        }
        file.parse().map_err(|error| error.hint(restore))
    }

    pub(super) fn text(&self) -> Result<String> {
        let text = toml::to_string(self)
            .map_err(|error| Error::failed(format!("cannot write {LOCK_PATH}: {error}")))?;
        let said = text.lines().filter(|line| !line.ends_with(" = []"));
        Ok(said.fold("# Written by `stagekeep stage add` and `update`. Commit it.\n".into(), |text, line| {
            text + line + "\n"
        }))
    }
}

pub fn is_remote(source: &str) -> bool {
    source.contains("://")
}

/// Where a downloaded stage is kept, for all of this user's projects.
pub fn installed_path(digest: Digest) -> Result<PathBuf> {
    Ok(user_dirs::cache()?.join(format!("stages/{}.wasm", digest.hex())))
}
