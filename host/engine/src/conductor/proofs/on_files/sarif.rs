//! Reads the SARIF logs in a command's output. Each batch prints a log of its own, perhaps among other lines.

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use super::findings::Locate;
use crate::sandbox::{Finding, Severity};

#[derive(Deserialize)]
struct Log {
    runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    tool: Value,
    results: Option<Vec<Value>>,
}

/// The findings of the logs in `output`, and the rest of `output`.
pub(super) fn take_logs(output: &str, locate: Locate<'_>) -> (Vec<Finding>, String) {
    let mut findings = Vec::new();
    let mut rest = String::new();
    let mut left = output;
    while !left.is_empty() {
        let mut lines = 1;
        if left.trim_start_matches(' ').starts_with('{') {
            let mut logs = serde_json::Deserializer::from_str(left).into_iter::<Log>();
            match logs.next() {
                Some(Ok(log)) => {
                    for run in &log.runs {
                        let results = run.results.iter().flatten();
                        findings.extend(results.filter_map(|result| finding(result, &run.tool, locate)));
                    }
                    left = &left[logs.byte_offset()..];
                    continue;
                }
                // Trying each of the lines that were just read would take quadratic time.
                Some(Err(error)) => lines = error.line().saturating_sub(1).max(1),
                None => {}
            }
        }
        let (text, after) = left.split_at(left.split_inclusive('\n').take(lines).map(str::len).sum());
        rest.push_str(text);
        left = after;
    }
    (findings, rest)
}

fn finding(result: &Value, tool: &Value, locate: Locate<'_>) -> Option<Finding> {
    let is_suppression = |it: &Value| it["status"].as_str().is_none_or(|status| status == "accepted");
    if matches!(result["kind"].as_str(), Some("pass" | "notApplicable"))
        || result["suppressions"].as_array().is_some_and(|all| all.iter().any(is_suppression))
    {
        return None;
    }
    let id = result["ruleId"].as_str();
    let rule = || tool["driver"]["rules"].as_array()?.iter().find(|rule| rule["id"].as_str() == id);
    let severity =
        match result["level"].as_str().or_else(|| rule()?["defaultConfiguration"]["level"].as_str()) {
            Some("error") => Severity::Error,
            Some("note" | "none") => Severity::Note,
            _ => Severity::Warning,
        };
    let place = &result["locations"][0]["physicalLocation"];
    let uri = place["artifactLocation"]["uri"].as_str();
    let path = uri.and_then(|uri| {
        let path = uri.strip_prefix("file://").or(uri.strip_prefix("file:")).unwrap_or(uri);
        locate(&percent_decode_str(path).collect::<Vec<_>>())
    });
    let number = |key: &str| u32::try_from(place["region"][key].as_u64()?).ok().filter(|&number| number > 0);
    let line = path.as_ref().and(number("startLine"));
    let text = result["message"]["text"].as_str().or(id).unwrap_or_default();
    let message = match (&path, uri) {
        (None, Some(uri)) => format!("{uri}: {text}"),
        _ => text.into(),
    };
    Some(Finding {
        path,
        line,
        column: line.and(number("startColumn")),
        severity,
        rule: id.map(String::from),
        message,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::repo::RepoPath;

    #[test]
    fn each_log_is_read_and_other_text_is_left() {
        let at = |uri| json!([{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 2}}}]);
        let log = json!({"runs": [{
            "tool": {"driver": {"rules": [{"id": "R", "defaultConfiguration": {"level": "error"}}]}},
            "results": [
                {"ruleId": "R", "message": {"text": "bad"}, "locations": at("a%20b")},
                {"message": {"text": "far"}, "locations": at("file:///etc/x")},
                {"message": {"text": "allowed"}, "suppressions": [{"kind": "inSource"}]},
            ],
        }]});
        let output = format!("{{ no\n{log:#}\n{{\"other\": 1}}\n{log}");
        let (findings, rest) = take_logs(&output, &RepoPath::from_bytes);
        let shown: Vec<_> = findings.iter().map(|it| format!("{} {it}", it.severity.as_str())).collect();
        assert_eq!(shown, ["error a b:2: bad (R)", "warning file:///etc/x: far"].repeat(2));
        assert_eq!(rest, "{ no\n\n{\"other\": 1}\n");
    }
}
