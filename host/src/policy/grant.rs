use serde::{Deserialize, Serialize};

use super::Globs;
use crate::base::text::clip;

/// What a manifest requests, or what a project gives.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grant {
    pub read: Globs,
    pub write: Globs,
    /// Where the executable bit may be set or cleared.
    pub executable: Globs,
    /// Names from `[commands]`. `*` is all of them.
    pub commands: Vec<String>,
    pub agent: Option<AgentRight>,
}

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum AgentRight {
    None,
    Ask,
    Edit,
}

/// One thing that a grant can allow, other than on a path.
#[derive(Debug, Clone, Copy)]
pub enum Capability<'a> {
    Command(&'a str),
    Agent(AgentRight),
}

impl Capability<'_> {
    /// What it is to do this, its key in a grant, its value there, and the edit that adds it.
    pub(super) fn describe(self) -> (String, &'static str, String, String) {
        let listed = |action: String, key, value: &str| {
            (action, key, value.to_owned(), format!("add {value:?} to `{key}`"))
        };
        let level = |action: &str, key, value: &str| {
            (action.to_owned(), key, value.to_owned(), format!("set `{key} = {value:?}`"))
        };
        match self {
            Self::Command("*") => listed("run every command of the project's".into(), "commands", "*"),
            Self::Command(name) => {
                listed(format!("run the command `{}`", clip(name, 100)), "commands", &clip(name, 100))
            }
            Self::Agent(AgentRight::Edit) => level("have an agent edit the tree", "agent", "edit"),
            Self::Agent(_) => level("ask an agent", "agent", "ask"),
        }
    }

    /// What the person should know that it brings with it.
    fn implies(self) -> &'static str {
        match self {
            Self::Command(_) => ", and so see the whole tree, its history and all that the command is given",
            Self::Agent(AgentRight::Edit) => ", which sees the whole tree and has the network",
            Self::Agent(_) => ", which has the network; the `driver` back end also sees the whole tree",
        }
    }
}

impl Grant {
    /// Both grants together.
    pub fn with(&self, more: &Self) -> Result<Self, String> {
        Ok(Self {
            read: self.read.with(more.read.written())?,
            write: self.write.with(more.write.written())?,
            executable: self.executable.with(more.executable.written())?,
            commands: [&self.commands[..], &more.commands].concat(),
            agent: self.agent.max(more.agent),
        })
    }

    pub fn has(&self, capability: Capability<'_>) -> bool {
        match capability {
            // A grant of all of them meets a request for some.
            Capability::Command("*") => !self.commands.is_empty(),
            Capability::Command(name) => {
                self.commands.iter().any(|granted| granted == name || granted == "*")
            }
            Capability::Agent(right) => self.agent >= Some(right),
        }
    }

    pub fn capabilities(&self) -> impl Iterator<Item = Capability<'_>> {
        let agent =
            [AgentRight::Ask, AgentRight::Edit].into_iter().filter(|&right| self.agent >= Some(right));
        self.commands.iter().map(|name| Capability::Command(name)).chain(agent.map(Capability::Agent))
    }

    /// One line for each thing that it allows.
    pub fn in_words(&self) -> Vec<String> {
        let rights =
            [("read", &self.read), ("write", &self.write), ("set the executable bit on", &self.executable)];
        let held = rights.into_iter().filter(|(_, globs)| !globs.is_empty());
        let others = self.capabilities().map(|capability| capability.describe().0 + capability.implies());
        held.map(|(verb, globs)| format!("{verb} {}", globs_in_words(globs))).chain(others).collect()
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
