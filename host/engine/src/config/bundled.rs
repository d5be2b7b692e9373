//! What the build script embedded.

use crate::base::Digest;
use crate::base::toml_file::TomlFile;
use crate::policy::Name;

/// What errors call the built-in config.
pub const NAME: &str = "the bundled routes";

static STAGES: &[(&str, [u8; 32], &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled_stages.rs"));

pub fn names() -> impl Iterator<Item = Name> {
    STAGES.iter().map(|(name, ..)| Name::from_any(name))
}

/// With their digest.
pub fn bytes(name: &Name) -> Option<(Digest, &'static [u8])> {
    let found = STAGES.iter().find(|(bundled, ..)| *bundled == name.as_str());
    found.map(|&(_, digest, bytes)| (Digest::from_bytes(digest), bytes))
}

pub fn config() -> TomlFile {
    let text = concat!(
        include_str!("../../../../stages/bundled.toml"),
        include_str!("../../../../stages/table.toml")
    );
    TomlFile { name: NAME.into(), text: text.into() }
}
