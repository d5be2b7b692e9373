//! What a run has changed, and asking the person about it in a run that has no pull request to ask at.

use super::{Run, StepReport};
use crate::base::Result;
use crate::base::text::clip;
use crate::effects::{self, ChangeSet, Span};
use crate::journal::Question;
use crate::policy::Name;
use crate::repo::{ObjectId, RepoPath, history};
use crate::sandbox::{Outcome, Status};

impl Run {
    /// All that the run would hand over: its spec's branch, the change that it judges, or its own edits.
    pub(super) fn change_set(&self) -> Result<ChangeSet> {
        let effects = self.effects();
        match (&self.proposal, &self.start) {
            (Some(span), _) => effects.change_set_of(span),
            _ if self.spec.is_some() => effects.change_set_at(&effects::as_commit(&self.tree)?),
            (_, Some(start)) => {
                effects.change_set_of(&Span { from: Some(start.clone()), to: self.tree.id()?.clone() })
            }
            _ => effects.classify(|classifier| classifier.of_differences(self.tree.differences()?)),
        }
    }

    /// The change that stages are given as their diff, in a run with no spec.
    pub(super) fn span_since_base(&self) -> Result<Span> {
        if let Some(span) = &self.proposal {
            return Ok(span.clone());
        }
        let from = self.tree.base()?.cloned();
        // Under `narrow` the base is a snapshot, which only another snapshot can be compared with.
        let is_snapshot = match &from {
            Some(id) => history::find_commit(&self.tree.repo, id.as_str())?.is_none(),
            None => false,
        };
        let to = if is_snapshot { self.tree.id()?.clone() } else { effects::as_commit(&self.tree)? };
        Ok(Span { from, to })
    }

    /// Someone else's change is not called safe while it has paths that only a person may let through.
    pub(super) fn unless_protected(&self, outcome: Outcome) -> Result<Outcome> {
        if self.proposal.is_none() || !outcome.status.is_ok() {
            return Ok(outcome);
        }
        let changes = self.change_set()?;
        let Some((_, paths)) = changes.unapproved(&[], None) else { return Ok(outcome) };
        let reason = format!("it changes {}; read that yourself", clip(&changes.with_reasons(&paths), 1500));
        Ok(Outcome { status: Status::NeedsHuman, reason, ..outcome })
    }

    /// Asks before an agent's changes to protected paths, since the snapshot `since`, reach a branch or the
    /// checkout. Gives the report of a refusal, after which the work is kept under a ref.
    pub(super) fn ask_about_agents_work(
        &self,
        step: &Name,
        since: Option<&ObjectId>,
    ) -> Result<Option<StepReport>> {
        if !self.reports.iter().any(|report| report.landed && !report.backends.is_empty()) {
            return Ok(None);
        }
        let span = Span { from: since.cloned(), to: self.tree.id()?.clone() };
        let changes = self.effects().change_set_of(&span)?;
        let Some((_, paths)) = changes.unapproved(&[], None) else { return Ok(None) };
        let text = format!("the work changes protected paths: {}. Take it?", changes.with_reasons(&paths));
        if self.effects().ask_person(&Question::yes_or_no(text))? == "yes" {
            return Ok(None);
        }
        let paths = paths.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
        let refusal =
            StepReport::of_host(step.clone(), Status::Fail, format!("you refused the change to {paths}"));
        self.keep_work(refusal).map(Some)
    }
}
