//! The pull request of the run's branch, on whichever forge the project uses.

use crate::Result;
use crate::bindings::stagekeep::stage::forge as host;
pub use host::{Check, CheckState, Mergeable, PullRequest, PullState, Review, Thread, Ticket};

pub fn current() -> Result<Option<PullRequest>> {
    host::current().map_err(crate::plain)
}

pub fn ticket(id: &str) -> Result<Ticket> {
    host::get_ticket(id).map_err(crate::plain)
}

/// The newest open ones, up to 100.
pub fn tickets(limit: u32) -> Result<Vec<Ticket>> {
    host::list_tickets(limit).map_err(crate::plain)
}

/// It is a denial unless every task is done, and the committed tree has passed its checks and its review.
pub fn push() -> Result<()> {
    host::push().map_err(crate::plain)
}

/// The host adds warnings, decisions, evidence and digests around `summary`.
pub fn open(title: &str, summary: &str) -> Result<PullRequest> {
    host::open(title, summary).map_err(crate::plain)
}

pub fn comment(text: &str) -> Result<()> {
    host::comment(text).map_err(crate::plain)
}

pub fn resolve_thread(id: &str, reply: &str) -> Result<()> {
    host::resolve_thread(id, reply).map_err(crate::plain)
}

/// It is a denial unless the person consented, the evidence holds and there is no obstacle.
pub fn merge() -> Result<PullRequest> {
    host::merge().map_err(crate::plain)
}

/// Tags the merge and publishes a release, and gives its URL. It is a denial before a merge that the person consented to.
pub fn release(tag: &str, notes: &str) -> Result<String> {
    host::release(tag, notes).map_err(crate::plain)
}

impl std::fmt::Display for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}\n{}\nLabels: {}\n\n{}", self.title, self.url, self.labels.join(", "), self.body)
    }
}
