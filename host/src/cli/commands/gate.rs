//! `start`, `use`, the four gates, `confirm` and `reject`.

use serde_json::json;

use super::flags::{ConfigRef, LaunchFlags};
use crate::base::{Error, Result, interrupt};
use crate::cli::ending::Ending;
use crate::cli::last_lines::LastLine;
use crate::cli::{Context, choices, steps};
use crate::forge::Consent;
use crate::gate::{self, Gate, Ledger, session};
use crate::lifecycle::{self, FlowOptions, GateFlags, Invocation, Mode, Skew, Yes, command_for_spec};
use crate::policy::Name;
use crate::repo::Repo;
use crate::store::{SpecId, Store};

#[derive(clap::Args)]
pub struct StartArgs {
    /// A name for a new spec, or the id of one that is there
    pub slug: String,
    #[command(flatten)]
    pub flags: StartFlags,
}

#[derive(clap::Args)]
pub struct StartFlags {
    /// A small change, which needs no written plan
    #[arg(long)]
    patch: bool,
    /// A change to docs alone, which needs no written plan
    #[arg(long, conflicts_with = "patch")]
    docs: bool,
    /// You write the plan and the code, even where an agent is configured
    #[arg(long)]
    by_hand: bool,
    #[command(flatten)]
    config: ConfigRef,
}

#[derive(clap::Args)]
pub struct Args {
    /// By default, the one that `use` chose
    spec: Option<String>,
    /// The person said yes to the question that this gate asked
    #[arg(long)]
    confirmed: bool,
    /// The operator's signature of that question, from `stagekeep sign`
    #[arg(long, value_name = "TEXT", requires = "confirmed")]
    signature: Option<String>,
    /// Say yes to this gate and the later ones, for this invocation. Every proof still has to hold
    #[arg(long)]
    yolo: bool,
    /// Release with no new version and no tag, with a line under Unreleased in the changelog
    #[arg(long)]
    no_version: bool,
    /// What to do if stagekeep or a stage changed on the way
    #[arg(long, value_parser = choices::skew())]
    skew: Option<Skew>,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    config: ConfigRef,
}

#[derive(clap::Args)]
pub struct ConfirmArgs {
    spec: String,
    #[arg(value_parser = Name::parse)]
    gate: Name,
    /// The operator's signature of the question, from `stagekeep sign`
    #[arg(long, value_name = "TEXT")]
    signature: Option<String>,
    #[command(flatten)]
    config: ConfigRef,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    /// By default, the one that `use` chose
    spec: Option<String>,
    /// What is wrong. The next attempt is told
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    reason: String,
    #[command(flatten)]
    config: ConfigRef,
}

/// Sets up a gate's command. `Consent::Named` merges nothing by itself: a gated spec is published only with a yes to
/// `Release?` on record.
fn invocation(context: &Context, repo: &Repo, options: FlowOptions) -> Result<Invocation> {
    interrupt::catch_signals()?;
    super::flow::refuse_nesting()?;
    context.console.progress.enable_plain_lines();
    Invocation::new(repo, options, Consent::Named, steps::watcher(&context.console, None))
}

/// The options of a command that runs no hop, and so has no launch flags.
fn options(config: ConfigRef) -> FlowOptions {
    FlowOptions { config_ref: config.config_ref, ..FlowOptions::default() }
}

/// The spec that `text` names or, with no text, the spec that `use` chose. The slug that `start` was given also names
/// a spec, if only one gated spec has that slug.
pub fn find_spec(repo: &Repo, text: Option<&str>) -> Result<SpecId> {
    let store = Store::new(repo);
    let Some(text) = text else {
        let none = || {
            Error::input("no spec was named, and this session uses none")
                .hint("name one, or run `stagekeep use SPEC`")
                .next("stagekeep status")
        };
        return session::bound(repo)?.ok_or_else(none);
    };
    store.find(text).map(|spec| spec.id).or_else(|error| {
        let is_named =
            |id: &SpecId| id.native_number().is_some_and(|number| SpecId::native(number, text) == *id);
        let named = store.specs()?.into_iter().map(|spec| spec.id).filter(is_named);
        let gated: Vec<_> =
            named.filter(|id| Ledger::load(repo, id).is_ok_and(|ledger| ledger.is_gated())).collect();
        <[SpecId; 1]>::try_from(gated).map(|[only]| only).map_err(|_| error)
    })
}

pub fn start(StartArgs { slug, flags }: StartArgs, context: &Context) -> Result<Ending> {
    start_spec(&slug, flags, context).map(|(_, ending)| ending)
}

/// Puts the spec that `slug` names on the gated route, and creates it first if it is new.
pub fn start_spec(slug: &str, flags: StartFlags, context: &Context) -> Result<(SpecId, Ending)> {
    let repo = context.repo()?;
    let store = Store::new(&repo);
    let invocation = invocation(context, &repo, options(flags.config))?;
    // Fail now if the store can't be read, or that error would be taken for an unknown slug.
    store.specs()?;
    let looks_like_id = SpecId::parse(slug).is_some_and(|id| id.native_number().is_some());
    let id = match find_spec(&repo, Some(slug)) {
        Ok(id) if looks_like_id || Ledger::load(&repo, &id)?.is_gated() => id,
        Err(error) if looks_like_id => return Err(error),
        _ => store.create_spec(slug, None, &[])?,
    };
    let spec = store.find(id.as_str())?;
    if !spec.is_open() {
        return Err(Error::input(format!("{id} is closed")).hint("start another"));
    }
    let kind = if flags.docs {
        gate::WorkKind::Docs
    } else if flags.patch {
        gate::WorkKind::Patch
    } else {
        gate::WorkKind::Feature
    };
    lifecycle::start_gated(&invocation, &id, kind, flags.by_hand)?;
    let path = store.flow_dir(&spec)?.root.join(store.body(&spec)?.0.to_path());
    let next = format!("stagekeep approve {id}");
    context.console.line(format!("Next: {next}"));
    context.console.line(format!("STARTED {id} — its plan goes in {}", path.display()));
    Ok((id.clone(), Ending::success(json!({"spec": id, "plan": path.to_string_lossy()})).next(next)))
}

pub fn use_spec(spec: &str, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let id = find_spec(&repo, Some(spec))?;
    if !Ledger::load(&repo, &id)?.is_gated() {
        return Err(
            Error::input(format!("{id} is not on the gated route")).next(format!("stagekeep start {id}"))
        );
    }
    session::bind(&repo, &id)?;
    context.console.line(format!("this session now uses {id}"));
    Ok(Ending::success(json!({"bound": id})))
}

pub fn run(gate: Gate, args: Args, context: &Context) -> Result<Ending> {
    let repo = context.recovered_repo()?;
    let id = find_spec(&repo, args.spec.as_deref())?;
    // A plain `release` withdraws an earlier `--no-version`, unless it confirms `Release?` or that has a yes already.
    let asks_afresh = gate == Gate::Release
        && !args.confirmed
        && Ledger::load(&repo, &id).is_ok_and(|ledger| !ledger.approvals.contains_key(gate.as_str()));
    let flags = GateFlags {
        yes: args.confirmed.then(|| args.signature.map_or(Yes::Confirmed, Yes::Signed)),
        yolo: args.yolo,
        no_version: (args.no_version || asks_afresh).then_some(args.no_version),
        skew: args.skew,
    };
    let invocation =
        invocation(context, &repo, args.launch.options(Mode::Gated { up_to: gate }, &args.config))?;
    Ok(Ending::of_flow(LastLine::Gate, &lifecycle::through_gates(&invocation, &id, flags), &context.console))
}

pub fn confirm(args: ConfirmArgs, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let id = find_spec(&repo, Some(&args.spec))?;
    lifecycle::confirm(
        &invocation(context, &repo, options(args.config))?,
        &id,
        args.gate.as_str(),
        args.signature.map_or(Yes::Confirmed, Yes::Signed),
    )?;
    let next = command_for_spec(&id, &Ledger::load(&repo, &id)?);
    context.console.line(format!("Next: {next}"));
    context.console.line(format!("PASSED {} — {id}", gate::title(args.gate.as_str())));
    Ok(Ending::success(json!({"spec": id})).next(next))
}

pub fn reject(args: RejectArgs, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let id = find_spec(&repo, args.spec.as_deref())?;
    let rejected = lifecycle::reject(&invocation(context, &repo, options(args.config))?, &id, &args.reason)?;
    let title = gate::title(&rejected);
    let next = command_for_spec(&id, &Ledger::load(&repo, &id)?);
    context.console.line(format!("Next: {next}"));
    context.console.line(format!("REJECTED {title} — {id} stays before that gate"));
    Ok(Ending::success(json!({"spec": id})).next(next))
}
