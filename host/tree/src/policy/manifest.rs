use serde::{Deserialize, Serialize};

use super::{Grant, Name, Schema};
use crate::base::toml_file::TomlFile;
use crate::base::{Result, files};

const MAX_BYTES: u64 = 64 * 1024;

/// A stage's `stage.toml`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all(deserialize = "kebab-case"))]
pub struct Manifest {
    pub name: Name,
    pub version: String,
    #[serde(default)]
    pub description: String,
    /// Findings depend only on each file's path and bytes, so the files can be split across cores.
    #[serde(default)]
    pub per_file: bool,
    #[serde(default)]
    pub requests: Grant,
    pub config: Option<Schema>,
    /// The keys of the stage's config in which the host fills in `{{variable}}`.
    #[serde(default)]
    pub templates: Vec<String>,
}

impl Manifest {
    /// The WebAssembly custom section that holds a manifest.
    pub const SECTION: &str = "stagekeep:manifest";

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        files::check_size("stage.toml", bytes.len() as u64, MAX_BYTES)?;
        TomlFile::new("stage.toml", bytes.to_vec())?.parse()
    }
}
