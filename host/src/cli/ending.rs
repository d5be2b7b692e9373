//! How a command ends: its last line or its JSON object, and its exit code.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::console::{Console, Format};
use super::sarif;
use crate::base::text::{clip, is_deceptive};
use crate::base::{Error, ErrorKind, interrupt};
use crate::conductor::RunReport;
use crate::conductor::guide::Attended;
use crate::conductor::pilot::{GateEnd, GateReport, LandReport, LandVerdict, PilotReport, PilotVerdict};
use crate::conductor::pilot::{Job, Launch};
use crate::journal::{Question, Wait};

const MAX_REASON: usize = 400;

/// The line that a command's callers route on.
#[derive(Debug, Clone, Copy)]
pub enum LastLine {
    None,
    Check,
    Pilot,
    Land,
    Gate,
    Attended,
}

#[derive(Default)]
pub struct Ending {
    /// The members of the JSON object, beside `success`, `error` and `next`.
    pub(super) fields: serde_json::Map<String, Value>,
    pub(super) sarif: Option<Value>,
    pub(super) last_lines: Vec<String>,
    pub(super) trouble: Option<ErrorKind>,
    pub(super) error: Option<Error>,
    pub(super) next: Option<String>,
}

impl LastLine {
    /// From a command line that may not parse.
    pub fn of(command: &str, is_auto: bool) -> Self {
        match command {
            "check" | "run" => Self::Check,
            "flow" if is_auto => Self::Pilot,
            "flow" => Self::Attended,
            "land" => Self::Land,
            "start" | "approve" | "verify" | "release" | "finish" | "confirm" | "reject" => Self::Gate,
            _ => Self::None,
        }
    }

    pub fn stopped_by(self, error: Error) -> Ending {
        match self {
            Self::None => Ending::error(error),
            Self::Attended => Ending::attended(Attended::stopped_by(error)),
            Self::Gate => Ending::gate(GateReport {
                spec: None,
                next: error.next.clone(),
                end: GateEnd::Refused(error),
                runs: Vec::new(),
            }),
            Self::Pilot => Ending::pilot(PilotReport::stopped(PilotVerdict::NeedsHuman, error)),
            Self::Land => Ending::land(PilotReport::stopped(LandVerdict::NeedsHuman, error)),
            Self::Check => Ending::check(&RunReport::stopped(error), true),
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

    pub fn with_last_line(line: String, trouble: Option<ErrorKind>) -> Self {
        Self { last_lines: vec![line], trouble, ..Self::default() }
    }

    /// As the command that began the run ends, also where `resume` or `agent submit` took it up.
    pub fn of_run(launch: &Launch, report: RunReport, console: &Console) -> Self {
        match launch.job {
            Job::Check { .. } | Job::Run { .. } => Self::of_check(launch, report, &[], console),
            _ => Self::of_guide(Attended::of_run(report), console),
        }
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
        for gap in gaps {
            report.reason += &format!("; {gap}");
        }
        let mut ending = Self::check(&report, console.format == Format::Sarif);
        Self::note_kept(&report, console);
        if let Some(marker) = marker(&report, false) {
            ending.last_lines.insert(0, marker);
        }
        if console.format == Format::Json { ending.with(json!({"steps": report.steps})) } else { ending }
    }

    pub(super) fn note_kept(report: &RunReport, console: &Console) {
        report.kept.iter().for_each(|name| {
            console.note(format!("edits that were left in the worktree are kept at {name}"))
        });
    }

    pub fn pilot(report: PilotReport) -> Self {
        Self::flown("PILOT", report)
    }

    /// One of several, under `--all`.
    pub(super) fn of_spec(report: PilotReport) -> Self {
        Self::flown("SPEC", report)
    }

    fn flown(name: &str, report: PilotReport) -> Self {
        let spec = report.spec.as_ref().map_or("-", |spec| spec.as_str());
        let stage = if report.hops.is_empty() { "-".into() } else { report.hops.join("+") };
        let stage = if report.stop.verdict == PilotVerdict::DeferredToLand && report.hops.is_empty() {
            "land".into()
        } else {
            stage
        };
        let line = format!("spec={spec} stage={stage}");
        Self::unattended(name, line, report).with(json!({"stage": stage}))
    }

    pub fn land(report: LandReport) -> Self {
        let pull = report
            .stop
            .pull
            .as_ref()
            .map(|url| url.replace(|c: char| c.is_whitespace() || is_deceptive(c), ""));
        Self::unattended(
            "LAND",
            format!("prs={} pr={}", u8::from(pull.is_some()), pull.as_deref().unwrap_or("-")),
            report,
        )
    }

    fn unattended<Verdict: serde::Serialize>(
        name: &str,
        fields: String,
        report: PilotReport<Verdict>,
    ) -> Self {
        let PilotReport { stop, trouble, spec, hops, runs, usage, has_consent } = report;
        let (verdict, last) = (json!(stop.verdict), runs.last());
        let is_parked = last.is_some_and(|run| run.wait.is_some());
        let resume = last
            .filter(|run| run.is_resumable)
            .and_then(|run| run.run.as_ref())
            .map(|run| format!("stagekeep resume {run}"));
        let consent = if has_consent && resume.is_some() { " --until=merge" } else { "" };
        let next = stop.next.or(resume).map(|next| next + consent);
        let cost = if usage.dollars > 0.0 { format!(", ${:.2}", usage.dollars) } else { String::new() };
        let spent = (usage.tokens() > 0 && name != "SPEC")
            .then(|| format!("Spent: {} tokens in, {} out{cost}", usage.input_tokens, usage.output_tokens));
        let mut last_lines: Vec<_> = spent
            .into_iter()
            .chain(stop.question)
            .chain(last.and_then(|run| marker(run, has_consent)))
            .collect();
        last_lines.extend(next.iter().map(|next| format!("Next: {next}")));
        last_lines.push(format!(
            "{name}_VERDICT={} {fields} reason={}",
            verdict.as_str().unwrap_or_default(),
            quote(&stop.reason)
        ));
        let steps: Vec<_> = runs.iter().flat_map(|run| &run.steps).collect();
        let (run, waiting) =
            (last.and_then(|run| run.run.as_ref()), last.filter(|_| is_parked).and_then(waiting));
        Self { last_lines, trouble, error: stop.error, next, ..Self::default() }.with(json!({
            "verdict": verdict, "reason": stop.reason, "spec": spec, "hops": hops, "pr": stop.pull, "run": run, "waiting": waiting, "usage": usage, "steps": steps,
        }))
    }

    fn check(report: &RunReport, with_sarif: bool) -> Self {
        let (verdict, stages, findings) =
            (report.verdict().as_str(), report.current().count(), report.finding_count());
        let line = format!(
            "CHECK_VERDICT={verdict} stages={stages} findings={findings} reason={}",
            quote(&report.reason)
        );
        let ending = Self {
            last_lines: vec![line],
            sarif: with_sarif.then(|| sarif::log(report)),
            ..Self::from_report(report)
        };
        ending.with(json!({"stages": stages, "findings": findings}))
    }

    fn from_report(report: &RunReport) -> Self {
        let (error, next) = report.error_and_next();
        let verdict = report.verdict_name();
        Self { trouble: report.trouble(), error, next, ..Self::default() }
            .with(json!({"verdict": verdict, "reason": report.reason, "run": report.run, "waiting": waiting(report), "steps": []}))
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
        let common = json!({"success": self.trouble.is_none(), "error": self.error, "next": next});
        self.with(common).fields.into()
    }

    pub fn print(self, console: &Console) -> ExitCode {
        let code = self.trouble.map_or(0, exit_code);
        console.progress.clear();
        self.error.iter().for_each(|error| console.error(error));
        match (console.format, &self.sarif) {
            (Format::Text, _) => self.last_lines.iter().for_each(|line| console.line(line)),
            (Format::Sarif, Some(sarif)) => console.document(sarif),
            _ => console.document(&self.into_json()),
        }
        ExitCode::from(code)
    }
}

pub(super) fn waiting(report: &RunReport) -> Option<Value> {
    report.wait.as_ref().map(|wait| match wait {
        Wait::Agent { request, .. } => json!({"step": request.step}),
        Wait::Person(question) => json!(question),
    })
}

/// The line that says what a parked run waits for.
pub(super) fn marker(report: &RunReport, has_consent: bool) -> Option<String> {
    let consent = if has_consent { " --until=merge" } else { "" };
    let run = report.run.as_ref()?;
    Some(match report.wait.as_ref()? {
        Wait::Agent { request, .. } => format!("WAITING_AGENT run={run} step={}", request.step),
        Wait::Person(Question { gate: Some(gate), text, .. }) => {
            let unsigned = format!("Answer with `stagekeep resume {run} --answer yes`, or `no`");
            let how = if gate.needs_signature { crate::gate::how_to_sign(&gate.token) } else { unsigned };
            crate::gate::marker(&gate.title, text, &how)
        }
        Wait::Person(question) => {
            format!(
                "NEEDS-OPERATOR — {question}; answer with `stagekeep resume {run}{consent} --answer TEXT`"
            )
        }
    })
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

/// The value of `reason=` in a last line.
fn quote(reason: &str) -> String {
    // A space in a CI marker spares the console an escape that this format doesn't have.
    let flat = clip(reason, MAX_REASON).replace(is_deceptive, " ").replace("##", "# #").replace("##", "# #");
    format!("\"{}\"", flat.replace('\\', "\\\\").replace('"', "\\\""))
}
