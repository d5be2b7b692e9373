//! The stages and routes that ship with the program. The program embeds them and hands them over with [`provide`], so
//! that editing a stage or a prompt doesn't rebuild the engine.

use std::sync::OnceLock;

use crate::base::Digest;
use crate::base::toml_file::TomlFile;
use crate::policy::Name;

/// What errors call the bundled config.
pub(super) const NAME: &str = "the bundled routes";

/// The stages and the config that every project starts from.
#[derive(Clone, Copy, Default)]
pub struct Bundle {
    pub stages: &'static [BundledStage],
    /// The TOML that a project's own config is laid over.
    pub config: &'static str,
}

pub struct BundledStage {
    pub name: &'static str,
    /// The SHA-256 of `bytes`. It is computed at build time, so that no run has to.
    pub digest: [u8; 32],
    pub bytes: &'static [u8],
}

static BUNDLE: OnceLock<Bundle> = OnceLock::new();

/// Sets the bundle for the life of the process. Only the first call counts, and until then the bundle is empty.
pub fn provide(bundle: Bundle) {
    BUNDLE.get_or_init(|| bundle);
}

fn bundle() -> Bundle {
    BUNDLE.get().copied().unwrap_or_default()
}

pub(super) fn names() -> impl Iterator<Item = Name> {
    bundle().stages.iter().map(|stage| Name::from_any(stage.name))
}

/// The digest and the bytes of the bundled stage with this name.
pub(super) fn bytes(name: &Name) -> Option<(Digest, &'static [u8])> {
    let stage = bundle().stages.iter().find(|stage| stage.name == name.as_str())?;
    Some((Digest::from_bytes(stage.digest), stage.bytes))
}

pub(super) fn config() -> TomlFile {
    TomlFile { name: NAME.into(), text: bundle().config.into() }
}
