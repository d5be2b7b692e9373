use super::flags::{ConfigRef, LaunchFlags};
use crate::base::{Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::pilot::{Orders, Pilot};
use crate::config::Budget;
use crate::forge::Consent;

#[derive(clap::Args)]
pub struct Args {
    /// Its number or URL
    pr: String,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    super::flow::refuse_nesting()?;
    let orders = Orders { pull: Some(args.pr), budget: args.budget, ..args.launch.orders(&args.config) };
    Ok(Ending::land(
        Pilot::new(
            &context.recovered_repo()?,
            orders,
            Consent::Named,
            steps::watcher(&context.console, None),
        )?
        .land(),
    ))
}
