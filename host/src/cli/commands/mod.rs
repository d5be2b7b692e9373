//! One file for each command.

mod agent;
mod cancel;
mod check;
mod doctor;
mod flags;
mod flow;
mod init;
pub mod internal;
mod log;
mod resume;
mod run;
mod runs;
mod stage_inspect;
mod stage_list;
mod trust;

use clap::Subcommand;

use super::Context;
use super::console::Format;
use super::ending::{Ending, LastLine};
use crate::base::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Run the `check` route on the whole tree, or a part of it
    Check(check::Args),
    /// Run one stage, and show its output
    Run(run::Args),
    /// Run a route on a copy of the tree, parking where it needs an answer
    Flow(flow::Args),
    /// Answer the steps of parked runs
    #[command(subcommand)]
    Agent(agent::Command),
    /// List runs, or prune old ones
    Runs(runs::Args),
    /// Show what a run did
    Log(log::Args),
    /// Go on with a run that parked, was interrupted or crashed
    Resume(resume::Args),
    /// End a run, keeping its work under a ref
    Cancel(cancel::Args),
    /// Report what is enforced on this machine, and what needs fixing
    Doctor,
    /// Write a starting config, and trust it
    Init(init::Args),
    /// Show what the project's config may do, and agree to it
    Trust(trust::Args),
    /// Look at stages without running them
    #[command(subcommand)]
    Stage(StageCommand),
}

#[derive(Subcommand)]
pub enum StageCommand {
    /// Show a stage's manifest, grant and limits
    Inspect(stage_inspect::Args),
    /// List the bundled and the configured stages
    List(stage_list::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Ending> {
        match self {
            Self::Check(args) => check::run(args, context),
            Self::Run(args) => run::run(args, context),
            Self::Flow(args) => flow::run(args, context),
            Self::Agent(command) => agent::run(command, context),
            Self::Runs(args) => runs::run(args, context),
            Self::Log(args) => log::run(args, context),
            Self::Resume(args) => resume::run(args, context),
            Self::Cancel(args) => cancel::run(args, context),
            Self::Doctor => doctor::run(context),
            Self::Init(args) => init::run(args, context),
            Self::Trust(args) => trust::run(args, context),
            Self::Stage(StageCommand::Inspect(args)) => stage_inspect::run(args, context),
            Self::Stage(StageCommand::List(args)) => stage_list::run(args, context),
        }
    }

    pub fn last_line(&self) -> LastLine {
        if matches!(self, Self::Check(_) | Self::Run(_)) { LastLine::Check } else { LastLine::None }
    }

    pub fn format(&self) -> Format {
        if let Self::Check(args) = self { args.format() } else { Format::Text }
    }
}
