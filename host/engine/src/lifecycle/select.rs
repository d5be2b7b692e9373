//! Which spec to build.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;

use super::decide::{Action, Facts, deferred, next};
use super::hop::Hop;
use super::invocation::Invocation;
use super::stop::{Stop, StopKind};
use super::{backlog, branch, claims, observe};
use crate::base::{Error, ErrorKind, Result};
use crate::forge::{Claim, Lease, Obstacle};
use crate::gate::Ledger;
use crate::journal::runs;
use crate::repo::{Repo, is_in_store, listing};
use crate::store::{BuildState, Spec, SpecId, broken_dependencies};
use crate::view::{Scope, Source, Tree};

pub const NONE_READY: &str = "no ready spec with satisfied deps";
const CLAIMED: &str = "is claimed by another worker";

/// Goes through the specs in order. One that is stuck or waiting must not keep the others from being built.
pub struct Selector<'a> {
    invocation: &'a Invocation,
    named: Option<&'a str>,
    /// The specs that this invocation has dealt with.
    tried: BTreeSet<SpecId>,
    /// Those that are merged on the forge, which the checkout may not show yet.
    merged: BTreeSet<SpecId>,
}

pub struct Selection {
    pub chosen: Option<Chosen>,
    pub passed_over: Vec<PassedOver>,
    is_named: bool,
}

pub struct Chosen {
    pub spec: Spec,
    pub claim: Option<Arc<Lease>>,
    _lease: Option<File>,
}

pub struct PassedOver {
    pub spec: SpecId,
    pub why: String,
    /// Set where no other spec's progress could change the reason.
    pub stop: Option<Stop>,
}

enum Hold {
    Ours(Box<Chosen>),
    OtherRun,
    OtherWorker,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Intent {
    /// Write nothing.
    Look,
    /// Take the spec's lease and claim, and clean up after merges that are found on the way.
    Take,
}

impl<'a> Selector<'a> {
    pub fn new(invocation: &'a Invocation, named: Option<&'a str>) -> Self {
        Self { invocation, named, tried: BTreeSet::new(), merged: BTreeSet::new() }
    }

    pub fn look(&mut self) -> Result<Selection> {
        self.select(Intent::Look)
    }

    /// A spec that is chosen, or passed over with a stop, is not looked at by later calls.
    pub fn take(&mut self) -> Result<Selection> {
        let selection = self.select(Intent::Take)?;
        let stopped = selection.passed_over.iter().filter(|passed| passed.stop.is_some());
        self.tried.extend(stopped.map(|passed| passed.spec.clone()));
        self.tried.extend(selection.chosen.iter().map(|chosen| chosen.spec.id.clone()));
        Ok(selection)
    }

    fn select(&mut self, intent: Intent) -> Result<Selection> {
        let project = &self.invocation.project;
        let all = project.store().specs()?;
        let named = self.named.map(|text| project.store().find(text)).transpose()?;
        let is_claiming = self.invocation.options().claim.is_some() && intent == Intent::Take;
        let mut claims = if is_claiming { Claim::all(&*project.forge)? } else { BTreeMap::new() };
        let undelivered: BTreeSet<_> =
            all.iter().filter(|spec| !spec.is_delivered()).map(|spec| spec.id.as_str()).collect();
        let mut broken = broken_dependencies(&all);

        let mut selection = Selection { chosen: None, passed_over: Vec::new(), is_named: named.is_some() };
        for spec in &all {
            let is_candidate = named.as_ref().map_or(spec.is_under_way(), |named| named.id == spec.id);
            if !is_candidate || self.tried.contains(&spec.id) {
                continue;
            }
            let is_unmet = |id: &&String| {
                undelivered.contains(id.as_str())
                    && !SpecId::parse(id).is_some_and(|id| self.merged.contains(&id))
            };
            let claim = claims.remove(&spec.id).unwrap_or_default();
            let (why, stop) = if Ledger::load(&project.repo, &spec.id)?.is_gated() {
                ("is on the gated route".into(), None)
            } else if spec.is_under_way() && !spec.is_wanted(self.invocation.mode().is_attended()) {
                ("is not ready".into(), None)
            } else if spec.is_open()
                && let Some(why) = broken.remove(&spec.id)
            {
                (why.clone(), Some(Stop::needs_person(why)))
            } else if spec.is_open()
                && let Some(needed) = spec.fields.depends_on_epics.iter().find(is_unmet)
            {
                (format!("waits for {needed}"), None)
            } else if let Some(stop) = backlog::open_questions(self.invocation, spec)? {
                // The questions were reported when they were asked, so a caller that wants any spec gets no stop.
                (format!("is {}", stop.reason), named.is_some().then_some(stop))
            } else if claim.is_anothers(&project.repo)? {
                (CLAIMED.into(), None)
            } else if let Some(stop) = self.stop_of(spec, &claim, intent).or_else(stop_for_bad_input)? {
                if stop.kind.is_merged() {
                    self.merged.insert(spec.id.clone());
                }
                (stop.reason.clone(), Some(stop))
            } else {
                match self.hold(spec, claim, intent)? {
                    Hold::Ours(chosen) => return Ok(Selection { chosen: Some(*chosen), ..selection }),
                    Hold::OtherRun => ("is held by another run".into(), None),
                    Hold::OtherWorker => (CLAIMED.into(), None),
                }
            };
            selection.passed_over.push(PassedOver { spec: spec.id.clone(), why, stop });
        }
        Ok(selection)
    }

    /// Why building `spec` would stop at once.
    fn stop_of(&self, spec: &Spec, claim: &Claim, intent: Intent) -> Result<Option<Stop>> {
        let (invocation, project) = (self.invocation, &self.invocation.project);
        // Naming a spec tells us to go on with it, whatever it was waiting for.
        let is_named = self.named.is_some();
        if !is_named && let Some(stop) = claims::held_back(project, &spec.id, claim)? {
            return Ok(Some(stop));
        }
        let facts = observe::records(&project.repo, spec, &runs::unfinished(&project.repo)?)?;
        if !is_named
            && facts.unfinished.is_none()
            && invocation.options().claim.is_none()
            && let Some(question) = spec.open_build().and_then(|build| build.question.as_ref())
            && question.spec_hash == project.store().hash(spec)?
        {
            let stop = Stop::needs_person(format!(
                "{} waits for you to answer in the spec: {}",
                spec.id, question.text
            ));
            return Ok(Some(stop.next(format!("stagekeep spec show {}", spec.id))));
        }
        let facts = observe::with_forge(invocation, spec, facts)?;
        match next(&facts, invocation.mode(), invocation.consent) {
            // Landing it would only wait again, while other specs could be built.
            Action::Run(Hop::Land, _) if !is_named && waits_on_others(&facts) => {
                Ok(facts.pull().map(deferred))
            }
            Action::Stop(stop) => {
                if stop.kind.is_merged()
                    && intent == Intent::Take
                    && let Some(_lease) = BuildState::lease(&project.repo, &spec.id)?
                {
                    branch::clean_up_merged(project, &facts)?;
                }
                Ok(Some(stop))
            }
            _ => Ok(None),
        }
    }

    /// Takes the spec's lease and its claim, unless another run or worker has them.
    fn hold(&self, spec: &Spec, seen: Claim, intent: Intent) -> Result<Hold> {
        let project = &self.invocation.project;
        let ours = |lease, claim| Hold::Ours(Chosen { spec: spec.clone(), claim, _lease: lease }.into());
        if intent == Intent::Look {
            let is_leased = BuildState::is_leased(&project.repo, &spec.id);
            return Ok(if is_leased { Hold::OtherRun } else { ours(None, None) });
        }
        let Some(lease) = BuildState::lease(&project.repo, &spec.id)? else { return Ok(Hold::OtherRun) };
        // With the budget used up, one more spec would be claimed and never built.
        if !self.tried.is_empty() {
            self.invocation.runner.spending().require_room()?;
        }
        let Some(length) = self.invocation.options().claim else { return Ok(ours(Some(lease), None)) };
        Ok(match Lease::take(&project.forge, &spec.id, seen, length)? {
            Some(claim) => ours(Some(lease), Some(claim.into())),
            None => Hold::OtherWorker,
        })
    }
}

impl Selection {
    /// A spec that needs a person comes before one that is deferred, and either says more than "no work".
    pub fn why_none(&self) -> Stop {
        if self.is_named
            && let Some(PassedOver { spec, why, stop }) = self.passed_over.first()
        {
            return stop
                .clone()
                .unwrap_or(Stop::new(StopKind::NoWork, format!("{NONE_READY} ({spec} {why})")));
        }
        let first =
            |kind| self.passed_over.iter().flat_map(|passed| &passed.stop).find(|stop| stop.kind == kind);
        let stop = first(StopKind::NeedsPerson).or(first(StopKind::Queued));
        stop.cloned().unwrap_or(Stop::new(StopKind::NoWork, NONE_READY))
    }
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

fn waits_on_others(facts: &Facts) -> bool {
    let obstacle = facts.pull().and_then(|pull| pull.obstacle());
    facts.progress().is_published
        && matches!(obstacle, Some((Obstacle::Queued | Obstacle::Draft | Obstacle::Review, _)))
}

/// One spec's bad input stops only that spec.
fn stop_for_bad_input(error: Error) -> Result<Option<Stop>> {
    if error.kind == ErrorKind::Input { Ok(Some(Stop::by(error))) } else { Err(error) }
}
