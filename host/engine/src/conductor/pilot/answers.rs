//! Taking the person's answer to a gate: a yes, or a rejection.

use super::Pilot;
use crate::base::text::clip;
use crate::base::{Digest, Error, Result};
use crate::evidence::{Receipt, Subject};
use crate::gate::{self, Gate, Ledger, signature};
use crate::repo::Snapshots;
use crate::store::{BuildState, Spec, SpecId, markdown};

/// How a yes came.
#[derive(Debug, Clone)]
pub enum Yes {
    Terminal,
    Confirmed,
    Signed(String),
    Yolo,
}

impl Pilot {
    /// The worktree as it is now. `None` before there is one.
    pub(super) fn subject(&self, spec: &Spec) -> Result<Option<Subject>> {
        let Some(build) = spec.open_build().filter(|build| build.has_worktree()) else { return Ok(None) };
        let tree = build.open_worktree(&Snapshots::new(&self.repo)).observe()?.snapshot.id;
        Ok(Some(Subject { tree, spec: Some(self.store.hash(spec)?) }))
    }

    /// What a question at `gate` would be about now.
    pub(super) fn about(&self, gate: &str, spec: &Spec, ledger: &Ledger) -> Result<Digest> {
        match Gate::named(gate).filter(|_| ledger.is_gated()) {
            Some(Gate::Approve) => {
                Ok(Digest::of_json(&(&spec.id, self.store.hash(spec)?, self.plan_of(spec)?, ledger.mode)))
            }
            _ => Ok(self
                .subject(spec)?
                .map_or(Digest::of(""), |subject| ledger.about(gate, &subject, &self.config.gates))),
        }
    }

    /// Each task as it was planned, without what doing it adds.
    pub(super) fn plan_of(&self, spec: &Spec) -> Result<Vec<(String, String)>> {
        let mut plan = Vec::new();
        for task in &spec.tasks {
            let body = self.store.task_body(spec, &task.id)?;
            let [description, acceptance] = ["Description", "Acceptance"]
                .map(|heading| markdown::section(&body, heading).unwrap_or_default());
            let text = format!("{description}\n{}\n{:?}", acceptance.replace("[x]", "[ ]"), task.depends_on);
            plan.extend((description != super::WHOLE_SPEC).then(|| (task.title.clone(), text)));
        }
        Ok(plan)
    }

    /// For a gate of the project's own.
    pub fn confirm(&self, spec: &SpecId, gate: &str, yes: Yes) -> Result<()> {
        let _lease = self.hold(spec)?;
        self.take_yes(spec, gate, yes)
    }

    pub(super) fn take_yes(&self, id: &SpecId, gate: &str, yes: Yes) -> Result<()> {
        let (spec, ledger, title) = (self.spec_now(id)?, Ledger::load(&self.repo, id)?, gate::title(gate));
        let about = self.about(gate, &spec, &ledger)?;
        // After a crash, the same command is simply run again.
        if ledger.approval(gate, about).is_some() {
            return Ok(());
        }
        let refuse = |why: String| Error::failed(why).next(ask_again(id, &ledger));
        let asked = ledger.question.clone().filter(|asked| asked.gate == gate).ok_or_else(|| {
            refuse(match &ledger.rejection {
                Some((rejected, reason)) if rejected == gate => {
                    format!("{title} was rejected for {id}, and has not been asked since: {reason}")
                }
                _ => format!("{title} has not been asked for {id}, so there is nothing to confirm"),
            })
        })?;
        if asked.about != about {
            let what = if gate == Gate::Approve.as_str() { "plan" } else { "tree or the spec" };
            return Err(refuse(format!("the {what} has changed since {title} was asked for {id}")));
        }
        let (who, how, signed) = match (ledger.signers(&self.config.gates), yes) {
            (Some(keys), Yes::Signed(signed)) => {
                let signer = signature::signer(&asked.token, &signed, &keys)?;
                (
                    signer
                        .ok_or_else(|| refuse(format!("that is no operator's signature of this {title}")))?,
                    "signed",
                    Some(signed),
                )
            }
            (Some(_), _) => {
                return Err(refuse(format!(
                    "an operator has to sign the answer: `stagekeep sign {}`",
                    asked.token
                )));
            }
            (None, Yes::Signed(_)) => {
                return Err(refuse(
                    "there are no `operators` under [gates] to check a signature against".into(),
                ));
            }
            (None, Yes::Terminal) => (self.user()?, "terminal", None),
            (None, Yes::Confirmed) => (self.user()?, "confirmed", None),
            (None, Yes::Yolo) => (self.user()?, "yolo", None),
        };
        Ledger::update(&self.repo, id, |ledger| ledger.open(asked, who, how, signed))
    }

    /// Shuts the gate that was asked or, with none, the last one that was opened. Gives the command that goes on.
    pub fn reject(&self, id: &SpecId, reason: &str) -> Result<(String, String)> {
        let _lease = self.hold(id)?;
        let (spec, ledger) = (self.spec_now(id)?, Ledger::load(&self.repo, id)?);
        let last_opened =
            Gate::ALL.into_iter().map(Gate::as_str).rfind(|gate| ledger.approvals.contains_key(*gate));
        let gate =
            ledger.question.as_ref().map(|asked| asked.gate.as_str()).or(last_opened).map(String::from);
        let gate = gate.ok_or_else(|| {
            Error::input(format!("nothing has been asked for {id}, so there is nothing to reject"))
        })?;
        let is_merged = spec.open_build().is_some()
            && self.forge.find(&spec.branch())?.is_some_and(|pull| pull.merge_commit.is_some());
        if is_merged && gate != Gate::Finish.as_str() {
            return Err(
                Error::input(format!("{id} is merged already")).next(format!("stagekeep release {id}"))
            );
        }
        if let Some(run) = self.unfinished_run(id)? {
            crate::conductor::cancel(&self.repo, &run, super::editor_of(&self.repo, &run))?
                .iter()
                .for_each(|name| self.note(&format!("unfinished work is kept at {name}")));
        }
        let reason = clip(reason.trim(), 4000);
        if !is_merged {
            self.subject(&spec)?.iter().try_for_each(|subject| Receipt::withdraw_all(&self.repo, subject))?;
            BuildState::update(&self.repo, id, |build| {
                build.last_failure = format!("The person rejected it: {reason}")
            })?;
        }
        Ledger::update(&self.repo, id, |ledger| {
            ledger.shut_from(&gate);
            ledger.checks.retain(|_, _| is_merged);
            (ledger.question, ledger.rejection, ledger.needs_rework) =
                (None, Some((gate.clone(), reason)), !is_merged);
            (gate::title(&gate), ask_again(id, ledger))
        })
    }

    fn user(&self) -> Result<String> {
        let name = self.repo.git("config").args(["--get", "user.name"]).optional_line()?;
        Ok(name.or(std::env::var("USER").ok()).unwrap_or("someone".into()))
    }
}

pub fn ask_again(id: &SpecId, ledger: &Ledger) -> String {
    if ledger.is_gated() {
        format!("stagekeep {} {id}", ledger.next_gate().as_str())
    } else {
        format!("stagekeep flow --auto {id}")
    }
}
