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

/// How much of a failing stage's output is shown once it has ended.
const TAIL_LINES: usize = 40;
/// A stage larger than this, such as one with an interpreter inside, takes seconds to compile.
const SLOW_TO_COMPILE: u64 = 4 * bytesize::MIB;

/// A watcher that prints each step. `stagekeep run` shows a stage's output as it comes. Other commands show only the
/// end of a failing stage's output.
pub fn watcher(console: &Console, launch: Option<&Launch>) -> Watcher {
    let stream = launch.is_some_and(|launch| matches!(launch.job, Job::Run { .. }));
    let for_live = console.clone();
    let for_finished = console.clone();
    Watcher {
        ui: ui(console),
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
            for_finished.progress.clear();
            show(&for_finished, report, stream);
        }),
    }
}

fn ui(console: &Console) -> Ui {
    let for_progress = console.clone();
    let for_notes = console.clone();
    let for_questions = console.clone();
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

/// Prints a finished step: its output, findings and changes, and then its status line.
pub fn show(console: &Console, report: &StepReport, was_streamed: bool) {
    let StepReport { step, stage_output, .. } = report;
    if !report.is_stage()
        && report.status == Status::Skipped
        && report.kept.is_empty()
        && !report.had_no_files
    {
        return;
    }
    if (!was_streamed || !report.is_stage()) && !report.status.is_ok() {
        let skipped = stage_output.output.len().saturating_sub(TAIL_LINES);
        if skipped > 0 {
            console.labelled(
                DIM,
                &format!("{step}: {} not shown; `--json` has them", count(skipped, "earlier line")),
                "",
            );
        }
        for line in &stage_output.output[skipped..] {
            console.quoted(step, line);
        }
    }
    if stage_output.output_truncated {
        console.labelled(
            YELLOW,
            &format!("{step}: "),
            "the rest of its output was dropped at its `output` limit",
        );
    }
    for finding in &stage_output.findings {
        show_finding(console, step, finding);
    }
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
    if let Some(diff) = &report.diff {
        for line in diff.split_terminator('\n') {
            console.quoted(step, line);
        }
    }
    if report.is_applied {
        for change in &report.changes {
            let verb = match change.kind {
                ChangeKind::Added => "created",
                ChangeKind::Modified => "changed",
                ChangeKind::Removed => "removed",
            };
            console.labelled(CYAN, &format!("{verb}[{step}] "), change.path.as_str());
        }
    }
    for error in &report.errors {
        console.error(error);
    }
    if !report.status.is_ok() {
        for hint in &stage_output.hints {
            console.hint(hint);
        }
    }
    for name in &report.kept {
        console.labelled(CYAN, &format!("kept[{step}] "), name);
    }
    show_status(console, report);
}

fn show_status(console: &Console, report: &StepReport) {
    let step = &report.step;
    let (style, word) = match report.status {
        Status::Pass => (GREEN, "pass"),
        Status::Skipped => (DIM, "skip"),
        Status::Fail => (RED, "FAIL"),
        Status::NeedsHuman => (YELLOW, "ASK"),
        Status::Error => (RED, "ERROR"),
    };
    let mut about = Vec::new();
    // This counts the files that the stage could read. After an agent's work it would be misread as files changed.
    if report.files > 0 && report.backends.is_empty() {
        about.push(count(report.files, "file"));
    }
    if !report.reason.is_empty() && report.errors.is_empty() {
        about.push(report.reason.clone());
    }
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
    // Only the message may run over several lines. A line break in the path or the rule is escaped.
    let mut lines = finding.message.lines();
    console.labelled(
        style,
        &label,
        Finding { message: lines.next().unwrap_or_default().into(), ..finding.clone() }.to_string(),
    );
    for line in lines {
        console.quoted(step, line);
    }
}

/// Prints the narrower grants that would have been enough for this run, for `--suggest-grant`.
pub fn suggest_grants(console: &Console, report: &RunReport) {
    let suggestions: Vec<_> = report.current().filter_map(super::describe::narrower_grant).collect();
    if suggestions.is_empty() {
        return console.line("# no stage that passed was granted more than it used");
    }
    console.line("# this run needed no more than:");
    console.lines(suggestions.iter().flatten());
}
