//! Which spec to build.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use super::{Marks, Next, Pilot, PilotVerdict, Position, Stop};
use crate::base::{Error, ErrorKind, Result};
use crate::forge::Claim;
use crate::repo::{Repo, branches, is_in_store, listing};
use crate::store::{BuildState, Spec, SpecId, broken_dependencies};
use crate::view::{Scope, Source, Tree};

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
            let is_under_way = spec.is_under_way();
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
            } else if let Some(stop) = self.reason_to_set_aside(spec, takes_lease).or_else(its_own_fault)? {
                settled.merged.extend((stop.verdict == PilotVerdict::NoWork).then(|| spec.id.clone()));
                (stop.reason.clone(), Some(stop))
            } else if !takes_lease && !BuildState::is_leased(&self.repo, &spec.id) {
                return Ok((Ok((spec.clone(), None)), passed_over));
            } else if takes_lease && let Some(lease) = BuildState::lease(&self.repo, &spec.id)? {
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
        if let Some((question, hash)) = spec.open_build().and_then(|build| build.question.as_ref())
            && self.orders.spec.is_none()
            && self.orders.claim.is_none()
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
            pull.as_ref().is_some_and(|pull| spec.open_build().is_none() || Some(&pull.head) == tip.as_ref());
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
                if may_tidy && let Some(_lease) = BuildState::lease(&self.repo, &spec.id)? {
                    self.arrive_if_merged(&position)?;
                }
                Ok(Some(stop))
            }
        }
    }
}

/// One spec's bad input must not keep the others from being built.
fn its_own_fault(error: Error) -> Result<Option<Stop>> {
    if error.kind == ErrorKind::Input { Ok(Some(Stop::by(error))) } else { Err(error) }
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
