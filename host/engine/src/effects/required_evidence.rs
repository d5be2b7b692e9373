//! Whether a tree is verified. Only receipts count, and never what a stage says.

use crate::base::{Digest, Result};
use crate::config::{Config, Role};
use crate::evidence::{CommandText, Receipt, Statement, Subject};
use crate::gate::{Gate, Ledger};
use crate::policy::{AgentRight, Capability, Right};
use crate::repo::{Repo, RepoPath};

/// Whether a tree has all the receipts that it needs.
pub enum Evidence {
    /// The checks' receipts and then, unless a gate stands for it, the review's.
    Complete(Vec<Receipt>),
    /// The first thing that the tree lacks, in words.
    Missing(String),
}

/// The receipts that show `subject` to have passed its checks and its review. On the gated route, the person's
/// yes to `Verified?` stands for the review. `basis` is [`super::Classifier::basis`].
pub fn verified_receipts(
    repo: &Repo,
    config: &Config,
    subject: &Subject,
    basis: Digest,
    ledger: &Ledger,
) -> Result<Evidence> {
    let required = RequiredEvidence::of(config, basis)?;
    let mut receipts = required.receipts(repo, subject);
    if receipts.is_err()
        && ledger.is_gated()
        && ledger.has_opened(Gate::Verify, subject, basis, &config.gates)
    {
        receipts = required.check_receipts(repo, subject);
    }
    Ok(receipts.map_or_else(Evidence::Missing, Evidence::Complete))
}

/// The receipts that a tree needs before it counts as done.
pub struct RequiredEvidence {
    pub checks: Vec<CommandText>,
    /// Stands for all that a review rests on, beside the tree and the spec: the reviewer's bytes, settings, grant
    /// and agent, and the change's basis. An `Err` says why this project's reviewer gives no review.
    pub review_terms: std::result::Result<Digest, String>,
}

impl RequiredEvidence {
    /// `basis` is [`super::Classifier::basis`].
    pub fn of(config: &Config, basis: Digest) -> Result<Self> {
        let name = config.stage_for(Role::Reviewer);
        let reviewer = config.unchecked_stage(&name)?;
        let can_edit =
            reviewer.access.holds(Right::Write) || reviewer.access.has(Capability::Agent(AgentRight::Edit));
        let review_terms = if can_edit {
            Err(format!("the `{name}` stage can edit, so its pass is no review"))
        } else {
            let stage = (reviewer.program.digest, &reviewer.access.granted, &reviewer.config, &reviewer.args);
            Ok(Digest::of_json(&(stage, config.agents.for_stage(&name), basis)))
        };
        let checks = config
            .checks()
            .map(|name| CommandText::for_change(config, name, basis))
            .collect::<Result<_>>()?;
        Ok(Self { checks, review_terms })
    }

    /// The checks' receipts and then the review's. An `Err` says in words which receipt is the first that is missing.
    pub fn receipts(&self, repo: &Repo, subject: &Subject) -> std::result::Result<Vec<Receipt>, String> {
        let mut receipts = self.check_receipts(repo, subject)?;
        self.review_terms.as_ref()?;
        receipts.push(self.review(repo, subject).ok_or("this tree has not passed a review")?);
        Ok(receipts)
    }

    pub fn review(&self, repo: &Repo, subject: &Subject) -> Option<Receipt> {
        Receipt::find(repo, subject, &Statement::Reviewed(*self.review_terms.as_ref().ok()?))
    }

    /// The paths that the review of `subject` could not see. Sorted.
    pub fn unseen(&self, repo: &Repo, subject: &Subject) -> Vec<RepoPath> {
        self.review(repo, subject)
            .and_then(|receipt| receipt.review)
            .map(|review| review.unseen)
            .unwrap_or_default()
    }

    /// As [`Self::receipts`], for the checks alone.
    pub(crate) fn check_receipts(
        &self,
        repo: &Repo,
        subject: &Subject,
    ) -> std::result::Result<Vec<Receipt>, String> {
        let check = |text: &CommandText| {
            Receipt::find(repo, subject, &Statement::Passed(text.clone()))
                .or_else(|| Receipt::find(repo, subject, &Statement::Skipped(text.clone())))
                .ok_or_else(|| format!("`{}` has not passed on this tree", text.name))
        };
        self.checks.iter().map(check).collect()
    }
}
