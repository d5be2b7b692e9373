use super::flags::Until;
use crate::base::{Result, interrupt};
use crate::cli::ending::{Ending, LastLine};
use crate::cli::{Context, steps};
use crate::conductor::Reply;
use crate::conductor::guide::{Attended, Guide};
use crate::conductor::pilot::{self, Orders, Pilot, Resumed};
use crate::journal::runs;
use crate::repo::Repo;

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
    Ok(match pilot::resume(&repo, &id, reply, |launch| steps::watcher(console, Some(launch)))? {
        Resumed::Ran(ran) => {
            let (launch, report) = *ran;
            Ending::of_run(&launch, report, console)
        }
        Resumed::Errand(errand, variables, checkout) if errand.orders.taken.is_some() => {
            guided(&checkout, errand.orders.clone(), context, |guide| guide.resume(&id, &errand, variables))
        }
        Resumed::Hop(hop, checkout) if hop.orders.taken.is_some() => {
            guided(&checkout, hop.orders.clone(), context, |guide| {
                guide.resume_build(&hop.spec, until.consent())
            })
        }
        Resumed::Errand(errand, _, checkout) => piloted(
            &checkout,
            Orders { spec: errand.subject.map(String::from), ..errand.orders },
            until,
            context,
        ),
        Resumed::Hop(hop, checkout) if let Some(gate) = hop.orders.gate => {
            super::gate::pilot(context, &checkout, hop.orders.clone()).map_or_else(
                |error| LastLine::Gate.stopped_by(error),
                |pilot| Ending::gate(pilot.through_gates(hop.spec, gate, &Default::default())),
            )
        }
        Resumed::Hop(hop, checkout) => {
            piloted(&checkout, Orders { spec: Some(hop.spec.to_string()), ..hop.orders }, until, context)
        }
    })
}

fn guided(repo: &Repo, orders: Orders, context: &Context, go: impl FnOnce(Guide) -> Attended) -> Ending {
    let guide = Guide::new(repo, orders, steps::watcher(&context.console, None));
    Ending::of_guide(guide.map_or_else(Attended::stopped_by, go), &context.console)
}

fn piloted(repo: &Repo, orders: Orders, until: &Until, context: &Context) -> Ending {
    let is_landing = orders.pull.is_some();
    match Pilot::new(repo, orders, until.consent(), steps::watcher(&context.console, None)) {
        Ok(pilot) if is_landing => Ending::land(pilot.land()),
        Ok(pilot) => Ending::pilot(pilot.fly(true)),
        Err(error) => if is_landing { LastLine::Land } else { LastLine::Pilot }.stopped_by(error),
    }
}
