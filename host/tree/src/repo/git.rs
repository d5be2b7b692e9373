//! The one way to start git, with settings under which the repository's contents can't make git run a program.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Repo, RepoPath};
use crate::base::{Error, Result};
use crate::process::{Child, ChildEnding, Conversation};

/// Overrides for the settings that would let the repository's contents start a program.
const SETTINGS: [&str; 5] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "log.showSignature=false",
    "submodule.recurse=false",
    "diff.ignoreSubmodules=all",
];

/// Turns off git's background maintenance, which would be killed at the end of the call with its locks still held.
const NO_UPKEEP: [&str; 2] = ["maintenance.auto=false", "gc.auto=0"];

/// Inherited from a hook or a shell, these would point git at another repository or change what a
/// path means.
const UNSET: [&str; 10] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_EXTERNAL_DIFF",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];

/// One call to git: an explicit git folder, no hooks, no prompts, and paths taken literally.
pub struct Git {
    child: Child,
    subcommand: &'static str,
    git_dir: PathBuf,
}

impl Repo {
    pub fn git(&self, subcommand: &'static str) -> Git {
        self.git_with(&[], subcommand)
    }

    /// A call that syncs the objects that it writes, for objects that a journal is about to name.
    pub(super) fn git_synced(&self, subcommand: &'static str) -> Git {
        self.git_with(&["core.fsync=loose-object".into(), "core.fsyncMethod=batch".into()], subcommand)
    }

    /// A call with every filter turned off. When git compares files on disk, `.gitattributes` could otherwise choose
    /// a filter to run.
    pub(crate) fn git_without_filters(&self, subcommand: &'static str) -> Result<Git> {
        Ok(self.git_with(&self.filters_off()?, subcommand))
    }

    /// Settings that turn off every filter that the user has configured.
    pub(super) fn filters_off(&self) -> Result<Vec<String>> {
        let off = |key: &str| format!("{key}={}", if key.ends_with(".required") { "false" } else { "" });
        Ok(self.settings(&[], r"^filter\.")?.iter().map(|(key, _)| off(key)).collect())
    }

    /// The key and value of each setting whose key matches `pattern`, in git's order: the last value of a key
    /// counts.
    pub(super) fn settings(&self, flags: &[&str], pattern: &str) -> Result<Vec<(String, String)>> {
        let output = self.git("config").args(flags).args(["-z", "--get-regexp", pattern]).optional()?;
        let pair = |record: &[u8]| {
            let record = String::from_utf8_lossy(record);
            let (key, value) = record.split_once('\n').unwrap_or((&record, ""));
            (key.to_owned(), value.to_owned())
        };
        Ok(records(&output.unwrap_or_default()).map(pair).collect())
    }

    /// The user's `core.hooksPath`. Every call of ours sets it too, and that value comes last.
    pub fn hooks_path(&self) -> Result<Option<PathBuf>> {
        let values = self.settings(&["--type=path"], r"^core\.hookspath$")?;
        Ok(values.into_iter().rev().nth(1).map(|(_, path)| path.into()))
    }

    pub(super) fn git_with(&self, settings: &[String], subcommand: &'static str) -> Git {
        let settings = SETTINGS.into_iter().chain(NO_UPKEEP).chain(settings.iter().map(String::as_str));
        let mut child = UNSET
            .into_iter()
            .fold(Child::new("git").holding_locks(), Child::env_remove)
            .current_dir(&self.root)
            .env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.root)
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C")
            .args(settings.flat_map(|setting| ["-c", setting]))
            .args([subcommand]);
        if let Some(index) = &self.index {
            child = child.env("GIT_INDEX_FILE", index);
        }
        Git { child, subcommand, git_dir: self.git_dir.clone() }
    }
}

impl Git {
    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.child = self.child.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.child = self.child.env(name, value);
        self
    }

    /// Limits the call to these files and folders. An empty list means the whole tree.
    pub fn within(self, paths: &[RepoPath]) -> Self {
        if paths.iter().any(RepoPath::is_root) {
            return self;
        }
        self.args(["--"]).args(paths.iter().map(RepoPath::to_path))
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.child = self.child.stdin(bytes);
        self
    }

    pub(super) fn stdin_from(self, file: std::fs::File) -> Self {
        Self { child: self.child.stdin_from(file.into()), ..self }
    }

    pub fn timeout(self, timeout: std::time::Duration) -> Self {
        Self { child: self.child.timeout(timeout), ..self }
    }

    /// Lets the call finish even after an interrupt.
    pub(crate) fn uninterruptible(self) -> Self {
        Self { child: self.child.uninterruptible(), ..self }
    }

    /// Unsets this checkout's work tree and index, for a call that works in another worktree.
    pub(super) fn outside_any_worktree(self) -> Self {
        Self { child: self.child.env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE"), ..self }
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        Ok(self.run(false)?.1)
    }

    pub fn line(self) -> Result<String> {
        Ok(to_line(&self.bytes()?))
    }

    /// The output, or `None` for exit status 1, by which many queries say "not found".
    pub fn optional(self) -> Result<Option<Vec<u8>>> {
        self.either().map(|(is_yes, output)| is_yes.then_some(output))
    }

    /// Whether git said yes, and its output, for a command whose exit status 1 means "no".
    pub fn either(self) -> Result<(bool, Vec<u8>)> {
        self.run(true)
    }

    pub fn optional_line(self) -> Result<Option<String>> {
        Ok(self.optional()?.as_deref().map(to_line))
    }

    pub(super) fn converse(self) -> Result<Conversation> {
        self.child.converse()
    }

    fn run(self, may_be_no: bool) -> Result<(bool, Vec<u8>)> {
        let output = self.child.output()?;
        match output.ending.code() {
            Some(0) => Ok((true, output.stdout)),
            Some(1) if may_be_no => Ok((false, output.stdout)),
            None if output.ending == ChildEnding::TimedOut => {
                Err(Error::failed(format!("`git {}` took too long, and was stopped", self.subcommand))
                    .quote("git | ", &output.stderr))
            }
            _ => {
                let (first, rest) = output.stderr.split_once('\n').unwrap_or((&output.stderr, ""));
                let error =
                    Error::failed(format!("`git {}` failed: {first}", self.subcommand)).quote("git | ", rest);
                // Git doesn't always say why it couldn't write, as for a ref.
                if !error.is_disk_full() && has_no_room(&self.git_dir) {
                    return Err(error.detail(format!("{}: {}", self.git_dir.display(), Error::DISK_FULL)));
                }
                Err(error)
            }
        }
    }
}

/// Whether the disk counts as full: under 1 MiB is free, since a git that failed has removed its partial files. A
/// file system that gives no sizes is never full.
pub(super) fn has_no_room(folder: &Path) -> bool {
    rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < 1 << 20)
}

fn to_line(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// The records of output that was asked for with `-z`.
pub(super) fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split_inclusive(|&byte| byte == 0).map(|record| record.strip_suffix(b"\0").unwrap_or(record))
}
