//! `report`: writes a run as an HTML page.

use std::path::PathBuf;

use serde_json::json;

use crate::base::{Result, files};
use crate::cli::ending::Ending;
use crate::cli::{Context, page};
use crate::journal::runs;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a start or end of it
    run: String,
    /// Where to write the page [default: in the git folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let id = runs::find(&repo, &args.run)?;
    // The default is the run's folder, since an untracked file in the checkout would stop the next unattended run.
    let path = args
        .output
        .map_or_else(|| runs::folder(&repo, &id).join("report.html"), |path| context.folder.join(path));
    files::write_cache(&path, page::render(&repo, &id)?.as_bytes())?;
    context.console.line(path.to_string_lossy());
    Ok(Ending::success(json!({"run": id, "path": path.to_string_lossy()})))
}
