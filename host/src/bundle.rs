//! Embeds the stages that `build.rs` built, and the bundled routes.

use crate::config::bundled::{self, Bundle, BundledStage};

static STAGES: &[BundledStage] = include!(concat!(env!("OUT_DIR"), "/bundled_stages.rs"));
const CONFIG: &str =
    concat!(include_str!("../../stages/bundled.toml"), include_str!("../../stages/table.toml"));

/// Hands the stages and routes to the engine. Call this before any config is read.
pub fn provide() {
    bundled::provide(Bundle { stages: STAGES, config: CONFIG });
}
