//! Decides whether a stage may touch a path or use a capability.

use super::grant::Description;
use super::{Capability, Globs, Grant, Name, Origin, ProtectedPath, Refusal};
use crate::base::{Error, ErrorKind, Result};
use crate::repo::{Listing, RepoPath};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    Executable,
}

impl Right {
    /// The right's key in a grant.
    pub fn key(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Executable => "executable",
        }
    }

    pub fn of(self, grant: &Grant) -> &Globs {
        match self {
            Self::Read => &grant.read,
            Self::Write => &grant.write,
            Self::Executable => &grant.executable,
        }
    }
}

/// What a stage may do: only what the project grants *and* the stage's manifest requests. This is the one place
/// where a path is allowed or refused.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub granted: Grant,
    /// `None` for a program with no manifest, which may do all that it is granted.
    pub requested: Option<Grant>,
}

impl Access {
    pub fn check(&self, right: Right, path: &RepoPath) -> Result<(), Refusal> {
        let text = path.as_str();
        if right != Right::Read && ProtectedPath::fold(text.split('/').next().unwrap_or_default()) == ".flow"
        {
            return Err(Refusal::Never("only stagekeep itself writes `.flow/`".into()));
        }
        if self.requested.as_ref().is_some_and(|requested| !right.of(requested).covers(text)) {
            return Err(Refusal::NotRequested);
        }
        let granted = right.of(&self.granted);
        if granted.excludes(text) {
            return Err(Refusal::Excluded);
        }
        if let Some(place) =
            ProtectedPath::all_in(text, right == Right::Read).find(|place| !granted.names(place, text))
        {
            return Err(Refusal::NotNamed(match place.is_secret {
                true => "it likely holds a secret",
                false => "what is in it runs later, outside the sandbox",
            }));
        }
        if granted.covers(text) { Ok(()) } else { Err(Refusal::NotGranted) }
    }

    pub fn allows(&self, right: Right, path: &RepoPath) -> bool {
        self.check(right, path).is_ok()
    }

    pub fn readable(&self, files: &Listing) -> Listing {
        if self.grant_and_request().all(|grant| grant.read.is_unbounded()) {
            return files.clone();
        }
        files.filtered(|entry| self.allows(Right::Read, &entry.path))
    }

    /// How many of `files` are likely secrets that the stage requests with `@secrets`, and that its grant doesn't
    /// name.
    pub fn withheld_secrets(&self, files: &Listing) -> usize {
        let is_asked = self.requested.as_ref().is_some_and(|requested| requested.read.has_secrets());
        let is_withheld = |path: &RepoPath| {
            self.granted.read.covers(path.as_str())
                && matches!(self.check(Right::Read, path), Err(Refusal::NotNamed(_)))
        };
        if is_asked && !self.granted.read.has_secrets() {
            files.iter().filter(|entry| is_withheld(&entry.path)).count()
        } else {
            0
        }
    }

    pub fn has(&self, capability: Capability<'_>) -> bool {
        self.grant_and_request().all(|grant| grant.has(capability))
    }

    /// As [`Self::has`], but a missing capability is an error that says how to allow it.
    pub fn require(&self, capability: Capability<'_>, stage: &Name, origin: Origin) -> Result<()> {
        if self.has(capability) {
            return Ok(());
        }
        let Description { action, key, value, edit } = capability.describe();
        let mut error = Error::new(ErrorKind::Denied, format!("stage `{stage}` may not {action}"));
        if self.requested.as_ref().is_some_and(|requested| !requested.has(capability)) {
            error = error.hint(format!("its author has to {edit} under [requests] in its stage.toml"));
        }
        if !self.granted.has(capability) {
            error = error.hint(origin.how_to_allow(stage, key, &value, &edit));
        }
        Err(error)
    }

    /// Whether the stage has any capability whose use is journaled. Asking the person needs no capability.
    pub fn has_effects(&self) -> bool {
        self.granted.capabilities().any(|capability| self.has(capability))
    }

    /// Whether the stage holds `right` anywhere.
    pub fn holds(&self, right: Right) -> bool {
        self.grant_and_request().all(|grant| !right.of(grant).is_empty())
    }

    /// Whether the stage could hold `right` on something in `folder`.
    pub fn reaches_into(&self, right: Right, folder: &RepoPath) -> bool {
        self.grant_and_request().all(|grant| right.of(grant).reaches_into(folder.as_str()))
    }

    /// The grant, and the request if there is one.
    fn grant_and_request(&self) -> impl Iterator<Item = &Grant> {
        std::iter::once(&self.granted).chain(&self.requested)
    }
}
