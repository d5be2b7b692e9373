//! The stop report that an attended `flow` ends with.

use serde_json::json;

use super::console::Console;
use super::ending::{Ending, marker, waiting};
use crate::conductor::StepReport;
use crate::conductor::guide::Attended;
use crate::sandbox::Status;

impl Ending {
    /// Shows the answer first, under the name of the step that gave it.
    pub fn of_guide(stop: Attended, console: &Console) -> Self {
        stop.answer.iter().for_each(|(step, text)| text.lines().for_each(|line| console.quoted(step, line)));
        stop.runs.iter().for_each(|run| Self::note_kept(run, console));
        Self::attended(stop)
    }

    pub(super) fn attended(stop: Attended) -> Self {
        let Attended {
            verdict,
            reason,
            taken,
            runs,
            trouble,
            error,
            next,
            question,
            answer,
            spec,
            pull,
            branch,
        } = stop;
        let (last, steps) = (runs.last(), runs.iter().flat_map(|run| &run.steps).collect::<Vec<_>>());
        let mut last_lines: Vec<_> =
            question.into_iter().chain(last.and_then(|run| marker(run, false))).collect();
        last_lines.push(format!("Flow stopped at: {reason}"));
        last_lines
            .push(format!("Route taken: {}", if taken.is_empty() { "-".into() } else { taken.join(" -> ") }));
        last_lines.extend(steps.iter().map(|step| stage_line(step)));
        last_lines.push(format!(
            "Next: {}",
            next.as_deref()
                .or(error.as_ref().and_then(|error| error.hints.first().map(String::as_str)))
                .unwrap_or("stagekeep status")
        ));
        let fields = json!({
            "verdict": verdict, "reason": reason, "hops": taken, "answer": answer.map(|(_, text)| text), "spec": spec, "pr": pull, "branch": branch,
            "run": last.and_then(|run| run.run.as_ref()), "waiting": last.and_then(waiting), "steps": steps,
        });
        Self { last_lines, trouble, error, next, ..Self::default() }.with(fields)
    }
}

fn stage_line(StepReport { step, status, reason, .. }: &StepReport) -> String {
    match status {
        Status::Pass => format!("stage: {step} - ran"),
        Status::Skipped => format!("stage: {step} - skipped(empty: {reason})"),
        _ => format!("stage: {step} - failed({reason})"),
    }
}
