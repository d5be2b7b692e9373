//! The subcommands with which stagekeep starts itself. They are no part of its interface.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use crate::cli::ending::exit_code;
use crate::confine::{self, SERVICE_COMMAND, Service};
use crate::sandbox;

pub fn run(args: &[OsString]) -> Option<ExitCode> {
    let result = match args {
        [command, seconds, output] if command == sandbox::COMPILE_COMMAND => {
            sandbox::compile_stdin(seconds.to_str()?.parse().ok()?, Path::new(output)).map(|()| 0)
        }
        [command] if command == confine::INIT_COMMAND => confine::run_init(),
        [command] if command == SERVICE_COMMAND => Service::watch_over_stdin(),
        _ => return None,
    };
    Some(ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("{error}");
        exit_code(error.kind)
    })))
}
