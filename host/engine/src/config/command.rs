//! `[commands]`: the only native programs that a stage can start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::pre_commit;
use super::shapes::Short;
use crate::base::shell;
use crate::policy::{Globs, Limit, Name};
use crate::repo::RepoPath;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_PORTS: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// For `sh -c`.
    pub run: String,
    /// Whether `check` runs it. By default, those called `test` and `lint`, and those with `on`, `pass_files` or `fixes`.
    pub(super) check: Option<bool>,
    // Receipts hold a digest of this table, so the next five keys are left out of it while they are not set.
    /// As a check, it runs only if such a file is in scope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on: Option<Globs>,
    /// Whether the files in scope are added as arguments, in batches that run side by side.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pass_files: bool,
    /// Whether it gets all those files in one call or, if they don't fit, in one call after another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub serial: bool,
    /// Whether its edits to the files in scope are a fix.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fixes: bool,
    /// Another command that prepares for this one, in place of the project's `setup`, and runs once as that does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Name>,
    /// Whether a stage may add arguments.
    #[serde(default)]
    pub args: bool,
    /// The files that decide what it does.
    #[serde(default)]
    pub pinned: Globs,
    /// Whether it has the network, and every port on this machine.
    #[serde(default)]
    network: bool,
    /// `NAME` passes your own value on, and `NAME=value` sets one.
    #[serde(default, deserialize_with = "super::secret::variables")]
    env: Vec<String>,
    /// Read-only, from the checkout's root, from `~/`, or absolute.
    #[serde(default)]
    files: Vec<String>,
    /// Ports on this machine that it may connect to.
    #[serde(default, deserialize_with = "ports")]
    host_ports: Vec<u16>,
    /// Ports of its own that this machine may connect to.
    #[serde(default, deserialize_with = "ports")]
    ports: Vec<u16>,
    /// By default, `15m`.
    #[serde(default, deserialize_with = "timeout")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
}

/// What is opened for a native child.
#[derive(Debug, Clone, Default)]
pub struct ChildPermissions {
    pub network: bool,
    /// `NAME` passes the user's own value on, and `NAME=value` sets one.
    pub env: Vec<String>,
    /// Read-only. From the checkout's root, from `~/`, or absolute.
    pub files: Vec<String>,
    pub host_ports: Vec<u16>,
    pub ports: Vec<u16>,
    pub timeout: Duration,
}

impl Command {
    pub(crate) const SETUP: &str = "setup";

    pub fn is_check(&self, name: &Name) -> bool {
        self.check.unwrap_or(matches!(name.as_str(), "test" | "lint") || self.works_on_files())
    }

    /// Whether what it does depends on which files are in scope.
    pub fn works_on_files(&self) -> bool {
        self.on.is_some() || self.pass_files || self.fixes
    }

    pub(crate) fn is_on(&self, path: &RepoPath) -> bool {
        self.on.as_ref().is_none_or(|on| on.covers(path.as_str()))
    }

    /// Whether it hands its files to prek or pre-commit.
    pub fn runs_hooks(&self) -> bool {
        let is_runner = |word: &String| pre_commit::is_runner(word.rsplit('/').next().unwrap_or_default());
        let runs =
            |words: &Vec<String>| words.iter().any(is_runner) && words.iter().any(|word| word == "--files");
        self.pass_files && shell::commands(&self.run).iter().any(runs)
    }

    /// The script that is given files as its parameters. They go last, unless `run` places them itself.
    pub(crate) fn run_with_files(&self) -> String {
        self.run_with("\"$@\"")
    }

    /// `run`, with `words` where the files go.
    pub(crate) fn run_with(&self, words: &str) -> String {
        let places = shell::parameter_uses(&self.run).intact;
        if places.is_empty() {
            return format!("{} {words}", self.run.trim_end());
        }
        let mut run = self.run.clone();
        for place in places.into_iter().rev() {
            run.replace_range(place, words);
        }
        run
    }

    /// Why some files would not reach the program as they are.
    fn fault_in_passing_files(&self) -> Option<&'static str> {
        let script = self.run_with_files();
        let (uses, commands) = (shell::parameter_uses(&script), shell::commands(&script));
        let loses_first_file = |words: &[String]| {
            let is_shell =
                |word: &String| matches!(word.rsplit('/').next(), Some("sh" | "bash" | "dash" | "zsh"));
            matches!(words, [before @ .., flags, _, files]
                if files == "$@" && flags.starts_with('-') && flags.ends_with('c') && before.iter().any(is_shell))
        };
        if uses.has_mangled {
            Some("this `run` would split or join the files' names; write \"$@\", alone in its double quotes")
        } else if uses.intact.is_empty() || commands.iter().any(|words| words[0] == "$@") {
            // After a `#` the shell would drop the files, and after a `;` it would run the first.
            Some("files can't be added at the end of this `run`; write \"$@\" where they go")
        } else if commands.iter().any(|words| loses_first_file(words)) {
            Some("`sh -c` would take the first file as its own name; write `--` after its script")
        } else {
            None
        }
    }

    /// What is wrong with these settings of the command `own_name`, among all the project's `commands`.
    pub(super) fn fault(&self, own_name: &Name, commands: &BTreeMap<Name, Command>) -> Option<String> {
        if self.run.trim().is_empty() {
            return Some("an empty command would pass every time".into());
        }
        if self.on.as_ref().is_some_and(Globs::is_empty) {
            return Some("`on` matches no file, so the command would never run".into());
        }
        if self.serial && !self.pass_files {
            return Some("`serial` says how files are passed, so it needs `pass_files = true`".into());
        }
        if self.pass_files
            && let Some(fault) = self.fault_in_passing_files()
        {
            return Some(fault.into());
        }
        if own_name.as_str() == Self::SETUP && (self.setup.is_some() || self.works_on_files()) {
            return Some("the project's `setup` can have no `setup`, `on`, `pass_files` or `fixes`".into());
        }
        let name = self.setup.as_ref()?;
        match commands.get(name) {
            None if name.as_str() == Self::SETUP => None,
            None => Some(format!("`setup` names `{name}`, and there is no such command")),
            Some(setup) if setup.works_on_files() => Some(format!(
                "`{name}` prepares for this command, so it can have no `on`, `pass_files` or `fixes`"
            )),
            Some(Command { setup: Some(inner), .. }) if inner.as_str() != Self::SETUP => Some(format!(
                "`{name}` prepares for this command, so only the project's `setup` can prepare for it"
            )),
            Some(_) => None,
        }
    }

    /// Whether `path` decides what it does: by `pinned`, as a file that `run` names, or as the manifest of a
    /// tool that `run` starts. So a project that never heard of `pinned` is covered too.
    pub fn pins(&self, path: &RepoPath) -> bool {
        let decides = |word: &str| match word.rsplit('/').next().unwrap_or_default() {
            _ if word.trim_start_matches("./") == path.as_str() => true,
            "npm" | "npx" | "pnpm" | "yarn" | "bun" => path.name() == "package.json",
            "cargo" => matches!(path.name(), "Cargo.toml" | "build.rs"),
            "pytest" | "tox" => matches!(
                path.name(),
                "pyproject.toml" | "pytest.ini" | "setup.cfg" | "tox.ini" | "conftest.py"
            ),
            "make" => matches!(path.name(), "Makefile" | "makefile" | "GNUmakefile"),
            tool if pre_commit::is_runner(tool) => pre_commit::is_config(path),
            "just" => path.name().eq_ignore_ascii_case("justfile"),
            _ => false,
        };
        // Only a program or the script that it is given: a file that a check reads is what it is there to check.
        let runs = |words: &Vec<String>| {
            let words = words.iter().map(String::as_str);
            let mut words = words.filter(|word| !word.starts_with('-') && !word.contains('=')).peekable();
            let program = words.next().unwrap_or_default();
            let is_interpreter = ["sh", "bash", "node", "python", "python3", "ruby", "perl", "uv", "poetry"]
                .contains(&program.rsplit('/').next().unwrap_or_default());
            words.next_if_eq(&"run");
            decides(program) || (is_interpreter && words.next().is_some_and(decides))
        };
        self.pinned.covers(path.as_str()) || shell::commands_with_nested(&self.run).iter().any(runs)
    }

    pub fn permissions(&self) -> ChildPermissions {
        let Self { network, env, files, host_ports, ports, timeout, .. } = self.clone();
        ChildPermissions {
            network,
            env,
            files,
            host_ports,
            ports,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }
}

impl ChildPermissions {
    pub fn in_words(&self) -> Vec<String> {
        let list = |ports: &[u16]| ports.iter().map(u16::to_string).collect::<Vec<_>>().join(", ");
        let lines = [
            (self.network, "has the network, and every port on this machine".to_owned()),
            (!self.env.is_empty(), format!("is given the variables {}", self.env.join(", "))),
            (!self.files.is_empty(), format!("may read {}", self.files.join(", "))),
            (
                !self.host_ports.is_empty(),
                format!("may connect to this machine's port {}", list(&self.host_ports)),
            ),
            (
                !self.ports.is_empty(),
                format!("can be reached from this machine on port {}", list(&self.ports)),
            ),
        ];
        lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
    }
}

impl Short for Command {
    const EXPECTED: &str = r#"a shell command, or a table such as { run = "npm test" }"#;

    fn from_short(text: &str) -> Result<Self, String> {
        Ok(Self { run: text.into(), ..Self::default() })
    }
}

pub(super) fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let milliseconds =
        Limit::Timeout.parse(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
    Ok(Some(Duration::from_millis(milliseconds)))
}

fn ports<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u16>, D::Error> {
    let ports = BTreeSet::<std::num::NonZeroU16>::deserialize(deserializer)?;
    if ports.len() > MAX_PORTS {
        return Err(serde::de::Error::custom(format!("a list holds at most {MAX_PORTS} ports")));
    }
    Ok(ports.into_iter().map(Into::into).collect())
}
