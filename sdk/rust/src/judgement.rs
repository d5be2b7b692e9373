//! A reviewer's typed answer. Nothing but its `verdict` field and its findings' severities counts.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::report::Severity;
use crate::{Finding, Outcome};

#[derive(Debug, Deserialize)]
pub struct Judgement {
    verdict: Verdict,
    #[serde(default)]
    summary: String,
    #[serde(default)]
    findings: Vec<Remark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum Verdict {
    Ship,
    NeedsWork,
    NeedsHuman,
}

#[derive(Debug, Deserialize)]
struct Remark {
    message: String,
    blocking: Option<bool>,
    path: Option<String>,
    line: Option<usize>,
}

impl Judgement {
    pub fn schema() -> Value {
        json!({
            "type": "object",
            "required": ["verdict"],
            "properties": {
                "findings": {"type": "array", "items": {
                    "type": "object",
                    "required": ["message"],
                    "properties": {
                        "blocking": {"type": ["boolean", "null"], "description": "Whether it has to be mended before this ships"},
                        "message": {"type": "string", "description": "What is wrong, when it shows, and what would mend it"},
                        "path": {"type": ["string", "null"]},
                        "line": {"type": ["integer", "null"], "minimum": 0},
                    },
                }},
                "summary": {"type": "string", "description": "One or two sentences. With NEEDS_HUMAN, the question"},
                "verdict": {"type": "string", "enum": ["SHIP", "NEEDS_WORK", "NEEDS_HUMAN"]},
            },
        })
    }

    /// Reports the findings. A `SHIP` with a blocking one is not a pass.
    pub fn into_outcome(self) -> Outcome {
        let Self { verdict, summary, findings } = self;
        let blocks = |remark: &Remark| remark.blocking.unwrap_or(verdict == Verdict::NeedsWork);
        let is_blocked = findings.iter().any(blocks);
        for remark in findings {
            let severity = if blocks(&remark) { Severity::Error } else { Severity::Note };
            let finding = Finding::new(severity, remark.message).line(remark.line.unwrap_or(0));
            remark.path.into_iter().fold(finding, Finding::file).report();
        }
        match verdict {
            Verdict::Ship if !is_blocked => Outcome::pass().because(summary).with("verdict", "SHIP"),
            Verdict::NeedsHuman => Outcome::needs_human(summary).with("verdict", "NEEDS_HUMAN"),
            _ => Outcome::fail(format!("NEEDS_WORK {summary}").trim_end()).with("verdict", "NEEDS_WORK"),
        }
    }
}
