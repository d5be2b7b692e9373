//! Tells apart the errors with which Wasmtime can end an instance.

use std::fmt;

use stagekeep_tree::base::Error;
use stagekeep_tree::base::text::clip;
use stagekeep_tree::policy::{Breach, Limit, Name};
use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use crate::Fault;
use crate::compile::GUEST_STACK;
use crate::instance::MAX_REASON;

const FRAMES_SHOWN: usize = 16;

/// A trap with which the host ends an instance that has done nothing wrong. Each becomes the [`Fault`] of its name.
#[derive(Debug)]
pub enum Unwind {
    NeedsCapabilities,
    Stop(Error),
}

impl fmt::Display for Unwind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl std::error::Error for Unwind {}

pub fn to_fault(stage: &Name, error: &wasmtime::Error) -> Fault {
    match error.downcast_ref() {
        Some(Unwind::NeedsCapabilities) => return Fault::NeedsCapabilities,
        Some(Unwind::Stop(error)) => return Fault::Stop(error.clone()),
        None => {}
    }
    if let Some(&breach) = error.downcast_ref::<Breach>() {
        return Fault::Breach(breach);
    }
    if let Some(ResourceTableError::Full) = error.downcast_ref() {
        return Fault::Breach(Breach(Limit::Handles));
    }
    if let Some(own) = error.downcast_ref::<Error>() {
        return Fault::Other(own.clone().about(format!("stage `{stage}`")));
    }
    let mut crash = Error::failed(describe_crash(stage, error));
    for function in innermost_functions(error) {
        crash = crash.detail(format!("in {}", clip(&function, 200)));
    }
    Fault::Other(crash)
}

fn describe_crash(stage: &Name, error: &wasmtime::Error) -> String {
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => format!(
            "stage `{stage}` recursed past its stack limit of {}, which is fixed",
            Limit::Memory.show(GUEST_STACK as u64)
        ),
        Some(Trap::UnreachableCodeReached) => format!("stage `{stage}` panicked or aborted"),
        _ if error.is::<I32Exit>() => format!("stage `{stage}` exited without returning an outcome"),
        _ => format!("stage `{stage}` crashed: {}", clip(&error.root_cause().to_string(), MAX_REASON)),
    }
}

/// The top of the guest's stack, without the frames between a panic and its trap, which are the same every time.
fn innermost_functions(error: &wasmtime::Error) -> impl Iterator<Item = String> {
    let is_panic_handling = |name: &String| {
        name == "abort"
            || ["panic", "std::sys::", "std::process::abort", "__rust"].iter().any(|part| name.contains(part))
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::frames).unwrap_or_default();
    frames
        .iter()
        .filter_map(|frame| Some(format!("{:#}", rustc_demangle::demangle(frame.func_name()?))))
        .skip_while(is_panic_handling)
        .take(FRAMES_SHOWN)
}
