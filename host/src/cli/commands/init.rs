//! `init`: writes a starting config, and trusts it.

use serde_json::json;

use super::check_coverage::{misplaced_config, unused_config};
use super::trust::consent;
use crate::base::toml_file::TomlFile;
use crate::base::{IoContext, Result};
use crate::cli::Context;
use crate::cli::console::Console;
use crate::cli::ending::Ending;
use crate::config::starter::{self, Starter};
use crate::config::{Config, ConfigSource, trust};
use crate::policy::CONFIG_PATH;
use crate::repo::{Folder, Repo, RepoPath, listing};

#[derive(clap::Args)]
pub struct Args {
    /// Don't ask
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let ended = |created: bool, next: &str| {
        Ending::success(json!({"path": CONFIG_PATH, "created": created})).next(next)
    };
    if let Some(inner) = unused_config(&repo, &context.folder) {
        console.note(&misplaced_config(&inner).message);
    }
    let is_left_out = listing::outside_sparse_checkout(&repo)?.contains(&RepoPath::root().join(CONFIG_PATH));
    if is_left_out || repo.root.join(CONFIG_PATH).symlink_metadata().is_ok() {
        console.line(format!("{CONFIG_PATH} is there already, and was left as it is"));
        return Ok(ended(false, "stagekeep trust"));
    }

    write_config(&repo, console, args.yes, "stagekeep init --yes")?;
    let place =
        if context.folder == repo.root { String::new() } else { format!(" in {}", repo.root.display()) };
    console.line(format!("wrote and trusted {CONFIG_PATH}{place}; commit it, then run `stagekeep check`"));
    Ok(ended(true, "stagekeep check"))
}

/// Shows a starting config and, with consent, writes and trusts it. `with_yes` is the command that skips the question.
pub fn write_config(repo: &Repo, console: &Console, yes: bool, with_yes: &str) -> Result<()> {
    let Starter { text, notes, has_tests } =
        starter::config(repo, crate::forge::web_address(repo)?.as_deref())?;
    let config = Config::parse(
        ConfigSource::new(repo, None)?,
        Some(TomlFile { name: CONFIG_PATH.into(), text: text.clone() }),
    )?;
    console.quoted_lines("config", &text);
    for note in notes {
        console.note(note);
    }
    if !has_tests {
        console
            .note("found no tests, so none will run in `check` or in a build; add `test` under [commands]");
    }
    consent(console, yes, &format!("Write this to {CONFIG_PATH}, and trust it?"), with_yes)?;
    trust::add(repo, trust::TrustRecord::of(&config)?)?;
    let path = RepoPath::root().join(CONFIG_PATH);
    Folder::open(&repo.root)?.replace(&path, text.as_bytes(), None).or_cannot("write", CONFIG_PATH)
}
