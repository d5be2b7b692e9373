//! `manual`: writes shell completions, man pages and the reference pages.

use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::base::{IoContext, Result};
use crate::cli::ending::Ending;
use crate::cli::{Cli, Context, reference};
use crate::config;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them
    #[arg(value_name = "DIR")]
    target: PathBuf,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let folder = context.folder.join(args.target);
    write(&folder).or_cannot("write to", &folder)?;
    context.console.line(format!("wrote the manual to {}", folder.display()));
    Ok(Ending::success(json!({"path": folder.to_string_lossy()})))
}

fn write(folder: &Path) -> std::io::Result<()> {
    let [completions, man, pages] = ["completions", "man1", "reference"].map(|name| folder.join(name));
    for subfolder in [&completions, &man, &pages] {
        std::fs::create_dir_all(subfolder)?;
    }
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut Cli::command(), "stagekeep", &completions)?;
    }
    clap_mangen::generate_to(Cli::command(), man)?;
    let schema = config::schema();
    std::fs::write(pages.join("cli.md"), reference::of_commands(Cli::command()))?;
    std::fs::write(pages.join("config.md"), reference::of_config(&schema))?;
    std::fs::write(pages.join("config.schema.json"), format!("{schema:#}\n"))
}
