//! The real binary, real components and real git, in scratch folders.

#![expect(clippy::disallowed_methods)]

mod support;

mod agent_limits;
mod agents;
mod api;
mod applying;
mod bad_input;
mod build;
mod bundled;
mod cache;
mod change_set;
mod chaos;
mod check;
mod commits;
mod confinement;
mod consent;
mod docs;
mod draining;
mod driving;
mod durable;
mod evidence;
mod extremes;
mod filters;
mod fuzz;
mod gates;
mod git_add;
mod git_calls;
mod grants;
mod http;
mod installing;
mod interleaving;
mod layering;
mod layouts;
mod liars;
mod lifecycle;
mod limits;
mod modes;
mod on_files;
mod output;
mod paths;
mod proofs;
mod renewing;
mod replacing;
mod routes;
mod run;
mod sarif;
mod shapes;
mod snapshots;
mod store;
mod table;
mod trust;
mod upgrading;
mod worktrees;
