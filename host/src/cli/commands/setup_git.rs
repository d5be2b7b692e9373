//! `setup git`: has git run `check --staged` before each commit.

use std::path::Path;

use serde_json::json;

use crate::base::Result;
use crate::base::text::shell_word;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::cli::git_hook::{self, Action, Done, Options};
use crate::config::{Config, ConfigSource};
use crate::repo::Repo;

#[derive(clap::Args)]
pub struct Flags {
    /// For `git`: have the hook fix what it can, and stage the fixes
    #[arg(long, conflicts_with = "remove")]
    fix: bool,
    /// For `git`: take the hook out again, and put back the one that was there
    #[arg(long)]
    remove: bool,
    /// For `git`: allow changes to a `core.hooksPath` folder outside the repository
    #[arg(long)]
    global: bool,
}

impl Flags {
    pub fn is_any_set(&self) -> bool {
        self.fix || self.remove || self.global
    }
}

pub fn run(flags: &Flags, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let options = Options { fixes: flags.fix, may_edit_global: flags.global };
    let mut done =
        if flags.remove { git_hook::remove(&repo, options)? } else { git_hook::install(&repo, options)? };
    if !flags.remove {
        done.notes.extend(double_runs(&repo, &done));
        if let Err(error) = Config::load(&repo, None) {
            done.notes.push(format!("the hook will refuse each commit for now: {}", error.in_one_line()));
        }
    }

    let shown = |path: &Path| path.strip_prefix(&repo.root).unwrap_or(path).to_string_lossy().into_owned();
    for file in &done.files {
        let (verb, remark) = match file.action {
            Action::Wrote => ("wrote", ""),
            Action::Unchanged => ("unchanged", ""),
            Action::Removed => ("removed", ""),
            Action::Kept => ("kept", " (the hook that was there; it runs first)"),
            Action::Restored => ("restored", ""),
        };
        console.line(format!("{verb:9} {}{remark}", shown(&file.path)));
    }
    if !flags.remove {
        let beside = done.runner.map(|runner| format!(", from {runner}'s hook")).unwrap_or_default();
        console.line(format!("each commit runs `stagekeep {}`{beside}", options.arguments()));
    } else if done.files.is_empty() {
        console.line("stagekeep has no hook here");
    }
    for note in &done.notes {
        console.note(note);
    }
    let ending = Ending::success(json!(done));
    if done.to_commit.is_empty() {
        return Ok(ending);
    }
    let paths: Vec<_> = done.to_commit.iter().map(|path| shell_word(&shown(path)).into_owned()).collect();
    let commit = format!("git add {}", paths.join(" "));
    console.line(format!("Next: {commit}"));
    Ok(ending.next(commit))
}

/// Notes about what would run both in our hook and in that of prek or pre-commit.
fn double_runs(repo: &Repo, done: &Done) -> Vec<String> {
    let Some(runner) = done.runner else { return Vec::new() };
    let mut notes = Vec::new();
    // A config that can't be read is for `check` to explain.
    let config = ConfigSource::new(repo, None).and_then(Config::read);
    if config.is_ok_and(|config| config.checks().any(|name| config.commands[name].runs_hooks())) {
        notes.push(format!(
            "the check runs your pre-commit config, and then {runner}'s hook runs it again, unconfined. \
             `{runner} uninstall` ends that, and leaves stagekeep's hook in place"
        ));
    }
    let their_config = std::fs::read_to_string(repo.root.join(".pre-commit-config.yaml")).unwrap_or_default();
    if their_config.contains("stagekeep-check") {
        notes.push(format!(
            "{runner} runs the hook `stagekeep-check` too, so the check runs twice. Take that out of \
             .pre-commit-config.yaml, or run `stagekeep setup git --remove`"
        ));
    }
    notes
}
