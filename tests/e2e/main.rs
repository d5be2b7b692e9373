//! The real binary, real components and real git, in scratch folders.

#![expect(clippy::disallowed_methods)]

mod support;

mod applying;
mod bad_input;
mod bundled;
mod check;
mod docs;
mod grants;
mod layering;
mod limits;
mod output;
mod paths;
mod routes;
mod run;
mod trust;
