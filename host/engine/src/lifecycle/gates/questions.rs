//! What a gate's question says, and what it is about. An answer counts only while that is unchanged.

use crate::base::text::{clip, count};
use crate::base::{Digest, Error, Result};
use crate::evidence::Subject;
use crate::gate::{self, Gate, Ledger};
use crate::lifecycle::branch::has_undelivered_code;
use crate::lifecycle::decide::Facts;
use crate::lifecycle::invocation::Project;
use crate::lifecycle::prepare::WHOLE_SPEC;
use crate::lifecycle::stop::{GateQuestion, Stop, StopKind};
use crate::repo::{Snapshots, listing};
use crate::store::{Spec, SpecId, markdown};

/// Writes the question of `Approve?` or `Finish?` in the ledger.
pub fn ask(project: &Project, gate: Gate, facts: &Facts) -> Result<()> {
    let (spec, ledger) = (project.spec(&facts.spec)?, &facts.ledger);
    let text = if gate == Gate::Approve {
        approve_text(project, &spec, ledger)?
    } else {
        finish_text(project, facts)?
    };
    let about = subject_digest(project, gate.as_str(), &spec, ledger)?;
    Ledger::update(&project.repo, &spec.id, |ledger| drop(ledger.ask(&spec.id, gate.as_str(), about, text)))
}

/// The question that the ledger holds.
pub fn open_question(project: &Project, id: &SpecId) -> Result<GateQuestion> {
    let ledger = Ledger::load(&project.repo, id)?;
    let asked = ledger.question.clone().ok_or_else(|| Error::failed(format!("nothing is asked for {id}")))?;
    Ok(GateQuestion {
        needs_signature: ledger.signers(&project.config.gates).is_some(),
        answer: gate::answer_command(&asked.gate, id.as_str(), ledger.is_gated()),
        asked,
    })
}

/// `asker` is the hop or gate that put the question.
pub fn stop_for(asker: &str, question: GateQuestion) -> Stop {
    let reason = format!("{asker}: {} waits for an answer", gate::title(&question.asked.gate));
    let stop = Stop::new(StopKind::GateAsked, reason).next(question.answer.clone());
    Stop { question: Some(question), ..stop }
}

/// A digest of what a question at `gate` would be about now: the plan for `Approve?`, and the worktree for any other gate.
pub fn subject_digest(project: &Project, gate: &str, spec: &Spec, ledger: &Ledger) -> Result<Digest> {
    if ledger.is_gated() && Gate::named(gate) == Some(Gate::Approve) {
        let plan = planned_tasks(project, spec)?;
        return Ok(Digest::of_json(&(&spec.id, project.store().hash(spec)?, plan, ledger.work_kind)));
    }
    Ok(match subject(project, spec)? {
        Some(subject) => ledger.about(gate, &subject, &project.config.gates),
        None => Digest::of(""),
    })
}

/// The worktree and the spec as they are now. `None` before there is a worktree.
pub(super) fn subject(project: &Project, spec: &Spec) -> Result<Option<Subject>> {
    let Some(build) = spec.open_build().filter(|build| build.has_worktree()) else { return Ok(None) };
    let tree = build.open_worktree(&Snapshots::new(&project.repo)).observe()?.snapshot.id;
    Ok(Some(Subject { tree, spec: Some(project.store().hash(spec)?) }))
}

/// A sentence for the person about tools that changed on the way, or nothing.
pub(super) fn note_on_tools(ledger: &Ledger) -> String {
    ledger.release.skew.as_ref().map(|skew| format!(" Note that {skew}.")).unwrap_or_default()
}

/// The title and text of each task as it was planned, without what doing it adds.
fn planned_tasks(project: &Project, spec: &Spec) -> Result<Vec<(String, String)>> {
    let mut plan = Vec::new();
    for task in &spec.tasks {
        let body = project.store().task_body(spec, &task.id)?;
        let description = markdown::section(&body, "Description").unwrap_or_default();
        let acceptance = markdown::section(&body, "Acceptance").unwrap_or_default().replace("[x]", "[ ]");
        if description != WHOLE_SPEC {
            plan.push((task.title.clone(), format!("{description}\n{acceptance}\n{:?}", task.depends_on)));
        }
    }
    Ok(plan)
}

fn approve_text(project: &Project, spec: &Spec, ledger: &Ledger) -> Result<String> {
    let kind = match ledger.work_kind {
        Some(gate::WorkKind::Patch) => "a patch, which needs no plan",
        Some(gate::WorkKind::Docs) => "a change to docs alone",
        _ => "a feature",
    };
    let (title, file) = (clip(&spec.fields.title, 200), project.file_of(spec)?);
    let mut text = format!("{}, \"{title}\", as {kind}. It is written in {}", spec.id, file.display());
    let tasks: Vec<String> = planned_tasks(project, spec)?.into_iter().map(|(title, _)| title).collect();
    if !tasks.is_empty() {
        text += &format!(", with {}: {}", count(tasks.len(), "task"), clip(&tasks.join("; "), 1000));
    }
    Ok(text + ".")
}

/// Refuses to ask while finishing would remove work that was not merged.
fn finish_text(project: &Project, facts: &Facts) -> Result<String> {
    let (id, build) = (&facts.spec, project.build(&facts.spec)?);
    if let Some(pull) = facts.pull()
        && has_undelivered_code(&project.repo, &build, &pull.head)?
    {
        return Err(Error::failed(format!(
            "{} holds work that the merge doesn't have",
            build.worktree.display()
        ))
        .hint("move it to another branch, or undo it"));
    }
    let mut text = format!(
        "{id} is released. This stops its dev server, and removes its worktree and its local branch."
    );
    if let Some(git_dir) = build.git_dir.as_ref().filter(|git_dir| git_dir.exists())
        && build.has_worktree()
    {
        let ignored = listing::ignored_in(&build.worktree, git_dir)?.join(", ");
        if !ignored.is_empty() {
            let ignored = clip(&ignored, 500);
            text += &format!(" What git ignores there is set aside, unless tools make it again: {ignored}.");
        }
    }
    Ok(text + &note_on_tools(&facts.ledger))
}
