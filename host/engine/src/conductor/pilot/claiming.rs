//! Building under a claim, so that workers on many machines share the specs.

use super::{Pilot, PilotVerdict, STRIKES, Stop, build};
use crate::base::{Digest, Result};
use crate::forge::{Claim, Lease};
use crate::journal::Wait;
use crate::repo::{ObjectId, branches, history, listing};
use crate::sandbox::Status;
use crate::store::{BuildState, Spec, SpecId, in_store};

impl Pilot {
    /// Naming a spec is a person's word that it may go on.
    pub(super) fn held_back(&self, spec: &Spec, claim: &Claim) -> Result<Option<Stop>> {
        let Some((why, hash)) = claim.held_back.as_ref().filter(|_| self.orders.spec.is_none()) else {
            return Ok(None);
        };
        let stop = Stop::new(PilotVerdict::NeedsHuman, format!("{} waits for a person: {why}", spec.id));
        let base = self.forge.fetch(&self.forge.default_branch()?)?;
        Ok((self.text_on(base, &spec.id)? == *hash).then(|| stop.next("stagekeep claims".into())))
    }

    /// Whether we may build it. Without `--claim`, we always may.
    pub(super) fn claim(&mut self, spec: &Spec, seen: Claim) -> Result<bool> {
        let Some(length) = self.orders.claim else { return Ok(true) };
        self.claimed = Lease::take(&self.forge, &spec.id, seen, length)?.map(Into::into);
        Ok(self.claimed.is_some())
    }

    /// Gives up a flight of ours that another worker has carried further since.
    pub(super) fn catch_up(&self, id: &SpecId) -> Result<()> {
        let spec = self.spec_now(id)?;
        let Some(build) = spec.open_build().filter(|_| self.claimed.is_some()) else { return Ok(()) };
        // One that has finished leaves no claim, and a branch that we never pushed.
        let published =
            build.pushed_at.is_none().then(|| self.forge.fetch(&build.branch)).transpose()?.flatten();
        BuildState::update(&self.repo, id, |build| self.pass_on_question(build))?;
        let Some(work) = self.furthest(published)?.filter(|work| build.shared.as_ref() != Some(work)) else {
            return Ok(());
        };
        let tip = branches::tip(&self.repo, &build.branch)?;
        if !tip.map_or(Ok(false), |tip| history::is_ancestor(&self.repo, &work, &tip))? {
            let kept = build::cancel_runs(&self.repo, id)?;
            self.note_all(kept.iter().map(|name| format!("unfinished work is kept at {name}")).collect());
            self.note(&format!("another worker has gone on with {id}"));
            self.note_all(build::give_up(&self.repo, build)?.notes());
        }
        Ok(())
    }

    /// Where a take-off starts, given the branch as this clone or the forge has it.
    pub(super) fn furthest(&self, branch: Option<ObjectId>) -> Result<Option<ObjectId>> {
        Ok(match (self.claimed.as_ref().and_then(|own| own.claim().work), branch) {
            (Some(work), Some(tip)) if history::is_ancestor(&self.repo, &work, &tip)? => Some(tip),
            (work, tip) => work.or(tip),
        })
    }

    /// Receipts and consent never come from the remote: the branch is checked and reviewed here again.
    pub(super) fn inherit(&self, build: &mut BuildState) {
        let Some(Claim { strikes, held_back, is_planned, decisions, stages, work, .. }) =
            self.claimed.as_ref().map(|own| own.claim())
        else {
            return;
        };
        build.strikes = if held_back.is_some() { 0 } else { strikes };
        if work.is_some() {
            (build.is_planned, build.decisions, build.stages, build.shared) =
                (is_planned, decisions, stages, work);
            self.pass_on_question(build);
        }
    }

    /// A last failure also has the base merged in, where the answer is.
    fn pass_on_question(&self, build: &mut BuildState) {
        if let Some((why, _)) = self.claimed.as_ref().and_then(|own| own.claim().held_back) {
            (build.strikes, build.last_failure) = (0, format!("The spec may answer this now: {why}"));
        }
    }

    /// Tells the next worker how it ended. One that waits for its driver keeps the claim until the lease ends.
    pub(super) fn release_claim(&mut self, id: &SpecId, stop: &Stop) {
        let Some(lease) = self.claimed.take().filter(|_| stop.verdict != PilotVerdict::WaitingAgent) else {
            return;
        };
        let build = BuildState::load(&self.repo, id).ok().flatten().filter(|build| build.merged.is_none());
        let mut claim = lease.claim();
        claim.strikes = build.map_or(claim.strikes, |build| build.strikes);
        let last = self.runs.last();
        let is_asking = matches!(last.and_then(|run| run.wait.as_ref()), Some(Wait::Person(_)));
        // An error may be this machine's alone. Its text, like a failure's, may hold whatever a child printed.
        let is_error = stop.error.is_some() || last.is_some_and(|run| run.status == Status::Error);
        let why = match stop.verdict {
            PilotVerdict::Asked | PilotVerdict::NeedsHuman if is_asking || !is_error => {
                Some(stop.reason.clone())
            }
            _ => (claim.strikes >= STRIKES).then(|| format!("{STRIKES} hops in a row moved nothing")),
        };
        let needs_person = why.is_some();
        let text = || self.text_on(branches::last_seen(&self.repo, &self.forge.default_branch()?, true)?, id);
        claim.held_back = why.and_then(|why| Some((why, text().ok()?)));
        let is_handed_over = stop.pull.is_some() || stop.verdict == PilotVerdict::NoWork;
        let has_news = claim.strikes > 0 || needs_person || (claim.work.is_some() && !is_handed_over);
        if let Err(error) = lease.release(has_news.then_some(claim)) {
            self.note(&format!("the claim on {id} stays until its lease ends: {error}"));
        }
    }

    /// Stands for the spec's text in that commit.
    fn text_on(&self, commit: Option<ObjectId>, id: &SpecId) -> Result<Digest> {
        let paths = ["specs", "epics"].map(|folder| in_store(&format!("{folder}/{id}.md")));
        let found = commit.map(|commit| listing::tree(&self.repo, &commit, &paths)).transpose()?;
        Ok(Digest::of_json(&found.into_iter().flatten().map(|entry| entry.blob).collect::<Vec<_>>()))
    }
}
