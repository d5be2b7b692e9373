//! The parts of WASI that the sandbox implements itself, in place of `wasmtime-wasi`'s.

pub mod clock;
pub mod filesystem;
pub mod stdio;
mod streams;
