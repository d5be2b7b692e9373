//! `check`: works out which files are in scope, and runs the `check` route on them.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{ConfigRef, LaunchFlags};
use super::{check_coverage, check_pre_commit};
use crate::base::text::count;
use crate::base::{Error, Result, interrupt, user_dirs};
use crate::cli::console::Format;
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::{Plan, Writes};
use crate::config::pre_commit;
use crate::lifecycle::Job;
use crate::repo::{ObjectId, Repo, RepoPath, history};
use crate::view::{Scope, Tree};

#[derive(clap::Args)]
pub struct Args {
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only staged files, as they are in the index
    #[arg(long)]
    staged: bool,
    /// Only files changed since the history left REF, committed or not
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The paths come from pre-commit or prek. For the hook in `.pre-commit-hooks.yaml`
    #[arg(long, hide = true)]
    pre_commit: bool,
    /// Write the changes that stages make, instead of reporting them
    #[arg(long)]
    fix: bool,
    /// With --staged --fix, fix the staged bytes and stage the result. Unstaged edits stay unstaged
    #[arg(long, requires_all = ["staged", "fix"])]
    add: bool,
    /// With --fix, show the changes as a diff and write nothing
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// Run this stage or command instead of the route; may be repeated
    #[arg(long, value_name = "STAGE")]
    only: Vec<String>,
    /// Leave out this stage or command, and say so in the verdict; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "only")]
    skip: Vec<String>,
    /// Look at every file, also those that have not changed since they were found clean
    #[arg(long)]
    no_cache: bool,
    /// What to print on stdout
    #[arg(long, value_enum, default_value = "text")]
    format: FormatFlag,
    /// Afterwards, print a narrower grant that would have done, to paste into the config
    #[arg(long)]
    suggest_grant: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatFlag {
    Text,
    Json,
    Sarif,
}

impl Args {
    pub fn format(&self) -> Format {
        match self.format {
            FormatFlag::Text => Format::Text,
            FormatFlag::Json => Format::Json,
            FormatFlag::Sarif => Format::Sarif,
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    if let Some(ending) = check_pre_commit::inside_our_own_check(&context.console) {
        return Ok(ending);
    }
    interrupt::catch_signals()?;
    let console = &context.console;
    let repo = context.recovered_repo()?;

    if args.add && pre_commit::has_started_us() {
        return Err(Error::input("`--add` can't run as a hook of pre-commit or prek")
            .detail("they set unstaged edits aside, and can't put them back beside a staged fix")
            .hint("`stagekeep setup git --fix` installs a hook that runs before theirs"));
    }
    let writes = match (args.fix, args.dry_run) {
        (false, _) => Writes::Findings,
        (true, false) => Writes::Apply,
        (true, true) => Writes::Preview,
    };

    let scope = scope(&args, &repo, &context.folder)?;
    let launch = args.launch.launch(Job::Check {
        only: args.only.clone(),
        skip: args.skip.clone(),
        scope,
        writes,
        reuses_results: !args.no_cache,
        stages_fixes: args.add,
    });
    let request = launch.request()?;
    let (tree, watcher) = (request.target.tree(&repo)?, steps::watcher(console, Some(&launch)));
    // To save time, have git list the files while the stages load. The tree caches the list.
    let plan = std::thread::scope(|scope| {
        scope.spawn(|| tree.scoped().is_ok());
        Plan::on(tree.clone(), args.config.to_run(&repo)?.into(), request)?.loaded(&watcher)
    })?;
    if tree.scope.staged && writes == Writes::Apply && !args.add {
        refuse_unstaged_edits(&tree)?;
    }
    let mut gaps = check_coverage::gaps(&tree)?;
    gaps.extend(check_pre_commit::skipped_hooks(plan.config()));
    if args.only.is_empty() {
        gaps.extend(check_coverage::passed_over(plan.config(), &repo, &context.folder)?);
        if let Some(note) = check_coverage::no_tests(plan.config())
            && tree.scope.is_whole_tree()
        {
            console.note(note);
        }
    }
    let files = tree.scoped()?.len();
    let which = if tree.scope.staged {
        "staged file"
    } else if tree.scope.base.is_some() {
        "changed file"
    } else {
        "file"
    };
    console.line(format!("checking {} in {}", count(files, which), repo.root.display()));

    let report = launch.start(plan, watcher);
    if args.suggest_grant {
        steps::suggest_grants(&context.console, &report);
    }
    Ok(Ending::of_check(&launch, report, &gaps, console)
        .with(json!({"root": repo.root.to_string_lossy(), "files": files, "gaps": gaps})))
}

fn scope(args: &Args, repo: &Repo, folder: &Path) -> Result<Scope> {
    let mut scope = Scope {
        base: args.base.as_deref().map(|base| history::merge_base(repo, base)).transpose()?,
        staged: args.staged,
        start: args.config.config_ref.as_deref().map(|name| fork_point_or_tip(repo, name)).transpose()?,
        ..Scope::default()
    };
    let mut paths = Vec::new();
    for typed in &args.paths {
        let path = folder.join(typed);
        // A missing path is no error where the change may have removed it, or where pre-commit listed it earlier.
        if !scope.is_change() && !args.pre_commit && path.symlink_metadata().is_err() {
            return Err(Error::input(format!("`{}` does not exist", typed.display())));
        }
        // A link to a folder stands for that folder, unless it leads out of the tree.
        let as_folder =
            if path.is_dir() && !args.pre_commit { in_repo(repo, &user_dirs::resolve(&path)) } else { None };
        paths.push(as_folder.or_else(|| in_repo(repo, &resolve_parent(&path))).ok_or_else(|| {
            Error::input(format!("`{}` is outside the tree of `{}`", typed.display(), repo.root.display()))
        })?);
    }
    if args.pre_commit {
        return check_pre_commit::scope(repo, scope, paths);
    }
    scope.paths = paths;
    Ok(scope)
}

/// The commit that the change starts from, under `--config-ref`. In CI the change is already committed, so it is
/// measured from where HEAD left `revision`. A shallow clone may lack that commit, and then gets `revision` itself.
fn fork_point_or_tip(repo: &Repo, revision: &str) -> Result<ObjectId> {
    let tip = history::commit(repo, revision)?;
    let Some(head) = history::head(repo)? else { return Ok(tip) };
    Ok(history::fork_point(repo, &tip, &head)?.unwrap_or(tip))
}

fn refuse_unstaged_edits(tree: &Tree) -> Result<()> {
    match tree.unstaged()?.first() {
        Some(path) => Err(Error::input(format!(
            "`{path}` has edits that are not staged, so a fix could not apply to both versions"
        ))
        .hint("pass `--add` to fix and stage only the staged part, or `git add` the rest")),
        None => Ok(()),
    }
}

/// Resolves the links in `path`'s folders, but not a link that is its last component.
fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => user_dirs::resolve(parent).join(name),
        _ => user_dirs::resolve(path),
    }
}

fn in_repo(repo: &Repo, resolved: &Path) -> Option<RepoPath> {
    let inside = resolved.strip_prefix(&repo.root).ok()?.as_os_str().as_bytes();
    if inside.is_empty() { Some(RepoPath::root()) } else { RepoPath::from_bytes(inside) }
}
