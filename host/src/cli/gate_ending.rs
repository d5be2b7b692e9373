//! The last line of the gated route's commands. A driver routes on its first word.

use serde_json::json;

use super::ending::{Ending, marker, waiting};
use crate::base::ErrorKind;
use crate::conductor::pilot::{GateEnd, GateReport};
use crate::gate;

impl Ending {
    pub fn gate(GateReport { spec, end, next, runs }: GateReport) -> Self {
        let last = runs.last();
        let (line, trouble) = match &end {
            GateEnd::Passed(gate, text) => (format!("PASSED {} — {text}", gate::title(gate.as_str())), None),
            GateEnd::Asked(_, line) => (line.clone(), Some(ErrorKind::NeedsPerson)),
            GateEnd::Choice(text) => (format!("NEEDS-OPERATOR — {text}"), Some(ErrorKind::NeedsPerson)),
            GateEnd::Waiting(why) => (format!("WAITING — {why}"), None),
            GateEnd::Parked => (
                last.and_then(|run| marker(run, false)).unwrap_or_default(),
                last.and_then(|run| run.trouble()),
            ),
            GateEnd::Refused(error) => (format!("REFUSED — {}", error.message), Some(error.kind)),
        };
        let question = if let GateEnd::Asked(asked, _) = &end { json!(asked) } else { json!(null) };
        let fields = json!({
            "spec": spec, "verdict": line.split(' ').next(), "line": line, "question": question,
            "run": last.and_then(|run| run.run.as_ref()), "waiting": last.and_then(waiting),
            "steps": runs.iter().flat_map(|run| &run.steps).collect::<Vec<_>>(),
        });
        let error = if let GateEnd::Refused(error) = end { Some(error) } else { None };
        let last_lines = next.iter().map(|next| format!("Next: {next}")).chain([line]).collect();
        Self { last_lines, trouble, error, next, ..Self::default() }.with(fields)
    }
}
