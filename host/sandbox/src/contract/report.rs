//! The contract's `report` interface.

use super::bindings::stagekeep::stage::report::{self, Host};
use crate::guest::Guest;
use crate::{Decision, Finding, Live, Severity};
use stagekeep_tree::base::text::clip;
use stagekeep_tree::repo::RepoPath;

const MAX_MESSAGE: usize = 8000;
const MAX_LABEL: usize = 200;

impl Host for Guest {
    fn add_finding(&mut self, finding: report::Finding) -> wasmtime::Result<()> {
        let report::Finding { severity, rule, message, path: path_text, line, column } = finding;
        let mut message = clip(&message, MAX_MESSAGE);
        let mut path = None;
        if let Some(text) = path_text {
            match RepoPath::root().resolve(&text) {
                Ok(resolved) => path = Some(resolved),
                // A path outside the repository must not reach a tool that would open it.
                Err(_) => message += &format!(" (in {})", clip(&text, MAX_LABEL)),
            }
        }
        let line = line.filter(|&line| line > 0 && path.is_some());
        self.transcript.add_finding(Finding {
            severity: match severity {
                report::Severity::Error => Severity::Error,
                report::Severity::Warning => Severity::Warning,
                report::Severity::Note => Severity::Note,
            },
            rule: rule.map(|rule| clip(&rule, MAX_LABEL)),
            column: column.filter(|&column| column > 0 && line.is_some()),
            message,
            path,
            line,
        });
        Ok(())
    }

    fn progress(&mut self, message: String) -> wasmtime::Result<()> {
        self.transcript.announce(Live::Progress(&clip(&message, MAX_LABEL)));
        Ok(())
    }

    fn log(&mut self, message: String) -> wasmtime::Result<()> {
        self.transcript.print(&message);
        Ok(())
    }

    fn decision(&mut self, choice: String, reason: String) -> wasmtime::Result<()> {
        Ok(self.transcript.add_decision(Decision {
            choice: clip(&choice, MAX_MESSAGE),
            reason: clip(&reason, MAX_MESSAGE),
        })?)
    }
}
