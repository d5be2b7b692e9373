//! Reads a run's journal into the values that `page.html` shows.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::agent::Usage;
use crate::base::text::clip;
use crate::base::{Error, Result};
use crate::cli::describe;
use crate::conductor::StepReport;
use crate::evidence::{Receipt, Statement};
use crate::journal::{Line, Record, RunId, Wait, runs};
use crate::policy::{Limits, Meter};
use crate::repo::{Repo, Snapshots};
use crate::view::{Scope, Source, Tree, unified_diff};

const MAX_TEXT_BYTES: usize = 200_000;
const MAX_DIFF_LINES: usize = 20_000;

pub fn of_run(repo: &Repo, id: &RunId) -> Result<Value> {
    let lines = runs::lines(repo, id)?;
    let Some(Line { time: began, record: Record::Started(header) }) = lines.first() else {
        return Err(Error::failed(format!("run {id} has no journal")));
    };
    let span = (lines.last().map_or(*began, |line| line.time) - began).max(1);
    let percent = |milliseconds: i64| format!("{:.1}", milliseconds as f64 * 100.0 / span as f64);
    let mut steps = Vec::new();
    // The effects of the step that is under way.
    let mut effects = Vec::new();
    let mut descriptions = BTreeMap::new();
    let mut usage = Usage::default();
    let mut step_began = *began;
    for Line { time, record } in &lines {
        match record {
            Record::Intent { key, about, .. } => {
                descriptions.insert(*key, about.as_str());
            }
            Record::Done { kind, result, .. } if kind == "step" => {
                for report in Vec::<StepReport>::deserialize(result).unwrap_or_default() {
                    usage.add(report.usage);
                    steps.push(json!({
                        "report": report,
                        "effects": std::mem::take(&mut effects),
                        "took": duration(time - step_began),
                        "left": percent(step_began - began),
                        "width": percent(time - step_began),
                        "grants": report.used.as_ref().map(grants),
                        "suggestion": describe::narrower_grant(&report),
                        "receipt": report.receipt.as_ref().map(receipt),
                        "cost": (report.usage.tokens() > 0).then(|| cost(report.usage)),
                    }));
                }
                step_began = *time;
            }
            Record::Done { key, kind, result, .. } => {
                effects.extend(effect(kind, descriptions.get(key).copied().unwrap_or_default(), result))
            }
            _ => {}
        }
    }
    let state = runs::summary(repo, id.clone()).state;
    let reason = match &state {
        runs::State::Ended { reason, .. } => reason.clone(),
        runs::State::Waiting(Wait::Agent { request, .. }) => {
            format!("It waits for an agent to answer step {}.", request.step)
        }
        runs::State::Waiting(Wait::Person(question)) => question.to_string(),
        _ => String::new(),
    };
    let started = describe::timestamp(*began);
    Ok(json!({
        "id": id,
        "title": header.title,
        "state": state.name(),
        "reason": reason,
        "started": started.replace('T', " ").replace('Z', " UTC"),
        "took": duration(span),
        "cost": if usage.tokens() > 0 { cost(usage) } else { "none reported".into() },
        "steps": steps,
        "unfinished": effects,
        "diff": diff(repo, id).unwrap_or_else(|error| json!({"missing": error.message})),
    }))
}

/// The title and the collapsible parts that show one effect. `None` for effects that are only the host's bookkeeping.
fn effect(kind: &str, about: &str, result: &Value) -> Option<Value> {
    let value = &result["value"];
    let text = |value: &Value| {
        clip(&value.as_str().map_or_else(|| format!("{value:#}"), String::from), MAX_TEXT_BYTES)
    };
    let (title, parts) = match kind {
        "snapshot" | "time" | "base" | "evidence" | "specs" => return None,
        "agent" => {
            let (label, answer) = value["answer"]
                .get("Ok")
                .map_or(("No answer", &value["answer"]["Err"]), |answer| ("Answer", answer));
            let backend = text(&value["backend"]);
            let title = if value["request"]["edits"] == true {
                format!("Had the {backend} agent edit")
            } else {
                format!("Asked the {backend} agent")
            };
            (title, vec![("Prompt", text(&value["request"]["prompt"]), false), (label, text(answer), true)])
        }
        "command" => (
            format!("Ran {about}, which exited with {}", value["exit_code"]),
            vec![("Output", text(&value["output"]), false)],
        ),
        "question" => (format!("Asked the person, who said: {}", text(result)), Vec::new()),
        _ => (format!("Called {}", kind.replace('-', ": ")), vec![("Result", text(value), false)]),
    };
    Some(json!({"title": title, "parts": parts}))
}

/// The rows of a step's grant table: the key, what was granted and what was used.
fn grants(used: &crate::policy::Used) -> Vec<[String; 3]> {
    let words = |value: &Value| match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
        level => level.as_str().filter(|level| *level != "none").unwrap_or_default().to_owned(),
    };
    let rows = used
        .granted
        .settings()
        .into_iter()
        .zip(used.needed.settings())
        .map(|((key, granted), (_, needed))| [key.into(), words(&granted), words(&needed)]);
    rows.filter(|[_, granted, needed]| !granted.is_empty() || !needed.is_empty()).collect()
}

fn receipt(receipt: &Receipt) -> Value {
    let claim = match (&receipt.claim, &receipt.review) {
        (_, Some(review)) => review.to_string(),
        (Statement::Passed(command), _) => format!("Passed: {}", command.run),
        (Statement::Skipped(command), _) => format!("Skipped, with no file in scope: {}", command.run),
        (Statement::Failed(command), _) => format!("Failed, as it had to: {}", command.run),
        (Statement::Measured(command), _) => {
            format!("Gave {}: {}", receipt.value.unwrap_or(f64::NAN), command.run)
        }
        (Statement::Holds(fact), _) => format!("Seen: {fact}"),
        (Statement::Reviewed(_), None) => "Reviewed".into(),
    };
    json!({"claim": claim, "tree": receipt.subject.tree.short(), "confinement": receipt.confinement})
}

/// The changes from the tree that the run began with to its latest tree.
fn diff(repo: &Repo, id: &RunId) -> Result<Value> {
    let Some(position) = runs::position(repo, id) else { return Ok(json!({"files": []})) };
    let start = Tree::new(repo, Source::Stored { id: position.start, head: None }, Scope::default())?;
    let changes =
        start.changes_to(&Snapshots::new(repo).load(&position.tree)?, &Meter::new(Limits::default()));
    let mut lines_left = MAX_DIFF_LINES;
    let mut files = Vec::new();
    for change in
        changes.map_err(|_| Error::failed("it is too large to show, or git has pruned its files"))?
    {
        let text = unified_diff(&change);
        let body: Vec<_> =
            text.lines().skip_while(|line| !line.starts_with("@@") && !line.starts_with("Binary")).collect();
        let count = |sign| body.iter().filter(|line| line.starts_with(sign)).count();
        let kind = |line: &str| {
            [('+', "add"), ('-', "cut"), ('@', "hunk")]
                .into_iter()
                .find(|(sign, _)| line.starts_with(*sign))
                .map_or("", |(_, kind)| kind)
        };
        let shown: Vec<_> = body.iter().take(lines_left).map(|line| (kind(line), clip(line, 2000))).collect();
        lines_left -= shown.len();
        files.push(json!({
            "path": change.path,
            "added": count('+'),
            "removed": count('-'),
            "left_out": body.len() - shown.len(),
            "lines": shown,
        }));
    }
    Ok(json!({"files": files}))
}

fn cost(usage: Usage) -> String {
    let dollars = if usage.dollars > 0.0 { format!("${:.2}, ", usage.dollars) } else { String::new() };
    format!("{dollars}{} tokens in, {} out", usage.input_tokens, usage.output_tokens)
}

fn duration(milliseconds: i64) -> String {
    match milliseconds.max(0) {
        short @ ..1000 => format!("{short} ms"),
        medium @ ..60_000 => format!("{:.1} s", medium as f64 / 1000.0),
        long => humantime::format_duration(std::time::Duration::from_secs(long as u64 / 1000)).to_string(),
    }
}
