use super::flags::{ConfigRef, LaunchFlags};
use crate::base::{Error, Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::{Job, Plan};

#[derive(clap::Args)]
pub struct Args {
    /// The route to run
    #[arg(long, value_name = "NAME")]
    route: String,
    /// Write the changes into the checkout at the end, instead of onto a branch
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    refuse_nesting()?;
    let repo = context.recovered_repo()?;
    let config = args.config.to_run(&repo)?;
    let launch = args.launch.launch(Job::Flow { route: args.route, fix: args.fix });
    let report =
        Plan::new(&repo, config.into(), launch.clone())?.start(steps::watcher(&context.console, &launch));
    Ok(Ending::of_run(&launch, report, &context.console))
}

/// Confinement is what stops a child from driving. This only tells it why.
pub fn refuse_nesting() -> Result<()> {
    if std::env::var_os("STAGEKEEP_RUN").is_some() {
        return Err(Error::needs_person(
            "this is inside a stagekeep run, which can't start or answer another",
        ));
    }
    Ok(())
}
