//! How a command ends: its last line or its JSON object, and its exit code.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::console::{Console, Format};
use super::sarif;
use crate::base::text::{clip, is_deceptive};
use crate::base::{Error, ErrorKind, interrupt};
use crate::conductor::RunReport;

const MAX_REASON: usize = 400;

/// The line that a command's callers route on.
#[derive(Debug, Clone, Copy)]
pub enum LastLine {
    None,
    Check,
}

#[derive(Default)]
pub struct Ending {
    /// The members of the JSON object, beside `success`, `error` and `next`.
    fields: serde_json::Map<String, Value>,
    sarif: Option<Value>,
    last_line: Option<String>,
    trouble: Option<ErrorKind>,
    error: Option<Error>,
    next: Option<String>,
}

impl LastLine {
    pub fn of(command: &str) -> Self {
        if matches!(command, "check" | "run") { Self::Check } else { Self::None }
    }

    pub fn stopped_by(self, error: Error) -> Ending {
        match self {
            Self::None => Ending::error(error),
            Self::Check => Ending::check(RunReport::stopped(error), Format::Sarif),
        }
    }
}

impl Ending {
    pub fn success(fields: Value) -> Self {
        Self::default().with(fields)
    }

    pub fn error(error: Error) -> Self {
        Self { trouble: Some(error.kind), error: Some(error), ..Self::default() }
    }

    pub fn check(report: RunReport, format: Format) -> Self {
        let (verdict, stages, findings) =
            (report.verdict().as_str(), report.current().count(), report.finding_count());
        let ending = Self {
            last_line: Some(format!(
                "CHECK_VERDICT={verdict} stages={stages} findings={findings} reason={}",
                quote(&report.reason)
            )),
            sarif: (format == Format::Sarif).then(|| sarif::log(&report)),
            trouble: report.trouble(),
            error: report.error,
            ..Self::default()
        };
        let steps = if format == Format::Text { &[][..] } else { &report.steps };
        ending.with(json!({"verdict": verdict, "reason": report.reason, "stages": stages, "findings": findings, "steps": steps}))
    }

    pub fn with(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.fields.extend(fields);
        }
        self
    }

    pub fn next(self, command: impl Into<String>) -> Self {
        Self { next: Some(command.into()), ..self }
    }

    pub fn print(self, console: &Console) -> ExitCode {
        let code = self.trouble.map_or(0, exit_code);
        console.progress.clear();
        self.error.iter().for_each(|error| console.error(error));
        match (console.format, &self.sarif) {
            (Format::Text, _) => self.last_line.iter().for_each(|line| console.line(line)),
            (Format::Sarif, Some(sarif)) => console.document(sarif),
            _ => {
                let next = self.error.as_ref().and_then(|error| error.next.as_ref()).or(self.next.as_ref());
                let common = json!({"success": self.trouble.is_none(), "error": self.error, "next": next});
                console.document(&self.with(common).fields.into());
            }
        }
        ExitCode::from(code)
    }
}

pub fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Failed | ErrorKind::Denied | ErrorKind::Limit => 1,
        ErrorKind::Input => 2,
        ErrorKind::NeedsPerson => 3,
        ErrorKind::Interrupted => 128 + interrupt::signal().unwrap_or(2),
    }
}

/// The value of `reason=` in a last line.
fn quote(reason: &str) -> String {
    // A space in a CI marker spares the console an escape that this format doesn't have.
    let flat = clip(reason, MAX_REASON).replace(is_deceptive, " ").replace("##", "# #").replace("##", "# #");
    format!("\"{}\"", flat.replace('\\', "\\\\").replace('"', "\\\""))
}
