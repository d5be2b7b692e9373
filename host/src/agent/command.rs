//! The project's own program: the request as JSON on stdin, and the answer on stdout.

use super::{Headless, Invocation, Launcher, Usage};
use crate::base::{Error, Result};
use crate::config::Agent;
use crate::journal::AgentRequest;

pub struct Command<'a>(pub &'a Agent);

impl Headless for Command<'_> {
    fn ask(
        &self,
        request: &AgentRequest,
        _: &mut Usage,
        launch: &mut Launcher<'_>,
    ) -> Result<std::result::Result<String, String>> {
        let argv = self.0.command.clone().ok_or_else(|| {
            Error::input("the `command` back end has no program")
                .hint(r#"set `backend = "command"` and `command = ["./program"]` under [agent]"#)
        })?;
        let stdin = serde_json::json!(request).to_string() + "\n";
        let finished = launch(Invocation { argv, stdin, ..Invocation::default() })?;
        Ok(finished.failure().map_or(Ok(finished.stdout), Err))
    }
}
