//! Tells an editor's or an agent's hook what the project's rules say, before it acts.

use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::base::text::shell_word;
use crate::base::{Error, ErrorKind, IoContext, Result, user_dirs};
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::config::{Config, Source};
use crate::gate::Ledger;
use crate::repo::{Repo, branches};
use crate::store::Flight;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// A file that is about to be edited
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    /// A shell line that is about to be run
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    command: Option<String>,
    /// Install a pre-commit hook that keeps commits off the default branch
    #[arg(long)]
    install_hook: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    // Rules run nothing and only forbid, so they need no trust.
    let config = Config::read(Source::new(&repo, None)?)?;
    if args.install_hook {
        return install_hook(&repo, &config, context);
    }
    let flights = Flight::all(&repo)?;
    let file = args.path.map(|path| user_dirs::resolve(&context.folder.join(path)));
    let flight =
        file.as_ref().and_then(|file| flights.iter().find(|flight| file.starts_with(&flight.worktree)));
    let inside = file
        .as_ref()
        .and_then(|file| file.strip_prefix(flight.map_or(&repo.root, |flight| &flight.worktree)).ok());
    let applies = |guard: &&crate::config::Guard| {
        inside.is_some_and(|path| guard.covers_path(&path.to_string_lossy()))
            || args.command.as_ref().is_some_and(|line| guard.covers_command(line))
    };
    let strictest = config.guards.iter().filter(applies).min_by_key(|guard| guard.asks);
    if let Some(flight) = flight.filter(|_| strictest.is_none_or(|guard| guard.asks))
        && !Ledger::load(&repo, &flight.spec)?.checks.is_empty()
        && let Some(_lease) = Flight::lease(&repo, &flight.spec)?
    {
        Ledger::update(&repo, &flight.spec, |ledger| {
            ledger.checks.values_mut().for_each(|(_, has_passed)| *has_passed = None)
        })?;
    }
    let (decision, line, trouble) = match strictest {
        None => ("allow", "ALLOWED".into(), None),
        Some(guard) if guard.asks => {
            ("ask", format!("NEEDS-OPERATOR — {}", guard.reason), Some(ErrorKind::NeedsPerson))
        }
        Some(guard) => ("deny", format!("REFUSED — {}", guard.reason), Some(ErrorKind::Denied)),
    };
    Ok(Ending::with_last_line(line, trouble)
        .with(json!({"decision": decision, "reason": strictest.map(|guard| &guard.reason)})))
}

fn install_hook(repo: &Repo, config: &Config, context: &Context) -> Result<Ending> {
    let branch = config.forge.base.clone().map_or_else(|| branches::default_branch(repo), Ok)?;
    let test = format!(
        "[ \"$(git symbolic-ref --quiet HEAD)\" != {} ]",
        shell_word(&format!("refs/heads/{branch}"))
    );
    let line =
        format!("{test} || {{ echo 'no commits on this branch: run `stagekeep start NAME`' >&2; exit 1; }}");
    let (path, script) = (repo.common_dir.join("hooks/pre-commit"), format!("#!/bin/sh\n{line}\n"));
    let by_hand =
        |why: String| Error::input(why).hint(format!("add this line to your own pre-commit hook: {line}"));
    // The last value is the one that we give every call to git.
    if repo.git("config").args(["--get-all", "core.hooksPath"]).line()?.lines().count() > 1 {
        return Err(by_hand(
            "`core.hooksPath` is set, so something else manages this repository's hooks".into(),
        ));
    }
    if std::fs::read(&path).ok().as_deref() != Some(script.as_bytes()) {
        if path.symlink_metadata().is_ok() {
            return Err(by_hand(format!("`{}` is there already, and was left as it is", path.display())));
        }
        let create = || {
            std::fs::create_dir_all(repo.common_dir.join("hooks"))?;
            let mut file = std::fs::File::options().write(true).create_new(true).mode(0o755).open(&path)?;
            std::io::Write::write_all(&mut file, script.as_bytes())
        };
        create().or_cannot("write", &path)?;
    }
    context.console.line(format!("{} keeps commits off `{branch}`", path.display()));
    Ok(Ending::success(json!({"path": path.to_string_lossy()})))
}
