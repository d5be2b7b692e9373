//! The contract's `forge` interface.

use super::Guest;
use super::bindings::stagekeep::stage::forge as wit;
use super::bindings::stagekeep::stage::types::Error;
use super::repo::Answer;
use crate::base::text::is_deceptive;
use crate::effects::{Refused, Session};
use crate::forge::{CheckState, Mergeable, PullRequest, PullState, Review, Ticket};
use crate::policy::{Capability, ForgeVerb};
use crate::view::View;

const MAX_TEXT: usize = 60_000;
const MAX_TITLE: usize = 250;
const MAX_TICKETS: u32 = 100;

impl Guest {
    fn at_forge<T>(
        &mut self,
        verb: ForgeVerb,
        texts: &[&str],
        call: impl FnOnce(&mut Session, &mut View) -> Result<T, Refused>,
    ) -> Answer<T> {
        if texts.iter().any(|text| text.len() > MAX_TEXT || text.trim().is_empty()) {
            return Ok(Err(Error::Invalid(format!(
                "text for the forge is not empty, and has at most {MAX_TEXT} bytes"
            ))));
        }
        self.effect(Some(Capability::Forge(verb)), call)
    }
}

impl wit::Host for Guest {
    fn current(&mut self) -> Answer<Option<wit::PullRequest>> {
        self.at_forge(ForgeVerb::Read, &[], |session, view| Ok(session.pull_request(view)?.map(Into::into)))
    }

    fn get_ticket(&mut self, id: String) -> Answer<wit::Ticket> {
        self.at_forge(ForgeVerb::Read, &[&id], |session, view| session.ticket(view, &id).map(Into::into))
    }

    fn list_tickets(&mut self, limit: u32) -> Answer<Vec<wit::Ticket>> {
        self.at_forge(ForgeVerb::Read, &[], |session, view| {
            Ok(session
                .tickets(view, limit.clamp(1, MAX_TICKETS) as usize)?
                .into_iter()
                .map(Into::into)
                .collect())
        })
    }

    fn push(&mut self) -> Answer<()> {
        self.at_forge(ForgeVerb::Push, &[], Session::push)
    }

    fn open(&mut self, title: String, summary: String) -> Answer<wit::PullRequest> {
        let line = crate::base::text::clip(title.replace(is_deceptive, " ").trim(), MAX_TITLE);
        self.at_forge(ForgeVerb::Open, &[&line, &summary], |session, view| {
            session.open_pull_request(view, &line, &summary).map(Into::into)
        })
    }

    fn comment(&mut self, text: String) -> Answer<()> {
        self.at_forge(ForgeVerb::Comment, &[&text], |session, view| session.comment(view, &text))
    }

    fn resolve_thread(&mut self, id: String, reply: String) -> Answer<()> {
        self.at_forge(ForgeVerb::Comment, &[&id, &reply], |session, view| {
            session.resolve_thread(view, &id, &reply)
        })
    }

    fn merge(&mut self) -> Answer<wit::PullRequest> {
        self.at_forge(ForgeVerb::Merge, &[], |session, view| session.merge(view).map(Into::into))
    }

    fn release(&mut self, tag: String, notes: String) -> Answer<String> {
        self.at_forge(ForgeVerb::Release, &[&tag, &notes], |session, view| {
            session.release(view, &tag, &notes)
        })
    }
}

impl From<Ticket> for wit::Ticket {
    fn from(Ticket { number, url, title, body, is_open, labels }: Ticket) -> Self {
        Self { number, url, title, body, is_open, labels }
    }
}

impl From<PullRequest> for wit::PullRequest {
    fn from(pull: PullRequest) -> Self {
        let check = |check: crate::forge::Check| wit::Check {
            name: check.name,
            detail: check.detail,
            state: match check.state {
                CheckState::Pending => wit::CheckState::Pending,
                CheckState::Passed => wit::CheckState::Passed,
                CheckState::Failed => wit::CheckState::Failed,
                CheckState::Cancelled => wit::CheckState::Cancelled,
            },
        };
        Self {
            obstacle: pull.obstacle().map(|(_, why)| why),
            number: pull.number,
            url: pull.url,
            title: pull.title,
            state: match pull.state {
                PullState::Open => wit::PullState::Open,
                PullState::Queued => wit::PullState::Queued,
                PullState::Merged => wit::PullState::Merged,
                PullState::Closed => wit::PullState::Closed,
            },
            is_draft: pull.is_draft,
            head: pull.head.into(),
            merge_commit: pull.merge_commit.map(Into::into),
            mergeable: match pull.mergeable {
                Mergeable::Yes => wit::Mergeable::Yes,
                Mergeable::Behind => wit::Mergeable::Behind,
                Mergeable::Conflict => wit::Mergeable::Conflict,
                Mergeable::Unknown => wit::Mergeable::Unknown,
            },
            review: match pull.review {
                Review::Satisfied => wit::Review::Satisfied,
                Review::Pending => wit::Review::Pending,
                Review::ChangesRequested => wit::Review::ChangesRequested,
            },
            checks: pull.checks.into_iter().map(check).collect(),
            threads: pull
                .threads
                .into_iter()
                .map(|crate::forge::Thread { id, path, line, text }| wit::Thread { id, path, line, text })
                .collect(),
        }
    }
}
