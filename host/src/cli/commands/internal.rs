//! The subcommands with which stagekeep starts itself. They are no part of its interface.

use std::ffi::OsString;
use std::process::ExitCode;

use crate::cli::ending::exit_code;
use crate::confine::{self, SERVICE_COMMAND, Service};
use crate::sandbox;

/// Runs the internal subcommand that `args` name. `None` if they name none.
pub fn run(args: &[OsString]) -> Option<ExitCode> {
    if let Some(code) = sandbox::serve_as_compile_helper(args) {
        return Some(code);
    }
    let result = match args {
        [command] if command == confine::INIT_COMMAND => confine::run_init(),
        [command] if command == SERVICE_COMMAND => Service::watch_over_stdin(),
        _ => return None,
    };
    Some(ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("{error}");
        exit_code(error.kind)
    })))
}
