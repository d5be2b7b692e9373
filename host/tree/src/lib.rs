//! A repository's files, and what a stage may do with them. This crate knows nothing of WebAssembly, the config or
//! specs. Each module uses only those declared above it; a test holds that.

pub mod base;

pub mod process;

pub mod repo;

pub mod policy;

pub mod view;
