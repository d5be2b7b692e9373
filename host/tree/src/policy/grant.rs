//! Grants: what a stage's manifest requests, or what a project gives a stage.

use schemars::JsonSchema;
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
    pub specs: Option<SpecsRight>,
    pub forge: Vec<ForgeVerb>,
    /// Origins. In a manifest, `*` is any that the project grants.
    pub http: Vec<String>,
    /// Names from `[secrets]`, or in a manifest `*`.
    pub secrets: Vec<String>,
}

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum AgentRight {
    None,
    Ask,
    Edit,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum SpecsRight {
    None,
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum ForgeVerb {
    Read,
    Push,
    Open,
    Comment,
    Merge,
    Release,
}

impl AgentRight {
    pub const ALL: [Self; 3] = [Self::None, Self::Ask, Self::Edit];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Ask => "ask",
            Self::Edit => "edit",
        }
    }
}

impl SpecsRight {
    pub const ALL: [Self; 3] = [Self::None, Self::Read, Self::Write];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

impl ForgeVerb {
    pub const ALL: [Self; 6] =
        [Self::Read, Self::Push, Self::Open, Self::Comment, Self::Merge, Self::Release];

    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("read", "read pull requests and tickets"),
            Self::Push => ("push", "push the run's branch"),
            Self::Open => ("open", "open a pull request"),
            Self::Comment => ("comment", "comment on the pull request and resolve its threads"),
            Self::Merge => ("merge", "merge the pull request"),
            Self::Release => ("release", "tag the merge and publish a release"),
        }
    }
}

/// One thing that a grant can allow, other than on a path.
#[derive(Debug, Clone, Copy)]
pub enum Capability<'a> {
    Command(&'a str),
    Agent(AgentRight),
    Specs(SpecsRight),
    Forge(ForgeVerb),
    Http(&'a str),
    Secret(&'a str),
}

pub(super) struct Description {
    /// Fits after "may" and "may not".
    pub action: String,
    /// The capability's key in a grant, and its value there.
    pub key: &'static str,
    pub value: String,
    /// The change to a grant that adds the capability.
    pub edit: String,
}

impl Capability<'_> {
    /// The words that a denial needs for this capability.
    pub(super) fn describe(self) -> Description {
        let listed = |action: String, key, value: &str| Description {
            action,
            key,
            value: value.to_owned(),
            edit: format!("add {value:?} to `{key}`"),
        };
        let level = |action: &str, key, value: &str| Description {
            action: action.to_owned(),
            key,
            value: value.to_owned(),
            edit: format!("set `{key} = {value:?}`"),
        };
        match self {
            Self::Command("*") => listed("run every command of the project's".into(), "commands", "*"),
            Self::Command(name) => {
                listed(format!("run the command `{}`", clip(name, 100)), "commands", &clip(name, 100))
            }
            Self::Agent(AgentRight::Edit) => level("have an agent edit the tree", "agent", "edit"),
            Self::Agent(_) => level("ask an agent", "agent", "ask"),
            Self::Specs(SpecsRight::Write) => {
                level("plan tasks, draft specs and add questions", "specs", "write")
            }
            Self::Specs(_) => level("read specs", "specs", "read"),
            Self::Forge(verb) => listed(verb.words().1.into(), "forge", verb.as_str()),
            Self::Http(origin) => {
                listed(format!("send requests to {}", clip(origin, 200)), "http", &clip(origin, 200))
            }
            Self::Secret(name) => {
                listed(format!("use the secret `{}`", clip(name, 100)), "secrets", &clip(name, 100))
            }
        }
    }

    /// What else the capability lets a stage do, as words to follow its description.
    fn implies(self) -> &'static str {
        match self {
            Self::Command(_) => ", and so see the whole tree, its history and all that the command is given",
            Self::Agent(AgentRight::Edit) => ", which sees the whole tree and has the network",
            Self::Agent(_) => ", which has the network; the `driver` back end also sees the whole tree",
            Self::Forge(ForgeVerb::Push | ForgeVerb::Open) => ", once its checks and its review have passed",
            Self::Forge(ForgeVerb::Merge) => ", with your consent and the host's permit",
            Self::Forge(ForgeVerb::Release) => ", after a merge that you consented to",
            Self::Http(_) => ", and so whatever it can read",
            Self::Secret(_) => ", without seeing it",
            Self::Specs(_) | Self::Forge(_) => "",
        }
    }
}

impl Grant {
    /// A grant of all that either grant allows.
    pub fn with(&self, more: &Self) -> Result<Self, String> {
        Ok(Self {
            read: self.read.with(more.read.written())?,
            write: self.write.with(more.write.written())?,
            executable: self.executable.with(more.executable.written())?,
            commands: [&self.commands[..], &more.commands].concat(),
            agent: self.agent.max(more.agent),
            specs: self.specs.max(more.specs),
            forge: [&self.forge[..], &more.forge].concat(),
            http: [&self.http[..], &more.http].concat(),
            secrets: [&self.secrets[..], &more.secrets].concat(),
        })
    }

    pub fn add(&mut self, capability: Capability<'_>) {
        match capability {
            _ if self.has(capability) => {}
            Capability::Command(name) => self.commands.push(name.into()),
            Capability::Secret(name) => self.secrets.push(name.into()),
            Capability::Http(origin) => self.http.push(origin.into()),
            Capability::Agent(right) => self.agent = Some(right),
            Capability::Specs(right) => self.specs = Some(right),
            Capability::Forge(verb) => self.forge.push(verb),
        }
    }

    /// Every key and its value, as written in the config. None is left out, since a missing key would keep the
    /// bundled grant's value.
    pub fn settings(&self) -> [(&'static str, serde_json::Value); 9] {
        use serde_json::json;
        let Self { read, write, executable, commands, agent, specs, forge, http, secrets } = self;
        [
            ("read", json!(read)),
            ("write", json!(write)),
            ("executable", json!(executable)),
            ("commands", json!(commands)),
            ("agent", json!(agent.unwrap_or(AgentRight::None))),
            ("specs", json!(specs.unwrap_or(SpecsRight::None))),
            ("forge", json!(forge)),
            ("http", json!(http)),
            ("secrets", json!(secrets)),
        ]
    }

    pub fn has(&self, capability: Capability<'_>) -> bool {
        match capability {
            Capability::Command(name) => lists(&self.commands, name),
            Capability::Secret(name) => lists(&self.secrets, name),
            Capability::Http(origin) => lists(&self.http, origin),
            Capability::Agent(right) => self.agent >= Some(right),
            Capability::Specs(right) => self.specs >= Some(right),
            Capability::Forge(verb) => self.forge.contains(&verb),
        }
    }

    pub fn capabilities(&self) -> impl Iterator<Item = Capability<'_>> {
        let agent =
            [AgentRight::Ask, AgentRight::Edit].into_iter().filter(|&right| self.agent >= Some(right));
        let specs =
            [SpecsRight::Read, SpecsRight::Write].into_iter().filter(|&right| self.specs >= Some(right));
        let commands = self.commands.iter().map(|name| Capability::Command(name));
        commands
            .chain(agent.map(Capability::Agent))
            .chain(specs.map(Capability::Specs))
            .chain(self.forge.iter().copied().map(Capability::Forge))
            .chain(self.http.iter().map(|origin| Capability::Http(origin)))
            .chain(self.secrets.iter().map(|name| Capability::Secret(name)))
    }

    /// One line for each thing that the grant allows.
    pub fn in_words(&self) -> Vec<String> {
        let rights =
            [("read", &self.read), ("write", &self.write), ("set the executable bit on", &self.executable)];
        let held = rights.into_iter().filter(|(_, globs)| !globs.is_empty());
        let others =
            self.capabilities().map(|capability| capability.describe().action + capability.implies());
        held.map(|(verb, globs)| format!("{verb} {}", globs_in_words(globs))).chain(others).collect()
    }
}

/// Whether `listed` has `name`. A `*` on either side matches anything.
fn lists(listed: &[String], name: &str) -> bool {
    listed.iter().any(|entry| entry == name || entry == "*" || name == "*")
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
