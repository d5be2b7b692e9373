//! Reads the facts about a spec, in steps of rising cost: the records, the forge, and the worktree.

use super::decide::{Build, Evidence, Facts, ForgeFacts, GateFacts, Tasks};
use super::gates;
use super::invocation::{Invocation, Project};
use super::launch::unfinished_hop;
use super::plan_request::asks_for_plan;
use crate::base::Result;
use crate::conductor::QA_CLAIM;
use crate::config::Role;
use crate::effects::{self, ChangeSet, RequiredEvidence, Span, pull_of, verified_receipts};
use crate::evidence::{Claim, Receipt, Subject};
use crate::forge::{Consent, PullRequest};
use crate::gate::{self, Gate, Ledger};
use crate::journal::runs::{self, Summary};
use crate::repo::{ObjectId, Repo, Snapshots, branches};
use crate::store::{BuildState, Spec, SpecId, Store, TaskStatus, markdown};

/// What the store and the state folder say. This starts no git process, and asks no forge.
pub fn records(repo: &Repo, spec: &Spec, unfinished: &[Summary]) -> Result<Facts> {
    let wants_plan = match spec.fields.no_plan {
        _ if !spec.tasks.is_empty() || !spec.is_under_way() => false,
        Some(no_plan) => !no_plan,
        None => asks_for_plan(&Store::new(repo).body(spec)?.1),
    };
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

/// The records and the forge. This writes nothing.
pub fn with_forge(invocation: &Invocation, spec: &Spec) -> Result<Facts> {
    let project = &invocation.project;
    let facts = records(&project.repo, spec, &runs::unfinished(&project.repo)?)?;
    let mut forge = of_pull(project, spec, project.forge.find(&spec.branch())?)?;
    if invocation.consent == Consent::Unattended {
        forge.pinned = changes(project, spec, &forge)?.as_ref().and_then(first_pinned);
    }
    Ok(Facts { forge: Some(forge), ..facts })
}

/// Everything that a hop is chosen and judged by. `named` is the pull request that `land` was given.
pub fn everything(invocation: &Invocation, id: &SpecId, named: Option<&PullRequest>) -> Result<Facts> {
    let project = &invocation.project;
    let Project { repo, forge, .. } = project;
    let unfinished = runs::unfinished(repo)?;
    if let Some(named) = named.filter(|named| *id == SpecId::of_pull(named.number)) {
        let build = BuildState::load(repo, id)?;
        let pull = match &build {
            Some(build) => pull_of(repo, &**forge, build)?,
            None => Some(named.clone()),
        };
        let forge = Some(ForgeFacts { pull, ..ForgeFacts::default() });
        return Ok(Facts { has_spec: false, forge, ..of_build(repo, id, build.as_ref(), &unfinished)? });
    }

    let spec = project.spec(id)?;
    let facts = records(repo, &spec, &unfinished)?;
    if invocation.mode().is_gated() {
        let forge = Some(ForgeFacts { pull: project.pull_of_build(id)?, ..ForgeFacts::default() });
        return Ok(Facts { forge, gates: of_gates(invocation, &spec, &facts.ledger)?, ..facts });
    }
    let build = spec.open_build().filter(|build| build.has_worktree());
    let pull = match (named, build) {
        // The branch may have a newer pull request, which is not the one that the person asked about.
        (Some(named), _) if !named.is_open() => Some(named.clone()),
        (_, Some(build)) => pull_of(repo, &**forge, build)?,
        (_, None) => forge.find(&spec.branch())?,
    };
    let is_merged = pull.as_ref().is_some_and(|pull| pull.merge_commit.is_some());
    let mut forge = of_pull(project, &spec, pull)?;
    let mut evidence = Evidence::default();
    if let Some(build) = build
        && spec.is_finished()
        && !is_merged
        && facts.unfinished.is_none()
    {
        let changes = changes(project, &spec, &forge)?;
        forge.pinned = changes.as_ref().and_then(first_pinned);
        let published = if forge.is_published { changes.as_ref() } else { None };
        evidence = of_worktree(project, &spec, build, &facts.ledger, published)?;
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
    let tip: Option<ObjectId> =
        if spec.is_finished() { branches::tip(&project.repo, &spec.branch())? } else { None };
    let has_all_commits =
        |pull: &PullRequest| spec.open_build().is_none() || tip.as_ref() == Some(&pull.head);
    let is_published = pull.as_ref().is_some_and(|pull| pull.is_open() && has_all_commits(pull));
    Ok(ForgeFacts { pull, is_published, has_finished_branch: tip.is_some(), pinned: None })
}

/// What merging the finished branch would change. `None` until it has an open pull request.
fn changes(project: &Project, spec: &Spec, forge: &ForgeFacts) -> Result<Option<ChangeSet>> {
    let has_open_pull = forge.pull.as_ref().is_some_and(PullRequest::is_open);
    let (Some(build), true) = (spec.open_build(), has_open_pull && forge.has_finished_branch) else {
        return Ok(None);
    };
    let Some(head) = branches::tip(&project.repo, &build.branch)? else { return Ok(None) };
    let base = effects::base_of(&project.repo, &*project.forge, build)?;
    let span = Span::of_merge(&project.repo, base.as_ref(), &head)?;
    project.classifier(spec).change_set(&span).map(Some)
}

fn first_pinned(changes: &ChangeSet) -> Option<crate::repo::RepoPath> {
    changes.pinned().first().copied().cloned()
}

/// `published` is what the pull request changes, if it has the branch's tip.
fn of_worktree(
    project: &Project,
    spec: &Spec,
    build: &BuildState,
    ledger: &Ledger,
    published: Option<&ChangeSet>,
) -> Result<Evidence> {
    let Project { repo, config, .. } = project;
    let snapshots = Snapshots::new(repo);
    let snapshot = build.open_worktree(&snapshots).observe()?.snapshot;
    let subject = Subject { tree: snapshot.id.clone(), spec: Some(project.store().hash(spec)?) };
    let mut evidence = Evidence {
        has_qa: config.sets_stage(&config.stage_for(Role::Qa)),
        has_passed_qa: Receipt::find(repo, &subject, &Claim::Holds(QA_CLAIM.into())).is_some(),
        ..Evidence::default()
    };
    let Some(head) = branches::tip(repo, &build.branch)? else { return Ok(evidence) };
    let basis = project.basis(spec, build, &head)?;
    let receipts = verified_receipts(repo, config, &subject, basis, ledger)?;
    evidence.is_verified = matches!(receipts, effects::Evidence::Complete(_))
        && snapshots.is_committed(Some(&head), &snapshot)?;
    if let Some(changes) = published {
        let unseen = RequiredEvidence::of(config, basis)?.unseen(repo, &subject);
        evidence.needs_a_yes = changes.unapproved(&unseen, build.allowed_places).is_some();
    }
    Ok(evidence)
}

fn of_gates(invocation: &Invocation, spec: &Spec, ledger: &Ledger) -> Result<GateFacts> {
    let project = &invocation.project;
    let needs_plan = ledger.mode == Some(gate::WorkKind::Feature) && spec.tasks.is_empty();
    let mut missing_plan = None;
    if needs_plan && markdown::is_blank(&project.store().body(spec)?.1) {
        missing_plan = Some(project.file_of(spec)?.display().to_string());
    }
    let approve = Gate::Approve.as_str();
    Ok(GateFacts {
        missing_plan,
        is_approved: ledger.approval(approve, gates::about(project, approve, spec, ledger)?).is_some(),
        has_planning_agent: invocation.has_agent(Role::Planner),
        has_working_agent: invocation.has_agent(Role::Implementer),
        changed_tools: ledger.skew(&gates::tools(&project.config)?),
        passed: Vec::new(),
    })
}
