use crate::base::{Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::{self, Reply};
use crate::journal::runs;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a start or end of it
    run: String,
    /// The answer to the question that it waits on
    #[arg(long, value_name = "TEXT")]
    answer: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    go_on(context, &args.run, args.answer.map(Reply::Person))
}

pub fn go_on(context: &Context, run: &str, reply: Option<Reply>) -> Result<Ending> {
    interrupt::catch_signals()?;
    super::flow::refuse_nesting()?;
    let repo = context.recovered_repo()?;
    let id = runs::find(&repo, run)?;
    let (launch, report) =
        conductor::resume(&repo, &id, reply, |launch| steps::watcher(&context.console, launch))?;
    Ok(Ending::of_run(&launch, report, &context.console))
}
