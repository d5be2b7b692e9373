//! Starts no git process and writes nothing, so that a bot can poll it.

use serde_json::{Value, json};

use crate::base::Result;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};
use crate::effects::parked_error;
use crate::journal::runs::{self, State};
use crate::store::{Store, TaskStatus};

pub fn run(context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let (specs, unfinished) = (Store::new(&repo).specs()?, runs::unfinished(&repo)?);
    let open = specs.iter().filter(|spec| spec.is_open()).count();
    let ready =
        specs.iter().filter(|spec| spec.is_open() && spec.fields.ready && spec.flight.is_none()).count();
    let tasks = TaskStatus::ALL.map(|status| {
        (status.as_str(), specs.iter().flat_map(|spec| &spec.tasks).filter(|task| task.is(status)).count())
    });
    console.line(format!("specs: {open} open, {ready} ready to start, {} closed", specs.len() - open));

    let next_for = |run: &runs::Summary| match &run.state {
        State::Waiting(wait) => parked_error(&run.id, wait).next.clone(),
        State::Stopped => Some(format!("stagekeep resume {}", run.id)),
        State::Unreadable(_) => Some(format!("stagekeep cancel {}", run.id)),
        State::Running | State::Ended { .. } => None,
    };
    let mut features = Vec::new();
    for (spec, flight) in specs.iter().filter_map(|spec| Some((spec, spec.in_flight()?))) {
        let run = unfinished.iter().find(|run| {
            run.header.as_ref().is_some_and(|header| header.spec.as_deref() == Some(spec.id.as_str()))
        });
        let idle =
            format!("stagekeep {} {}", if spec.fields.ready { "flow --auto" } else { "spec ready" }, spec.id);
        let stage = if spec.tasks.is_empty() {
            "plan"
        } else if spec.is_open() {
            "work"
        } else {
            "land"
        };
        console.line(format!(
            "{}: {stage}, {} of {} tasks done, in {}",
            spec.id,
            spec.done_count(),
            spec.tasks.len(),
            flight.worktree.display()
        ));
        features.push(json!({
            "slug": spec.id, "stage": stage, "branch": flight.branch, "worktree": flight.worktree.to_string_lossy(), "tasks": spec.tasks.len(),
            "done": spec.done_count(), "strikes": flight.strikes, "run": run.map(|run| &run.id), "next": run.map_or(Some(idle), next_for),
        }));
    }
    let mut runs = Vec::new();
    for run in &unfinished {
        let (title, next) = (run.header.as_ref().map_or("", |header| &header.title), next_for(run));
        let hint = next.as_ref().map(|next| format!("; `{next}`")).unwrap_or_default();
        console.line(format!(
            "run {} ({title}): {}, last wrote {}{hint}",
            run.id,
            run.state.name(),
            describe::ago(run.updated)
        ));
        let question = if let State::Waiting(crate::journal::Wait::Person(question)) = &run.state {
            json!(question)
        } else {
            Value::Null
        };
        runs.push(json!({"run": run.id, "title": title, "state": run.state.name(), "updated": run.updated, "question": question, "next": next}));
    }
    Ok(Ending::success(json!({
        "flow_exists": repo.root.join(".flow").exists(),
        "specs": {"open": open, "ready": ready, "done": specs.len() - open},
        "tasks": std::collections::BTreeMap::from(tasks),
        "features": features,
        "runs": runs,
    })))
}
