//! Writes down what a hop came to, for the hops and the invocations after it.

use serde_json::json;

use super::hop::Hop;
use super::invocation::{Invocation, Project};
use super::stop::{Stop, StopKind};
use crate::base::Result;
use crate::conductor::{Editor, RunReport, StepReport};
use crate::config::Role;
use crate::gate::{Gate, LastCheck, Ledger};
use crate::sandbox::Status;
use crate::store::{Blocker, BuildState, SpecId};

/// After this many hops in a row that moved nothing, a spec is no longer ready.
pub const MAX_STRIKES: u8 = 2;

/// The step in which a stage asked the person something.
pub fn asking_step(run: &RunReport) -> Option<&StepReport> {
    run.steps.iter().find(|step| step.status == Status::NeedsHuman && step.is_stage())
}

pub fn has_implementer_edited(project: &Project, run: &RunReport) -> bool {
    let implementer = project.config.stage_for(Role::Implementer);
    run.steps.iter().any(|step| step.stage == implementer && step.is_applied)
}

pub fn update_build(project: &Project, id: &SpecId, hop: Hop, run: &RunReport) -> Result<()> {
    let question = match (asking_step(run), project.store().spec(id)) {
        (Some(step), Ok(Some(spec))) => {
            Some(Blocker { text: step.reason.clone(), spec_hash: project.store().hash(&spec)? })
        }
        _ => None,
    };
    BuildState::update(&project.repo, id, |build| {
        build.question = question;
        if hop == Hop::Land && has_implementer_edited(project, run) {
            build.fixes += 1;
        }
        // Keep the last failure or rejection until an agent's hop passes or replaces it.
        if hop.edits_by() == Editor::Agent {
            match run.status {
                Status::Pass | Status::Skipped => build.last_failure.clear(),
                Status::Fail => build.last_failure = run.failures(),
                Status::Error | Status::NeedsHuman => {}
            }
        }
    })
}

pub fn update_ledger(project: &Project, id: &SpecId, hop: Hop, run: &RunReport) -> Result<()> {
    let config = &project.config;
    let result = |role: Role, key: &str| {
        let stage = config.stage_for(role);
        let step = run.current().find(|step| step.stage == stage)?;
        Some(step.results.0.get(key)?.as_str()?.to_owned())
    };
    let has_published = hop == Hop::Publish && run.status.is_ok();
    let pull = if has_published { project.pull_of_build(id)? } else { None };
    Ledger::update(&project.repo, id, |ledger| {
        for step in run.steps.iter().filter(|step| !step.is_stage()) {
            if let Some(tree) = &step.tree
                && config.checks().any(|check| *check == step.step)
            {
                let check = LastCheck { tree: tree.clone(), has_passed: Some(step.status.is_ok()) };
                ledger.checks.insert(step.step.clone(), check);
            }
        }
        if run.status.is_ok() && hop.edits_by() == Editor::Agent {
            ledger.needs_rework = false;
        }
        if hop == Hop::GateRelease {
            ledger.release.tag = result(Role::Versioner, "tag");
            ledger.release.notes = result(Role::Versioner, "notes").unwrap_or_default();
        }
        if has_published {
            let release = &mut ledger.release;
            release.url = result(Role::Tagger, "url");
            let needs_tag = release.tag.is_some() && ledger.approvals.contains_key(Gate::Release.as_str());
            if release.url.is_some() || !needs_tag {
                release.merge = pull.and_then(|pull| pull.merge_commit);
            }
            if release.merge.is_some() && release.url.is_none() {
                release.tag = None;
            }
        }
    })
}

/// Counts a hop that moved nothing. `why` is what it ended with.
pub fn strike(invocation: &Invocation, id: &SpecId, why: &str) -> Result<Stop> {
    let project = &invocation.project;
    let spec = project.spec(id)?;
    let strikes = spec.build.as_ref().map_or(0, |build| build.strikes).saturating_add(1).min(MAX_STRIKES);
    BuildState::update(&project.repo, id, |build| build.strikes = strikes)?;
    let blocked = |count: String, reset: &str| {
        Stop::new(StopKind::Blocked, format!("no advancement ({count}); `{reset}` resets it; {why}"))
    };
    let count = format!("strike {strikes}/{MAX_STRIKES}");
    if strikes < MAX_STRIKES {
        let again = invocation.options().flow_command(id, invocation.consent);
        return Ok(blocked(count, &format!("stagekeep strikes clear {id}")).next(again));
    }
    project.store().set(&spec, json!({"ready": false}))?;
    let ready = format!("stagekeep spec ready {id}");
    Ok(blocked(format!("{count}, spec unreadied"), &ready).next(ready))
}
