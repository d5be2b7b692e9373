//! `stage add`, `update`, `remove`, `sync` and `push`.

use std::path::Path;

use serde_json::json;

use super::flags::ConfigRef;
use super::trust::consent;
use crate::authoring::StageProject;
use crate::base::text::{shell_word, suggest};
use crate::base::{Error, IoContext, Result, interrupt, user_dirs};
use crate::cli::Context;
use crate::cli::console::{Console, YELLOW};
use crate::cli::ending::Ending;
use crate::config::lock::{LOCK_PATH, Pin, installed_path, is_remote};
use crate::config::{Config, ConfigSource, edit, install};
use crate::policy::{CONFIG_PATH, Grant, Name, Program};
use crate::registry::{self, Reference};
use crate::repo::{Folder, Repo, RepoPath};

#[derive(clap::Args)]
pub struct AddArgs {
    /// A .wasm file, an https:// URL, or oci://HOST/NAME:TAG
    source: String,
    /// What to call it here. The name of a bundled stage replaces that one [default: its own]
    #[arg(long, value_parser = Name::parse)]
    name: Option<Name>,
    #[command(flatten)]
    flags: InstallFlags,
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// By default, every stage in the lock
    name: Option<String>,
    /// Take it from here from now on, as for a new tag
    #[arg(requires = "name")]
    source: Option<String>,
    #[command(flatten)]
    flags: InstallFlags,
}

#[derive(clap::Args)]
struct InstallFlags {
    /// Make it the last step of this route
    #[arg(long, value_name = "ROUTE", value_parser = Name::parse)]
    to: Option<Name>,
    /// Don't ask
    #[arg(long, short)]
    yes: bool,
    /// Refuse any other bytes than these, such as those that you were just shown
    #[arg(long, value_name = "DIGEST", value_parser = |text: &str| crate::base::Digest::try_from(text.to_owned()))]
    digest: Option<crate::base::Digest>,
}

#[derive(clap::Args)]
pub struct PushArgs {
    /// oci://HOST/NAME:TAG. With no tag, it is the stage's version
    reference: String,
    /// The .wasm file [default: this folder's stage, built if need be]
    #[arg(long, value_name = "FILE")]
    file: Option<String>,
}

pub fn add(args: AddArgs, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let config = Config::read(ConfigSource::new(&repo, None)?)?;
    let program = args.flags.fetch(&args.source, &context.folder)?;
    let own_name = program.manifest.as_ref().map(|manifest| manifest.name.clone());
    let name = args.name.clone().or(own_name).unwrap_or_else(|| {
        Name::from_any(&Path::new(&args.source).file_stem().unwrap_or_default().to_string_lossy())
    });
    let is_bundled = config.stage_name(name.as_str()).is_ok();
    if config.sets_stage(&name) {
        return Err(Error::input(format!("{CONFIG_PATH} has a stage `{name}` already"))
            .hint(format!("use `stagekeep stage update {name} SOURCE`, or pass another `--name`")));
    }
    if is_bundled && args.name.is_none() {
        return Err(Error::input(format!("it calls itself `{name}`, as a bundled stage is called"))
            .hint(format!("pass another `--name`, or `--name {name}` to have it replace that one")));
    }
    let source = source_to_record(&repo, &context.folder, &args.source, &name);
    let pin = Pin::of(&source, &program);
    let (grant, left_out) = config.grantable(&pin.requests.clone().unwrap_or_default());
    show_stage(console, &name, &pin, &program);
    let mut lines: Vec<_> = grant.in_words().into_iter().map(|right| format!("may {right}")).collect();
    if pin.requests.is_none() {
        lines.push(format!("has no manifest, and is granted nothing until you edit [stages.{name}]"));
    }
    let in_its_place = config.stage_in_place_of(&name);
    if in_its_place != name {
        lines.push(format!("doesn't run, since `{in_its_place}` replaces `{name}`"));
    } else if is_bundled {
        lines.push(format!("replaces the bundled `{name}` in every route"));
    }
    if let Some(route) = &args.flags.to {
        lines.push(format!("becomes the last step of route `{route}`"));
    }
    for line in lines.iter().chain(&left_out) {
        console.line(format!("  {line}"));
    }
    let dangers = show_dangers(console, &pin);

    let shown = json!({
        "name": name,
        "source": source,
        "digest": pin.digest,
        "summary": lines,
        "left_out": left_out,
        "dangers": dangers,
    });
    let named = args.name.map(|name| format!(" --name {name}")).unwrap_or_default();
    if let Err(error) =
        args.flags.ask(console, "Add it?", &format!("add {}{named}", shell_word(&args.source)), &pin)
    {
        return Ok(Ending::error(error).with(shown));
    }
    save(&repo, &config, &name, pin, &program, &Grant::default(), args.flags.to.as_ref())?;
    console.line(format!(
        "added `{name}`; commit {CONFIG_PATH} and {LOCK_PATH}{}",
        if is_remote(&source) { String::new() } else { format!(", and {source}") }
    ));
    Ok(Ending::success(shown).next(format!("stagekeep stage inspect {name}")))
}

pub fn update(args: UpdateArgs, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let config = Config::read(ConfigSource::new(&repo, None)?)?;
    let names = match &args.name {
        Some(name) => vec![config.stage_name(name)?],
        None => config
            .sources()
            .filter(|(name, source)| is_remote(source) || config.lock.stages.contains_key(*name))
            .map(|(name, _)| name.clone())
            .collect(),
    };
    let mut updated = Vec::new();
    for name in names {
        let current = config.sources().find(|(other, _)| **other == name).map(|(_, source)| source);
        let current = current.ok_or_else(|| {
            Error::input(format!("`{name}` comes with stagekeep, so it is updated with stagekeep"))
        })?;
        let (typed, folder) =
            args.source.as_deref().map_or((current, &repo.root), |source| (source, &context.folder));
        let program = args.flags.fetch(typed, folder)?;
        let old = config.lock.stages.get(&name);
        let pin = Pin::of(&source_to_record(&repo, folder, typed, &name), &program);
        if old
            .is_some_and(|old| old.digest == pin.digest && old.source == pin.source && current == pin.source)
            && args.flags.to.is_none()
        {
            console.line(format!("`{name}` is up to date"));
            continue;
        }
        show_stage(console, &name, &pin, &program);
        if let Some(old) = old {
            let version = old.version.as_deref().unwrap_or("unversioned");
            console.line(format!("  it was {version} ({})", old.digest));
        }
        let [before, after] =
            [old.and_then(|old| old.requests.clone()), pin.requests.clone()].map(Option::unwrap_or_default);
        let changes = show_changed_requests(console, &before, &after);
        let is_granted_more = config.grantable(&after).0.exceeds(&config.grantable(&before).0);
        // A stage that drops its manifest asks for more too: with no manifest it holds all that it is granted.
        let asks_more = after.exceeds(&before)
            || is_granted_more
            || old.is_none_or(|old| old.requests.is_some() && pin.requests.is_none());
        updated.push(json!({"name": name, "digest": pin.digest, "changes": changes, "asks_more": asks_more}));
        // Only the same remote source is updated without asking. A `git pull` or another stage may have replaced a
        // local file, and a new source may have another author.
        let is_same_remote = old.is_some_and(|old| old.source == pin.source) && is_remote(&pin.source);
        if asks_more || !is_same_remote {
            show_dangers(console, &pin);
            let from =
                args.source.as_ref().map(|source| format!(" {}", shell_word(source))).unwrap_or_default();
            let question = if asks_more {
                "It asks for more. Update it?"
            } else {
                "Trust these bytes with the same grant?"
            };
            if let Err(error) = args.flags.ask(console, question, &format!("update {name}{from}"), &pin) {
                return Ok(Ending::error(error).with(json!({"updates": updated})));
            }
        }
        // For a stage that was not in the lock, the project wrote the grant by hand, so no key of it is replaced.
        let old_grant = config.grantable(if old.is_some() { &before } else { &after }).0;
        for key in save(&repo, &config, &name, pin, &program, &old_grant, args.flags.to.as_ref())? {
            console.line(format!("  you had changed `{key}` under [stages.{name}], so it stays as it is"));
        }
        console.line(format!("updated `{name}`"));
    }
    Ok(Ending::success(json!({"updates": updated})))
}

pub fn remove(text: &str, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let config = Config::read(ConfigSource::new(&repo, None)?)?;
    let own: Vec<_> = config.stage_names().into_iter().filter(|name| config.sets_stage(name)).collect();
    let name = own.iter().find(|name| name.as_str() == text);
    let name = name.ok_or_else(|| {
        Error::input(format!("{CONFIG_PATH} has no stage `{text}`")).hints(suggest(text, &own))
    })?;
    let is_bundled = Config::parse(ConfigSource::new(&repo, None)?, None)?.stage_name(text).is_ok();
    edit::apply(&repo, Some(name), |document, lock| {
        lock.stages.remove(name);
        install::remove(document, name, is_bundled)
    })?;
    let file = config.sources().find(|(other, source)| *other == name && !is_remote(source));
    context.console.line(format!(
        "removed `{name}`{}",
        file.map(|(_, path)| format!("; its file is still at {path}")).unwrap_or_default()
    ));
    Ok(Ending::success(json!({"name": name})))
}

pub fn sync(from: &ConfigRef, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    let repo = context.repo()?;
    let config = from.to_show(&repo)?;
    let mut installed = Vec::new();
    for (name, source) in config.sources().filter(|(_, source)| is_remote(source)) {
        let digest = config.pin(name, source)?.digest;
        if !Program::open(&installed_path(digest)?)
            .is_ok_and(|found| found.is_some_and(|found| found.digest == digest))
        {
            registry::fetch(source, &repo.root, Some(digest))
                .map_err(|error| error.about(format!("stage `{name}`")))?;
            context.console.line(format!("installed `{name}` from {source}"));
            installed.push(name);
        }
    }
    context.console.line("every locked stage is installed");
    let ending = Ending::success(json!({"installed": installed}));
    Ok(if config.exists() && from.config_ref.is_none() { ending.next("stagekeep trust") } else { ending })
}

pub fn push(args: PushArgs, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    let reference = Reference::parse(&args.reference)?;
    let file = match args.file {
        Some(file) => file,
        None => {
            let project = StageProject::around(&context.folder)?;
            super::stage_author::build_if_stale(&project, context)?.to_string_lossy().into()
        }
    };
    let program = registry::fetch(&file, &context.folder, None)?;
    let pushed = reference.push(&program)?;
    context
        .console
        .line(format!("pushed {}; others get it with `stagekeep stage add {pushed}`", program.digest));
    Ok(Ending::success(json!({"reference": pushed, "digest": program.digest}))
        .next(format!("stagekeep stage add {pushed}")))
}

impl InstallFlags {
    fn fetch(&self, source: &str, folder: &Path) -> Result<Program> {
        interrupt::catch_signals()?;
        registry::fetch(source, folder, self.digest)
    }

    /// Asks for consent. The command that it suggests names the digest, so a tag that moves meanwhile gets no consent.
    fn ask(&self, console: &Console, question: &str, command: &str, pin: &Pin) -> Result<()> {
        let to = self.to.as_ref().map(|route| format!(" --to {route}")).unwrap_or_default();
        consent(
            console,
            self.yes,
            question,
            &format!("stagekeep stage {command}{to} --yes --digest {}", pin.digest),
        )
    }
}

fn show_stage(console: &Console, name: &Name, pin: &Pin, program: &Program) {
    console.line(format!(
        "stage `{name}` {}from {}",
        pin.version.as_ref().map(|version| format!("{version} ")).unwrap_or_default(),
        pin.source
    ));
    console.line(format!("  {} ({})", pin.digest, bytesize::ByteSize(program.size)));
    if let Some(manifest) = &program.manifest {
        console.quoted("  it says", &manifest.description);
    }
}

/// Prints and returns the requests that a stage has dropped (`-`) and added (`+`).
fn show_changed_requests(console: &Console, before: &Grant, after: &Grant) -> Vec<String> {
    let (before, after) = (before.in_words(), after.in_words());
    let dropped = before.iter().filter(|line| !after.contains(line)).map(|line| format!("- {line}"));
    let added = after.iter().filter(|line| !before.contains(line)).map(|line| format!("+ {line}"));
    let changes: Vec<_> = dropped.chain(added).collect();
    console.line(if changes.is_empty() { "  its requests are the same" } else { "  its requests changed:" });
    for line in &changes {
        console.line(format!("    {line}"));
    }
    changes
}

/// Prints and returns the warnings about what the stage asks for.
fn show_dangers(console: &Console, pin: &Pin) -> Vec<&'static str> {
    let dangers = pin.requests.as_ref().map(Grant::dangers).unwrap_or_default();
    for danger in &dangers {
        console.labelled(YELLOW, "  take care: ", danger);
    }
    dangers
}

/// The `source` to write in the config. A file outside the repository gets a path inside, where `save` copies it, so
/// that teammates have it too.
fn source_to_record(repo: &Repo, folder: &Path, source: &str, name: &Name) -> String {
    if is_remote(source) {
        return source.into();
    }
    let inside = user_dirs::resolve(&folder.join(source))
        .strip_prefix(&repo.root)
        .ok()
        .and_then(|path| path.to_str().map(String::from));
    inside.unwrap_or_else(|| format!(".flow/stages/{name}.wasm"))
}

/// Writes the stage into the config and the lock, and adds it to `route`. `old` is the grant that an earlier install
/// wrote. Returns the keys that the project has edited since, which stay as they are.
fn save(
    repo: &Repo,
    config: &Config,
    name: &Name,
    pin: Pin,
    program: &Program,
    old: &Grant,
    route: Option<&Name>,
) -> Result<Vec<&'static str>> {
    let (grant, _) = config.grantable(&pin.requests.clone().unwrap_or_default());
    let mut kept = Vec::new();
    let has_stage = |route: &Name| {
        config
            .routes()
            .get(route)
            .is_some_and(|route| route.steps.iter().any(|step| step.action.stage() == Some(name)))
    };
    edit::apply(repo, Some(name), |document, lock| {
        if pin.source == format!(".flow/stages/{name}.wasm") {
            Folder::open(&repo.root)?
                .replace(&RepoPath::root().join(&pin.source), &program.bytes()?, None)
                .or_cannot("write", &pin.source)?;
        }
        kept = install::set_grant(document, name, &pin.source, old, &grant)?;
        lock.stages.insert(name.clone(), pin);
        if let Some(route) = route
            && !has_stage(route)
        {
            install::add_to_route(document, route.as_str(), name, !config.routes().contains_key(route))?;
        }
        Ok(())
    })?;
    Ok(kept)
}
