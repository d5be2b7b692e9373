//! Where pull requests live. Only the host talks to a forge, so its credentials reach no stage or child.

mod local;
mod permit;
mod pull;

pub use permit::{Consent, Facts, Permit};
pub use pull::{Check, CheckState, Mergeable, Obstacle, PullRequest, PullState, Review, Thread, Ticket};

use crate::base::Result;
use crate::config::{ForgeKind, ForgeSettings};
use crate::repo::{ObjectId, Repo};

/// An `Err` means that the forge could not be asked, or refused. It never stands for "none".
pub trait Forge: Send + Sync {
    /// Whether others share it. If not, the user's own branches are all that there is.
    fn is_hosted(&self) -> bool;

    /// The branch that pull requests go into.
    fn default_branch(&self) -> Result<String>;

    /// The forge's own tip of `branch`, brought into this clone. `None` if it has no such branch.
    fn fetch(&self, branch: &str) -> Result<Option<ObjectId>>;

    /// Brings the pull request's head commit into this clone, also from a fork.
    fn fetch_head(&self, pull: &PullRequest) -> Result<()>;

    /// Never by force.
    fn push(&self, branch: &str, head: &ObjectId) -> Result<()>;

    /// The open pull request from this repository's `branch`, or else the latest.
    fn find(&self, branch: &str) -> Result<Option<PullRequest>>;

    /// `text` is a number or a URL.
    fn pull(&self, text: &str) -> Result<PullRequest>;

    fn open(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<()>;

    fn set_body(&self, pull: &PullRequest, body: &str) -> Result<()>;

    /// Posts it unless the same text is there already.
    fn comment(&self, pull: &PullRequest, text: &str) -> Result<()>;

    fn resolve_thread(&self, pull: &PullRequest, thread: &Thread, reply: &str) -> Result<()>;

    /// Succeeding is no proof of a merge: read the pull request again.
    fn merge(&self, permit: &Permit) -> Result<()>;

    fn close(&self, pull: &PullRequest) -> Result<()>;

    fn ticket(&self, text: &str) -> Result<Ticket>;
}

pub fn connect(repo: &Repo, settings: &ForgeSettings) -> Result<Box<dyn Forge>> {
    Ok(match settings.kind.unwrap_or(ForgeKind::Git) {
        ForgeKind::Git => local(repo, settings),
    })
}

pub fn local(repo: &Repo, settings: &ForgeSettings) -> Box<dyn Forge> {
    Box::new(local::Local { repo: repo.clone(), settings: settings.clone() })
}

/// The number at the end of `12`, `#12` or a URL.
fn number_in(text: &str) -> Result<u64> {
    let last =
        text.trim_end_matches('/').rsplit(['/', '#', ':']).next().and_then(|digits| digits.parse().ok());
    last.ok_or_else(|| {
        crate::base::Error::input(format!(
            "`{text}` is neither the number nor the URL of a pull request or ticket"
        ))
    })
}
