//! Taking the person's answer to a gate: a yes, or a rejection.

use super::questions::{subject, subject_digest};
use super::tools::Skew;
use crate::base::text::clip;
use crate::base::{Error, Result};
use crate::evidence::Receipt;
use crate::gate::{self, ApprovedBy, Gate, Ledger, Rejection, signature};
use crate::journal::Question;
use crate::lifecycle::branch::cancel_runs;
use crate::lifecycle::invocation::{Invocation, Project};
use crate::lifecycle::options::Mode;
use crate::lifecycle::outlook::command_for_spec;
use crate::lifecycle::stop::GateQuestion;
use crate::store::{BuildState, SpecId};

/// How a yes came.
#[derive(Debug, Clone)]
pub enum Yes {
    Terminal,
    Confirmed,
    Signed(String),
    Yolo,
}

/// The flags of a gate's command. None of them is stored, unless it answers a question.
#[derive(Debug, Clone, Default)]
pub struct GateFlags {
    pub yes: Option<Yes>,
    pub yolo: bool,
    pub no_version: Option<bool>,
    /// What to do if a tool changed on the way.
    pub skew: Option<Skew>,
}

/// Records what the flags say about the question that stands, before anything runs.
pub fn apply_flags(invocation: &Invocation, id: &SpecId, flags: &GateFlags) -> Result<()> {
    let project = &invocation.project;
    let (Mode::Gated { up_to }, true) = (invocation.mode(), Ledger::load(&project.repo, id)?.is_gated())
    else {
        return Ok(());
    };
    if let Some(has_no_version) = flags.no_version {
        Ledger::update(&project.repo, id, |ledger| ledger.has_no_version = has_no_version)?;
    }
    match flags.yes.clone() {
        Some(yes) => take_yes(project, id, up_to.as_str(), yes),
        None => Ok(()),
    }
}

/// Takes a yes from `--yolo` or from the terminal, in a gate's own command. Gives whether there was one.
pub fn answer_inline(
    invocation: &Invocation,
    id: &SpecId,
    question: &GateQuestion,
    yolo: bool,
) -> Result<bool> {
    let Mode::Gated { up_to: named } = invocation.mode() else { return Ok(false) };
    let (project, asked) = (&invocation.project, &question.asked);
    let yes = match &invocation.runner.ui().ask {
        // `--yolo` covers the gate that was named and the later ones, never an earlier one.
        _ if yolo && Gate::named(&asked.gate).is_none_or(|asked| asked >= *named) => Yes::Yolo,
        Some(ask) if !question.needs_signature => {
            let text = format!("{} — {}", gate::title(&asked.gate), asked.text);
            if ask(&Question::yes_or_no(text))? != "yes" {
                Ledger::update(&project.repo, id, |ledger| ledger.question = None)?;
                return Err(Error::failed("you said no, so the gate stays shut"));
            }
            Yes::Terminal
        }
        _ => return Ok(false),
    };
    take_yes(project, id, &asked.gate, yes)?;
    Ok(true)
}

/// `confirm`: a yes to a gate of the project's own.
pub fn confirm(invocation: &Invocation, id: &SpecId, gate: &str, yes: Yes) -> Result<()> {
    let _lease = invocation.project.lease(id)?;
    take_yes(&invocation.project, id, gate, yes)
}

fn take_yes(project: &Project, id: &SpecId, gate: &str, yes: Yes) -> Result<()> {
    let (spec, ledger) = (project.spec(id)?, Ledger::load(&project.repo, id)?);
    let about = subject_digest(project, gate, &spec, &ledger)?;
    // It has its yes already. Succeeding makes it harmless to run the command again after a crash.
    if ledger.approval(gate, about).is_some() {
        return Ok(());
    }
    let title = gate::title(gate);
    let refuse = |why: String| Err(Error::failed(why).next(command_for_spec(id, &ledger)));
    let Some(asked) = ledger.question.clone().filter(|asked| asked.gate == gate) else {
        return refuse(match ledger.rejection_at(gate) {
            Some(Rejection { reason, .. }) => {
                format!("{title} was rejected for {id}, and has not been asked since: {reason}")
            }
            None => format!("{title} has not been asked for {id}, so there is nothing to confirm"),
        });
    };
    if asked.about != about {
        let what = if gate == Gate::Approve.as_str() { "plan" } else { "tree or the spec" };
        return refuse(format!("the {what} has changed since {title} was asked for {id}"));
    }
    let (who, how, signed) = match (ledger.signers(&project.config.gates), yes) {
        (Some(keys), Yes::Signed(signed)) => match signature::signer(&asked.token, &signed, &keys)? {
            Some(signer) => (signer, ApprovedBy::Signed, Some(signed)),
            None => return refuse(format!("that is no operator's signature of this {title}")),
        },
        (Some(_), _) => {
            return refuse(format!("an operator has to sign the answer: `stagekeep sign {}`", asked.token));
        }
        (None, Yes::Signed(_)) => {
            return refuse("there are no `operators` under [gates] to check a signature against".into());
        }
        (None, Yes::Terminal) => (user_name(project)?, ApprovedBy::Terminal, None),
        (None, Yes::Confirmed) => (user_name(project)?, ApprovedBy::Confirmed, None),
        (None, Yes::Yolo) => (user_name(project)?, ApprovedBy::Yolo, None),
    };
    Ledger::update(&project.repo, id, |ledger| ledger.open(asked, who, how, signed))
}

/// `reject`: shuts the gate that was asked or, with none, the last one that was opened. Gives that gate's name.
pub fn reject(invocation: &Invocation, id: &SpecId, reason: &str) -> Result<String> {
    let project = &invocation.project;
    let (repo, _lease) = (&project.repo, project.lease(id)?);
    let (spec, ledger) = (project.spec(id)?, Ledger::load(repo, id)?);
    let last_opened =
        Gate::ALL.into_iter().map(Gate::as_str).rfind(|gate| ledger.approvals.contains_key(*gate));
    let Some(gate) = ledger.question.as_ref().map(|asked| asked.gate.as_str()).or(last_opened) else {
        return Err(Error::input(format!("nothing has been asked for {id}, so there is nothing to reject")));
    };
    let is_merged = spec.open_build().is_some()
        && project.forge.find(&spec.branch())?.is_some_and(|pull| pull.merge_commit.is_some());
    if is_merged && gate != Gate::Finish.as_str() {
        return Err(Error::input(format!("{id} is merged already")).next(format!("stagekeep release {id}")));
    }
    project.note_kept(&cancel_runs(repo, id)?);
    let reason = clip(reason.trim(), 4000);
    if !is_merged {
        if let Some(subject) = subject(project, &spec)? {
            Receipt::withdraw_all(repo, &subject)?;
        }
        BuildState::update(repo, id, |build| {
            build.last_failure = format!("The person rejected it: {reason}")
        })?;
    }
    Ledger::update(repo, id, |ledger| {
        ledger.shut_from(gate);
        if !is_merged {
            ledger.checks.clear();
        }
        ledger.question = None;
        ledger.rejection = Some(Rejection { gate: gate.into(), reason });
        ledger.needs_rework = !is_merged;
    })?;
    Ok(gate.into())
}

fn user_name(project: &Project) -> Result<String> {
    let name = project.repo.git("config").args(["--get", "user.name"]).optional_line()?;
    Ok(name.or(std::env::var("USER").ok()).unwrap_or("someone".into()))
}
