use super::flags::{BudgetFlags, ConfigRef, LaunchFlags};
use crate::base::{Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::last_lines::LastLine;
use crate::cli::{Context, steps};
use crate::forge::Consent;
use crate::lifecycle::{self, FlowOptions, Invocation, Mode};

#[derive(clap::Args)]
pub struct Args {
    /// Its number or URL
    pr: String,
    #[command(flatten)]
    budget: BudgetFlags,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    super::flow::refuse_nesting()?;
    let options = args.launch.options(Mode::Land { pull: args.pr }, &args.config);
    let options = FlowOptions { budget: args.budget.into(), ..options };
    let watcher = steps::watcher(&context.console, None);
    let invocation = Invocation::new(&context.recovered_repo()?, options, Consent::Named, watcher)?;
    Ok(Ending::of_flow(LastLine::Land, &lifecycle::land(&invocation), &context.console))
}
