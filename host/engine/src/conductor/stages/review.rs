//! The host's part in a review. It chooses what the reviewer is to judge, and records what the reviewer could not see.

use crate::base::text::clip;
use crate::base::{Digest, Result};
use crate::conductor::StepReport;
use crate::conductor::run::Run;
use crate::conductor::workspace::Workspace;
use crate::config::{Backend, Role};
use crate::effects::{Effects, OpenReview, ReviewScope, Span, as_commit};
use crate::evidence::{Receipt, ReviewRecord, Statement};
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Finding, Severity, Status};
use crate::store::{Reviewed, TaskId};

/// Sets up the review by the stage `reviewer`, and has the workspace measure changes from where its diff starts.
pub(super) fn open(run: &mut Run, reviewer: &Name) -> Result<OpenReview> {
    let scope = journaled_scope(run.workspace())?;
    if run.workspace().is_on_snapshots() {
        run.workspace_mut().measure_from(scope.since.clone())?;
    }
    let tree = run.tree().stored(run.tree().id()?.clone(), run.tree().head()?.cloned())?;
    let changes = run.effects().change_set_of(&scope.span)?;
    Ok(OpenReview::new(scope, changes, tree, run.stage(reviewer).stage.access.clone()))
}

/// Adds what the reviewer could not see to its `report` and, in a spec's run, files or withdraws its receipt.
pub(super) fn close(
    workspace: &Workspace,
    review: &OpenReview,
    task: Option<TaskId>,
    report: &mut StepReport,
) -> Result<()> {
    let effects = workspace.effects();
    let unseen = if report.status == Status::Pass { review.unseen()? } else { Vec::new() };
    for path in &unseen {
        let message = "the reviewer could neither be shown nor read this change, so a person has to";
        let finding = Finding::new(Severity::Warning, "unseen", message);
        report.stage_output.findings.push(Finding { path: Some(path.clone()), ..finding });
        report.stage_output.finding_count += 1;
    }
    // A spec's run asks about unseen paths before it publishes. No other run has such a later chance.
    if !effects.builds_a_spec() && !unseen.is_empty() {
        let paths = unseen.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
        report.status = Status::NeedsHuman;
        report.reason =
            format!("it could neither be shown nor read {}; read that yourself", clip(&paths, 1000));
    }
    let Some(claim) = review.scope.terms.map(Statement::Reviewed) else { return Ok(()) };
    let subject = effects.subject(workspace.tree())?;
    if report.status != Status::Pass {
        return Receipt::withdraw(effects.repo(), &subject, &claim);
    }
    let backend = report.backends.last().copied();
    let mut receipt = Receipt::new(subject, claim);
    receipt.review = Some(ReviewRecord {
        is_self_reviewed: backend.is_some_and(|backend| is_the_author(effects, &report.stage, backend)),
        backend: backend.map(|backend| backend.name().to_owned()),
        task: task.map(String::from),
        carried_from: None,
        unseen,
    });
    receipt.file(effects.repo())?;
    report.receipt = Some(receipt);
    Ok(())
}

/// Whether the agent that answered `reviewer` through `backend` is the one that writes the code.
fn is_the_author(effects: &Effects, reviewer: &Name, backend: Backend) -> bool {
    let config = effects.config();
    let identity = |stage: &Name, backend| config.agents.for_stage(stage).for_backend(backend).identity();
    let implementer = config.stage_for(Role::Implementer);
    let authors_backend = effects.agents().backend_for(config, &implementer);
    authors_backend.is_ok_and(|authors| identity(&implementer, authors) == identity(reviewer, backend))
}

fn journaled_scope(workspace: &Workspace) -> Result<ReviewScope> {
    const KIND: &str = "review";
    let log = workspace.effects().log();
    log.begin_step();
    let key = log.next_key();
    let request = Digest::of(KIND);
    if let Some(scope) = log.recorded(key, |recorded, _| recorded == request)? {
        return Ok(scope);
    }
    let scope = scope(workspace)?;
    if workspace.tree().head()? != Some(&scope.span.to) {
        log.keep_from_gc(&scope.span.to, None)?;
    }
    log.record(key, KIND, request, &scope)?;
    Ok(scope)
}

fn scope(workspace: &Workspace) -> Result<ReviewScope> {
    let effects = workspace.effects();
    let tree = workspace.tree();
    if !effects.builds_a_spec() {
        let since = tree.scope.base.clone();
        return Ok(ReviewScope {
            span: workspace.span_since_base()?,
            since,
            unseen_before: Vec::new(),
            terms: None,
        });
    }
    let build = effects.build()?;
    let state = build.state()?;
    let terms = build.required_evidence(tree)?.review_terms.ok();
    let head = as_commit(tree)?;
    let checkpoint = Some(state.checkpoint);
    // In a pull request with no spec, only the run's own fixes are reviewed. The person who named it vouches for the rest.
    if !state.has_spec {
        let span = Span { from: checkpoint.clone(), to: head };
        return Ok(ReviewScope { span, since: checkpoint, unseen_before: Vec::new(), terms });
    }
    let span = Span::of_merge(effects.repo(), build.base()?.as_ref(), &head)?;
    // A receipt vouches for the whole branch, so the diff may skip only what was reviewed by the same reviewer,
    // against the same spec and base.
    let spec = effects.subject(tree)?.spec;
    let still_holds = |earlier: &Reviewed| {
        Some(earlier.terms) == terms && earlier.spec == spec && tree.scope.base == checkpoint
    };
    if let Some(earlier) = state.reviewed.filter(still_holds) {
        return Ok(ReviewScope { span, since: checkpoint, unseen_before: earlier.unseen, terms });
    }
    let since = match build.fork_point(tree)? {
        Some(fork) => fork,
        None => tree.snapshots.of_stored(Vec::new(), Vec::new())?.id,
    };
    Ok(ReviewScope { span, since: Some(since), unseen_before: Vec::new(), terms })
}
