//! The coding agents that drive stagekeep: what `setup` writes for each, and how each one's hook is answered.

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
