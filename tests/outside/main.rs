//! Tests that need other programs and the package registries. `tests/run-outside` installs the programs.

#![expect(clippy::disallowed_methods)]

#[path = "../e2e/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "it is written for the other suite")]
mod support;

mod account;
mod authoring;
mod certificates;
mod clients;
mod driving;
mod full_disk;
mod gated;
mod git_crypt;
mod gitea;
mod gitea_server;
mod github;
mod hints;
mod hooks;
mod linters;
mod mcp;
mod model;
mod projects;
mod shipping;
mod team_hooks;
mod tools;
mod tracebacks;
mod workers;
