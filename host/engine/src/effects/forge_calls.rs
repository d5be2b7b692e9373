//! A stage's calls to the forge. It can push only its run's branch, and merge only with a permit.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Effects, Refused, Session};
use crate::base::{Error, ErrorKind, Result, lock};
use crate::forge::{self, PullRequest, Ticket};
use crate::policy::ForgeVerb;
use crate::view::View;

type Answer<T> = std::result::Result<T, Refused>;

impl Session {
    pub fn pull_request(&mut self, view: &View) -> Answer<Option<PullRequest>> {
        self.at_forge(view, ForgeVerb::Read, &(), |run| run.pull())
    }

    pub fn ticket(&mut self, view: &View, text: &str) -> Answer<Ticket> {
        self.at_forge(view, ForgeVerb::Read, &text, |run| {
            forge::connect(run.repo(), &run.config.forge)?.ticket(text)
        })
    }

    pub fn tickets(&mut self, view: &View, most: usize) -> Answer<Vec<Ticket>> {
        self.at_forge(view, ForgeVerb::Read, &most, |run| {
            forge::connect(run.repo(), &run.config.forge)?.tickets(most)
        })
    }

    pub fn push(&mut self, view: &mut View) -> Answer<()> {
        self.require_earned(view, ForgeVerb::Push)?;
        self.at_forge(view, ForgeVerb::Push, &(), |run| run.push(view.tree()))
    }

    pub fn open_pull_request(&mut self, view: &mut View, title: &str, summary: &str) -> Answer<PullRequest> {
        self.require_earned(view, ForgeVerb::Open)?;
        self.at_forge(view, ForgeVerb::Open, &(title, summary), |run| {
            run.open_pull(view.tree(), title, summary).and_then(present)
        })
    }

    pub fn comment(&mut self, view: &View, text: &str) -> Answer<()> {
        let text = self.signed(text);
        self.at_forge(view, ForgeVerb::Comment, &text, |run| {
            run.spec_context()?.forge.comment(&present(run.pull()?)?, &text)
        })
    }

    /// One that is not open needs nothing.
    pub fn resolve_thread(&mut self, view: &View, id: &str, reply: &str) -> Answer<()> {
        let reply = self.signed(reply);
        self.at_forge(view, ForgeVerb::Comment, &(id, &reply), |run| {
            let pull = present(run.pull()?)?;
            pull.threads
                .iter()
                .filter(|thread| thread.id == id)
                .try_for_each(|thread| run.spec_context()?.forge.resolve_thread(&pull, thread, &reply))
        })
    }

    pub fn merge(&mut self, view: &mut View) -> Answer<PullRequest> {
        self.require_own_branch(view, ForgeVerb::Merge)?;
        let merged = self.at_forge(view, ForgeVerb::Merge, &(), |run| {
            run.merge(view.tree())?.map_or_else(|why| Ok(Err(why)), |pull| present(pull).map(Ok))
        })?;
        merged.map_err(|why| self.refuse("merge", &why))
    }

    pub fn release(&mut self, view: &mut View, tag: &str, notes: &str) -> Answer<String> {
        self.require_own_branch(view, ForgeVerb::Release)?;
        let released =
            self.at_forge(view, ForgeVerb::Release, &(tag, notes), |run| run.release(tag, notes))?;
        released.map_err(|why| self.refuse("release", &why))
    }

    /// It is posted under the user's account, so it has to say who is speaking.
    fn signed(&self, text: &str) -> String {
        format!("{}`{}` stage:\n\n{text}", forge::SIGNATURE, self.stage.name)
    }

    fn require_own_branch(&mut self, view: &mut View, verb: ForgeVerb) -> Answer<()> {
        view.flush()?;
        let is_bound = lock(&self.effects).spec_context.is_some();
        if is_bound && self.on_a_branch {
            Ok(())
        } else {
            Err(self.refuse(verb.as_str(), "it is not running on a spec's branch"))
        }
    }

    fn require_earned(&mut self, view: &mut View, verb: ForgeVerb) -> Answer<()> {
        self.require_own_branch(view, verb)?;
        let objection = self.meter.excuse(|| lock(&self.effects).objection_to_publishing(view.tree()))?;
        objection.map_or(Ok(()), |why| Err(self.refuse("publish the branch", &why)))
    }

    fn refuse(&mut self, action: &str, why: &str) -> Refused {
        Refused::Denied(Error::new(
            ErrorKind::Denied,
            format!("stage `{}` may not {action}: {why}", self.stage.name),
        ))
    }

    /// The forge's refusals and outages are for the stage to handle, and are journaled as its answers are.
    fn at_forge<T: Serialize + DeserializeOwned>(
        &mut self,
        view: &View,
        verb: ForgeVerb,
        request: &impl Serialize,
        call: impl FnOnce(&mut Effects) -> Result<T>,
    ) -> Answer<T> {
        self.observe_fallible(view, &format!("forge-{}", verb.as_str()), request, call)
    }
}

fn present(pull: Option<PullRequest>) -> Result<PullRequest> {
    pull.ok_or_else(|| Error::failed("the forge shows no pull request for this branch"))
}
