//! The values that cross between a stage and its [`Capabilities`](crate::Capabilities). They are generated from the
//! *contract*, `wit/stage.wit`, which says what each field means.

mod agent;
pub(crate) mod bindings;
mod commands;
mod effect;
mod forge;
mod http;
mod operator;
mod repo;
mod report;
mod specs;

use self::bindings::stagekeep::stage::types;
pub use self::bindings::stagekeep::stage::{
    commands::Ran as CommandOutput,
    forge::{Check, CheckState, Mergeable, PullRequest, PullState, Review, Thread, Ticket},
    http::{Request as HttpRequest, Response as HttpResponse},
    specs::{NewTask, Question as OpenQuestion, Spec, Task},
};

/// What a function of the contract returns. The outer error is a trap, which ends the instance. The inner error is
/// handed to the guest.
type Answer<T> = wasmtime::Result<Result<T, types::Error>>;

impl types::Host for crate::guest::Guest {}

/// Tells the guest that it passed a bad argument.
fn invalid<T>(why: impl Into<String>) -> Answer<T> {
    Ok(Err(types::Error::Invalid(why.into())))
}
