//! A stage's calls to the forge. The stage can push only its run's branch, and merge only with a permit.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::publishing::Permitted;
use super::{Refused, Session};
use crate::base::{Error, ErrorKind, Result};
use crate::forge::{self, Forge, PullRequest, Ticket};
use crate::policy::ForgeVerb;
use crate::view::View;

pub(super) fn pull_request(session: &Session, view: &View) -> Result<Option<PullRequest>, Refused> {
    at_forge(session, view, ForgeVerb::Read, &(), || session.effects().build()?.pull())
}

pub(super) fn ticket(session: &Session, view: &View, id: &str) -> Result<Ticket, Refused> {
    at_forge(session, view, ForgeVerb::Read, &id, || connect(session)?.ticket(id))
}

pub(super) fn tickets(session: &Session, view: &View, limit: usize) -> Result<Vec<Ticket>, Refused> {
    at_forge(session, view, ForgeVerb::Read, &limit, || connect(session)?.tickets(limit))
}

pub(super) fn push(session: &Session, view: &mut View) -> Result<(), Refused> {
    require_publishable(session, view, ForgeVerb::Push)?;
    at_forge(session, view, ForgeVerb::Push, &(), || session.publisher(view)?.push())
}

pub(super) fn open_pull_request(
    session: &Session,
    view: &mut View,
    title: &str,
    summary: &str,
) -> Result<PullRequest, Refused> {
    require_publishable(session, view, ForgeVerb::Open)?;
    at_forge(session, view, ForgeVerb::Open, &(title, summary), || {
        session.publisher(view)?.open_pull(title, summary)
    })
}

pub(super) fn comment(session: &Session, view: &View, text: &str) -> Result<(), Refused> {
    let text = signed(session, text);
    at_forge(session, view, ForgeVerb::Comment, &text, || {
        let build = session.effects().build()?;
        build.forge().comment(&build.existing_pull()?, &text)
    })
}

/// Replies in a review thread and resolves it. Does nothing if the thread is no longer open.
pub(super) fn resolve_thread(session: &Session, view: &View, id: &str, reply: &str) -> Result<(), Refused> {
    let reply = signed(session, reply);
    at_forge(session, view, ForgeVerb::Comment, &(id, &reply), || {
        let build = session.effects().build()?;
        let pull = build.existing_pull()?;
        match pull.threads.iter().find(|thread| thread.id == id) {
            Some(thread) => build.forge().resolve_thread(&pull, thread, &reply),
            None => Ok(()),
        }
    })
}

pub(super) fn merge(session: &Session, view: &mut View) -> Result<PullRequest, Refused> {
    require_own_branch(session, view, ForgeVerb::Merge)?;
    match at_forge(session, view, ForgeVerb::Merge, &(), || session.publisher(view)?.merge())? {
        Permitted::Done(pull) => Ok(pull),
        Permitted::Forbidden(why) => Err(forbid(session, "merge", &why)),
    }
}

pub(super) fn release(session: &Session, view: &mut View, tag: &str, notes: &str) -> Result<String, Refused> {
    require_own_branch(session, view, ForgeVerb::Release)?;
    let release = || session.publisher(view)?.release(tag, notes);
    match at_forge(session, view, ForgeVerb::Release, &(tag, notes), release)? {
        Permitted::Done(url) => Ok(url),
        Permitted::Forbidden(why) => Err(forbid(session, "release", &why)),
    }
}

/// The project's forge, which also a run that builds no spec may read.
fn connect(session: &Session) -> Result<Box<dyn Forge>> {
    forge::connect(session.effects().repo(), &session.effects().config().forge)
}

/// Puts the stage's name before `text`. A comment is posted under the user's account, so it has to say who speaks.
fn signed(session: &Session, text: &str) -> String {
    format!("{}`{}` stage:\n\n{text}", forge::SIGNATURE, session.stage().name)
}

fn require_own_branch(session: &Session, view: &mut View, verb: ForgeVerb) -> Result<(), Refused> {
    view.flush()?;
    if session.is_on_spec_branch() {
        Ok(())
    } else {
        Err(forbid(session, verb.as_str(), "it is not running on a spec's branch"))
    }
}

fn require_publishable(session: &Session, view: &mut View, verb: ForgeVerb) -> Result<(), Refused> {
    require_own_branch(session, view, verb)?;
    match session.meter().excuse(|| session.publisher(view)?.objection())? {
        Some(why) => Err(forbid(session, "publish the branch", &why)),
        None => Ok(()),
    }
}

fn forbid(session: &Session, action: &str, why: &str) -> Refused {
    let stage = &session.stage().name;
    Refused::Denied(Error::new(ErrorKind::Denied, format!("stage `{stage}` may not {action}: {why}")))
}

/// Journals one call. The forge's refusals and outages are journaled too, and are for the stage to handle.
fn at_forge<T: Serialize + DeserializeOwned>(
    session: &Session,
    view: &View,
    verb: ForgeVerb,
    request: &impl Serialize,
    call: impl FnOnce() -> Result<T>,
) -> Result<T, Refused> {
    session.observe_fallible(view, &format!("forge-{}", verb.as_str()), request, call)
}
