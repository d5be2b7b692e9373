//! The part of `doctor` that finds what has gone stale: worktrees that are lost or unused, and a config that no longer
//! fits its project.

use super::doctor::Diagnosis;
use crate::base::shell;
use crate::base::text::shell_word;
use crate::base::{Error, Result, files};
use crate::config::{Config, starter};
use crate::effects::{dev_worktree, spec_worktree};
use crate::gate::Ledger;
use crate::lifecycle::command_for_spec;
use crate::policy::CONFIG_PATH;
use crate::process::Child;
use crate::repo::{Repo, Worktree, branches, copies};
use crate::store::BuildState;

/// Worktrees that are missing or that nothing uses, and gated specs whose tools have changed.
pub fn builds(repo: &Repo) -> Result<Vec<Diagnosis>> {
    let mut diagnoses = Vec::new();
    let mut worktrees_in_use = Vec::new();
    for build in BuildState::all(repo)?.iter().filter(|build| build.merged.is_none()) {
        let spec = &build.spec;
        worktrees_in_use.extend([spec_worktree(spec), dev_worktree(spec)]);
        if build.has_spec && !build.has_worktree() {
            let fix = format!(
                "`{}` makes it again, or `stagekeep abort {spec}` gives up",
                command_for_spec(spec, &Ledger::load(repo, spec)?)
            );
            diagnoses.push(Diagnosis::problem(
                "worktree",
                Error::failed(format!("the worktree of {spec} is missing")).hint(fix),
            ));
        }
    }
    for (spec, root, _) in BuildState::orphans(repo)? {
        worktrees_in_use.push(spec_worktree(&spec));
        let error =
            Error::failed(format!("the record of {spec} is lost, and its work is in {}", root.display()));
        diagnoses.push(Diagnosis::problem(
            "worktree",
            error.hint("`stagekeep flow` takes it up again, once that worktree is on its branch"),
        ));
    }
    let (parent, runs) = (Worktree::parent(repo)?, crate::journal::runs::unfinished(repo)?);
    let is_in_use = |name: &String| {
        worktrees_in_use.contains(name)
            || name.ends_with(".lock")
            || copies::is_pooled(name)
            || runs.iter().any(|run| name.starts_with(run.id.as_str()))
    };
    for name in files::names_in(&parent)?.iter().filter(|name| !is_in_use(name)) {
        let path = parent.join(name).to_string_lossy().into_owned();
        let fix =
            format!("take what you need from it, then `rm -rf {} && git worktree prune`", shell_word(&path));
        diagnoses.push(Diagnosis::problem(
            "worktree",
            Error::failed(format!("{path} belongs to no spec or run")).hint(fix),
        ));
    }
    for (spec, changed) in super::version::specs_with_changed_tools(repo).unwrap_or_default() {
        diagnoses.push(Diagnosis::ok(
            "skew",
            format!("{} changed since {spec} began, so `release` will ask", changed.join(", ")),
        ));
    }
    Ok(diagnoses)
}

/// Settings that name something which is gone, and tests that no check runs.
pub fn config(repo: &Repo, config: &Config) -> Vec<Diagnosis> {
    let manifest = std::fs::read_to_string(repo.root.join("package.json")).unwrap_or_default();
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut diagnoses = Vec::new();
    for (name, command) in &config.commands {
        // Look only at the line's first command, since a later command may run a file that an earlier one makes.
        let first = shell::commands(&command.run).into_iter().next().unwrap_or_default();
        let words: Vec<_> = first.iter().map(String::as_str).collect();
        let is_missing_script = |file: &str| {
            let is_source = [".sh", ".py", ".js", ".mjs", ".cjs"].iter().any(|end| file.ends_with(end))
                && !file.contains(['$', '*']);
            is_source
                && !repo.root.join(file).exists()
                && repo
                    .git("check-ignore")
                    .env("GIT_LITERAL_PATHSPECS", "0")
                    .args(["--", file])
                    .optional()
                    .is_ok_and(|ignored| ignored.is_none())
        };
        let missing = match words[..] {
            ["npm" | "pnpm", "run", script, ..]
                if !script.starts_with('-') && manifest["scripts"][script].is_null() =>
            {
                format!("the script `{script}`, which package.json lacks")
            }
            ["sh" | "bash" | "node" | "python" | "python3", file, ..] if is_missing_script(file) => {
                format!("`{file}`, which does not exist")
            }
            [file, ..] if file.starts_with("./") && is_missing_script(file) => {
                format!("`{file}`, which does not exist")
            }
            _ => continue,
        };
        diagnoses.push(Diagnosis::problem(
            "command",
            Error::failed(format!("`{name}` runs {missing}"))
                .hint(format!("correct `{name}` under [commands]")),
        ));
    }
    diagnoses.extend(tests(repo, config));
    let is_missing =
        |base: &str, is_hosted| branches::last_seen(repo, base, is_hosted).is_ok_and(|tip| tip.is_none());
    if let Some(base) = &config.forge.base
        && is_missing(base, false)
        && is_missing(base, true)
    {
        diagnoses.push(Diagnosis::problem(
            "drift",
            Error::failed(format!("there is no branch `{base}`"))
                .hint("correct `base` under [forge], or run `git fetch`"),
        ));
    }
    if !config.gates.operators.is_empty() && Child::find("ssh-keygen").is_none() {
        diagnoses.push(Diagnosis::problem(
            "gates",
            Error::failed("`ssh-keygen` is not on PATH, so no signature can be checked")
                .hint("install OpenSSH"),
        ));
    }
    diagnoses
}

/// Whether `check` runs tests, and the commands that were likely meant as checks.
fn tests(repo: &Repo, config: &Config) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    for (name, check) in config.nearly_checks() {
        let error = Error::failed(format!("`{name}` is no check, so `check` and builds never run it"));
        let fix =
            format!("rename it to `{check}`, or set `check = true`; `check = false` says that this is meant");
        diagnoses.push(Diagnosis::problem("command", error.hint(fix)));
    }
    if config.runs_tests() || config.nearly_checks().iter().any(|(_, check)| *check == "test") {
        return diagnoses;
    }
    let found = starter::projects_with_tests(repo).unwrap_or_default().join(", ");
    diagnoses.push(if found.is_empty() {
        Diagnosis::ok("tests", "none were found, and none are run; to run some, add `test` under [commands]")
    } else if config.exists() {
        let fix =
            format!("add `test` under [commands]; with {CONFIG_PATH} moved away, `stagekeep init` shows one");
        let error = Error::failed(format!(
            "the project has tests, and the config has no check that runs them: {found}"
        ));
        Diagnosis::problem("drift", error.hint(fix))
    } else {
        Diagnosis::ok("tests", format!("none are run until `stagekeep init` has added those of {found}"))
    });
    diagnoses
}
