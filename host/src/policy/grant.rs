use serde::{Deserialize, Serialize};

use super::Globs;

/// What a manifest requests, or what a project gives.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    pub read: Globs,
    pub write: Globs,
    /// Where the executable bit may be set or cleared.
    pub executable: Globs,
}

impl Grant {
    /// Both grants together.
    pub fn with(&self, more: &Self) -> Result<Self, String> {
        Ok(Self {
            read: self.read.with(more.read.written())?,
            write: self.write.with(more.write.written())?,
            executable: self.executable.with(more.executable.written())?,
        })
    }

    /// One line for each thing that it allows.
    pub fn in_words(&self) -> Vec<String> {
        let rights =
            [("read", &self.read), ("write", &self.write), ("set the executable bit on", &self.executable)];
        let held = rights.into_iter().filter(|(_, globs)| !globs.is_empty());
        held.map(|(verb, globs)| format!("{verb} {}", globs_in_words(globs))).collect()
    }
}

fn globs_in_words(globs: &Globs) -> String {
    let (excluded, included): (Vec<_>, Vec<_>) =
        globs.written().iter().partition(|glob| glob.starts_with('!'));
    let describe = |glob: &str| match glob {
        "**" => "every ordinary file".to_owned(),
        "@secrets" => "likely secrets (.env files, keys)".to_owned(),
        _ => format!("`{glob}`"),
    };
    let list = |globs: Vec<&String>| {
        globs
            .iter()
            .map(|glob| describe(glob.strip_prefix('!').unwrap_or(glob)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    if excluded.is_empty() {
        list(included)
    } else {
        format!("{}, except {}", list(included), list(excluded))
    }
}
