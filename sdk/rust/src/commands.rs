//! Running the project's own commands, confined, on the tree as this stage has left it.

use crate::Result;
use crate::bindings::stagekeep::stage::commands as host;
pub use host::{Ran, names};

/// A command that fails is not an `Err`: look at [`Ran::passed`].
pub fn run(name: &str) -> Result<Ran> {
    run_with(name, &[])
}

/// The project has to have set `args = true` for the command.
pub fn run_with(name: &str, args: &[&str]) -> Result<Ran> {
    host::run(name, &args.iter().map(|&arg| arg.to_owned()).collect::<Vec<_>>()).map_err(crate::plain)
}

impl Ran {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0)
    }
}
