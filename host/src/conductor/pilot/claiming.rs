//! Building under a claim, so that workers on many machines share the specs.

use std::sync::Arc;

use super::{Pilot, PilotVerdict, STRIKES, Stop, flight};
use crate::base::{Digest, Result};
use crate::forge::{Claim, Lease};
use crate::journal::Wait;
use crate::repo::{ObjectId, branches, history};
use crate::store::{Flight, Shelf, Spec, SpecId, decode, in_store};

/// The claim on the spec that is being built.
#[derive(Clone)]
pub(super) struct Claimed {
    pub lease: Arc<Lease>,
    /// Of the spec as the checkout has it.
    hash: Option<Digest>,
}

impl Pilot {
    /// Naming a spec is a person's word that it may go on.
    pub(super) fn held_back(&self, spec: &Spec, claim: &Claim) -> Result<Option<Stop>> {
        let Some((why, hash)) = claim.held_back.as_ref().filter(|_| self.orders.spec.is_none()) else {
            return Ok(None);
        };
        let stop = Stop::new(PilotVerdict::NeedsHuman, format!("{} waits for a person: {why}", spec.id));
        Ok((self.hash_in_checkout(&spec.id)? == Some(*hash)).then(|| stop.next("stagekeep claims".into())))
    }

    /// Whether we may build it. Without `--claim`, we always may.
    pub(super) fn claim(&mut self, spec: &Spec, seen: Claim) -> Result<bool> {
        let Some(length) = self.orders.claim else { return Ok(true) };
        let hash = self.hash_in_checkout(&spec.id)?;
        let lease = Lease::take(&self.forge, &spec.id, seen, length)?;
        self.claimed = lease.map(|lease| Claimed { lease: lease.into(), hash });
        Ok(self.claimed.is_some())
    }

    /// Gives up a flight of ours that another worker has carried further since.
    pub(super) fn catch_up(&self, id: &SpecId) -> Result<()> {
        let spec = self.spec_now(id)?;
        let Some(flight) = spec.in_flight().filter(|_| self.claimed.is_some()) else { return Ok(()) };
        // One that has finished leaves no claim, and a branch that we never pushed.
        let published =
            flight.pushed_at.is_none().then(|| self.forge.fetch(&flight.branch)).transpose()?.flatten();
        let Some(work) = self.furthest(published)? else { return Ok(()) };
        let tip = branches::tip(&self.repo, &flight.branch)?;
        if !tip.map_or(Ok(false), |tip| history::is_ancestor(&self.repo, &work, &tip))? {
            flight::cancel_runs(&self.repo, id)?;
            let kept = flight::give_up(&self.repo, flight)?;
            kept.iter().for_each(|name| {
                self.note(&format!("another worker has gone on with {id}; our work is kept at {name}"))
            });
        }
        Ok(())
    }

    /// Where a take-off starts, given the branch as this clone or the forge has it.
    pub(super) fn furthest(&self, branch: Option<ObjectId>) -> Result<Option<ObjectId>> {
        Ok(match (self.claimed.as_ref().and_then(|own| own.lease.claim().work), branch) {
            (Some(work), Some(tip)) if history::is_ancestor(&self.repo, &work, &tip)? => Some(tip),
            (work, tip) => work.or(tip),
        })
    }

    /// Receipts and consent never come from the remote: the branch is checked and reviewed here again.
    pub(super) fn inherit(&self, flight: &mut Flight) {
        let Some(Claim { strikes, held_back, is_planned, decisions, stages, work, .. }) =
            self.claimed.as_ref().map(|own| own.lease.claim())
        else {
            return;
        };
        flight.strikes = if held_back.is_some() { 0 } else { strikes };
        if work.is_some() {
            (flight.is_planned, flight.decisions, flight.stages) = (is_planned, decisions, stages);
            // It also has the base merged in, where the answer is.
            flight.last_failure =
                held_back.map(|(why, _)| format!("The spec may answer this now: {why}")).unwrap_or_default();
        }
    }

    /// Tells the next worker how it ended. One that waits for its driver keeps the claim until the lease ends.
    pub(super) fn release_claim(&mut self, id: &SpecId, stop: &Stop) {
        let Some(Claimed { lease, hash }) =
            self.claimed.take().filter(|_| stop.verdict != PilotVerdict::WaitingAgent)
        else {
            return;
        };
        let flight = Flight::load(&self.repo, id).ok().flatten().filter(|flight| flight.merged.is_none());
        let mut claim = lease.claim();
        claim.strikes = flight.map_or(claim.strikes, |flight| flight.strikes);
        let is_asking = matches!(self.runs.last().and_then(|run| run.wait.as_ref()), Some(Wait::Person(_)));
        let needs_person = match stop.verdict {
            PilotVerdict::Asked => true,
            // An error may be this machine's alone.
            PilotVerdict::NeedsHuman => stop.error.is_none() || is_asking,
            _ => claim.strikes >= STRIKES,
        };
        claim.held_back = hash.filter(|_| needs_person).map(|hash| (stop.reason.clone(), hash));
        let is_handed_over = stop.pull.is_some() || stop.verdict == PilotVerdict::NoWork;
        let has_news = claim.strikes > 0 || needs_person || (claim.work.is_some() && !is_handed_over);
        if let Err(error) = lease.release(has_news.then_some(claim)) {
            self.note(&format!("the claim on {id} stays until its lease ends: {error}"));
        }
    }

    fn hash_in_checkout(&self, id: &SpecId) -> Result<Option<Digest>> {
        let mut shelf = Shelf::open(&self.repo.root)?;
        let [usual, rare] =
            ["specs", "epics"].map(|folder| shelf.bytes(&in_store(&format!("{folder}/{id}.md"))));
        usual?
            .or(rare?)
            .map(|bytes| decode(id.as_str(), bytes).map(|text| Digest::of(text.trim())))
            .transpose()
    }
}
