//! The lines that a command ends with, which its callers route on, and the same as JSON. This is the one place
//! that turns a stop into words and a kind of exit.

use serde_json::{Value, json};

use super::ending::Ending;
use crate::base::text::{clip, is_deceptive};
use crate::base::{Error, ErrorKind};
use crate::conductor::{RunReport, StepReport};
use crate::gate;
use crate::journal::{Question, Wait};
use crate::lifecycle::{GateQuestion, Mode, Report, Stop, StopKind};
use crate::sandbox::Status;

const MAX_REASON: usize = 400;

/// The form of a command's last line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LastLine {
    /// `PILOT_VERDICT=`
    Auto,
    /// `SPEC_VERDICT=`, for each spec of `--all`.
    OneOfAll,
    /// `LAND_VERDICT=`
    Land,
    /// `PASSED`, `NEEDS-OPERATOR`, `WAITING` or `REFUSED`.
    Gate,
    /// `Flow stopped at:` and what follows it.
    Attended,
}

impl LastLine {
    pub fn of_mode(mode: &Mode) -> Self {
        match mode {
            Mode::Auto { .. } => Self::Auto,
            Mode::Attended { .. } => Self::Attended,
            Mode::Gated { .. } => Self::Gate,
            Mode::Land { .. } => Self::Land,
        }
    }

    pub fn ending(self, report: &Report) -> Ending {
        let (stop, last_run) = (&report.stop, report.runs.last());
        let next = self.next_command(report);
        let next_line = next.as_ref().map(|next| format!("Next: {next}"));
        let (last_lines, fields) = match self {
            Self::Gate => gate_lines(report, next_line),
            Self::Attended => attended_lines(report, next_line),
            _ => self.verdict_lines(report, next_line),
        };
        let exit_kind = self.exit_kind(report);
        Ending { last_lines, exit_kind, error: stop.error.clone(), next, ..Ending::default() }
            .with(fields)
            .with(json!({
                "spec": report.spec,
                "run": last_run.and_then(|run| run.run.as_ref()),
                "waiting": last_run.and_then(waiting),
                "steps": report.runs.iter().flat_map(|run| &run.steps).collect::<Vec<_>>(),
            }))
    }

    /// The kind of error that sets the exit code. `None` is success.
    fn exit_kind(self, Report { stop, runs, .. }: &Report) -> Option<ErrorKind> {
        let of_error = stop.error.as_ref().map(|error| error.kind);
        match (stop.kind, self) {
            (StopKind::RouteEnded, _) => runs.last().and_then(RunReport::exit_kind),
            (StopKind::Blocked, _) => Some(ErrorKind::Failed),
            (StopKind::WaitingAgent, _) => Some(ErrorKind::NeedsAgent),
            (StopKind::NeedsPerson | StopKind::Refused, Self::Gate) | (StopKind::Refused, Self::Attended) => {
                of_error.or(Some(ErrorKind::NeedsPerson))
            }
            // `NEEDS_HUMAN` exits with 3, unless the cause is bad input or a signal.
            (StopKind::NeedsPerson | StopKind::Refused, _)
                if matches!(of_error, Some(ErrorKind::Input | ErrorKind::Interrupted)) =>
            {
                of_error
            }
            (StopKind::NeedsPerson | StopKind::Refused | StopKind::WaitingPerson, _)
            | (StopKind::HasQuestions | StopKind::GateAsked | StopKind::ToolsChanged, _)
            | (StopKind::OnGatedRoute(_), Self::Land) => Some(ErrorKind::NeedsPerson),
            _ => None,
        }
    }

    fn next_command(self, Report { stop, runs, spec, has_consent, .. }: &Report) -> Option<String> {
        let resume = runs.last().and_then(RunReport::resume_command);
        let next = stop.next.clone().or(resume.clone());
        match self {
            Self::Gate => stop.next.clone(),
            Self::Attended if stop.kind == StopKind::Refused => next,
            Self::Attended => next.or(spec.as_ref().map(|spec| format!("stagekeep spec show {spec}"))),
            // Consent is never stored, so the command that carries the run on has to give it again.
            _ if *has_consent && resume.is_some() => next.map(|next| next + " --until=merge"),
            _ => next,
        }
    }

    fn verdict_lines(self, report: &Report, next_line: Option<String>) -> (Vec<String>, Value) {
        let Report { stop, taken, usage, .. } = report;
        let mut lines = Vec::new();
        if usage.tokens() > 0 && self != Self::OneOfAll {
            let cost = if usage.dollars > 0.0 { format!(", ${:.2}", usage.dollars) } else { String::new() };
            lines.push(format!("Spent: {} tokens in, {} out{cost}", usage.input_tokens, usage.output_tokens));
        }
        lines.extend(waits_for(report, report.has_consent));
        lines.extend(next_line);
        let mut fields = json!({"reason": stop.reason, "hops": taken, "pr": stop.pull, "usage": usage});
        let reason = quote(&stop.reason);
        if self == Self::Land {
            let verdict = stop.kind.land_verdict();
            let url =
                stop.pull.as_ref().map(|url| url.replace(|c: char| c.is_whitespace() || is_deceptive(c), ""));
            let (count, url) = (u8::from(url.is_some()), url.as_deref().unwrap_or("-"));
            lines.push(format!("LAND_VERDICT={verdict} prs={count} pr={url} reason={reason}"));
            fields["verdict"] = verdict.into();
        } else {
            let (name, verdict) =
                (if self == Self::Auto { "PILOT" } else { "SPEC" }, stop.kind.flow_verdict());
            let spec = report.spec.as_ref().map_or("-", |spec| spec.as_str());
            let stage = match stop.kind {
                _ if !taken.is_empty() => taken.join("+"),
                StopKind::Queued | StopKind::AwaitingReview => "land".into(),
                _ => "-".into(),
            };
            lines.push(format!("{name}_VERDICT={verdict} spec={spec} stage={stage} reason={reason}"));
            fields["verdict"] = verdict.into();
            fields["stage"] = stage.into();
        }
        (lines, fields)
    }
}

fn gate_lines(report: &Report, next_line: Option<String>) -> (Vec<String>, Value) {
    let Stop { kind, reason, question, .. } = &report.stop;
    let (verdict, line) = match kind {
        StopKind::GatePassed(gate) => ("PASSED", format!("PASSED {} — {reason}", gate::title(gate.as_str()))),
        StopKind::Queued => ("WAITING", format!("WAITING — {reason}")),
        StopKind::ToolsChanged => ("NEEDS-OPERATOR", format!("NEEDS-OPERATOR — {reason}")),
        StopKind::WaitingAgent => ("WAITING_AGENT", waits_for(report, false).unwrap_or_default()),
        StopKind::GateAsked | StopKind::WaitingPerson => {
            ("NEEDS-OPERATOR", waits_for(report, false).unwrap_or_default())
        }
        _ => ("REFUSED", format!("REFUSED — {reason}")),
    };
    let fields = json!({"verdict": verdict, "line": line, "question": question.as_ref().map(|it| &it.asked)});
    (next_line.into_iter().chain([line]).collect(), fields)
}

fn attended_lines(report: &Report, next_line: Option<String>) -> (Vec<String>, Value) {
    let Report { stop, taken, runs, .. } = report;
    let route = route_run(report);
    let verdict = match route {
        Some(run) => run.verdict_name(),
        None if stop.kind == StopKind::Refused => "ERROR",
        None => stop.kind.flow_verdict(),
    };
    let reason = match (&stop.pull, stop.kind) {
        (Some(url), StopKind::Advanced | StopKind::Queued | StopKind::FixingCi | StopKind::Resolving) => {
            format!("PR exists: {url}")
        }
        _ => stop.reason.clone(),
    };
    let first_hint = stop.error.as_ref().and_then(|error| error.hints.first());
    let mut lines: Vec<_> = waits_for(report, false).into_iter().collect();
    lines.push(format!("Flow stopped at: {reason}"));
    lines.push(format!("Route taken: {}", if taken.is_empty() { "-".into() } else { taken.join(" -> ") }));
    lines.extend(runs.iter().flat_map(|run| &run.steps).map(stage_line));
    lines.push(
        next_line.unwrap_or(format!("Next: {}", first_hint.map_or("stagekeep status", String::as_str))),
    );
    let fields = json!({
        "verdict": verdict, "reason": reason, "hops": taken, "pr": stop.pull,
        "answer": route.and_then(RunReport::answer).map(|(_, text)| text),
        "branch": route.and_then(RunReport::branch),
    });
    (lines, fields)
}

/// The run that the command ended with, where that built no spec.
pub fn route_run(report: &Report) -> Option<&RunReport> {
    if report.stop.kind == StopKind::RouteEnded { report.runs.last() } else { None }
}

fn stage_line(StepReport { step, status, reason, .. }: &StepReport) -> String {
    match status {
        Status::Pass => format!("stage: {step} - ran"),
        Status::Skipped => format!("stage: {step} - skipped(empty: {reason})"),
        _ => format!("stage: {step} - failed({reason})"),
    }
}

/// The ending of `check` and `run`.
pub fn check_ending(report: &RunReport) -> Ending {
    let (stages, findings) = (report.current().count(), report.finding_count());
    let (verdict, reason) = (report.verdict().as_str(), quote(&report.reason));
    let verdict_line = format!("CHECK_VERDICT={verdict} stages={stages} findings={findings} reason={reason}");
    let last_lines = parked_line(report, false).into_iter().chain([verdict_line]).collect();
    let (error, next): (Option<Error>, _) = report.error_and_next();
    Ending { last_lines, exit_kind: report.exit_kind(), error, next, ..Ending::default() }.with(json!({
        "verdict": report.verdict_name(), "reason": report.reason, "run": report.run, "waiting": waiting(report),
        "steps": [], "stages": stages, "findings": findings,
    }))
}

/// The line that relays a gate's question, or says what the last run is parked on.
fn waits_for(report: &Report, has_consent: bool) -> Option<String> {
    let Some(GateQuestion { asked, needs_signature, answer }) = &report.stop.question else {
        return parked_line(report.runs.last()?, has_consent);
    };
    let token = needs_signature.then_some(asked.token.as_str());
    Some(gate_question_line(&gate::title(&asked.gate), &asked.text, token, &format!("`{answer}`")))
}

fn parked_line(report: &RunReport, has_consent: bool) -> Option<String> {
    let run = report.run.as_ref()?;
    Some(match report.wait.as_ref()? {
        Wait::Agent { request, .. } => format!("WAITING_AGENT run={run} step={}", request.step),
        Wait::Person(Question { gate: Some(gate), text, .. }) => {
            let token = gate.needs_signature.then_some(gate.token.as_str());
            gate_question_line(
                &gate.title,
                text,
                token,
                &format!("`stagekeep resume {run} --answer yes`, or `no`"),
            )
        }
        Wait::Person(question) => {
            let consent = if has_consent { " --until=merge" } else { "" };
            format!(
                "NEEDS-OPERATOR — {question}; answer with `stagekeep resume {run}{consent} --answer TEXT`"
            )
        }
    })
}

/// `token` is what an operator has to sign, where a plain `answer` is not enough.
fn gate_question_line(title: &str, question: &str, token: Option<&str>, answer: &str) -> String {
    let how = match token {
        Some(token) => format!("An operator signs with `stagekeep sign {token}`, which prints the answer"),
        None => format!("Answer with {answer}"),
    };
    format!("NEEDS-OPERATOR {title} — {question} {how}")
}

fn waiting(report: &RunReport) -> Option<Value> {
    report.wait.as_ref().map(|wait| match wait {
        Wait::Agent { request, .. } => json!({"step": request.step}),
        Wait::Person(question) => json!(question),
    })
}

/// The value of `reason=` in a last line.
fn quote(reason: &str) -> String {
    // CI systems read `##` as the start of a command, and this format has no escape for that. Twice, for `###`.
    let flat = clip(reason, MAX_REASON).replace(is_deceptive, " ").replace("##", "# #").replace("##", "# #");
    format!("\"{}\"", flat.replace('\\', "\\\\").replace('"', "\\\""))
}
