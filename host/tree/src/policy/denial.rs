//! Why a stage was refused a path, and the message that says how to allow it.

use std::borrow::Cow;

use super::{Access, CONFIG_PATH, Globs, Name, Right};
use crate::base::text::{clip, shell_word};
use crate::base::{Error, ErrorKind};

/// Why a path was refused.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    NotGranted,
    /// A `!` glob of the grant leaves the path out.
    Excluded,
    NotRequested,
    /// The grant has to name the path, for this reason. A broad glob such as `**` is not enough.
    NotNamed(&'static str),
    /// No grant could allow the path, for this reason.
    Never(Cow<'static, str>),
}

/// Where a stage's grant and limits come from, and so where to change them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Config,
    Flags,
}

impl Origin {
    /// The hint that says how to allow something. For the config it gives `edit`, a change to the stage's table. For
    /// flags it gives `--KEY VALUE`.
    pub(crate) fn how_to_allow(self, stage: &Name, key: &str, value: &str, edit: &str) -> String {
        match self {
            // The flag for `agent` has another name, since `--agent` chooses the back end.
            Self::Flags => format!(
                "to allow it, pass `--{} {}`",
                if key == "agent" { "allow-agent" } else { key },
                shell_word(value)
            ),
            Self::Config => format!(
                "to allow it, {edit} under [stages.{stage}] in {CONFIG_PATH}, then run `stagekeep trust`"
            ),
        }
    }
}

/// Something that a stage tried and may not do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    pub right: Right,
    /// The path as the stage gave it, so perhaps not a valid one. A folder ends in `/`.
    pub path: String,
    pub refusal: Refusal,
}

impl Denial {
    pub fn new(right: Right, path: &str, refusal: Refusal) -> Self {
        Self { right, path: clip(path, 4096), refusal }
    }

    pub fn to_error(&self, stage: &Name, access: &Access, origin: Origin) -> Error {
        let key = self.right.key();
        let verb = if self.right == Right::Executable { "change the executable bit of" } else { key };
        let error = Error::new(ErrorKind::Denied, format!("stage `{stage}` may not {verb} `{}`", self.path));
        let granted = format!("granted: {key} = {}", self.right.of(&access.granted));
        let glob = match self.path.ends_with('/') {
            true => format!("{}**", Globs::literal(self.path.trim_start_matches("./"))),
            false => Globs::literal(&self.path),
        };
        let allow = origin.how_to_allow(stage, key, &glob, &format!("add {glob:?} to `{key}`"));
        match &self.refusal {
            Refusal::NotGranted => error.detail(granted).hint(allow),
            Refusal::Excluded => {
                error.detail(granted).hint("to allow it, remove the `!` glob that leaves it out")
            }
            Refusal::NotNamed(why) => {
                error.detail(granted).detail(format!("{why}, so a grant has to name it")).hint(allow)
            }
            Refusal::Never(why) => error.detail(format!("no grant allows this: {why}")),
            Refusal::NotRequested => {
                let requested =
                    access.requested.as_ref().map(|grant| self.right.of(grant).clone()).unwrap_or_default();
                let error = error.detail(format!("its manifest requests: {key} = {requested}")).hint(
                    format!("its author has to add {glob:?} to `{key}` under [requests] in its stage.toml"),
                );
                if self.right.of(&access.granted).covers(&self.path) {
                    error
                } else {
                    error.detail(granted).hint(allow)
                }
            }
        }
    }
}
