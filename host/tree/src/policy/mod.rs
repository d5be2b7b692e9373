//! What a stage may do: its manifest, its grant and its limits.

mod access;
#[cfg(test)]
mod access_tests;
mod denial;
mod globs;
mod grant;
mod http_origin;
mod limits;
mod manifest;
mod meter;
mod name;
mod places;
mod program;
mod program_file;
mod protection;
mod requests;
mod schema;
mod used;

pub use access::{Access, Right};
pub use denial::{Denial, Origin, Refusal};
pub use globs::Globs;
pub use grant::{AgentRight, Capability, ForgeVerb, Grant, SpecsRight};
pub use http_origin::HttpOrigin;
pub use limits::{Breach, Limit, LimitSettings, Limits};
pub use manifest::Manifest;
pub use meter::Meter;
pub use name::Name;
pub use places::{CiFile, ProtectedPath};
pub use program::{CONTRACT, MAX_PROGRAM_BYTES, Program, Shape};
pub use protection::{Protection, instructs_agents};
pub use schema::Schema;
pub use used::Used;

/// The project's config, from the repository's root.
pub const CONFIG_PATH: &str = ".flow/stagekeep.toml";
