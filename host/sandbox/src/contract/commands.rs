//! The contract's `commands` interface.

use stagekeep_tree::policy::Capability;

use super::Answer;
use super::bindings::stagekeep::stage::commands as wit;
use crate::guest::Guest;

impl wit::Host for Guest {
    fn names(&mut self) -> wasmtime::Result<Vec<String>> {
        let Some(capabilities) = &self.effects.capabilities else { return Ok(Vec::new()) };
        let mut names = capabilities.command_names();
        names.retain(|name| self.stage.access.has(Capability::Command(name)));
        Ok(names)
    }

    fn run(&mut self, name: String, args: Vec<String>) -> Answer<wit::Ran> {
        let transcript = self.transcript.clone();
        self.effect("commands.run", &[Capability::Command(&name)], |host, view| {
            host.run_command(view, &name, &args, &transcript)
        })
    }
}
