use serde_json::json;

use super::flags::{ConfigRef, LaunchFlags, Until};
use crate::base::{Error, Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::conductor::pilot::{Orders, Pilot};
use crate::conductor::{Job, Plan};
use crate::config::Budget;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("mode").required(true))]
#[command(group = clap::ArgGroup::new("unattended").multiple(true).conflicts_with("route").args(["spec", "tick", "explain", "until", "time", "rounds", "tokens", "cost"]))]
pub struct Args {
    /// With --auto, build this spec instead of the first that is ready
    spec: Option<String>,
    /// Take a ready spec to an open pull request, with nobody attending
    #[arg(long, group = "mode")]
    pub auto: bool,
    /// Do one hop, and stop
    #[arg(long)]
    tick: bool,
    /// Say what would be picked and why, and write nothing
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    until: Until,
    #[command(flatten)]
    budget: Budget,
    /// Run this route on a snapshot of the checkout
    #[arg(long, value_name = "NAME", group = "mode")]
    route: Option<String>,
    /// With --route, write the changes into the checkout at the end, instead of onto a branch
    #[arg(long, conflicts_with = "auto")]
    fix: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    refuse_nesting()?;
    let console = &context.console;
    let repo = if args.explain { context.repo()? } else { context.recovered_repo()? };
    if let Some(route) = args.route {
        let is_set = |name: &str| std::env::var(name).is_ok_and(|value| !matches!(value.as_str(), "" | "0"));
        if is_set("FLOW_AUTONOMOUS") || is_set("AUTONOMOUS") {
            let refusal = "stagekeep flow is attended - run stagekeep flow --auto for unattended runs";
            console.line(format!("NEEDS_HUMAN: {refusal}"));
            return Err(Error::needs_person(refusal).next("stagekeep flow --auto"));
        }
        let launch = args.launch.launch(Job::Flow { route, fix: args.fix });
        let report = Plan::new(&repo, args.config.to_run(&repo)?.into(), launch.clone())?
            .start(steps::watcher(console, Some(&launch)));
        return Ok(Ending::of_run(&launch, report, console));
    }

    let (backend, variables) = (args.launch.backend, args.launch.variables());
    let orders = Orders {
        spec: args.spec,
        pull: None,
        gate: None,
        tick: args.tick,
        backend,
        budget: args.budget,
        config_ref: args.config.config_ref,
        variables,
    };
    let pilot = Pilot::new(&repo, orders, args.until.consent(), steps::watcher(console, None))?;
    if !args.explain {
        return Ok(Ending::pilot(pilot.fly(false)));
    }
    let (report, lines) = pilot.explain();
    lines.iter().for_each(|line| console.line(line));
    Ok(Ending::pilot(report).with(json!({"explanation": lines})))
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
