//! Describes stages, routes and times in plain words.

use crate::conductor::StepReport;
use crate::config::{Action, ChildPermissions, Jump, Route, Row, Stage, Step};
use crate::policy::{AgentRight, Limit, Limits, Right, Used};
use crate::sandbox::Status;

/// Where the stage's program comes from.
pub fn origin(stage: &Stage) -> String {
    match (&stage.source, &stage.program.manifest) {
        (Some(source), _) => source.clone(),
        (None, Some(manifest)) if manifest.name != stage.name => format!("the bundled `{}`", manifest.name),
        (None, _) => "bundled".into(),
    }
}

/// What the stage may do and what it is given, one line each.
pub fn powers(stage: &Stage) -> Vec<String> {
    let mut lines: Vec<_> =
        stage.access.granted.in_words().into_iter().map(|right| format!("may {right}")).collect();
    if lines.is_empty() {
        lines.push("may touch no file".into());
    }
    if let Some(requested) = &stage.access.requested {
        for right in [Right::Read, Right::Write, Right::Executable] {
            let (asked, given) = (right.of(requested), right.of(&stage.access.granted));
            match (asked.is_empty(), given.is_empty()) {
                (false, true) => {
                    lines.push(format!("asks for {} = {asked}, which is not granted", right.key()))
                }
                (true, false) => {
                    lines.push(format!("doesn't ask for `{}`, so that grant does nothing", right.key()))
                }
                _ => {}
            }
        }
    }
    if !stage.context.is_empty() {
        lines.push(format!(
            "sees the variables {}",
            stage.context.iter().map(|path| path.as_str()).collect::<Vec<_>>().join(", ")
        ));
    }
    if !stage.args.is_empty() {
        lines.push(format!("is given the arguments {:?}", stage.args));
    }
    lines.extend(stage.config.iter().map(|(key, value)| format!("is set to {key} = {value}")));
    let changed =
        Limit::ALL.into_iter().filter(|&limit| stage.limits.get(limit) != Limits::default().get(limit));
    lines
        .extend(changed.map(|limit| {
            format!("has a `{}` limit of {}", limit.key(), limit.show(stage.limits.get(limit)))
        }));
    lines
}

/// Config lines that grant the step's stage only what it used. `None` if it used its whole grant.
pub fn narrower_grant(report: &StepReport) -> Option<Vec<String>> {
    // A stage that did not pass may have stopped before it used all that it needs.
    if report.status != Status::Pass {
        return None;
    }
    let Used { granted, needed } = report.used.as_ref()?;
    // The files that an agent edits differ from run to run, so don't narrow `write` or `executable` for an agent.
    let edits = needed.agent == Some(AgentRight::Edit);
    let differing = granted.settings().into_iter().zip(needed.settings()).filter(|(granted, needed)| {
        granted != needed && !(edits && matches!(granted.0, "write" | "executable"))
    });
    let lines: Vec<_> = differing
        .map(|(_, (key, value))| format!("{key} = {}", value.to_string().replace("\",\"", "\", \"")))
        .collect();
    (!lines.is_empty()).then(|| [vec![format!("[stages.{}]", report.stage)], lines].concat())
}

/// A command's or an agent's `title`, with its permissions indented below.
pub fn child(title: String, permissions: &ChildPermissions) -> Vec<String> {
    std::iter::once(title).chain(permissions.in_words().into_iter().map(|line| format!("  {line}"))).collect()
}

pub fn route(route: &Route) -> String {
    if route.steps.is_empty() {
        "nothing".into()
    } else {
        route.steps.iter().map(step).collect::<Vec<_>>().join(", ")
    }
}

/// Describes a row of the routing table: when `flow` picks the route, and what follows the route.
pub fn row(row: &Row) -> Vec<String> {
    let lines = [
        (!row.about.is_empty()).then(|| format!("is for: {}", row.about)),
        row.needs.map(|fact| format!("needs {}", fact.in_words())),
        row.builds
            .as_ref()
            .map(|route| format!("then has its spec built by route {route}, up to a pull request")),
        row.recommend.as_ref().map(|command| format!("then recommends `{}`", command.0)),
    ];
    lines
        .into_iter()
        .flatten()
        .chain(row.matches.iter().map(|pattern| format!("matches `{pattern}`")))
        .collect()
}

fn step(step: &Step) -> String {
    let jump = |label: &str, target: &Option<Jump>| {
        target.as_ref().map(|target| match target {
            Jump::Step(name) => format!("{label} {name}"),
            Jump::End => format!("{label} end"),
            Jump::Fail => format!("{label} fail"),
            Jump::Human => format!("{label} ask a person"),
        })
    };
    let notes = [
        step.when.as_ref().map(|when| format!("only when {when}")),
        step.for_each.as_ref().map(|(_, item)| format!("for each {item}")),
        step.max_rounds.map(|rounds| format!("up to {rounds} rounds")),
        jump("then", &step.next),
        jump("if it fails,", &step.on_fail),
        jump("on error,", &step.on_error),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    let action = match &step.action {
        Action::Stage(name) => name.to_string(),
        Action::Route(name) => format!("route {name}"),
        Action::Scratch(name) => format!("route {name} on a copy"),
        Action::Try(name) => format!("route {name}, undone if it fails"),
        Action::Prove(proof) => format!("a proof that {proof}"),
        Action::Commit(_) => "a commit".into(),
        Action::Gate(name, _) => format!("the gate {name}"),
    };
    if notes.is_empty() { action } else { format!("{action} ({})", notes.join("; ")) }
}

/// How long ago `time` was, as in `5m ago`. `time` is in milliseconds since 1970.
pub fn ago(time: i64) -> String {
    match (crate::base::now_ns() / 1_000_000).saturating_sub(time) / 1000 {
        seconds @ ..120 => format!("{}s ago", seconds.max(0)),
        seconds @ ..7200 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// `time`, which is in milliseconds since 1970, as RFC 3339.
pub fn timestamp(time: i64) -> String {
    const YEAR_10000: i64 = 253_402_300_800_000;
    let since = std::time::Duration::from_millis(time.clamp(0, YEAR_10000 - 1) as u64);
    humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + since).to_string()
}
