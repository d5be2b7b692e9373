//! The contract's `forge` interface.

use stagekeep_tree::base::text::{clip, is_deceptive};
use stagekeep_tree::policy::{Capability, ForgeVerb};
use stagekeep_tree::view::View;

use super::bindings::stagekeep::stage::forge as wit;
use super::{Answer, invalid};
use crate::guest::Guest;
use crate::{Capabilities, Refused};

const MAX_TEXT: usize = 60_000;
const MAX_TITLE: usize = 250;
const MAX_TICKETS: u32 = 100;

impl Guest {
    /// Makes `call` as an effect, if each of the call's `texts` is one that a forge would take.
    fn forge_effect<T>(
        &mut self,
        function: &str,
        verb: ForgeVerb,
        texts: &[&str],
        call: impl FnOnce(&mut dyn Capabilities, &mut View) -> Result<T, Refused>,
    ) -> Answer<T> {
        if texts.iter().any(|text| text.len() > MAX_TEXT || text.trim().is_empty()) {
            return invalid(format!("text for the forge is not empty, and has at most {MAX_TEXT} bytes"));
        }
        self.effect(function, &[Capability::Forge(verb)], call)
    }
}

impl wit::Host for Guest {
    fn current(&mut self) -> Answer<Option<wit::PullRequest>> {
        self.forge_effect("forge.current", ForgeVerb::Read, &[], |host, view| host.pull_request(view))
    }

    fn get_ticket(&mut self, id: String) -> Answer<wit::Ticket> {
        self.forge_effect("forge.get-ticket", ForgeVerb::Read, &[&id], |host, view| host.ticket(view, &id))
    }

    fn list_tickets(&mut self, limit: u32) -> Answer<Vec<wit::Ticket>> {
        let limit = limit.clamp(1, MAX_TICKETS) as usize;
        self.forge_effect("forge.list-tickets", ForgeVerb::Read, &[], |host, view| host.tickets(view, limit))
    }

    fn push(&mut self) -> Answer<()> {
        self.forge_effect("forge.push", ForgeVerb::Push, &[], |host, view| host.push(view))
    }

    fn open(&mut self, title: String, summary: String) -> Answer<wit::PullRequest> {
        let title = clip(title.replace(is_deceptive, " ").trim(), MAX_TITLE);
        self.forge_effect("forge.open", ForgeVerb::Open, &[&title, &summary], |host, view| {
            host.open_pull_request(view, &title, &summary)
        })
    }

    fn comment(&mut self, text: String) -> Answer<()> {
        self.forge_effect("forge.comment", ForgeVerb::Comment, &[&text], |host, view| {
            host.comment(view, &text)
        })
    }

    fn resolve_thread(&mut self, id: String, reply: String) -> Answer<()> {
        self.forge_effect("forge.resolve-thread", ForgeVerb::Comment, &[&id, &reply], |host, view| {
            host.resolve_thread(view, &id, &reply)
        })
    }

    fn merge(&mut self) -> Answer<wit::PullRequest> {
        self.forge_effect("forge.merge", ForgeVerb::Merge, &[], |host, view| host.merge(view))
    }

    fn release(&mut self, tag: String, notes: String) -> Answer<String> {
        self.forge_effect("forge.release", ForgeVerb::Release, &[&tag, &notes], |host, view| {
            host.release(view, &tag, &notes)
        })
    }
}
