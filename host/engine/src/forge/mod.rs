//! Where pull requests live. Only the host talks to a forge, so its credentials reach no stage or child.

mod claims;
mod gh;
mod gitea;
mod gitea_pull;
mod github;
mod github_pull;
mod local;
mod permit;
mod pull;
mod remote;
mod retry;
mod thread;

pub use claims::Claim;
pub(crate) use claims::Lease;
pub use permit::Consent;
pub(crate) use permit::{MergeFacts, Permit};
pub use pull::{Check, Review};
pub(crate) use pull::{CheckState, Mergeable, Obstacle, PullRequest, PullState, Thread, Ticket};
pub use remote::{Remote, web_address};
use serde_json::Value;
pub(crate) use thread::SIGNATURE;

use crate::base::Result;
use crate::config::{ForgeKind, ForgeSettings};
use crate::repo::{ObjectId, Repo};

/// The most pages of checks, threads or reviews that are read, at 50 or 100 items a page.
const MAX_PAGES: usize = 200;

/// A place where pull requests live. An `Err` means that the forge could not be asked, or refused. An `Err` never
/// stands for "not found".
pub trait Forge: Send + Sync {
    /// The server. `None` for the `git` forge, which has only the user's own branches.
    fn remote(&self) -> Option<&Remote>;

    fn is_hosted(&self) -> bool {
        self.remote().is_some()
    }

    /// The branch that pull requests go into.
    fn default_branch(&self) -> Result<String>;

    /// Fetches the forge's tip of `branch` into this clone. `None` if the forge has no such branch.
    fn fetch(&self, branch: &str) -> Result<Option<ObjectId>> {
        self.remote().map_or(Ok(None), |remote| remote.fetch(branch))
    }

    /// Brings the pull request's head commit into this clone, also from a fork.
    fn fetch_head(&self, pull: &PullRequest) -> Result<()> {
        self.remote().map_or(Ok(()), |remote| remote.fetch_head(pull))
    }

    /// Pushes `head` to `branch`, never by force.
    fn push(&self, branch: &str, head: &ObjectId) -> Result<()> {
        self.remote().map_or(Ok(()), |remote| remote.push(branch, head))
    }

    /// The open pull request from this repository's `branch`, or else the latest.
    fn find(&self, branch: &str) -> Result<Option<PullRequest>>;

    /// The pull request that `text` names, by number or URL.
    fn pull(&self, text: &str) -> Result<PullRequest>;

    fn open(&self, branch: &str, base: &str, title: &str, body: &str) -> Result<()>;

    fn set_body(&self, pull: &PullRequest, body: &str) -> Result<()>;

    /// Posts a comment, unless the pull request has the same text already.
    fn comment(&self, pull: &PullRequest, text: &str) -> Result<()>;

    fn resolve_thread(&self, pull: &PullRequest, thread: &Thread, reply: &str) -> Result<()>;

    /// Asks the forge to merge. `Ok` is no proof of a merge, so the caller reads the pull request again.
    fn merge(&self, permit: &Permit) -> Result<()>;

    fn close(&self, pull: &PullRequest) -> Result<()>;

    fn ticket(&self, text: &str) -> Result<Ticket>;

    /// Up to `most` open tickets, newest first. `most` is at most 100.
    fn tickets(&self, most: usize) -> Result<Vec<Ticket>>;

    /// Makes the annotated tag and the release, where they are not there yet, and gives the release's URL.
    fn release(&self, tag: &str, target: &ObjectId, notes: &str) -> Result<String>;
}

pub fn connect(repo: &Repo, settings: &ForgeSettings) -> Result<Box<dyn Forge>> {
    Ok(match settings.kind.unwrap_or(ForgeKind::Git) {
        ForgeKind::Git => local(repo, settings),
        ForgeKind::Github => Box::new(github::GitHub::new(repo, settings)?),
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(repo, settings)?),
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

/// A JSON string's text. Empty for any other value.
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// A JSON list's items. Forges write `null` for an empty list.
fn list(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}
