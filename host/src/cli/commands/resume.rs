use super::flags::Until;
use crate::base::{Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::last_lines::LastLine;
use crate::cli::{Context, steps};
use crate::conductor::Reply;
use crate::journal::runs;
use crate::lifecycle::{self, FlowOptions, Launch, Mode, Resumed};

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or a start or end of it
    run: String,
    /// The answer to the question that it waits on
    #[arg(long, value_name = "TEXT")]
    answer: Option<String>,
    #[command(flatten)]
    until: Until,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    go_on(context, &args.run, &args.until, args.answer.map(Reply::Person))
}

pub fn go_on(context: &Context, run: &str, until: &Until, reply: Option<Reply>) -> Result<Ending> {
    interrupt::catch_signals()?;
    super::flow::refuse_nesting()?;
    let repo = context.recovered_repo()?;
    let id = runs::find(&repo, run)?;
    let console = &context.console;
    let watcher = |launch: &Launch| {
        if let Some(FlowOptions { mode: Mode::Gated { .. }, .. }) = launch.options() {
            console.progress.enable_plain_lines();
        }
        steps::watcher(console, Some(launch))
    };
    Ok(match lifecycle::resume(&repo, &id, reply, until.consent(), watcher)? {
        Resumed::Run(resumed) => {
            let (launch, report) = *resumed;
            Ending::of_run(&launch, report, console)
        }
        Resumed::Flow(mode, report) => Ending::of_flow(LastLine::of_mode(&mode), &report, console),
    })
}
