use super::{Globs, Grant, Place, Refusal};
use crate::repo::RepoPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
    Executable,
}

impl Right {
    /// Its key in a grant.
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

/// What a stage holds: that which the project grants *and* its manifest requests. This is the one
/// place where a path is allowed or refused.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub granted: Grant,
    /// `None` for a program with no manifest, which holds what it is granted.
    pub requested: Option<Grant>,
}

impl Access {
    pub fn check(&self, right: Right, path: &RepoPath) -> Result<(), Refusal> {
        let text = path.as_str();
        if right != Right::Read && Place::fold(text.split('/').next().unwrap_or_default()) == ".flow" {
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
            Place::all_in(text, right == Right::Read).find(|place| !granted.names(place, text))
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

    /// Whether the stage holds `right` anywhere.
    pub fn holds(&self, right: Right) -> bool {
        self.sides().all(|grant| !right.of(grant).is_empty())
    }

    /// Whether the stage could hold `right` on something in `folder`.
    pub fn reaches_into(&self, right: Right, folder: &RepoPath) -> bool {
        self.sides().all(|grant| right.of(grant).reaches_into(folder.as_str()))
    }

    fn sides(&self) -> impl Iterator<Item = &Grant> {
        std::iter::once(&self.granted).chain(&self.requested)
    }
}
