use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{ConfigRef, LaunchFlags};
use crate::base::text::count;
use crate::base::{Error, Result, interrupt, user_dirs};
use crate::cli::console::Format;
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::{Job, Plan, Writes};
use crate::repo::{Repo, RepoPath, history};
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
    /// Write the changes that stages make, instead of reporting them
    #[arg(long)]
    fix: bool,
    /// With --fix, show the changes as a diff and write nothing
    #[arg(long, requires = "fix")]
    dry_run: bool,
    /// Run this stage or command instead of the route; may be repeated
    #[arg(long, value_name = "STAGE")]
    only: Vec<String>,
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
    interrupt::catch_signals()?;
    let console = &context.console;
    let repo = context.recovered_repo()?;

    let writes = match (args.fix, args.dry_run) {
        (false, _) => Writes::Findings,
        (true, false) => Writes::Land,
        (true, true) => Writes::Preview,
    };

    let scope = Scope {
        paths: args
            .paths
            .iter()
            .map(|path| in_repo(&repo, &context.folder, path, args.staged))
            .collect::<Result<_>>()?,
        base: args.base.as_deref().map(|base| history::merge_base(&repo, base)).transpose()?,
        staged: args.staged,
    };
    let launch = args.launch.launch(Job::Check {
        only: args.only.clone(),
        scope,
        writes,
        reuses_results: !args.no_cache,
    });
    let (tree, watcher) = (launch.job.tree(&repo)?, steps::watcher(console, Some(&launch)));
    // Git lists the files while the stages load.
    let plan = std::thread::scope(|scope| {
        scope.spawn(|| tree.scoped().is_ok());
        Plan::on(tree.clone(), args.config.to_run(&repo)?.into(), launch.clone())?.loaded(&watcher)
    })?;
    check_scope(&args, context, &plan.tree, writes)?;
    let files = plan.tree.scoped()?.len();
    let which = if args.staged {
        "staged file"
    } else if args.base.is_some() {
        "changed file"
    } else {
        "file"
    };
    console.line(format!("checking {} in {}", count(files, which), repo.root.display()));

    let report = plan.start(watcher);
    if args.suggest_grant {
        steps::suggest_grants(&context.console, &report);
    }
    Ok(Ending::of_run(&launch, report, console)
        .with(json!({"root": repo.root.to_string_lossy(), "files": files})))
}

fn check_scope(args: &Args, context: &Context, tree: &Tree, writes: Writes) -> Result<()> {
    if args.staged
        && writes == Writes::Land
        && let Some(path) = tree.unstaged()?.first()
    {
        return Err(Error::input(format!(
            "`{path}` has edits that are not staged, so a fix could not apply to both versions"
        ))
        .hint("`git add` it, or run `--staged` and `--fix` apart"));
    }
    if tree.scoped()?.is_empty() && !args.paths.is_empty() {
        context.console.note(match args.staged || args.base.is_some() {
            true => "no file there has changed",
            false => "git sees no regular file there: ignored files, symlinks and submodules are not checked",
        });
    }
    Ok(())
}

fn in_repo(repo: &Repo, folder: &Path, typed: &Path, may_be_absent: bool) -> Result<RepoPath> {
    let path = folder.join(typed);
    if !may_be_absent && path.symlink_metadata().is_err() {
        return Err(Error::input(format!("`{}` does not exist", typed.display())));
    }
    // Links on the way are the person's own way to name a place. The last name is taken as it is.
    let resolved = match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !path.is_dir() => user_dirs::resolve(parent).join(name),
        _ => user_dirs::resolve(&path),
    };
    let inside = resolved.strip_prefix(&repo.root).ok().map(|inside| inside.as_os_str().as_bytes());
    let found = inside.and_then(|inside| {
        if inside.is_empty() { Some(RepoPath::root()) } else { RepoPath::from_bytes(inside) }
    });
    found.ok_or_else(|| {
        Error::input(format!("`{}` is outside the tree of `{}`", typed.display(), repo.root.display()))
    })
}
