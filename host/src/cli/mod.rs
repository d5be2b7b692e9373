//! The command line: parses the arguments, runs one command, and prints its result as text, JSON or SARIF.

mod batch;
mod choices;
mod clients;
mod commands;
mod console;
mod describe;
mod ending;
mod git_hook;
mod last_lines;
mod page;
mod progress;
mod reference;
mod sarif;
mod steps;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::commands::Command;
use self::console::{Console, Format};
use self::ending::Ending;
use crate::base::{Error, IoContext, Result};
use crate::repo::Repo;
use crate::{sandbox, view};

/// Takes a change from a spec to a merge, through stages that nobody has to trust
#[derive(Parser)]
#[command(name = "stagekeep", version, max_term_width = 110, disable_help_subcommand = true)]
struct Cli {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Print one JSON object, errors included
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

/// What every command is given.
struct Context {
    console: Console,
    /// The canonical path of the current folder, or of the folder that `-C` names.
    folder: PathBuf,
}

impl Context {
    fn repo(&self) -> Result<Repo> {
        Repo::discover(&self.folder)
    }

    /// The repository, after repairing what a killed run left behind. For commands that are about to read the tree.
    fn recovered_repo(&self) -> Result<Repo> {
        let repo = self.repo()?;
        if view::recover(&repo)? {
            self.console.note("an earlier run was killed while it wrote its changes; they have been undone");
        }
        for spec in crate::lifecycle::recover_builds(&repo)? {
            self.console
                .note(format!("the record of {spec} was lost, and has been made again from its branch"));
        }
        Ok(repo)
    }
}

pub fn main() -> ExitCode {
    let args: Vec<OsString> = std::env::args_os().collect();
    if let Some(code) = commands::internal::run(&args[1..]) {
        return code;
    }
    let parse_and_run = || {
        let matches = Cli::command().try_get_matches_from(&args)?;
        Ok(run(Cli::from_arg_matches(&matches)?, matches.subcommand_name().unwrap_or_default()))
    };
    parse_and_run().unwrap_or_else(|error| refuse_usage(&args, &error))
}

fn run(cli: Cli, command_name: &str) -> ExitCode {
    let console = Console::new(if cli.json { Format::Json } else { cli.command.format() });
    let is_unattended = cli.command.is_unattended();
    let execute = || {
        let folder = cli.folder.unwrap_or_else(|| ".".into());
        let folder = folder
            .canonicalize()
            .or_cannot("enter", &folder)
            .map_err(|error| Error::input(&error.message))?;
        cli.command.run(&Context { console: console.clone(), folder })
    };
    // Stages run on this thread, so its stack must have the size that the sandbox expects.
    let ending = std::thread::scope(|scope| {
        let without_panics = || catch_unwind(AssertUnwindSafe(execute)).ok();
        let thread =
            std::thread::Builder::new().stack_size(sandbox::THREAD_STACK).spawn_scoped(scope, without_panics);
        thread.ok()?.join().ok()?
    });
    let ending = ending.unwrap_or_else(|| Err(Error::failed("stagekeep crashed; this is a bug")));
    ending.unwrap_or_else(|error| Ending::refused(command_name, is_unattended, error)).print(&console)
}

/// Reports bad arguments in the form that the command's own errors have: with its verdict line, or as JSON.
fn refuse_usage(args: &[OsString], error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == clap::error::ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    {
        error.exit();
    }
    let words: Vec<_> =
        args[1..].iter().map(|arg| arg.to_string_lossy()).take_while(|arg| arg != "--").collect();
    let known = Cli::command();
    let is_command = |&(at, word): &(usize, &std::borrow::Cow<'_, str>)| {
        (at == 0 || words[at - 1] != "-C") && known.find_subcommand(&**word).is_some()
    };
    let command = words.iter().enumerate().find(is_command).map_or("", |(_, word)| word);
    let text = error.to_string();
    let (first, rest) = text.trim_start_matches("error: ").split_once('\n').unwrap_or((&text, ""));
    let error =
        rest.lines().map(str::trim).filter(|line| !line.is_empty()).fold(Error::input(first), Error::detail);
    let line = format!(" {} ", words.join(" ").replace("--format=", "--format "));
    let formats =
        [(" --json ", Format::Json), (" --format json ", Format::Json), (" --format sarif ", Format::Sarif)];
    let format =
        formats.into_iter().find(|(flag, _)| line.contains(flag)).map_or(Format::Text, |(_, format)| format);
    Ending::refused(command, line.contains(" --auto ") || line.contains(" --goal"), error)
        .print(&Console::new(format))
}
