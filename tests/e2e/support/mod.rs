mod guests;
mod outcome;
mod project;
mod server;
mod world;

pub use guests::{example, plain, probe, with_manifest};
pub use outcome::Ran;
pub use project::{GOOD_WORK, SHIP, SPEC};
pub use server::Server;
pub use world::{World, wait_until};

pub const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
