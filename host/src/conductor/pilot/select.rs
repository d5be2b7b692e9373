//! Which spec to build, where it stands, and which hop comes next.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use serde::{Deserialize, Serialize};

use super::{Pilot, PilotVerdict, Stop};
use crate::base::{Error, Result};
use crate::conductor::hop::QA_CLAIM;
use crate::effects::{Bar, Touched, pull_of};
use crate::evidence::{self, Receipt, Subject};
use crate::forge::{Claim, Consent, PullRequest, PullState};
use crate::policy::Name;
use crate::repo::{Repo, Snapshots, branches, is_in_store, listing};
use crate::store::{Flight, Spec, SpecId, TaskStatus, broken_dependencies};
use crate::view::{Scope, Source, Tree};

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

/// The spec with its lease, or why there is none; and why not each of those before it.
type Selection = (std::result::Result<(Spec, Option<File>), Stop>, Vec<PassedOver>);

pub struct PassedOver {
    pub spec: SpecId,
    pub why: String,
    /// Set where no other spec's progress could change it.
    pub stop: Option<Stop>,
}

/// What one invocation need not look at again.
#[derive(Default)]
pub struct Settled {
    pub tried: BTreeSet<SpecId>,
    /// Merged on the forge, which the checkout may not show yet.
    pub merged: BTreeSet<SpecId>,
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
            ]
        };
        self.done > before.done || flags(self).into_iter().zip(flags(before)).any(|(now, then)| now && !then)
    }
}

/// A title such as "Fix the failing tests".
pub fn is_about_the_checks(title: &str) -> bool {
    let words: Vec<_> = title.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(&word.as_str()));
    has(&["test", "tests", "lint", "lints", "check", "checks", "build", "ci", "suite"])
        && has(&["fix", "repair", "mend", "failing", "fails", "broken", "flaky"])
}

pub fn refuse_dirty_checkout(repo: &Repo) -> Result<()> {
    if !listing::may_be_dirty(repo)? {
        return Ok(());
    }
    let tree = Tree::new(repo, Source::Checkout, Scope::default())?;
    let changed = tree.differences()?.iter().filter(|difference| !is_in_store(&difference.path)).take(5);
    let changed: Vec<_> = changed.map(|difference| format!("changed: {}", difference.path)).collect();
    if changed.is_empty() {
        return Ok(());
    }
    let error = Error::needs_person("dirty working tree at tick start")
        .hint("commit, stash or ignore what is outside `.flow/`");
    Err(changed.into_iter().fold(error, Error::detail))
}

impl Pilot {
    pub(super) fn select(&mut self, takes_lease: bool) -> Result<Selection> {
        self.select_among(takes_lease, &mut Settled::default())
    }

    pub(super) fn select_among(&mut self, takes_lease: bool, settled: &mut Settled) -> Result<Selection> {
        let all = self.store.specs()?;
        let named = self.orders.spec.as_deref().map(|text| self.store.find(text)).transpose()?;
        let is_claiming = self.orders.claim.is_some() && takes_lease;
        let mut claims = if is_claiming { Claim::all(&*self.forge)? } else { BTreeMap::new() };
        let undelivered: BTreeSet<_> =
            all.iter().filter(|spec| !spec.is_delivered()).map(|spec| spec.id.as_str()).collect();
        let (mut passed_over, mut broken) = (Vec::new(), broken_dependencies(&all));
        for spec in &all {
            let is_under_way = spec.is_open() || spec.in_flight().is_some();
            if !named.as_ref().map_or(is_under_way, |named| named.id == spec.id)
                || settled.tried.contains(&spec.id)
            {
                continue;
            }
            let is_unmet = |id: &&String| {
                undelivered.contains(id.as_str())
                    && !SpecId::parse(id).is_some_and(|id| settled.merged.contains(&id))
            };
            let claim = claims.remove(&spec.id).unwrap_or_default();
            let (why, stop) = if self.gated_stop(&spec.id)?.is_some() {
                ("is on the gated route".into(), None)
            } else if is_under_way && !spec.is_wanted(self.orders.taken.is_some()) {
                ("is not ready".into(), None)
            } else if let Some(why) = broken.remove(&spec.id).filter(|_| spec.is_open()) {
                (why.clone(), Some(Stop::new(PilotVerdict::NeedsHuman, why)))
            } else if let Some(needed) =
                spec.fields.depends_on_epics.iter().find(is_unmet).filter(|_| spec.is_open())
            {
                (format!("waits for {needed}"), None)
            } else if let Some(stop) = self.parked(spec)? {
                // Asked once, it is no news to a driver that looks for other work.
                (format!("is {}", stop.reason), named.is_some().then_some(stop))
            } else if claim.is_anothers(&self.repo)? {
                ("is claimed by another worker".into(), None)
            } else if let Some(stop) = self.held_back(spec, &claim)? {
                (stop.reason.clone(), Some(stop))
            } else if let Some(stop) = self.reason_to_set_aside(spec, takes_lease)? {
                settled.merged.extend((stop.verdict == PilotVerdict::NoWork).then(|| spec.id.clone()));
                (stop.reason.clone(), Some(stop))
            } else if !takes_lease && !Flight::is_leased(&self.repo, &spec.id) {
                return Ok((Ok((spec.clone(), None)), passed_over));
            } else if takes_lease && let Some(lease) = Flight::lease(&self.repo, &spec.id)? {
                // Taking off would only claim a spec that can't be built.
                if !settled.tried.is_empty() {
                    self.spending.require_room()?;
                }
                if self.claim(spec, claim)? {
                    return Ok((Ok((spec.clone(), Some(lease))), passed_over));
                }
                ("is claimed by another worker".into(), None)
            } else {
                ("is held by another run".into(), None)
            };
            passed_over.push(PassedOver { spec: spec.id.clone(), why, stop });
        }
        Ok((Err(why_none(&passed_over, named.is_some())), passed_over))
    }

    /// One spec that is stuck or waiting must not keep the others from being built.
    fn reason_to_set_aside(&self, spec: &Spec, may_tidy: bool) -> Result<Option<Stop>> {
        if self.unfinished_run(&spec.id)?.is_some() {
            return Ok(None);
        }
        if let Some((question, hash)) = spec.in_flight().and_then(|flight| flight.question.as_ref())
            && self.orders.spec.is_none()
            && *hash == self.store.hash(spec)?
        {
            let reason = format!("{} waits for you to answer in the spec: {question}", spec.id);
            return Ok(Some(
                Stop::new(PilotVerdict::NeedsHuman, reason).next(format!("stagekeep spec show {}", spec.id)),
            ));
        }
        let pull = self.forge.find(&spec.branch())?;
        let tip = branches::tip(&self.repo, &spec.branch())?;
        let is_published =
            pull.as_ref().is_some_and(|pull| spec.in_flight().is_none() || Some(&pull.head) == tip.as_ref());
        let marks =
            Marks { is_earned: true, has_passed_qa: true, is_published, ..Marks::of(spec, pull.as_ref()) };
        let position = Position { spec: spec.clone(), pull, marks };
        match self.next(&position)? {
            // Landing it would only wait again, while other specs could be built.
            Next::Hop("land", _) if self.orders.spec.is_none() && self.waits_on_others(&position) => {
                Ok(position.pull.as_ref().map(|pull| self.deferred(pull)))
            }
            Next::Hop(..) => Ok(None),
            Next::Stop(stop) => {
                if may_tidy && let Some(_lease) = Flight::lease(&self.repo, &spec.id)? {
                    self.arrive_if_merged(&position)?;
                }
                Ok(Some(stop))
            }
        }
    }

    pub(super) fn position(&self, id: &SpecId) -> Result<Position> {
        let spec = self.spec_now(id)?;
        let flight = spec.in_flight().filter(|flight| flight.has_worktree());
        let pull = flight.map_or_else(
            || self.forge.find(&spec.branch()),
            |flight| pull_of(&self.repo, &*self.forge, flight),
        )?;
        let mut marks = Marks::of(&spec, pull.as_ref());
        if let Some(flight) = flight.filter(|_| spec.is_finished()) {
            let snapshots = Snapshots::new(&self.repo);
            let (snapshot, head) = (
                self.worktree(&snapshots, id)?.observe()?.snapshot,
                branches::tip(&self.repo, &flight.branch)?,
            );
            let subject = Subject { tree: snapshot.id.clone(), spec: Some(self.store.hash(&spec)?) };
            marks.is_earned = Bar::of(&self.config)?.receipts(&self.repo, &subject).is_ok()
                && snapshots.is_committed(head.as_ref(), &snapshot)?;
            marks.has_passed_qa =
                Receipt::find(&self.repo, &subject, &evidence::Claim::Holds(QA_CLAIM.into())).is_some();
            marks.is_published &= marks.pull_head == head.map(String::from);
        }
        Ok(Position { spec, pull, marks })
    }

    pub(super) fn next(&self, Position { spec, pull, marks }: &Position) -> Result<Next> {
        let human = |reason: String| Ok(Next::Stop(Stop::new(PilotVerdict::NeedsHuman, reason)));
        let merged = spec.flight.as_ref().and_then(|flight| flight.merged.as_ref());
        let id = &spec.id;
        match (pull, merged.or(pull.as_ref().and_then(|pull| pull.merge_commit.as_ref()))) {
            (_, Some(commit)) => {
                return Ok(Next::Stop(Stop::new(PilotVerdict::NoWork, format!("already merged: {commit}"))));
            }
            (Some(pull), _) if pull.state == PullState::Closed => {
                return human(format!("{id}: its PR {} was closed without being merged", pull.url));
            }
            (None, _) if !spec.is_open() && spec.in_flight().is_none() => {
                return human(format!("{id} is closed, and has no PR"));
            }
            (Some(pull), _)
                if self.consent == Consent::None
                    && marks.is_published
                    && (spec.is_finished() || spec.in_flight().is_none()) =>
            {
                return Ok(Next::Stop(self.deferred(pull)));
            }
            _ => {}
        }
        Ok(match pull {
            Some(_) if spec.in_flight().is_none() => Next::Hop("land", "it has an open PR"),
            _ if spec.tasks.is_empty() && self.wants_plan(spec)? => Next::Hop("plan", "it asks for a plan"),
            _ if spec.tasks.is_empty() => {
                Next::Hop("work", "it is ready, and has no tasks or call for a plan")
            }
            _ if spec.in_flight().is_some_and(|flight| flight.is_planned) && !marks.is_plan_approved => {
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
            None if spec.in_flight().is_none() && branches::tip(&self.repo, &spec.branch())?.is_none() => {
                return human(format!(
                    "all tasks of {id} are done, and no branch has the work; `stagekeep spec close {id}` if it is in"
                ));
            }
            _ if !marks.is_earned => Next::Hop("work", "its tree lacks fresh checks or a review"),
            None if self.config.sets_stage(&Name::from_any("qa")) && !marks.has_passed_qa => {
                Next::Hop("qa", "QA is configured")
            }
            Some(pull) if self.consent != Consent::None => self.landing_or_stop(spec, pull)?,
            _ => Next::Hop("make-pr", "all its tasks are done"),
        })
    }

    fn landing_or_stop(&self, spec: &Spec, pull: &PullRequest) -> Result<Next> {
        if self.consent == Consent::Unattended
            && let Some(head) = branches::tip(&self.repo, &spec.branch())?
        {
            let base = branches::last_seen(&self.repo, &pull.base, self.forge.is_hosted())?;
            if let Some(path) =
                Touched::by(&self.repo, &self.config, Some(spec), base.as_ref(), &head)?.pinned.first()
            {
                let reason = format!(
                    "open PR {} changes `{path}`, which decides what the checks do, so it is never merged unattended",
                    pull.url
                );
                return Ok(Next::Stop(
                    Stop::new(PilotVerdict::NeedsHuman, reason)
                        .about(pull)
                        .next(format!("stagekeep pr {}", pull.number)),
                ));
            }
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

/// A person is needed before anything is deferred, and either says more than "no work".
fn why_none(passed_over: &[PassedOver], is_named: bool) -> Stop {
    let none = "no ready spec with satisfied deps";
    let first = |verdict| {
        passed_over.iter().filter_map(|passed| passed.stop.clone()).find(|stop| stop.verdict == verdict)
    };
    let of_named = passed_over.first().filter(|_| is_named).map(|PassedOver { spec, why, stop }| {
        stop.clone().unwrap_or_else(|| Stop::new(PilotVerdict::NoWork, format!("{none} ({spec} {why})")))
    });
    let stop =
        of_named.or_else(|| first(PilotVerdict::NeedsHuman)).or_else(|| first(PilotVerdict::DeferredToLand));
    stop.unwrap_or_else(|| Stop::new(PilotVerdict::NoWork, none))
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
        assert!(
            is_about_the_checks("Fix the failing tests") && !is_about_the_checks("Add a red build badge")
        );
    }
}
