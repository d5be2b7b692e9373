//! `gate` steps, and the proofs that the gated route makes before it asks.

use super::{Run, StepReport};
use crate::base::text::{clip, count};
use crate::base::{Digest, Result};
use crate::config::{Proof, Step, Template};
use crate::gate::{self, Gate, Ledger};
use crate::journal::{GateAsked, Question};
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Outcome, Status};

impl Run {
    pub(super) fn gate_step(&mut self, step: &Step, name: &Name, ask: &Template) -> Result<Outcome> {
        let text = ask.fill(&self.variables).map_err(|error| step.blame(error))?;
        self.ask_at_gate(&step.name, name, &text)
    }

    pub(super) fn ask_at_gate(&mut self, step: &Name, name: &Name, text: &str) -> Result<Outcome> {
        let text = clip(text, 2000);
        if self.spec.is_none() {
            self.make_durable()?;
        }
        self.once_for_one(&("gate", name, &text), |run| {
            let (status, reason) = if run.spec.is_some() {
                run.look_up(name.as_str(), text.clone())?
            } else {
                run.park_at(name, &text)?
            };
            let mut report = StepReport::of_host(step.clone(), status, reason);
            report.results.set("gate", name.as_str());
            Ok(report)
        })
    }

    /// A spec's run ends at a shut gate, so that its worktree is the person's until they answer.
    fn look_up(&self, gate: &str, mut text: String) -> Result<(Status, String)> {
        let effects = self.effects();
        let (repo, spec, settings) = (effects.repo(), &effects.spec_context()?.spec, &self.config.gates);
        let (subject, basis) = (effects.subject(&self.tree)?, effects.basis(&self.tree)?);
        let ledger = Ledger::update(repo, spec, |ledger| {
            ledger.rest_on(basis);
            ledger.clone()
        })?;
        let about = ledger.about(gate, &subject, settings);
        // The tag follows from the other tags and the config as well as from the tree, and only the words hold it.
        let is_as_asked = |approval: &&gate::Approval| {
            gate != Gate::Release.as_str() || approval.text.starts_with(text.trim())
        };
        if let Some(approval) = ledger.approval(gate, about).filter(is_as_asked) {
            return Ok((Status::Pass, format!("{} said yes ({})", approval.who, approval.how)));
        }
        text += &format!(" The tree is {}.", subject.tree.short());
        match Gate::named(gate) {
            Some(Gate::Verify) if !settings.checklist.is_empty() => {
                text += &format!(" Your yes also confirms: {}.", settings.checklist.join("; "));
            }
            Some(Gate::Release) => {
                let pinned: Vec<_> = effects
                    .change_set(&self.tree)?
                    .pinned()
                    .into_iter()
                    .take(10)
                    .map(RepoPath::to_string)
                    .collect();
                text.extend(
                    (!pinned.is_empty())
                        .then(|| format!(" It changes what the checks do: {}.", pinned.join(", "))),
                );
            }
            _ => {}
        }
        Ledger::update(repo, spec, |ledger| ledger.ask(spec, gate, about, text.trim().into()))?;
        Ok((Status::NeedsHuman, "it waits for an answer".into()))
    }

    /// Any other run has its own snapshot, which can't change while it is parked.
    fn park_at(&self, name: &Name, text: &str) -> Result<(Status, String)> {
        let mut effects = self.effects();
        let (header, key) = (&effects.journal.header, effects.next_key());
        let token = gate::token(name.as_str(), header.id.as_str(), Digest::of_json(&(header.seed, key)));
        let asked = GateAsked {
            title: gate::title(name.as_str()),
            token,
            needs_signature: !self.config.gates.operators.is_empty(),
        };
        let question = Question {
            stage: None,
            text: text.into(),
            options: vec!["yes".into(), "no".into()],
            gate: Some(asked),
        };
        let answer = effects.ask_person(&question)?;
        Ok((
            if answer.starts_with("yes") { Status::Pass } else { Status::Fail },
            format!("the answer was {answer}"),
        ))
    }

    pub(super) fn prove_for_gate(&mut self, step: &Step, proof: &Proof) -> Result<Outcome> {
        if self.spec.is_none() && !matches!(proof, Proof::Guards) {
            return Err(step.error("this proof is for the routes that run on a spec's branch"));
        }
        self.once_for_one(&proof.to_string(), |run| {
            let report = |status, reason: &str| StepReport::of_host(step.name.clone(), status, reason);
            let worktree = || run.effects().build().map(|build| build.worktree.display().to_string());
            let is_committed = || run.effects().is_committed(&run.tree);
            Ok(match proof {
                Proof::Committed if is_committed()? => report(Status::Pass, ""),
                Proof::Committed => report(
                    Status::Fail,
                    &format!("there are changes that are not committed in {}", worktree()?),
                ),
                Proof::HasCommits => {
                    let changed = run.effects().change_set(&run.tree)?.iter().len();
                    match changed {
                        0 => report(
                            Status::Fail,
                            &format!("the branch has no commits yet that its base lacks; commit the change in {}, or `abort` if you merged it by hand", worktree()?),
                        ),
                        _ => report(Status::Pass, &count(changed, "file")),
                    }
                }
                Proof::SetUp => {
                    let effects = run.effects();
                    match effects.set_up(&effects.worktree_holding(&run.tree)?, &run.tree, &step.name)? {
                        None => report(Status::Skipped, ""),
                        Some(ran) => {
                            let mut report = report(
                                if ran.passed() { Status::Pass } else { Status::Fail },
                                &ran.how_it_ended(),
                            );
                            (report.said.output, report.said.hints) =
                                (ran.output.lines().map(String::from).collect(), ran.hints);
                            report
                        }
                    }
                }
                Proof::Healthy => run.deploy(&step.name)?,
                _ => {
                    run.judge_guards()?.map_or(report(Status::Skipped, ""), |why| report(Status::Fail, &why))
                }
            })
        })
    }

    fn judge_guards(&self) -> Result<Option<String>> {
        if !self.effects().has_rules()? {
            return Ok(None);
        }
        let changes = self.change_set()?;
        self.effects().broken_rule(&changes)
    }

    fn deploy(&self, step: &Name) -> Result<StepReport> {
        let deployed = self.effects().deploy(&self.tree, step)?;
        let mut report = match &deployed {
            Ok(None) => StepReport::of_host(step.clone(), Status::Skipped, ""),
            Ok(Some(url)) => StepReport::of_host(step.clone(), Status::Pass, url),
            Err((why, _)) => StepReport::of_host(step.clone(), Status::Fail, why),
        };
        if let Err((_, output)) = &deployed {
            report.said.output = output.lines().map(String::from).collect();
        }
        report.results.set("url", deployed.ok().flatten());
        Ok(report)
    }
}
