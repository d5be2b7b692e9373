//! Taking a pull request to its merge. The verdict comes from reading it again, never from the `land` stage.

use serde_json::json;

use super::report::trouble_of;
use super::{Hop, LandReport, LandVerdict, Marks, Pilot, PilotVerdict, Position, Stop};
use crate::base::{Error, ErrorKind, Result};
use crate::conductor::RunReport;
use crate::effects::pull_of;
use crate::forge::{Consent, Mergeable, Obstacle, PullRequest};
use crate::sandbox::Status;
use crate::store::{BuildState, SpecId};

impl Pilot {
    pub fn land(mut self) -> LandReport {
        let stop = self.land_named().unwrap_or_else(|error| Stop::by(error).read_as(LandVerdict::NeedsHuman));
        let trouble = match stop.verdict {
            LandVerdict::Blocked => Some(ErrorKind::Failed),
            LandVerdict::WaitingAgent => Some(ErrorKind::NeedsAgent),
            LandVerdict::NeedsHuman => Some(trouble_of(stop.error.as_ref())),
            _ => None,
        };
        self.report_with(stop, trouble)
    }

    fn land_named(&mut self) -> Result<Stop<LandVerdict>> {
        let pull = self.forge.pull(self.orders.pull.as_deref().unwrap_or_default())?;
        let is_its_spec = |spec: &crate::store::Spec| {
            !pull.is_from_fork && spec.branch() == pull.branch && spec.is_under_way()
        };
        let spec = self.store.specs()?.into_iter().find(is_its_spec);
        let id = spec.as_ref().map_or_else(|| SpecId::of_pull(pull.number), |spec| spec.id.clone());
        let _lease = BuildState::lease(&self.repo, &id)?
            .ok_or_else(|| Error::needs_person(format!("{} is held by another run", pull.url)))?;
        self.spec = spec.as_ref().map(|spec| spec.id.clone());
        if let Some(stop) = self.gated_stop(&id)? {
            return Ok(stop.about(&pull).read_as(LandVerdict::NeedsHuman));
        }
        if !pull.is_open() && self.unfinished_run(&id)?.is_none() {
            let build = BuildState::load(&self.repo, &id)?
                .filter(|build| build.merged.is_none() && pull.merge_commit.is_some());
            build.iter().try_for_each(|build| self.arrive(build, &pull))?;
            let merged = pull
                .merge_commit
                .as_ref()
                .map(|commit| Stop::merged(LandVerdict::Merged, "already ", commit));
            return Ok(merged
                .unwrap_or_else(|| Stop::new(LandVerdict::NeedsHuman, "it was closed without being merged"))
                .about(&pull));
        }

        let stop = if spec.is_some() { self.build(&id) } else { self.land_without_spec(&id, &pull) };
        let stop = stop.unwrap_or_else(Stop::by).about(&pull);
        let verdict = match stop.verdict {
            PilotVerdict::WaitingAgent => LandVerdict::WaitingAgent,
            PilotVerdict::Blocked => LandVerdict::Blocked,
            PilotVerdict::NoWork => LandVerdict::Merged,
            // An answer has carried it on, with no consent to merge.
            PilotVerdict::Advanced | PilotVerdict::DeferredToLand if self.landed.is_none() => {
                LandVerdict::Queued
            }
            _ => return Ok(self.landed.take().unwrap_or_else(|| stop.read_as(LandVerdict::NeedsHuman))),
        };
        Ok(self
            .landed
            .take()
            .filter(|landed| landed.verdict == verdict)
            .unwrap_or_else(|| stop.read_as(verdict)))
    }

    fn land_without_spec(&mut self, id: &SpecId, pull: &PullRequest) -> Result<Stop> {
        self.mend_worktree(id)?;
        let (hop, run) = match self.unfinished_run(id)? {
            Some(run) => self.resume_hop(&run)?,
            None => {
                let build = self.take_up(pull)?;
                self.require_workable(&build)?;
                self.follow(&build, pull)?;
                BuildState::update(&self.repo, id, |build| {
                    build.checkpoint = pull.head.clone();
                    build.base.clone_from(&pull.base);
                })?;
                let build = self.take_up(pull)?;
                let pull = pull_of(&self.repo, &*self.forge, &build)?.unwrap_or(pull.clone());
                self.landing_hop(&build, &pull, Marks::of_pull(Some(&pull)))?
            }
        };
        self.hops.push(hop.name.clone());
        let stop = Stop::of_unfinished(&run).map_or_else(
            || self.read_landing(&hop, &run).map(|landed| landed.read_as(PilotVerdict::NeedsHuman)),
            Ok,
        );
        self.runs.push(run);
        stop
    }

    pub(super) fn landing_hop(
        &self,
        build: &BuildState,
        pull: &PullRequest,
        before: Marks,
    ) -> Result<(Hop, RunReport)> {
        let variables = json!({
            "task": {"id": null, "title": format!("Address the feedback on PR {}", pull.number)},
            "has_spec": build.has_spec,
            "behind": pull.mergeable == Mergeable::Behind,
            "patient": !self.orders.tick && self.orders.pull.is_none(),
            "may_merge": self.consent != Consent::None,
            "can_fix": !pull.is_from_fork && self.backend_of(self.config.stage_for(crate::config::Role::Implementer).as_str()).is_some(),
            "fixes": build.fixes,
            "handed": [],
        });
        let hop = Hop {
            name: "land".into(),
            route: None,
            spec: build.spec.clone(),
            orders: self.orders.clone(),
            checkpoint: build.checkpoint.clone(),
            before,
        };
        self.run_hop(hop, build, variables)
    }

    /// `None` to go on to the next hop.
    pub(super) fn stop_after_landing(
        &mut self,
        hop: &Hop,
        run: &RunReport,
        position: &Position,
    ) -> Result<Option<Stop>> {
        let landed = self.read_landing(hop, run)?;
        let obstacle = position.pull.as_ref().and_then(PullRequest::obstacle).map(|(obstacle, _)| obstacle);
        // The base may have brought an edit to the spec, which the review has not seen.
        let lacks_evidence = !position.marks.is_earned || position.marks.needs_a_yes;
        let is_stale = run.status == Status::Error && lacks_evidence && landed.verdict != LandVerdict::Merged;
        let may_retry = (obstacle == Some(Obstacle::Behind) || is_stale)
            && !self.orders.tick
            && self.hops[self.first_hop..].iter().filter(|name| *name == "land").count() < 3;
        Ok(Some(match (landed.verdict, &position.pull) {
            _ if may_retry => return Ok(None),
            (LandVerdict::Merged | LandVerdict::FixingCi | LandVerdict::Resolving, _) => {
                Stop { reason: format!("land: {}", landed.reason), ..landed.read_as(PilotVerdict::Advanced) }
            }
            (LandVerdict::Queued | LandVerdict::AwaitingReview, Some(pull)) => self.deferred(pull),
            (LandVerdict::Blocked, _) if self.orders.pull.is_some() => landed.read_as(PilotVerdict::Blocked),
            (LandVerdict::Blocked, _) => self.strike(&position.spec, &format!("land: {}", landed.reason))?,
            _ => landed.read_as(PilotVerdict::NeedsHuman),
        }))
    }

    fn read_landing(&mut self, hop: &Hop, run: &RunReport) -> Result<Stop<LandVerdict>> {
        let build = BuildState::load(&self.repo, &hop.spec)?
            .ok_or_else(|| Error::failed(format!("{} has vanished", hop.spec)))?;
        let pull = pull_of(&self.repo, &*self.forge, &build)?
            .ok_or_else(|| Error::failed("the forge no longer shows the pull request"))?;
        let has_mended = run
            .steps
            .iter()
            .any(|step| step.stage == self.config.stage_for(crate::config::Role::Implementer) && step.landed);
        let has_pushed_a_fix = has_mended && hop.before.pull_head.as_deref() != Some(pull.head.as_str());
        BuildState::update(&self.repo, &hop.spec, |build| build.fixes += u32::from(has_mended))?;
        let fixing = if hop.before.had_threads { LandVerdict::Resolving } else { LandVerdict::FixingCi };

        let stop = match (&pull.merge_commit, pull.obstacle(), run.status) {
            (Some(commit), ..) => {
                self.arrive(&build, &pull)?;
                Stop::merged(LandVerdict::Merged, "", commit)
            }
            (_, Some((Obstacle::Queued, why)), _) => Stop::new(LandVerdict::Queued, why),
            (_, Some((Obstacle::Conflict, why)), _) => Stop::new(
                LandVerdict::Blocked,
                format!("{why}; merge that in at {}", build.worktree.display()),
            ),
            (.., Status::Error | Status::NeedsHuman) => {
                Stop::of_trouble(&hop.name, run).read_as(LandVerdict::NeedsHuman)
            }
            (_, Some((Obstacle::Closed | Obstacle::Merged, why)), _) => {
                Stop::new(LandVerdict::NeedsHuman, why)
            }
            (_, Some((Obstacle::Threads | Obstacle::RedChecks | Obstacle::Waiting, why)), _)
                if has_pushed_a_fix && run.status.is_ok() =>
            {
                Stop::new(fixing, format!("a fix was pushed; {why}"))
            }
            (.., Status::Fail) => Stop::new(LandVerdict::Blocked, &run.reason),
            (_, Some((Obstacle::Threads | Obstacle::RedChecks | Obstacle::CancelledChecks, why)), _) => {
                Stop::new(LandVerdict::Blocked, why)
            }
            (_, Some((Obstacle::Draft | Obstacle::Review, why)), _) => {
                Stop::new(LandVerdict::AwaitingReview, why)
            }
            (_, Some((Obstacle::Behind | Obstacle::Waiting, why)), _) => Stop::new(LandVerdict::Queued, why),
            (_, None, _) if self.consent == Consent::None => {
                Stop::new(LandVerdict::Queued, "it can be merged, once someone consents")
            }
            (_, None, _) => Stop::new(
                LandVerdict::Blocked,
                "nothing stands in the way, but the `land` stage did not merge it",
            ),
        };
        let again = (pull.merge_commit.is_none() && stop.next.is_none())
            .then(|| format!("stagekeep land {}", pull.number));
        let stop = Stop { next: again.or(stop.next.clone()), ..stop.about(&pull) };
        self.landed = Some(stop.clone());
        Ok(stop)
    }

    pub(super) fn waits_on_others(&self, position: &Position) -> bool {
        let obstacle = position.pull.as_ref().and_then(PullRequest::obstacle);
        position.marks.is_published
            && matches!(obstacle, Some((Obstacle::Queued | Obstacle::Draft | Obstacle::Review, _)))
    }
}
