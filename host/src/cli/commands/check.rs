use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::flags::{ConfigRef, Vars};
use crate::base::text::count;
use crate::base::{Error, Result, interrupt, user_dirs};
use crate::cli::console::Format;
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::{Plan, Writes};
use crate::config::Route;
use crate::repo::{Repo, RepoPath, history};
use crate::sandbox::Status;
use crate::view::{Scope, Source, Tree};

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
    /// Run this stage instead of the route; may be repeated
    #[arg(long, value_name = "STAGE")]
    only: Vec<String>,
    /// Reuse no earlier result. None is kept at present, so every check is fresh
    #[arg(long)]
    no_cache: bool,
    /// What to print on stdout
    #[arg(long, value_enum, default_value = "text")]
    format: FormatFlag,
    #[command(flatten)]
    vars: Vars,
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
    let config = args.config.to_run(&repo)?;
    let route = match &args.only[..] {
        [] => config.route("check")?.clone(),
        only => {
            Route::of_stages(only.iter().map(|name| config.stage_name(name)).collect::<Result<Vec<_>>>()?)
        }
    };
    let plan = Plan::new(&config, route)?;
    let writes = match (args.fix, args.dry_run) {
        (false, _) => Writes::Findings,
        (true, false) => Writes::Land,
        (true, true) => Writes::Preview,
    };

    let tree = tree(&args, context, &repo, writes)?;
    let files = tree.scoped()?.len();
    let which = if args.staged {
        "staged file"
    } else if args.base.is_some() {
        "changed file"
    } else {
        "file"
    };
    console.line(format!("checking {} in {}", count(files, which), repo.root.display()));

    let mut report = plan.run(tree, writes, args.vars.variables(), steps::watcher(console, false));
    if args.staged && report.status.is_ok() && report.steps.iter().any(|step| step.landed) {
        // In a hook, passing would commit the unfixed files.
        report.status = Status::Fail;
        report.reason += "; the fixes are not staged, so `git add` them";
    }
    Ok(Ending::check(report, console.format)
        .with(json!({"root": repo.root.to_string_lossy(), "files": files})))
}

fn tree(args: &Args, context: &Context, repo: &Repo, writes: Writes) -> Result<std::sync::Arc<Tree>> {
    let scope = Scope {
        paths: args
            .paths
            .iter()
            .map(|path| in_repo(repo, &context.folder, path, args.staged))
            .collect::<Result<_>>()?,
        base: args.base.as_deref().map(|base| history::merge_base(repo, base)).transpose()?,
        staged: args.staged,
    };
    let fixes_staged = args.staged && writes == Writes::Land;
    let tree =
        Tree::new(repo, if args.staged && !fixes_staged { Source::Index } else { Source::Checkout }, scope)?;
    if let Some(path) = fixes_staged.then(|| tree.unstaged()).transpose()?.into_iter().flatten().next() {
        return Err(Error::input(format!(
            "`{path}` has edits that are not staged, so a fix could not apply to both versions"
        ))
        .hint("`git add` it, or run `--staged` and `--fix` apart"));
    }
    if !args.staged && args.base.is_none() && tree.scoped()?.is_empty() && !args.paths.is_empty() {
        context
            .console
            .note("git sees no regular file there: ignored files, symlinks and submodules are not checked");
    }
    Ok(tree)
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
