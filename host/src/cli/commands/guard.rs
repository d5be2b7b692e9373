//! `guard`: judges an edit or a command by the project's guard rules, before an editor or an agent carries it out.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::base::text::shell_word;
use crate::base::{Error, ErrorKind, IoContext, Result, user_dirs};
use crate::cli::Context;
use crate::cli::clients::hook::{self, Call};
use crate::cli::clients::{Client, consent};
use crate::cli::ending::Ending;
use crate::config::{Config, ConfigSource, Guard};
use crate::gate::Ledger;
use crate::policy::CONFIG_PATH;
use crate::repo::{Repo, Worktree};
use crate::store::BuildState;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// A file that is about to be edited
    #[arg(long, value_name = "FILE")]
    path: Option<PathBuf>,
    /// A shell line that is about to be run
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    command: Option<String>,
    /// Judge the tool call on stdin, as this client's hook. Anything that goes wrong refuses the call
    #[arg(long, value_enum, value_name = "HOST")]
    hook: Option<Client>,
    /// Install a pre-commit hook that keeps commits off the default branch
    #[arg(long)]
    install_hook: bool,
}

/// What a guard rule has against a call.
struct Objection {
    /// Whether the person is asked. If not, the call is refused.
    asks: bool,
    reason: String,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    if let Some(client) = args.hook {
        // Clients take exit status 2 for a refusal, and any other for no objection.
        return as_hook(client, context).map_err(|error| Error::input(error.in_one_line()));
    }
    let repo = context.repo()?;
    if args.install_hook {
        return install_hook(&repo, &rules(&repo)?, context);
    }
    let call = Call {
        command: args.command,
        paths: args.path.iter().map(|path| context.folder.join(path)).collect(),
    };
    let objection = judge(&repo, &rules(&repo)?, &call)?;
    let (decision, line, exit_kind) = match &objection {
        None => ("allow", "ALLOWED".into(), None),
        Some(Objection { asks: true, reason }) => {
            ("ask", format!("NEEDS-OPERATOR — {reason}"), Some(ErrorKind::NeedsPerson))
        }
        Some(Objection { reason, .. }) => ("deny", format!("REFUSED — {reason}"), Some(ErrorKind::Denied)),
    };
    Ok(Ending::with_last_line(line, exit_kind)
        .with(json!({"decision": decision, "reason": objection.map(|objection| objection.reason)})))
}

/// Reads the config for its guard rules. Those run nothing and only forbid, so the config needn't be trusted.
fn rules(repo: &Repo) -> Result<Config> {
    Config::read(ConfigSource::new(repo, None)?)
}

fn as_hook(client: Client, context: &Context) -> Result<Ending> {
    let (repo, call) = (context.repo()?, hook::read_call()?);
    let inside = call.paths.iter().map(|path| in_tree(&repo, path)).collect::<Result<Vec<_>>>()?;
    let own_folders = [user_dirs::state()?.join("trust"), user_dirs::cache()?, repo.common_dir.clone()]
        .map(|folder| user_dirs::resolve(&folder));
    let is_guarded = inside.iter().flatten().any(|path| consent::in_path(path))
        || call.paths.iter().any(|path| own_folders.iter().any(|folder| user_dirs::is_inside(path, folder)));
    let objection = match rules(&repo) {
        // Let an edit to a broken config past the rules, or the agent could never repair it.
        Err(_)
            if call.command.is_none() && inside.iter().all(|path| path.as_deref() == Some(CONFIG_PATH)) =>
        {
            None
        }
        config => judge(&repo, &config?, &call)?,
    };
    let consent = call.command.as_deref().and_then(consent::in_line);
    let reply = match (objection, consent) {
        (Some(Objection { asks: false, reason }), _) => {
            return Err(Error::input(format!("the project's rules refuse this: {reason}")));
        }
        (Some(Objection { reason, .. }), _) => hook::ask(client, &reason, false)?,
        _ if is_guarded => hook::ask(client, "that file decides what stagekeep and its guard allow", false)?,
        (None, Some(consent)) => hook::ask(
            client,
            &format!("`{consent}` gives stagekeep your consent"),
            call.command.as_deref().is_some_and(consent::matches_prefix),
        )?,
        (None, None) => None,
    };
    if let Some(reply) = reply {
        context.console.document(&reply);
    }
    Ok(Ending::default())
}

/// The objection of the strictest rule that applies to `call`. Unless that refuses the call, the checks of each spec
/// whose worktree it edits are marked stale.
fn judge(repo: &Repo, config: &Config, call: &Call) -> Result<Option<Objection>> {
    let inside = call.paths.iter().map(|path| in_tree(repo, path)).collect::<Result<Vec<_>>>()?;
    let applies = |guard: &&Guard| {
        inside.iter().flatten().any(|path| guard.covers_path(path))
            || call.command.as_ref().is_some_and(|line| guard.covers_command(line))
    };
    let strictest = config.guards.iter().filter(applies).min_by_key(|guard| guard.asks);
    if strictest.is_none_or(|guard| guard.asks) {
        mark_checks_stale(repo, call)?;
    }
    Ok(strictest.map(|guard| Objection { asks: guard.asks, reason: guard.reason.clone() }))
}

fn mark_checks_stale(repo: &Repo, call: &Call) -> Result<()> {
    let is_edited =
        |build: &BuildState| call.paths.iter().any(|path| user_dirs::is_inside(path, &build.worktree));
    for build in BuildState::all(repo)?.into_iter().filter(is_edited) {
        if !Ledger::load(repo, &build.spec)?.checks.is_empty()
            && let Some(_lease) = BuildState::lease(repo, &build.spec)?
        {
            Ledger::update(repo, &build.spec, |ledger| {
                for check in ledger.checks.values_mut() {
                    check.has_passed = None;
                }
            })?;
        }
    }
    Ok(())
}

/// `path`, relative to the checkout or to one of stagekeep's worktrees. `None` for a file in neither.
fn in_tree(repo: &Repo, path: &Path) -> Result<Option<String>> {
    let path = user_dirs::resolve(path);
    let in_worktree = path
        .strip_prefix(Worktree::parent(repo)?)
        .ok()
        .map(|rest| rest.components().skip(2).collect::<PathBuf>());
    Ok(in_worktree
        .or(path.strip_prefix(&repo.root).ok().map(Path::to_owned))
        .map(|inside| inside.to_string_lossy().into_owned()))
}

fn install_hook(repo: &Repo, config: &Config, context: &Context) -> Result<Ending> {
    let branch = config.forge.base_in(repo)?;
    let test = format!(
        "[ \"$(git symbolic-ref --quiet HEAD)\" != {} ]",
        shell_word(&format!("refs/heads/{branch}"))
    );
    let line =
        format!("{test} || {{ echo 'no commits on this branch: run `stagekeep start NAME`' >&2; exit 1; }}");
    let path = repo.common_dir.join("hooks/pre-commit");
    let script = format!("#!/bin/sh\n{line}\n");
    let by_hand =
        |why: String| Error::input(why).hint(format!("add this line to your own pre-commit hook: {line}"));
    if repo.hooks_path()?.is_some() {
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
