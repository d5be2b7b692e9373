//! What the build script embedded.

use crate::base::toml_file::TomlFile;
use crate::policy::Name;

/// What errors call the built-in config.
pub const NAME: &str = "the bundled routes";

static STAGES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled_stages.rs"));

pub fn names() -> impl Iterator<Item = Name> {
    STAGES.iter().map(|(name, _)| Name::from_any(name))
}

pub fn bytes(name: &Name) -> Option<&'static [u8]> {
    STAGES.iter().find(|(bundled, _)| *bundled == name.as_str()).map(|(_, bytes)| *bytes)
}

pub fn config() -> TomlFile {
    let text =
        concat!(include_str!("../../../stages/bundled.toml"), include_str!("../../../stages/table.toml"));
    TomlFile { name: NAME.into(), text: text.into() }
}
