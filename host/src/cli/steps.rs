//! Shows a run's steps as they happen.

use std::sync::Arc;

use super::console::{CYAN, Console, DIM, GREEN, RED, YELLOW};
use crate::base::text::count;
use crate::conductor::{RunReport, StepReport, Watcher};
use crate::effects::Ui;
use crate::journal::Question;
use crate::lifecycle::{Job, Launch};
use crate::policy::Name;
use crate::sandbox::{Finding, Live, Severity, Status};
use crate::view::ChangeKind;

/// How much of a failing stage's output is shown after the fact.
const TAIL_LINES: usize = 40;
/// A stage that carries an interpreter takes seconds.
const SLOW_TO_COMPILE: u64 = 4 * bytesize::MIB;

/// Under `run`, a stage's output is shown as it comes. Otherwise only the end of a failing one's is.
pub fn watcher(console: &Console, launch: Option<&Launch>) -> Watcher {
    let stream = launch.is_some_and(|launch| matches!(launch.job, Job::Run { .. }));
    let (for_live, ui, console) = (console.clone(), ui(console), console.clone());
    Watcher {
        ui,
        live: Arc::new(move |step: &Name, live: Live<'_>| match live {
            Live::Compiling(size) => {
                if size > SLOW_TO_COMPILE {
                    for_live.note(format!(
                        "compiling stage `{step}` ({}), which is done once",
                        bytesize::ByteSize(size)
                    ));
                }
                for_live.progress.show(step, "compiling");
            }
            Live::Compiled => for_live.progress.finish(step),
            Live::Started => for_live.progress.show(step, ""),
            Live::Progress(message) => for_live.activity(step, message),
            Live::Line(line) if stream => for_live.quoted(step, line),
            Live::Line(_) => {}
        }),
        finished: Arc::new(move |report: &StepReport| {
            console.progress.clear();
            show(&console, report, stream);
        }),
    }
}

fn ui(console: &Console) -> Ui {
    let [for_progress, for_notes, for_questions] = [(); 3].map(|()| console.clone());
    let ask = move |question: &Question| {
        loop {
            match question.accept(&for_questions.ask(&question.to_string())?) {
                Ok(answer) => return Ok(answer),
                Err(why) => for_questions.note(why),
            }
        }
    };
    Ui {
        progress: Arc::new(move |step, activity| for_progress.activity(step, activity)),
        note: Arc::new(move |text| for_notes.note(text)),
        mock_effects: None,
        ask: console.is_attended().then(|| Arc::new(ask) as _),
    }
}

pub fn show(console: &Console, report: &StepReport, was_streamed: bool) {
    let StepReport { step, stage_output, .. } = report;
    if report.digest.is_none() && report.status == Status::Skipped && report.kept.is_empty() {
        return;
    }
    if (!was_streamed || report.digest.is_none()) && !report.status.is_ok() {
        let skipped = stage_output.output.len().saturating_sub(TAIL_LINES);
        if skipped > 0 {
            console.labelled(
                DIM,
                &format!("{step}: {} not shown; `--json` has them", count(skipped, "earlier line")),
                "",
            );
        }
        stage_output.output[skipped..].iter().for_each(|line| console.quoted(step, line));
    }
    if stage_output.output_truncated {
        console.labelled(
            YELLOW,
            &format!("{step}: "),
            "the rest of its output was dropped at its `output` limit",
        );
    }
    stage_output.findings.iter().for_each(|finding| show_finding(console, step, finding));
    if stage_output.finding_count > stage_output.findings.len() {
        let dropped = count(stage_output.finding_count - stage_output.findings.len(), "more finding");
        console.labelled(YELLOW, &format!("{step}: "), format!("{dropped} dropped at its `output` limit"));
    }
    for decision in &stage_output.decisions {
        console.labelled(
            CYAN,
            &format!("decision[{step}] "),
            format!("{}: {}", decision.choice, decision.reason),
        );
    }
    report
        .diff
        .iter()
        .flat_map(|diff| diff.split_terminator('\n'))
        .for_each(|line| console.quoted(step, line));
    for change in report.changes.iter().filter(|_| report.is_applied) {
        let verb = match change.kind {
            ChangeKind::Added => "created",
            ChangeKind::Modified => "changed",
            ChangeKind::Removed => "removed",
        };
        console.labelled(CYAN, &format!("{verb}[{step}] "), change.path.as_str());
    }
    report.errors.iter().for_each(|error| console.error(error));
    stage_output.hints.iter().filter(|_| !report.status.is_ok()).for_each(|hint| console.hint(hint));
    report.kept.iter().for_each(|name| console.labelled(CYAN, &format!("kept[{step}] "), name));

    let (style, word) = match report.status {
        Status::Pass => (GREEN, "pass"),
        Status::Skipped => (DIM, "skip"),
        Status::Fail => (RED, "FAIL"),
        Status::NeedsHuman => (YELLOW, "ASK"),
        Status::Error => (RED, "ERROR"),
    };
    // For a stage with an agent, the count of what it could read would pass for what it changed.
    let files = (report.files > 0 && report.backends.is_empty()).then(|| count(report.files, "file"));
    let reason = Some(report.reason.clone()).filter(|reason| !reason.is_empty() && report.errors.is_empty());
    let about: Vec<_> = files.into_iter().chain(reason).collect();
    console.labelled(
        style,
        &format!("{word:5} "),
        if about.is_empty() { step.to_string() } else { format!("{step}: {}", about.join(", ")) },
    );
}

fn show_finding(console: &Console, step: &Name, finding: &Finding) {
    let style = match finding.severity {
        Severity::Error => RED,
        Severity::Warning => YELLOW,
        Severity::Note => CYAN,
    };
    let label = format!("{}[{step}] ", finding.severity.as_str());
    // Only the message may run over several lines. A line end in its path or rule stays on the first.
    let mut lines = finding.message.lines();
    console.labelled(
        style,
        &label,
        Finding { message: lines.next().unwrap_or_default().into(), ..finding.clone() }.to_string(),
    );
    lines.for_each(|line| console.quoted(step, line));
}

/// For `--suggest-grant`.
pub fn suggest_grants(console: &Console, report: &RunReport) {
    let suggestions: Vec<_> = report.current().filter_map(super::describe::narrower_grant).collect();
    if suggestions.is_empty() {
        return console.line("# no stage that passed was granted more than it used");
    }
    console.line("# this run needed no more than:");
    suggestions.iter().flatten().for_each(|line| console.line(line));
}
