//! The proofs that move a spec on. Each does more than judge: if its fact holds, it records that on the spec's branch.

use serde_json::json;

use super::Judgement;
use crate::base::Result;
use crate::conductor::commit::commit_records;
use crate::conductor::run::Run;
use crate::conductor::stages::{Scan, scan_history};
use crate::conductor::step_key::StepKey;
use crate::conductor::variables::{LAST_FAILURE, current_task};
use crate::conductor::{base_merge, spec_branch};
use crate::config::{Proof, Role, Step, Variables};
use crate::effects::{Effects, Evidence, Publisher, SpecBuild};
use crate::evidence::{Receipt, Statement};
use crate::repo::{ObjectId, branches, listing};
use crate::sandbox::{Outcome, Status};
use crate::store::{Done, FlowDir, Spec, Store, TaskId, TaskStatus, in_store};

/// The implementer's result that is recorded with a finished task.
const SUMMARY: &str = "summary";

/// Proves that the committed tree has its checks and its review, and then marks the route's current task as done.
pub(super) fn task_done(run: &mut Run, step: &Step, variables: &mut Variables) -> Result<Outcome> {
    let task = current_task(variables);
    let outcome = run.once(StepKey::TaskDone(task.as_ref()), |run| {
        Ok(finish_task(run, &on_spec_branch(run, step)?, task.as_ref())?.report(&step.name))
    })?;
    if outcome.status == Status::Pass {
        commit_records(run, &task.map_or("Record the evidence".into(), |task| format!("Mark {task} done")))?;
        spec_branch::review_from_head(run.workspace_mut())?;
        variables.set(LAST_FAILURE, "");
        if run.options().shares_progress {
            share_progress(run, variables)?;
        }
    }
    Ok(outcome)
}

/// Proves that every task is done and that the committed tree has its checks and its review, and then closes the spec.
pub(super) fn spec_done(run: &mut Run, step: &Step) -> Result<Outcome> {
    let outcome = run.once(StepKey::SpecDone, |run| {
        let build = on_spec_branch(run, step)?;
        let judgement = match (build.evidence(run.tree())?, build.spec()?) {
            (Evidence::Missing(why), _) => Judgement::Fails(why),
            (Evidence::Complete(_), Some(spec)) if spec.is_finished() => {
                Store::new(run.effects().repo()).close(&spec)?;
                Judgement::Holds(String::new())
            }
            (Evidence::Complete(_), _) => Judgement::Fails("the spec has tasks that are not done".into()),
        };
        Ok(judgement.report(&step.name))
    })?;
    if outcome.status == Status::Pass {
        commit_records(run, &format!("Close {}", run.effects().build()?.id()))?;
    }
    Ok(outcome)
}

/// Merges the base in, if the forge needs that in the branch.
pub(super) fn up_to_date(run: &mut Run, step: &Step) -> Result<Outcome> {
    let build = on_spec_branch(run, step)?;
    let state = build.state()?;
    let is_hosted = build.forge().is_hosted();
    let outcome = run.once(StepKey::UpToDate, |run| {
        let base = build.forge().fetch(&state.base)?;
        if !is_hosted {
            bring_shared_files(run.effects(), &state.base, base.as_ref())?;
        }
        let needed = if !is_hosted || run.options().is_behind { base } else { None };
        base_merge::merge_in(run.workspace_mut(), &step.name, needed.as_ref())
    })?;
    if outcome.status.is_ok() {
        // A hosted pull request's head must not move for the sake of records, or its CI would start again.
        if !is_hosted {
            commit_records(run, &format!("Record the state of {}", build.id()))?;
        }
        spec_branch::review_from_head(run.workspace_mut())?;
    }
    // Nothing has checked someone else's pull request yet, so stages are given all of it.
    if !state.has_spec {
        let fork = build.fork_point(run.tree())?;
        run.workspace_mut().measure_from(fork)?;
    }
    Ok(outcome)
}

/// The spec that the run builds. An error if `step` is not taken on that spec's branch.
fn on_spec_branch(run: &Run, step: &Step) -> Result<SpecBuild> {
    if !run.workspace().is_on_spec_branch() {
        return Err(step.error("this proof is for the routes that `flow --auto` runs on a spec's branch"));
    }
    run.effects().build().cloned()
}

fn finish_task(run: &Run, build: &SpecBuild, task: Option<&TaskId>) -> Result<Judgement> {
    let receipts = match build.evidence(run.tree())? {
        Evidence::Complete(receipts) => receipts,
        Evidence::Missing(why) => return Ok(Judgement::Fails(why)),
    };
    let reviewed_for = receipts.last().and_then(|last| last.review.as_ref()?.task.clone());
    if task.is_some_and(|task| reviewed_for != Some(task.to_string())) {
        return Ok(Judgement::Fails("this tree was reviewed for another task".into()));
    }
    if let Some(spec) = build.spec()? {
        let store = Store::new(run.effects().repo());
        write_evidence(&store, &spec, build, &receipts)?;
        if let Some(task) = task {
            store.set_task(&spec, task, TaskStatus::Done, &how_it_was_done(run, &receipts)?)?;
        }
    }
    Ok(Judgement::Holds(task.map(ToString::to_string).unwrap_or_default()))
}

fn write_evidence(store: &Store, spec: &Spec, build: &SpecBuild, receipts: &[Receipt]) -> Result<()> {
    let state = build.state()?;
    let evidence = json!({"receipts": receipts, "decisions": state.decisions, "stages": state.stages});
    store.flow_dir(spec)?.put_json(&in_store(&format!("evidence/{}/receipts.json", spec.id)), &evidence)
}

fn how_it_was_done(run: &Run, receipts: &[Receipt]) -> Result<Done> {
    let passed = |receipt: &Receipt| match &receipt.claim {
        Statement::Passed(command) => Some(command.run.clone()),
        _ => None,
    };
    let config = run.config();
    let implementer = config.stage_for(Role::Implementer);
    let report = run.reports().iter().rfind(|report| report.stage == implementer && !report.superseded);
    Ok(Done {
        summary: report.and_then(|report| report.results.0.get(SUMMARY)?.as_str()).unwrap_or("Done.").into(),
        commits: run.tree().head()?.cloned().into_iter().collect(),
        tests: receipts.iter().filter_map(passed).collect(),
    })
}

/// Pushes the finished task under the spec's claim, unless a commit holds a secret.
fn share_progress(run: &mut Run, variables: &mut Variables) -> Result<()> {
    let Scan { outcome, clean_head } = scan_history(run, variables, &Proof::CleanHistory.name())?;
    if !outcome.status.is_ok() {
        return Ok(());
    }
    let publisher = Publisher::new(run.effects(), run.tree(), clean_head.as_ref())?;
    run.effects().log().once_as_step("claim", "task", || publisher.save_under_claim())
}

/// Copies the store's fixed files, which `spec new` wrote and nobody committed, from the checkout to the spec's
/// worktree. A local merge then commits them, and leaves the checkout clean. That is done only if the checkout is on
/// the base branch, since they would otherwise be in the way of the user's `git pull` or `git switch`.
fn bring_shared_files(effects: &Effects, base_branch: &str, base: Option<&ObjectId>) -> Result<()> {
    let repo = effects.repo();
    if branches::current(repo, &repo.git_dir)?.as_deref() != Some(base_branch) {
        return Ok(());
    }
    let paths = Store::shared_files().map(|(path, _)| path);
    let committed = base.map(|base| listing::tree(repo, base, &paths)).transpose()?.unwrap_or_default();
    let ignored = listing::ignored(repo, &paths)?;
    let mut checkout = FlowDir::open(&repo.root)?;
    let mut worktree = FlowDir::open(&effects.worktrees().current()?.root)?;
    for (path, text) in Store::shared_files() {
        let is_new = !ignored.contains(&path) && committed.iter().all(|entry| entry.path != path);
        let is_as_written = checkout.bytes(&path)?.as_deref() == Some(text.as_bytes());
        if is_new && is_as_written && worktree.bytes(&path)?.is_none() {
            worktree.put(&path, Some(text.as_bytes()))?;
        }
    }
    Ok(())
}
