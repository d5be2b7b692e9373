//! Running the reviewer. The host chooses what it is to judge, and records what it could not see.

use super::{Run, StepReport};
use crate::base::{Result, text::clip};
use crate::config::{Backend, Role};
use crate::effects::{self, OpenReview, ReviewScope, Span};
use crate::evidence::{Claim, Receipt, Review};
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Finding, Severity, Status};
use crate::store::Reviewed;

impl Run {
    /// Sets the review up for the step that begins next.
    pub(super) fn open_review(&mut self) -> Result<()> {
        let mut effects = self.effects();
        effects.begin_step();
        let key = effects.next_key();
        let request = crate::base::Digest::of("review");
        let recorded = effects.recorded(key, request)?;
        drop(effects);
        let scope: ReviewScope = match recorded {
            Some(scope) => scope,
            None => {
                let scope = self.review_scope()?;
                let mut effects = self.effects();
                if self.tree.head()? != Some(&scope.span.to) {
                    effects.pin(&scope.span.to, None)?;
                }
                effects.record(key, "review", request, &scope)?;
                scope
            }
        };
        if self.is_on_snapshots() {
            self.tree = self.tree.since(scope.since.clone())?;
        }
        let tree = self.tree.stored(self.tree.id()?.clone(), self.tree.head()?.cloned())?;
        let access = self.stages[&self.config.stage_for(Role::Reviewer)].stage.access.clone();
        let mut effects = self.effects();
        let changes = effects.change_set_of(&scope.span)?;
        effects.review = Some(OpenReview::new(scope, changes, tree, access));
        Ok(())
    }

    fn review_scope(&self) -> Result<ReviewScope> {
        let since = self.tree.scope.base.clone();
        if self.spec.is_none() {
            return Ok(ReviewScope {
                span: self.span_since_base()?,
                since,
                unseen_before: Vec::new(),
                terms: None,
            });
        }
        let effects = self.effects();
        let (build, terms) = (effects.build()?, effects.required(&self.tree)?.review_terms.ok());
        let head = effects::as_commit(&self.tree)?;
        // In a pull request with no spec, only our own fixes are reviewed. The person who named it vouches for the rest.
        if !build.has_spec {
            let (since, unseen_before) = (Some(build.checkpoint), Vec::new());
            return Ok(ReviewScope {
                span: Span { from: since.clone(), to: head },
                since,
                unseen_before,
                terms,
            });
        }
        let span = Span::of_merge(effects.repo(), effects.base()?.as_ref(), &head)?;
        // A receipt vouches for the whole branch, so the diff may skip only what was reviewed on the same terms.
        let spec = effects.subject(&self.tree)?.spec;
        let still_holds = |earlier: &Reviewed| {
            Some(earlier.terms) == terms && earlier.spec == spec && since.as_ref() == Some(&build.checkpoint)
        };
        Ok(match build.reviewed.clone().filter(still_holds) {
            Some(earlier) => {
                ReviewScope { span, since: Some(build.checkpoint), unseen_before: earlier.unseen, terms }
            }
            None => {
                let nothing = || self.tree.snapshots.of_stored(Vec::new(), Vec::new()).map(|empty| empty.id);
                let since = Some(effects.fork_point(&self.tree)?.map_or_else(nothing, Ok)?);
                ReviewScope { span, since, unseen_before: Vec::new(), terms }
            }
        })
    }

    /// Says what the reviewer could not see and, in a spec's run, files or withdraws its receipt.
    pub(super) fn close_review(&self, report: &mut StepReport) -> Result<()> {
        let mut effects = self.effects();
        let Some(review) = effects.review.take() else { return Ok(()) };
        let unseen = if report.status == Status::Pass { review.unseen()? } else { Vec::new() };
        for path in &unseen {
            let message = "the reviewer could neither be shown nor read this change, so a person has to";
            let finding = Finding::new(Severity::Warning, "unseen", message);
            report.said.findings.push(Finding { path: Some(path.clone()), ..finding });
            report.said.finding_count += 1;
        }
        // A spec's run asks about them before it publishes. No other has a later chance.
        if self.spec.is_none() && !unseen.is_empty() {
            let paths = unseen.iter().map(RepoPath::as_str).collect::<Vec<_>>().join(", ");
            report.status = Status::NeedsHuman;
            report.reason =
                format!("it could neither be shown nor read {}; read that yourself", clip(&paths, 1000));
        }
        let Some(claim) = review.scope.terms.map(Claim::Reviewed) else { return Ok(()) };
        let subject = effects.subject(&self.tree)?;
        if report.status != Status::Pass {
            return Receipt::withdraw(effects.repo(), &subject, &claim);
        }
        let identity = |stage: &Name, backend: Backend| {
            self.config.agents.for_stage(stage).for_backend(backend).identity()
        };
        let implementer = self.config.stage_for(Role::Implementer);
        let author = effects.backend_for(&implementer).ok().map(|backend| identity(&implementer, backend));
        let reviewer = report.backends.last().map(|&backend| identity(&report.stage, backend));
        let mut receipt = Receipt::new(subject, claim);
        receipt.review = Some(Review {
            is_self_reviewed: reviewer.is_some() && reviewer == author,
            backend: report.backends.last().map(|backend| backend.name()),
            task: self.task().map(String::from),
            carried_from: None,
            unseen,
        });
        receipt.file(effects.repo())?;
        report.receipt = Some(receipt);
        Ok(())
    }
}
