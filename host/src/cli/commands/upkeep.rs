//! What `doctor` finds that time has left behind: worktrees, and a config that no longer fits its project.

use super::doctor::Finding;
use crate::base::shell;
use crate::base::text::shell_word;
use crate::base::{Error, Result, files};
use crate::config::Config;
use crate::effects::{dev_worktree, worktree_names};
use crate::gate::Ledger;
use crate::lifecycle::command_for_spec;
use crate::policy::CONFIG_PATH;
use crate::process::Child;
use crate::repo::{Repo, Worktree};
use crate::store::BuildState;

pub fn leftovers(repo: &Repo) -> Result<Vec<Finding>> {
    let (mut findings, mut wanted) = (Vec::new(), Vec::new());
    for build in BuildState::all(repo)?.iter().filter(|build| build.merged.is_none()) {
        let (spec, (work, proofs)) = (&build.spec, worktree_names(&build.spec));
        wanted.extend([work, proofs, dev_worktree(spec)]);
        if build.has_spec && !build.has_worktree() {
            let fix = format!(
                "`{}` makes it again, or `stagekeep abort {spec}` gives up",
                command_for_spec(spec, &Ledger::load(repo, spec)?)
            );
            findings.push((
                "worktree",
                Err(Error::failed(format!("the worktree of {spec} is missing")).hint(fix)),
            ));
        }
    }
    for (spec, root, _) in BuildState::orphans(repo)? {
        wanted.extend([worktree_names(&spec).0, worktree_names(&spec).1]);
        let error =
            Error::failed(format!("the record of {spec} is lost, and its work is in {}", root.display()));
        findings.push((
            "worktree",
            Err(error.hint("`stagekeep flow` takes it up again, once that worktree is on its branch")),
        ));
    }
    let (parent, runs) = (Worktree::parent(repo)?, crate::journal::runs::unfinished(repo)?);
    let is_in_use = |name: &String| {
        wanted.contains(name)
            || name.ends_with(".lock")
            || name.starts_with("check-")
            || runs.iter().any(|run| name.starts_with(run.id.as_str()))
    };
    for name in files::names_in(&parent)?.iter().filter(|name| !is_in_use(name)) {
        let path = parent.join(name).to_string_lossy().into_owned();
        let fix =
            format!("take what you need from it, then `rm -rf {} && git worktree prune`", shell_word(&path));
        findings
            .push(("worktree", Err(Error::failed(format!("{path} belongs to no spec or run")).hint(fix))));
    }
    for (spec, changed) in super::version::skewed(repo).unwrap_or_default() {
        findings.push((
            "skew",
            Ok(format!("{} changed since {spec} began, so `release` will ask", changed.join(", "))),
        ));
    }
    Ok(findings)
}

pub fn drift(repo: &Repo, config: &Config) -> Vec<Finding> {
    let manifest = std::fs::read_to_string(repo.root.join("package.json")).unwrap_or_default();
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut findings = Vec::new();
    for (name, command) in &config.commands {
        // Only the first step, since a later one may run what an earlier one made.
        let first = shell::commands(&command.run).into_iter().next().unwrap_or_default();
        let words: Vec<_> = first.iter().map(String::as_str).collect();
        let is_lost = |file: &str| {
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
            ["sh" | "bash" | "node" | "python" | "python3", file, ..] if is_lost(file) => {
                format!("`{file}`, which does not exist")
            }
            [file, ..] if file.starts_with("./") && is_lost(file) => {
                format!("`{file}`, which does not exist")
            }
            _ => continue,
        };
        findings.push((
            "command",
            Err(Error::failed(format!("`{name}` runs {missing}"))
                .hint(format!("correct `{name}` under [commands]"))),
        ));
    }
    if config.exists() && config.checks().next().is_none() && crate::config::starter::finds_tests(&repo.root)
    {
        let fix =
            format!("add `test` under [commands]; with {CONFIG_PATH} moved away, `stagekeep init` shows one");
        findings.push((
            "drift",
            Err(Error::failed("the project has tests, and the config has no check").hint(fix)),
        ));
    }
    if let Some(base) = config.forge.base.as_ref().filter(|base| {
        [false, true].iter().all(|&is_hosted| {
            crate::repo::branches::last_seen(repo, base, is_hosted).is_ok_and(|tip| tip.is_none())
        })
    }) {
        findings.push((
            "drift",
            Err(Error::failed(format!("there is no branch `{base}`"))
                .hint("correct `base` under [forge], or run `git fetch`")),
        ));
    }
    if !config.gates.operators.is_empty() && Child::find("ssh-keygen").is_none() {
        findings.push((
            "gates",
            Err(Error::failed("`ssh-keygen` is not on PATH, so no signature can be checked")
                .hint("install OpenSSH")),
        ));
    }
    findings
}
