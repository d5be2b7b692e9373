//! Where a spec stands, and which hop comes next.

use serde::{Deserialize, Serialize};

use super::{Pilot, PilotVerdict, Stop};
use crate::base::{Digest, Result};
use crate::conductor::hop::QA_CLAIM;
use crate::effects::{ChangeSet, Classifier, RequiredEvidence, Span, base_of, pull_of};
use crate::evidence::{self, Receipt, Subject};
use crate::forge::{Consent, PullRequest, PullState};
use crate::policy::Name;
use crate::repo::{ObjectId, Snapshots, branches};
use crate::store::{Spec, SpecId, TaskStatus};

const PLAN_SIGNALS: [&str; 12] = [
    "needs a plan",
    "plan first",
    "plan this",
    "write a plan",
    "break this down",
    "break it down",
    "split into tasks",
    "several implementers",
    "multiple implementers",
    "several prs",
    "multiple prs",
    "separate prs",
];

/// What counts as progress. Commits alone don't: an agent can make those for ever.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Marks {
    pub tasks: usize,
    pub done: usize,
    pub is_plan_approved: bool,
    /// The worktree is committed, and has its checks and its review.
    pub is_earned: bool,
    pub has_passed_qa: bool,
    /// An open pull request has the branch's tip.
    pub is_published: bool,
    pub pull_head: Option<String>,
    pub had_threads: bool,
    /// It has changes that only a person may let through, and that nobody has.
    #[serde(default)]
    pub needs_a_yes: bool,
}

pub struct Position {
    pub spec: Spec,
    pub pull: Option<PullRequest>,
    pub marks: Marks,
}

pub enum Next {
    /// The route's name, and why.
    Hop(&'static str, &'static str),
    Stop(Stop),
}

impl Marks {
    pub fn of(spec: &Spec, pull: Option<&PullRequest>) -> Self {
        let is_plan_approved = spec.fields.plan_review_status.as_deref() == Some("ship");
        Self { tasks: spec.tasks.len(), done: spec.done_count(), is_plan_approved, ..Self::of_pull(pull) }
    }

    pub fn of_pull(pull: Option<&PullRequest>) -> Self {
        let open = pull.filter(|pull| pull.is_open());
        let had_threads = open.is_some_and(|pull| !pull.threads.is_empty());
        Self {
            is_published: open.is_some(),
            pull_head: open.map(|pull| pull.head.to_string()),
            had_threads,
            ..Self::default()
        }
    }

    pub fn is_beyond(&self, before: &Self) -> bool {
        let flags = |marks: &Self| {
            [
                marks.tasks > 0,
                marks.is_plan_approved,
                marks.is_earned,
                marks.has_passed_qa,
                marks.is_published,
                marks.is_published && !marks.needs_a_yes,
            ]
        };
        self.done > before.done || flags(self).into_iter().zip(flags(before)).any(|(now, then)| now && !then)
    }
}

impl Pilot {
    pub(super) fn position(&self, id: &SpecId) -> Result<Position> {
        let spec = self.spec_now(id)?;
        let build = spec.open_build().filter(|build| build.has_worktree());
        let pull = build.map_or_else(
            || self.forge.find(&spec.branch()),
            |build| pull_of(&self.repo, &*self.forge, build),
        )?;
        let mut marks = Marks::of(&spec, pull.as_ref());
        if let Some(build) = build.filter(|_| spec.is_finished()) {
            let snapshots = Snapshots::new(&self.repo);
            let snapshot = build.open_worktree(&snapshots).observe()?.snapshot;
            let head = branches::tip(&self.repo, &build.branch)?;
            let subject = Subject { tree: snapshot.id.clone(), spec: Some(self.store.hash(&spec)?) };
            if let (Some(head), Some(basis)) = (&head, self.basis(&spec)?) {
                let required = RequiredEvidence::of(&self.config, basis)?;
                marks.is_earned = required.receipts(&self.repo, &subject).is_ok()
                    && snapshots.is_committed(Some(head), &snapshot)?;
                if marks.is_published {
                    let changes = self.change_set(&spec, &build.base, head)?;
                    marks.needs_a_yes = changes
                        .unapproved(&required.unseen(&self.repo, &subject), build.allowed_places)
                        .is_some();
                }
            }
            marks.has_passed_qa =
                Receipt::find(&self.repo, &subject, &evidence::Claim::Holds(QA_CLAIM.into())).is_some();
            marks.is_published &= marks.pull_head == head.map(String::from);
        }
        Ok(Position { spec, pull, marks })
    }

    /// `None` for a spec that has no branch.
    pub(super) fn basis(&self, spec: &Spec) -> Result<Option<Digest>> {
        let Some(build) = spec.open_build() else { return Ok(None) };
        let base = base_of(&self.repo, &*self.forge, build)?;
        let head = branches::tip(&self.repo, &build.branch)?;
        head.map(|head| self.classifier(spec).basis(base.as_ref(), &head)).transpose()
    }

    fn change_set(&self, spec: &Spec, base: &str, head: &ObjectId) -> Result<ChangeSet> {
        let base = branches::last_seen(&self.repo, base, self.forge.is_hosted())?;
        self.classifier(spec).change_set(&Span::of_merge(&self.repo, base.as_ref(), head)?)
    }

    fn classifier<'a>(&'a self, spec: &'a Spec) -> Classifier<'a> {
        Classifier { repo: &self.repo, config: &self.config, spec: Some(spec) }
    }

    pub(super) fn next(&self, Position { spec, pull, marks }: &Position) -> Result<Next> {
        let human = |reason: String| Ok(Next::Stop(Stop::new(PilotVerdict::NeedsHuman, reason)));
        let merged = spec.build.as_ref().and_then(|build| build.merged.as_ref());
        let id = &spec.id;
        match (pull, merged.or(pull.as_ref().and_then(|pull| pull.merge_commit.as_ref()))) {
            (_, Some(commit)) => {
                return Ok(Next::Stop(Stop::new(PilotVerdict::NoWork, format!("already merged: {commit}"))));
            }
            (Some(pull), _) if pull.state == PullState::Closed => {
                return human(format!("{id}: its PR {} was closed without being merged", pull.url));
            }
            (None, _) if !spec.is_open() && spec.open_build().is_none() => {
                return human(format!("{id} is closed, and has no PR"));
            }
            (Some(pull), _)
                if self.consent == Consent::None
                    && marks.is_published
                    && (spec.is_finished() || spec.open_build().is_none()) =>
            {
                return Ok(Next::Stop(self.deferred(pull)));
            }
            _ => {}
        }
        Ok(match pull {
            Some(_) if spec.open_build().is_none() => Next::Hop("land", "it has an open PR"),
            _ if spec.tasks.is_empty() && self.wants_plan(spec)? => Next::Hop("plan", "it asks for a plan"),
            _ if spec.tasks.is_empty() => {
                Next::Hop("work", "it is ready, and has no tasks or call for a plan")
            }
            _ if spec.open_build().is_some_and(|build| build.is_planned) && !marks.is_plan_approved => {
                Next::Hop("plan-review", "its plan has not been reviewed")
            }
            _ if !spec.runnable_tasks().is_empty() => Next::Hop("work", "it has tasks to do"),
            _ if !spec.is_finished() => {
                let stuck = spec
                    .tasks
                    .iter()
                    .filter(|task| !task.is(TaskStatus::Done))
                    .map(|task| format!("{} ({})", task.id, task.status));
                return human(format!(
                    "the remaining tasks are blocked: {}",
                    stuck.collect::<Vec<_>>().join(", ")
                ));
            }
            None if spec.open_build().is_none() && branches::tip(&self.repo, &spec.branch())?.is_none() => {
                return human(format!(
                    "all tasks of {id} are done, and no branch has the work; `stagekeep spec close {id}` if it is in"
                ));
            }
            _ if !marks.is_earned => Next::Hop("work", "its tree lacks fresh checks or a review"),
            None if self.config.sets_stage(&Name::from_any("qa")) && !marks.has_passed_qa => {
                Next::Hop("qa", "QA is configured")
            }
            Some(_) if marks.needs_a_yes => Next::Hop("make-pr", "it has gained changes that need your yes"),
            Some(pull) if self.consent != Consent::None => self.landing_or_stop(spec, pull)?,
            _ => Next::Hop("make-pr", "all its tasks are done"),
        })
    }

    fn landing_or_stop(&self, spec: &Spec, pull: &PullRequest) -> Result<Next> {
        if self.consent == Consent::Unattended
            && let Some(head) = branches::tip(&self.repo, &spec.branch())?
            && let Some(path) = self.change_set(spec, &pull.base, &head)?.pinned().first()
        {
            let reason = format!(
                "open PR {} changes `{path}`, which decides what the checks do, so it is never merged unattended; read it, then run `stagekeep land {}`",
                pull.url, pull.number
            );
            return Ok(Next::Stop(
                Stop::new(PilotVerdict::NeedsHuman, reason)
                    .about(pull)
                    .next(format!("stagekeep pr {}", pull.number)),
            ));
        }
        Ok(Next::Hop("land", "it has an open PR, and you consented to a merge"))
    }

    pub(super) fn deferred(&self, pull: &PullRequest) -> Stop {
        let why = pull.obstacle().map(|(_, why)| format!("; {why}")).unwrap_or_default();
        Stop::new(PilotVerdict::DeferredToLand, format!("all tasks done, open PR {}{why}", pull.url))
            .about(pull)
            .next(format!("stagekeep land {}", pull.number))
    }

    fn wants_plan(&self, spec: &Spec) -> Result<bool> {
        let text = self.store.body(spec)?.1;
        Ok(spec.fields.no_plan.map_or_else(|| asks_for_plan(&text), |no_plan| !no_plan))
    }
}

fn asks_for_plan(text: &str) -> bool {
    let asks = |sentence: &str| {
        let words: Vec<_> = sentence
            .split(|c: char| !c.is_alphanumeric() && c != '-')
            .filter(|word| !word.is_empty())
            .collect();
        let sentence = format!(" {} ", words.join(" ")).replace("pull requests", "prs");
        let is_denied = |before: &str| {
            before.split(' ').any(|word| ["no", "not", "t", "never", "without"].contains(&word))
        };
        PLAN_SIGNALS.iter().any(|signal| {
            sentence.split_once(&format!(" {signal} ")).is_some_and(|(before, _)| !is_denied(before))
        })
    };
    text.to_lowercase().split(['.', ',', ';', '#']).any(asks)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_request_counts_as_a_signal() {
        assert!(asks_for_plan("It is not small. This needs\u{a0}a\nplan."));
        assert!(!asks_for_plan(
            "Re-plan this later. It doesn't need separate pull requests. Do not write a plan."
        ));
    }
}
