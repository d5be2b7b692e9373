//! Starts no git process and writes nothing, so that a bot can poll it.

use serde_json::{Value, json};

use crate::base::Result;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};
use crate::gate::{self, Ledger, WorkKind};
use crate::journal::runs::{self, State};
use crate::lifecycle::{command_for_run, command_for_spec, stage_of};
use crate::store::{BuildState, Store, TaskStatus};

pub fn run(context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let (specs, unfinished) = (Store::new(&repo).specs()?, runs::unfinished(&repo)?);
    let open = specs.iter().filter(|spec| spec.is_open()).count();
    let ready =
        specs.iter().filter(|spec| spec.is_open() && spec.fields.ready && spec.build.is_none()).count();
    let tasks = TaskStatus::ALL.map(|status| {
        (status.as_str(), specs.iter().flat_map(|spec| &spec.tasks).filter(|task| task.is(status)).count())
    });
    console.line(format!("specs: {open} open, {ready} ready to start, {} closed", specs.len() - open));

    let mut features = Vec::new();
    for spec in &specs {
        let (build, ledger) = (spec.open_build(), Ledger::load(&repo, &spec.id)?);
        if build.is_none() && !ledger.is_gated() {
            continue;
        }
        let run = unfinished.iter().find(|run| run.builds(spec.id.as_str()));
        let idle = if spec.fields.ready || ledger.is_gated() {
            command_for_spec(&spec.id, &ledger)
        } else {
            format!("stagekeep spec ready {}", spec.id)
        };
        let stage = stage_of(&repo, spec, &unfinished);
        let worktree = build.map(|build| build.worktree.to_string_lossy());
        let place = worktree.as_ref().map(|worktree| format!(", in {worktree}")).unwrap_or_default();
        console.line(format!(
            "{}: {stage}, {} of {} tasks done{place}",
            spec.id,
            spec.done_count(),
            spec.tasks.len()
        ));
        if let Some(asked) = &ledger.question {
            console.line(format!("  asked: {} {}", gate::title(&asked.gate), asked.text));
        }
        let word = |has_passed: &Option<bool>| {
            has_passed.map_or("stale", |has_passed| if has_passed { "pass" } else { "fail" })
        };
        let checks: std::collections::BTreeMap<_, _> =
            ledger.checks.iter().map(|(name, check)| (name, word(&check.has_passed))).collect();
        features.push(json!({
            "slug": spec.id, "stage": stage, "branch": spec.branch(), "worktree": worktree, "tasks": spec.tasks.len(), "done": spec.done_count(),
            "strikes": build.map_or(0, |build| build.strikes), "run": run.map(|run| &run.id), "next": run.map_or(Some(idle), command_for_run),
            "patch": ledger.work_kind == Some(WorkKind::Patch), "docs": ledger.work_kind == Some(WorkKind::Docs), "approvals": ledger.approvals,
            "checks": checks, "question": ledger.question, "release": ledger.release,
        }));
    }
    for (spec, root, _) in BuildState::orphans(&repo)? {
        console.line(format!(
            "{spec}: its record is lost, and its work is in {}; `stagekeep flow` takes it up again",
            root.display()
        ));
    }
    let mut runs = Vec::new();
    for run in &unfinished {
        let (title, next) = (run.header.as_ref().map_or("", |header| &header.title), command_for_run(run));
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
        "bound": gate::session::bound(&repo)?,
        "features": features,
        "runs": runs,
    })))
}
