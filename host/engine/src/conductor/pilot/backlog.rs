//! Backlog mode: a ready spec is triaged before it is built, and one that is too thin waits behind its questions.

use super::{Pilot, PilotVerdict, Stop};
use crate::base::Result;
use crate::base::text::clip;
use crate::conductor::RunReport;
use crate::conductor::pilot::errand::{Errand, Purpose};
use crate::config::Variables;
use crate::repo::ObjectId;
use crate::store::{Spec, SpecId};

pub(super) const TRIAGE: &str = "triage";
const ROUTE: &str = "backlog";
const STAGE: &str = "triage-spec";

impl Pilot {
    /// `None` to go on and build it.
    pub(super) fn triage(&mut self, spec: &Spec) -> Result<Option<Stop>> {
        if !self.needs_triage(spec)? {
            return Ok(None);
        }
        self.require_agent(STAGE, &spec.id)?;
        self.hops.push(TRIAGE.into());
        let (_, run) = self.errand(ROUTE, Purpose::Triage, &spec.id, None, &Variables::default())?;
        let trouble =
            Stop::of_unfinished(&run).or((!run.status.is_ok()).then(|| Stop::of_trouble(TRIAGE, &run)));
        self.runs.push(run);
        let parked = self.parked(&self.spec_now(&spec.id)?)?;
        self.hops.extend(parked.as_ref().map(|_| "ask".into()));
        Ok(parked.or(trouble))
    }

    pub(super) fn needs_triage(&self, spec: &Spec) -> Result<bool> {
        Ok(self.orders.backlog
            && spec.build.is_none()
            && spec.is_open()
            && self.forge.find(&spec.branch())?.is_none())
    }

    /// Read from the spec, whatever a stage said.
    pub(super) fn parked(&self, spec: &Spec) -> Result<Option<Stop>> {
        if !(self.orders.backlog || self.orders.goal.is_some())
            || !spec.is_open()
            || Errand::unfinished(&self.repo, Purpose::Triage, &spec.id)?.is_some()
        {
            return Ok(None);
        }
        let questions = self.store.open_questions(spec)?;
        Ok(questions.first().map(|first| {
            let reason =
                format!("parked behind {} open question(s): {}", questions.len(), clip(&first.text, 250));
            Stop::new(PilotVerdict::Asked, reason).next(format!("stagekeep flow {}", spec.id))
        }))
    }

    /// Takes up the one that was left unfinished, if there is one. Also gives the commit that it looked at.
    pub(super) fn errand(
        &self,
        route: &str,
        purpose: Purpose,
        subject: &SpecId,
        at: Option<ObjectId>,
        variables: &Variables,
    ) -> Result<(Option<ObjectId>, RunReport)> {
        if let Some((run, errand)) = Errand::unfinished(&self.repo, purpose, subject)? {
            return Ok((errand.at, Errand::resume(&self.repo, &run, &self.spending, &self.watcher)?));
        }
        let errand = Errand {
            route: route.into(),
            purpose,
            orders: self.orders.clone(),
            subject: Some(subject.clone()),
            at: at.clone(),
        };
        Ok((at, errand.start(&self.repo, &self.config, variables, &self.spending, &self.watcher)?))
    }
}
