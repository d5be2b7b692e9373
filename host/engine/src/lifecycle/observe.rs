//! Reads the facts about a spec, in steps of rising cost: the records, the forge, and the worktree.
//!
//! An unfinished run is resumed whatever else is true, so then only the records are read. That lets a driver answer
//! its steps while the forge is down.

use super::decide::{Build, EvidenceFacts, Facts, ForgeFacts, Tasks};
use super::gates;
use super::invocation::{Invocation, Project};
use super::launch::unfinished_hop;
use super::options::Mode;
use super::plan_request::asks_for_plan;
use crate::base::Result;
use crate::conductor::QA_CLAIM;
use crate::config::Role;
use crate::effects::{self, ChangeSet, RequiredEvidence, Span, pull_of, verified_receipts};
use crate::evidence::{Receipt, Statement, Subject};
use crate::forge::{Consent, PullRequest};
use crate::gate::{self, Gate, Ledger};
use crate::journal::runs::{self, Summary};
use crate::repo::{ObjectId, Repo, RepoPath, Snapshots, branches};
use crate::store::{BuildState, Spec, SpecId, Store, TaskStatus, markdown};

/// What the store and the state folder say. This starts no git process, and asks no forge.
pub fn records(repo: &Repo, spec: &Spec, unfinished: &[Summary]) -> Result<Facts> {
    let mut wants_plan = false;
    if spec.tasks.is_empty() && spec.is_under_way() {
        let text = Store::new(repo).body(spec)?.1;
        wants_plan = spec.fields.no_plan.map_or_else(|| asks_for_plan(&text), |no_plan| !no_plan);
    }
    let left = spec.tasks.iter().filter(|task| !task.is(TaskStatus::Done));
    Ok(Facts {
        is_open: spec.is_open(),
        tasks: Tasks {
            total: spec.tasks.len(),
            done: spec.done_count(),
            runnable: spec.runnable_tasks().first().map(|task| task.id.clone()),
            left: left.map(|task| format!("{} ({})", task.id, task.status)).collect(),
        },
        wants_plan,
        has_passed_plan_review: spec.fields.plan_review_status.as_deref() == Some("ship"),
        ..of_build(repo, &spec.id, spec.build.as_ref(), unfinished)?
    })
}

/// Adds what the forge says to the facts from the records. This writes nothing.
pub fn with_forge(invocation: &Invocation, spec: &Spec, facts: Facts) -> Result<Facts> {
    if facts.unfinished.is_some() {
        return Ok(facts);
    }
    let project = &invocation.project;
    let mut forge = of_pull(project, spec, project.forge.find(&spec.branch())?)?;
    if invocation.consent == Consent::Unattended {
        forge.pinned = changes(project, spec, &forge)?.as_ref().and_then(first_pinned);
    }
    Ok(Facts { forge: Some(forge), ..facts })
}

/// Everything that a hop is chosen and judged by. `named` is the pull request that `land` was given.
pub fn everything(
    invocation: &Invocation,
    mode: &Mode,
    id: &SpecId,
    named: Option<&PullRequest>,
) -> Result<Facts> {
    let (project, repo) = (&invocation.project, &invocation.project.repo);
    let unfinished = runs::unfinished(repo)?;
    if let Some(named) = named.filter(|named| *id == SpecId::of_pull(named.number)) {
        let facts = of_build(repo, id, BuildState::load(repo, id)?.as_ref(), &unfinished)?;
        let pull = project.pull_of_build(id)?.or(Some(named.clone()));
        return Ok(Facts {
            has_spec: false,
            forge: Some(ForgeFacts { pull, ..ForgeFacts::default() }),
            ..facts
        });
    }
    let spec = project.spec(id)?;
    let facts = records(repo, &spec, &unfinished)?;
    match mode {
        _ if facts.unfinished.is_some() => Ok(facts),
        Mode::Gated { up_to } => with_gates(invocation, &spec, *up_to, facts),
        _ => with_evidence(project, &spec, named, facts),
    }
}

fn with_evidence(project: &Project, spec: &Spec, named: Option<&PullRequest>, facts: Facts) -> Result<Facts> {
    let build = spec.open_build().filter(|build| build.has_worktree());
    let pull = match (named, build) {
        // The branch may have a newer pull request, which is not the one that the person asked about.
        (Some(named), _) if !named.is_open() => Some(named.clone()),
        (_, Some(build)) => pull_of(&project.repo, &*project.forge, build)?,
        (_, None) => project.forge.find(&spec.branch())?,
    };
    let is_merged = pull.as_ref().is_some_and(|pull| pull.merge_commit.is_some());
    let mut forge = of_pull(project, spec, pull)?;
    let mut evidence = EvidenceFacts::default();
    if let (Some(build), Some(head), false) = (build, &forge.finished_tip, is_merged) {
        let changes = changes(project, spec, &forge)?;
        let published = if forge.is_published { changes.as_ref() } else { None };
        evidence = of_worktree(project, spec, build, head, &facts.ledger, published)?;
        forge.pinned = changes.as_ref().and_then(first_pinned);
    }
    Ok(Facts { forge: Some(forge), evidence: Some(evidence), ..facts })
}

fn of_build(repo: &Repo, id: &SpecId, build: Option<&BuildState>, unfinished: &[Summary]) -> Result<Facts> {
    let mut facts = Facts::new(id.clone());
    facts.ledger = Ledger::load(repo, id)?;
    facts.unfinished = unfinished_hop(unfinished, id)?;
    match build {
        Some(BuildState { merged: Some(commit), .. }) => facts.build = Build::Merged(commit.clone()),
        Some(build) => {
            facts.build = Build::Open { has_worktree: build.has_worktree() };
            facts.worktree.clone_from(&build.worktree);
            facts.is_planned = build.is_planned;
        }
        None => {}
    }
    Ok(facts)
}

fn of_pull(project: &Project, spec: &Spec, pull: Option<PullRequest>) -> Result<ForgeFacts> {
    let tip = if spec.is_finished() { branches::tip(&project.repo, &spec.branch())? } else { None };
    let has_all_commits =
        |pull: &PullRequest| spec.open_build().is_none() || tip.as_ref() == Some(&pull.head);
    let is_published = pull.as_ref().is_some_and(|pull| pull.is_open() && has_all_commits(pull));
    Ok(ForgeFacts { pull, is_published, finished_tip: tip, pinned: None })
}

/// What merging the finished branch would change. `None` until it has an open pull request.
fn changes(project: &Project, spec: &Spec, forge: &ForgeFacts) -> Result<Option<ChangeSet>> {
    let has_open_pull = forge.pull.as_ref().is_some_and(PullRequest::is_open);
    let (Some(build), Some(head), true) = (spec.open_build(), &forge.finished_tip, has_open_pull) else {
        return Ok(None);
    };
    let base = effects::base_of(&project.repo, &*project.forge, build)?;
    let span = Span::of_merge(&project.repo, base.as_ref(), head)?;
    project.classifier(spec).change_set(&span).map(Some)
}

fn first_pinned(changes: &ChangeSet) -> Option<RepoPath> {
    changes.pinned().first().copied().cloned()
}

/// `published` is what the pull request changes, if it has the branch's tip.
fn of_worktree(
    project: &Project,
    spec: &Spec,
    build: &BuildState,
    head: &ObjectId,
    ledger: &Ledger,
    published: Option<&ChangeSet>,
) -> Result<EvidenceFacts> {
    let Project { repo, config, .. } = project;
    let snapshots = Snapshots::new(repo);
    let snapshot = build.open_worktree(&snapshots).observe()?.snapshot;
    let subject = Subject { tree: snapshot.id.clone(), spec: Some(project.store().hash(spec)?) };
    let mut evidence = EvidenceFacts {
        has_qa: config.sets_stage(&config.stage_for(Role::Qa)),
        has_passed_qa: Receipt::find(repo, &subject, &Statement::Holds(QA_CLAIM.into())).is_some(),
        ..EvidenceFacts::default()
    };
    let basis = project.basis(spec, build, head)?;
    let receipts = verified_receipts(repo, config, &subject, basis, ledger)?;
    evidence.is_verified = matches!(receipts, effects::Evidence::Complete(_))
        && snapshots.is_committed(Some(head), &snapshot)?;
    if let Some(changes) = published {
        let unseen = RequiredEvidence::of(config, basis)?.unseen(repo, &subject);
        evidence.needs_a_yes = changes.unapproved(&unseen, build.allowed_places).is_some();
    }
    Ok(evidence)
}

fn with_gates(invocation: &Invocation, spec: &Spec, up_to: Gate, mut facts: Facts) -> Result<Facts> {
    let project = &invocation.project;
    facts.forge = Some(ForgeFacts { pull: project.pull_of_build(&spec.id)?, ..ForgeFacts::default() });
    // After the merge, nothing is planned or verified again.
    if facts.merge().is_some() || facts.ledger.release.merge.is_some() {
        return Ok(facts);
    }
    let Facts { ledger, gates: found, .. } = &mut facts;
    let needs_plan = ledger.work_kind == Some(gate::WorkKind::Feature) && spec.tasks.is_empty();
    if needs_plan && markdown::is_blank(&project.store().body(spec)?.1) {
        found.missing_plan = Some(project.file_of(spec)?.display().to_string());
    }
    let approve = Gate::Approve.as_str();
    found.is_approved =
        ledger.approval(approve, gates::subject_digest(project, approve, spec, ledger)?).is_some();
    found.has_planning_agent = invocation.has_agent(Role::Planner);
    found.has_working_agent = invocation.has_agent(Role::Implementer);
    if up_to >= Gate::Release {
        found.changed_tools = ledger.skew(&gates::tools(&project.config)?);
    }
    Ok(facts)
}
