use std::time::Duration;

use serde_json::json;

use super::flags::{BudgetFlags, ConfigRef, LaunchFlags, Until};
use super::flow_input;
use crate::base::{Error, Result, interrupt};
use crate::cli::batch::BatchDisplay;
use crate::cli::ending::Ending;
use crate::cli::last_lines::LastLine;
use crate::cli::{Context, steps};
use crate::conductor::Plan;
use crate::lifecycle::{self, Explanation, FlowOptions, InputRouter, Invocation, Job, Mode};
use crate::repo::Repo;

const AUTONOMOUS: &str = "mode:autonomous";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("unattended").args(["auto", "goal"]))]
#[command(group = clap::ArgGroup::new("consent").args(["until"]).requires("unattended"))]
pub struct Args {
    /// Anything: an idea, a question, a traceback, a diff, a spec, a branch, a ticket, a file that holds one, or
    /// `-` for stdin. With none, it recommends the next step. With --auto, the spec to build
    input: Vec<String>,
    /// Take a ready spec to an open pull request, with nobody attending
    #[arg(long)]
    auto: bool,
    /// Build one child spec after another until this spec's criteria are met. Naming it is your consent to them
    #[arg(long, value_name = "SPEC", conflicts_with = "input")]
    goal: Option<String>,
    /// With --auto, triage each spec first, and park a thin one behind a question
    #[arg(long, requires = "auto", conflicts_with = "goal")]
    backlog: bool,
    /// With --auto, do one hop, and stop
    #[arg(long, requires = "auto", conflicts_with = "goal")]
    tick: bool,
    /// With --auto, build every ready spec, each after those that it depends on
    #[arg(long, requires = "auto", conflicts_with_all = ["goal", "input", "explain"])]
    all: bool,
    /// With --all, build this many side by side
    #[arg(long, value_name = "N", requires = "all", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// With --auto, claim each spec on the remote first, so that other machines leave it alone [default lease: 10m]
    #[arg(long, value_name = "LEASE", requires = "auto", conflicts_with = "goal", num_args = 0..=1, require_equals = true, default_missing_value = "10m", value_parser = lease)]
    claim: Option<Duration>,
    /// Say what would be picked and why, and write nothing
    #[arg(long, conflicts_with = "route")]
    explain: bool,
    #[command(flatten)]
    until: Until,
    #[command(flatten)]
    budget: BudgetFlags,
    /// Take this route, whatever the input is
    #[arg(long, value_name = "NAME", conflicts_with = "unattended")]
    route: Option<String>,
    /// Write the changes of a route that needs no spec into the checkout, instead of onto a branch
    #[arg(long, conflicts_with = "unattended")]
    fix: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

impl Args {
    pub fn is_unattended(&self) -> bool {
        self.auto || self.goal.is_some()
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (4..=24 * 3600).contains(&length.as_secs()).then_some(length).ok_or("a lease is from 4s to 24h".into())
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    refuse_nesting()?;
    let repo = if args.explain { context.repo()? } else { context.recovered_repo()? };
    let options = FlowOptions {
        goal: args.goal.clone(),
        backlog: args.backlog,
        fix: args.fix,
        budget: args.budget.into(),
        claim: args.claim,
        ..args.launch.options(Mode::Auto { tick: args.tick }, &args.config)
    };
    if args.is_unattended() {
        unattended(args, options, &repo, context)
    } else {
        attended(args, options, &repo, context)
    }
}

fn unattended(args: Args, options: FlowOptions, repo: &Repo, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    let mut words = args.input.iter().filter(|word| *word != AUTONOMOUS);
    let named = words.next().map(String::as_str);
    if words.next().is_some() {
        return Err(Error::input("`--auto` takes one spec's id, and no other input")
            .hint("drop `--auto` to have the input routed"));
    }
    let console = &context.console;
    console.progress.enable_plain_lines();
    let invocation = Invocation::new(repo, options, args.until.consent(), steps::watcher(console, None))?;
    if args.all {
        let display = BatchDisplay::new(console);
        let report = lifecycle::build_all(&invocation, args.jobs.into(), &display);
        Ok(LastLine::Auto.ending(&report).with(json!({"specs": display.specs()})))
    } else if args.explain {
        let (report, lines) = lifecycle::explain(&invocation, named);
        console.lines(&lines);
        Ok(LastLine::Auto.ending(&report).with(json!({"explanation": lines})))
    } else {
        Ok(Ending::of_flow(LastLine::Auto, &lifecycle::auto(&invocation, named), console))
    }
}

fn attended(args: Args, options: FlowOptions, repo: &Repo, context: &Context) -> Result<Ending> {
    let console = &context.console;
    let is_set = |name: &str| std::env::var(name).is_ok_and(|value| !matches!(value.as_str(), "" | "0"));
    if is_set("FLOW_AUTONOMOUS") || is_set("AUTONOMOUS") || args.input.iter().any(|word| word == AUTONOMOUS) {
        let refusal = "stagekeep flow is attended - run stagekeep flow --auto for unattended runs";
        console.line(format!("NEEDS_HUMAN: {refusal}"));
        return Ok(Ending::error(Error::needs_person(refusal).next("stagekeep flow --auto")));
    }
    if let Some(route) = args.route.clone()
        && args.input.is_empty()
    {
        let config = args.config.to_run(repo)?;
        let chosen = config.route(&route)?;
        if chosen.row.about.is_empty() || chosen.is_the_projects {
            interrupt::catch_signals()?;
            let launch = args.launch.launch(Job::Flow { route, fix: args.fix });
            let report = launch.start(
                Plan::new(repo, config.into(), launch.request()?)?,
                steps::watcher(console, Some(&launch)),
            );
            return Ok(Ending::of_run(&launch, report, console));
        }
    }
    // Before signals are caught, so that Ctrl-C ends a wait on stdin.
    let input = flow_input::read(&args.input, context)?;
    interrupt::catch_signals()?;
    if let Some(route) = &args.route
        && input.text.trim().is_empty()
    {
        return Err(Error::input(format!("route `{route}` works from your input, and there is none"))
            .hint("say in a few words what you want"));
    }
    let watcher = steps::watcher(console, None);
    if !args.explain {
        let report = InputRouter::new(repo, options, watcher)?.take(input, args.route.as_deref());
        return Ok(Ending::of_flow(LastLine::Attended, &report, console));
    }
    let explanation = InputRouter::new(repo, options, watcher.quiet())?.explain(input)?;
    let Explanation { route, signal, others } = &explanation;
    console.line(format!("Route: {}", route.as_deref().unwrap_or("an agent would choose")));
    console.line(format!("Signal: {signal}"));
    console.lines(others.iter().map(|(name, why)| format!("not {name}: {why}")));
    Ok(Ending::success(json!(explanation)))
}

/// Refuses a start from inside a run. Confinement is what really stops an agent from doing that; this only says why.
pub fn refuse_nesting() -> Result<()> {
    if std::env::var_os("STAGEKEEP_RUN").is_some() {
        return Err(Error::needs_person(
            "this is inside a stagekeep run, which can't start or answer another",
        ));
    }
    Ok(())
}
