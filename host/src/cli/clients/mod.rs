//! Clients are the coding agents that drive stagekeep. This has the files that `setup` writes for them, and
//! their hooks.

pub mod consent;
mod edits;
mod files;
pub mod hook;

pub use files::install;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Client {
    Claude,
    Codex,
    Opencode,
    Pi,
}
