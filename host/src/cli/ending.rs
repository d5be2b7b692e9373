//! How a command ends: printing its last lines or its JSON object, and giving its exit code.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::console::{Console, Format};
use super::last_lines::{LastLine, check_ending, route_run};
use super::sarif;
use crate::base::{Error, ErrorKind, interrupt};
use crate::conductor::RunReport;
use crate::lifecycle::{Job, Launch, Report};

#[derive(Default)]
pub struct Ending {
    /// The members of the JSON object, beside `success`, `error` and `next`.
    pub(super) fields: serde_json::Map<String, Value>,
    pub(super) sarif: Option<Value>,
    pub(super) last_lines: Vec<String>,
    pub(super) exit_kind: Option<ErrorKind>,
    pub(super) error: Option<Error>,
    pub(super) next: Option<String>,
}

impl Ending {
    pub fn success(fields: Value) -> Self {
        Self::default().with(fields)
    }

    pub fn error(error: Error) -> Self {
        Self { exit_kind: Some(error.kind), error: Some(error), ..Self::default() }
    }

    pub fn with_last_line(line: String, exit_kind: Option<ErrorKind>) -> Self {
        Self { last_lines: vec![line], exit_kind, ..Self::default() }
    }

    /// For an error that came before the command could report anything. It still ends with the command's own last
    /// line. Only `flow` goes by `is_unattended`.
    pub fn refused(command: &str, is_unattended: bool, error: Error) -> Self {
        let last_line = match command {
            "check" | "run" => return Self::with_sarif(&RunReport::stopped(error)),
            "flow" if is_unattended => LastLine::Auto,
            "flow" => LastLine::Attended,
            "land" => LastLine::Land,
            "start" | "approve" | "verify" | "release" | "finish" | "confirm" | "reject" => LastLine::Gate,
            _ => return Self::error(error),
        };
        last_line.ending(&Report::refused(error))
    }

    /// For a run that is a whole command, also where `resume` or `agent submit` took it up.
    pub fn of_run(launch: &Launch, report: RunReport, console: &Console) -> Self {
        match launch.job {
            Job::Check { .. } | Job::Run { .. } => Self::of_check(launch, report, &[], console),
            _ => Self::of_flow(LastLine::Attended, &Report::of_route(report), console),
        }
    }

    /// Shows an answer first, under the name of the step that gave it.
    pub fn of_flow(last_line: LastLine, report: &Report, console: &Console) -> Self {
        if let Some((step, answer)) = route_run(report).and_then(RunReport::answer) {
            console.quoted_lines(step, answer);
        }
        for run in &report.runs {
            note_kept(run, console);
        }
        last_line.ending(report)
    }

    /// `gaps` say what the check did not cover.
    pub(super) fn of_check(
        launch: &Launch,
        mut report: RunReport,
        gaps: &[String],
        console: &Console,
    ) -> Self {
        report.flag_empty_pass(match &launch.job {
            Job::Check { scope, .. } => scope.is_whole_tree(),
            _ => true,
        });
        if let Job::Check { skip, .. } = &launch.job
            && !skip.is_empty()
        {
            report.reason += &format!("; skipped: {}", skip.join(", "));
        }
        for gap in gaps {
            report.reason += &format!("; {gap}");
        }
        note_kept(&report, console);
        Self::in_format(&report, console)
    }

    /// For a check that passes without a run, for this `reason`.
    pub(super) fn of_no_check(reason: &str, console: &Console) -> Self {
        Self::in_format(&RunReport { reason: reason.into(), ..RunReport::of_nothing() }, console)
    }

    fn in_format(report: &RunReport, console: &Console) -> Self {
        match console.format {
            Format::Text => check_ending(report),
            Format::Json => check_ending(report).with(json!({"steps": report.steps})),
            Format::Sarif => Self::with_sarif(report),
        }
    }

    fn with_sarif(report: &RunReport) -> Self {
        Self { sarif: Some(sarif::log(report)), ..check_ending(report) }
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

    pub(super) fn into_json(self) -> Value {
        let next = self.error.as_ref().and_then(|error| error.next.as_ref()).or(self.next.as_ref());
        let common = json!({"success": self.exit_kind.is_none(), "error": self.error, "next": next});
        self.with(common).fields.into()
    }

    pub fn print(self, console: &Console) -> ExitCode {
        let code = self.exit_kind.map_or(0, exit_code);
        console.progress.clear();
        if let Some(error) = &self.error {
            console.error(error);
        }
        match (console.format, &self.sarif) {
            (Format::Text, _) => console.lines(&self.last_lines),
            (Format::Sarif, Some(sarif)) => console.document(sarif),
            _ => console.document(&self.into_json()),
        }
        ExitCode::from(code)
    }
}

fn note_kept(report: &RunReport, console: &Console) {
    for name in &report.kept {
        console.note(format!("edits that were left in the worktree are kept at {name}"));
    }
}

pub fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Failed | ErrorKind::Denied | ErrorKind::Limit => 1,
        ErrorKind::Input => 2,
        ErrorKind::NeedsPerson => 3,
        ErrorKind::NeedsAgent => 4,
        ErrorKind::Interrupted => interrupt::exit_code(),
    }
}
