//! The list of commands, each of which has a file here. Doc comments on commands and flags are the help text.

mod abort;
mod agent;
mod cancel;
mod check;
mod check_coverage;
mod check_pre_commit;
mod claims;
mod doctor;
mod doctor_stale;
mod flags;
mod flow;
mod flow_input;
mod gate;
mod guard;
mod help;
mod init;
pub mod internal;
mod land;
mod log;
mod manual;
mod pr;
mod report;
mod resume;
mod roadmap;
mod routes;
mod run;
mod runs;
mod setup;
mod setup_git;
mod sign;
mod spec;
mod stage_author;
mod stage_inspect;
mod stage_install;
mod stage_list;
mod status;
mod strikes;
mod task;
mod trust;
mod version;

use clap::Subcommand;

use super::Context;
use super::console::Format;
use super::ending::Ending;
use crate::base::Result;
use crate::gate::Gate;

#[derive(Subcommand)]
pub enum Command {
    /// Run the `check` route on the whole tree, or a part of it
    Check(check::Args),
    /// Run one stage, and show its output
    Run(run::Args),
    /// Route any input to the next decision that is yours, or with --auto or --goal work unattended
    Flow(flow::Args),
    /// List the table that `flow` routes by, or show one route
    Routes(routes::Args),
    /// Take one pull request to its merge. Naming it is your consent
    Land(land::Args),
    /// Show a pull request as the forge has it
    Pr(pr::Args),
    /// Begin a change on the gated route
    Start(gate::StartArgs),
    /// Make a spec the default of the gate commands, for this STAGEKEEP_SESSION
    Use { spec: String },
    /// Ask `Approve?` about the plan, then make the worktree and have it implemented
    Approve(gate::Args),
    /// Check the worktree, deploy it to dev, and ask `Verified?`
    Verify(gate::Args),
    /// Ask `Release?`, then open the pull request, merge, tag and publish
    Release(gate::Args),
    /// Ask `Finish?`, then stop dev and remove the worktree
    Finish(gate::Args),
    /// Say no at a gate, with a reason for the next attempt
    Reject(gate::RejectArgs),
    /// Say yes at a gate that the project added to a spec's route
    Confirm(gate::ConfirmArgs),
    /// Sign a yes to a gate's question with your SSH key, on any machine
    Sign(sign::Args),
    /// Apply the project's guard rules to an edit, a command or an agent's tool call
    Guard(guard::Args),
    /// Keep a list of ideas, and start one
    Roadmap {
        #[command(subcommand)]
        command: Option<roadmap::Command>,
    },
    /// Give up on a spec that is being built, keeping its work under a ref
    Abort(abort::Args),
    /// Write, ready and look at specs
    #[command(subcommand)]
    Spec(spec::Command),
    /// Add, mark and look at a spec's tasks
    #[command(subcommand)]
    Task(task::Command),
    /// List or clear the strikes of specs that did not advance
    #[command(subcommand)]
    Strikes(strikes::Command),
    /// List the specs that workers have claimed on the remote, or free one
    Claims(claims::Args),
    /// Show what is being built, and what it waits for
    Status,
    /// Answer the steps of parked runs
    #[command(subcommand)]
    Agent(agent::Command),
    /// List runs, or prune old ones
    Runs(runs::Args),
    /// Show what a run did
    Log(log::Args),
    /// Write a run as one HTML page: timeline, grants, prompts, receipts, cost and diff
    Report(report::Args),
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
    /// Install git's pre-commit hook, or set a coding agent up to drive stagekeep in this repository
    Setup(setup::Args),
    /// Serve MCP on stdin and stdout
    Mcp,
    /// Write, test, publish, install and look at stages
    #[command(subcommand)]
    Stage(StageCommand),
    /// Show the version, and what has changed since each gated spec began
    Version,
    /// Write shell completions, man pages, the reference and the config's JSON Schema
    Manual(manual::Args),
    /// Describe the commands. With --json, as data
    Help { command: Vec<String> },
}

#[derive(Subcommand)]
pub enum StageCommand {
    /// Show a stage's manifest, grant and limits
    Inspect(stage_inspect::Args),
    /// List the bundled and the configured stages
    List(stage_list::Args),
    /// Make a folder with a working stage and a test case in it
    New(stage_author::NewArgs),
    /// Build this folder's stage into NAME.wasm
    Build,
    /// Run this folder's cases on the real host
    Test(stage_author::TestArgs),
    /// Publish a stage to an OCI registry
    Push(stage_install::PushArgs),
    /// Show what a stage asks for, and with your yes install it and pin its digest
    Add(stage_install::AddArgs),
    /// Pin what a stage's source has now. One that asks for more needs your yes
    Update(stage_install::UpdateArgs),
    /// Take a stage out of the config, its routes and the lock
    Remove { name: String },
    /// Download the stages that the lock pins
    Sync(flags::ConfigRef),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Ending> {
        match self {
            Self::Check(args) => check::run(args, context),
            Self::Run(args) => run::run(args, context),
            Self::Flow(args) => flow::run(args, context),
            Self::Routes(args) => routes::run(args, context),
            Self::Land(args) => land::run(args, context),
            Self::Pr(args) => pr::run(args, context),
            Self::Start(args) => gate::start(args, context),
            Self::Use { spec } => gate::use_spec(&spec, context),
            Self::Approve(args) => gate::run(Gate::Approve, args, context),
            Self::Verify(args) => gate::run(Gate::Verify, args, context),
            Self::Release(args) => gate::run(Gate::Release, args, context),
            Self::Finish(args) => gate::run(Gate::Finish, args, context),
            Self::Reject(args) => gate::reject(args, context),
            Self::Confirm(args) => gate::confirm(args, context),
            Self::Sign(args) => sign::run(args, context),
            Self::Guard(args) => guard::run(args, context),
            Self::Roadmap { command } => roadmap::run(command, context),
            Self::Manual(args) => manual::run(args, context),
            Self::Version => version::run(context),
            Self::Help { command } => help::run(&command, context),
            Self::Abort(args) => abort::run(args, context),
            Self::Spec(command) => spec::run(command, context),
            Self::Task(command) => task::run(command, context),
            Self::Strikes(command) => strikes::run(command, context),
            Self::Claims(args) => claims::run(args, context),
            Self::Status => status::run(context),
            Self::Agent(command) => agent::run(command, context),
            Self::Runs(args) => runs::run(args, context),
            Self::Log(args) => log::run(args, context),
            Self::Report(args) => report::run(args, context),
            Self::Setup(args) => setup::run(args, context),
            Self::Mcp => crate::mcp::serve(context.repo()?).map(|()| Ending::default()),
            Self::Resume(args) => resume::run(args, context),
            Self::Cancel(args) => cancel::run(args, context),
            Self::Doctor => doctor::run(context),
            Self::Init(args) => init::run(args, context),
            Self::Trust(args) => trust::run(args, context),
            Self::Stage(command) => match command {
                StageCommand::Inspect(args) => stage_inspect::run(args, context),
                StageCommand::List(args) => stage_list::run(args, context),
                StageCommand::New(args) => stage_author::new(args, context),
                StageCommand::Build => stage_author::build(context),
                StageCommand::Test(args) => stage_author::test(args, context),
                StageCommand::Push(args) => stage_install::push(args, context),
                StageCommand::Add(args) => stage_install::add(args, context),
                StageCommand::Update(args) => stage_install::update(args, context),
                StageCommand::Remove { name } => stage_install::remove(&name, context),
                StageCommand::Sync(from) => stage_install::sync(&from, context),
            },
        }
    }

    pub fn is_unattended(&self) -> bool {
        matches!(self, Self::Flow(args) if args.is_unattended())
    }

    pub fn format(&self) -> Format {
        if let Self::Check(args) = self { args.format() } else { Format::Text }
    }
}
