//! Where an attended run stopped, and why.

use serde::Serialize;

use crate::base::{Error, ErrorKind};
use crate::conductor::RunReport;
use crate::conductor::pilot::{PilotReport, PilotVerdict};
use crate::policy::Name;
use crate::store::SpecId;

#[derive(Default)]
pub struct Attended {
    pub verdict: String,
    /// The pending decision, the pull request or the answer.
    pub reason: String,
    /// The hops, or the steps of a route that is no row.
    pub taken: Vec<String>,
    pub runs: Vec<RunReport>,
    pub trouble: Option<ErrorKind>,
    pub error: Option<Error>,
    pub next: Option<String>,
    /// The line that relays a gate's question.
    pub question: Option<String>,
    /// The step that gave it, and its text.
    pub answer: Option<(Name, String)>,
    pub spec: Option<SpecId>,
    pub pull: Option<String>,
    pub branch: Option<String>,
}

/// Which row `--explain` found, and why not each of the others.
#[derive(Debug, Serialize)]
pub struct Explanation {
    pub route: Option<String>,
    pub signal: String,
    pub others: Vec<(String, String)>,
}

impl Attended {
    pub fn stopped_by(error: Error) -> Self {
        Self {
            verdict: "ERROR".into(),
            reason: error.message.clone(),
            trouble: Some(error.kind),
            next: error.next.clone(),
            error: Some(error),
            ..Self::default()
        }
    }

    pub fn of_run(report: RunReport) -> Self {
        let has_passed = report.status.is_ok();
        let text = |key: &str, by_host: bool| {
            let steps = report.current().filter(|step| step.digest.is_none() == by_host);
            steps
                .filter_map(|step| Some((step.step.clone(), step.results.0.get(key)?.as_str()?.to_owned())))
                .last()
        };
        // One that failed its proof is no answer.
        let (answer, branch) =
            (text("answer", false).filter(|_| has_passed), text("branch", true).map(|(_, branch)| branch));
        let merge = branch.as_ref().filter(|_| has_passed).map(|branch| format!("git merge {branch}"));
        let (error, next) = report.error_and_next();
        Self {
            verdict: report.verdict_name().into(),
            reason: match (has_passed, &answer) {
                (true, Some(_)) if branch.is_none() => "the answer".into(),
                (true, _) => format!("the end: {}", report.reason),
                (false, _) => report.reason.clone(),
            },
            taken: report.steps.iter().map(|step| step.step.to_string()).collect(),
            trouble: report.trouble(),
            next: next.or(merge).or(report.run.as_ref().map(|run| format!("stagekeep log {run}"))),
            error,
            answer,
            branch,
            runs: vec![report],
            ..Self::default()
        }
    }

    pub fn of_pilot(PilotReport { stop, trouble, spec, hops, runs, .. }: PilotReport) -> Self {
        let is_at_pull = matches!(stop.verdict, PilotVerdict::Advanced | PilotVerdict::DeferredToLand)
            && !stop.reason.contains("merged=");
        let resume = runs.last().and_then(|run| run.error_and_next().1);
        Self {
            verdict: stop.verdict.name(),
            reason: stop
                .pull
                .as_ref()
                .filter(|_| is_at_pull)
                .map_or(stop.reason, |url| format!("PR exists: {url}")),
            next: stop.next.or(resume).or(spec.as_ref().map(|spec| format!("stagekeep spec show {spec}"))),
            taken: hops,
            error: stop.error,
            question: stop.question,
            pull: stop.pull,
            runs,
            trouble,
            spec,
            ..Self::default()
        }
    }
}
