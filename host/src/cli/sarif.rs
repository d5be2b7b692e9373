//! Writes a run as SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use crate::conductor::{RunReport, StepReport, Verdict};
use crate::policy::CONFIG_PATH;
use crate::sandbox::{Finding, Severity, Status};

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The SARIF log of a run.
pub fn log(report: &RunReport) -> Value {
    let mut results = Vec::new();
    for step in report.current() {
        results.extend(step.stage_output.findings.iter().map(|finding| result(step, finding)));
        // A failure with no finding would otherwise read as a clean scan.
        if matches!(step.status, Status::Fail | Status::NeedsHuman)
            && step.stage_output.error_count == 0
            && report.verdict() != Verdict::Pass
        {
            let text = format!("{} did not pass. {}", step.step, step.reason);
            results.push(result(step, &Finding::new(Severity::Error, "failed", text)));
        }
    }
    let rules: BTreeSet<_> = results.iter().filter_map(|result| result["ruleId"].as_str()).collect();
    let errors = report.current().flat_map(|step| &step.errors).chain(&report.error);
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "stagekeep",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_iter().map(|id| json!({"id": id})).collect::<Vec<_>>(),
            }},
            "columnKind": "unicodeCodePoints",
            "invocations": [{
                "executionSuccessful": report.verdict() != Verdict::Error,
                "toolExecutionNotifications":
                    errors.map(|error| json!({"level": "error", "message": message(&error.message)})).collect::<Vec<_>>(),
            }],
            "results": results,
            "properties": {"verdict": report.verdict(), "reason": report.reason},
        }],
    })
}

fn result(step: &StepReport, finding: &Finding) -> Value {
    let rule =
        finding.rule.as_ref().map_or_else(|| step.stage.to_string(), |rule| format!("{}/{rule}", step.stage));
    // GitHub refuses a whole log for one result with no location, so such a result points at the config.
    let (uri, line, column) = match &finding.path {
        Some(path) => {
            (percent_encode(&path.to_bytes(), NOT_IN_A_PATH).to_string(), finding.line, finding.column)
        }
        None => (CONFIG_PATH.into(), None, None),
    };
    let mut region = json!({"startLine": line.unwrap_or(1)});
    if let Some(column) = column {
        region["startColumn"] = column.into();
    }
    json!({
        "ruleId": rule,
        "level": finding.severity.as_str(),
        "message": message(&finding.message),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}, "region": region}}],
    })
}

/// A SARIF message. It breaks up `[a](b)`, which SARIF would show as a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace("](", "] (")})
}
