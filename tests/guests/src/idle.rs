//! The least that a stage can be.

#![cfg(target_family = "wasm")]

use stagekeep_sdk::{Outcome, bindings};

struct Idle;

impl bindings::Guest for Idle {
    fn run(_: bindings::Input) -> Result<bindings::Outcome, bindings::Failure> {
        Ok(Outcome::pass().into())
    }
}

bindings::export!(Idle with_types_in bindings);
