mod barrier;
mod chance;
mod gated;
mod guests;
mod outcome;
mod project;
mod server;
mod transcript;
mod web;
mod world;

pub use barrier::{Barrier, WAIT_FOR_GO};
pub use chance::{chance, rounds, seeds, setting};
pub use gated::{APP, RELEASING_WORK};
pub use guests::{example, plain, probe, with_manifest};
pub use outcome::Ran;
pub use project::{GOOD_WORK, MERGE, SHIP, SPEC};
pub use server::{Server, free_port};
pub use transcript::Transcript;
pub use web::{Heard, Reply, Web};
pub use world::{World, wait_until};

pub const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
