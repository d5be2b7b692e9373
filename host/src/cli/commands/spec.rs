//! `spec`: writes, readies and shows specs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::base::text::count;
use crate::base::{Error, IoContext, Result, files};
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::journal::runs;
use crate::repo::Repo;
use crate::store::{self, BuildState, Spec, Store, markdown};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new spec. It is a draft until you ready it
    New {
        title: String,
        /// Its Markdown. `-` reads stdin
        #[arg(long, value_name = "FILE")]
        body_file: Option<PathBuf>,
        /// A spec that has to be merged first; may be repeated
        #[arg(long, value_name = "SPEC")]
        after: Vec<String>,
    },
    /// List the specs
    List,
    /// Show a spec and its tasks
    Show { spec: String },
    /// Consent to an unattended run building it. This also clears its strikes
    Ready {
        spec: String,
        /// Have it planned first
        #[arg(long)]
        plan: bool,
        /// Have it built as one task, whatever it says
        #[arg(long, conflicts_with = "plan")]
        no_plan: bool,
        /// Its job is to mend checks that fail now
        #[arg(long)]
        fixes_checks: bool,
    },
    /// Take that consent back
    Unready { spec: String },
    /// Close a spec whose tasks are all done
    Close { spec: String },
    /// Look for faults in one spec, or in the whole store
    Validate { spec: Option<String> },
}

pub fn run(command: Command, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let store = Store::new(&repo);
    let done = |spec: &Spec, what: &str| {
        console.line(format!("{} {what}", spec.id));
        Ending::success(json!({"id": spec.id}))
    };
    match command {
        Command::New { title, body_file, after } => {
            let body = body_file.map(|path| read_body(&context.folder, &path)).transpose()?;
            let after: Vec<_> = after.iter().map(|text| Ok(store.find(text)?.id)).collect::<Result<_>>()?;
            let id = store.create_spec(&title, body.as_deref(), &after)?;
            let path = format!(".flow/specs/{id}.md");
            let verb = if body.is_some() { "look it over" } else { "write it" };
            console.line(format!("{id}: {verb} in {path}, then run `stagekeep spec ready {id}`"));
            Ok(Ending::success(json!({"id": id, "spec_path": path}))
                .next(format!("stagekeep spec ready {id}")))
        }
        Command::List => list(&store, context),
        Command::Show { spec } => show(&store, &store.find(&spec)?, context),
        Command::Ready { spec, plan, no_plan, fixes_checks } => {
            let (spec, _lease) = lock_for_editing(&repo, store.find(&spec)?)?;
            if !spec.is_open() && spec.open_build().is_none() {
                return Err(Error::input(format!(
                    "{} is `{}`, so there is nothing to build",
                    spec.id, spec.fields.status
                )));
            }
            if markdown::is_blank(&store.body(&spec)?.1) {
                console.line("it has no text yet, so its title is all that the agent will be told");
            }
            let mut fields = json!({"ready": true});
            if plan || no_plan {
                fields["no_plan"] = no_plan.into();
            }
            if fixes_checks {
                fields["fixes_checks"] = true.into();
            }
            store.set(&spec, fields)?;
            BuildState::update(&repo, &spec.id, |build| {
                build.strikes = 0;
                build.fixes = 0;
                build.question = None;
            })?;
            Ok(done(&spec, "is ready").next(format!("stagekeep flow --auto {}", spec.id)))
        }
        Command::Unready { spec } => {
            let (spec, _lease) = lock_for_editing(&repo, store.find(&spec)?)?;
            store.set(&spec, json!({"ready": false}))?;
            Ok(done(&spec, "is not ready"))
        }
        Command::Close { spec } => {
            let (spec, _lease) = lock_for_editing(&repo, store.find(&spec)?)?;
            store.close(&spec)?;
            Ok(done(&spec, "is closed"))
        }
        Command::Validate { spec } => {
            let only = spec.map(|text| store.find(&text)).transpose()?;
            let problems = store.validate(only.as_ref().map(|spec| &spec.id))?;
            for problem in &problems {
                console.line(format!(
                    "{}: {}",
                    problem.spec.as_ref().map_or("store", |id| id.as_str()),
                    problem.message
                ));
            }
            let ending = if problems.is_empty() {
                console.line("no problems");
                Ending::default()
            } else {
                Ending::error(Error::failed(count(problems.len(), "problem")))
            };
            Ok(ending.with(json!({"valid": problems.is_empty(), "problems": problems})))
        }
    }
}

/// Takes the spec's lease, so that the spec can be edited. Fails if a run is building it, or its worktree is missing.
pub fn lock_for_editing(repo: &Repo, spec: Spec) -> Result<(Spec, File)> {
    if let Some(run) = runs::unfinished(repo)?.into_iter().find(|run| run.builds(spec.id.as_str())) {
        let cancel = format!("stagekeep cancel {}", run.id);
        return Err(Error::input(format!("run {} is building {}", run.id, spec.id))
            .hint(format!("let it finish, or `{cancel}`, which keeps its work"))
            .next(cancel));
    }
    if let Some(build) = spec.open_build().filter(|build| build.git_dir.is_some() && !build.has_worktree()) {
        let restore = format!("stagekeep flow --auto {} --tick", spec.id);
        return Err(Error::input(format!(
            "the worktree of {} is missing from {}",
            spec.id,
            build.worktree.display()
        ))
        .hint(format!("`{restore}` makes it again from the branch"))
        .next(restore));
    }
    let lease = BuildState::lease(repo, &spec.id)?
        .ok_or_else(|| Error::input(format!("{} is held by a live run", spec.id)))?;
    Ok((spec, lease))
}

/// Reads the text file at `path`, or stdin for `-`.
pub fn read_body(folder: &Path, path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let limit = store::MAX_FILE_BYTES + 1;
    let read = match path.to_str() {
        Some("-") => std::io::stdin().take(limit).read_to_end(&mut bytes),
        _ => File::open(folder.join(path)).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.or_cannot("read", path).map_err(|error| Error::input(&error.message))?;
    let name = path.display().to_string();
    files::check_size(&name, bytes.len() as u64, store::MAX_FILE_BYTES)
        .and_then(|()| store::decode(&name, bytes))
}

pub fn summary(spec: &Spec) -> Value {
    let fields = &spec.fields;
    json!({
        "id": spec.id,
        "title": fields.title,
        "status": fields.status,
        "ready": fields.ready,
        "tasks": spec.tasks.len(),
        "done": spec.done_count(),
    })
}

fn state(spec: &Spec) -> &str {
    match spec.open_build() {
        Some(_) => "building",
        None if spec.is_open() && spec.fields.ready => "ready",
        None => &spec.fields.status,
    }
}

fn list(store: &Store, context: &Context) -> Result<Ending> {
    let specs = store.specs()?;
    for spec in &specs {
        context.console.line(format!(
            "{:8} {:>5}  {}  {}",
            state(spec),
            format!("{}/{}", spec.done_count(), spec.tasks.len()),
            spec.id,
            spec.fields.title
        ));
    }
    if specs.is_empty() {
        context.console.line("there are no specs; `stagekeep spec new TITLE` writes one");
    }
    Ok(Ending::success(json!({"specs": specs.iter().map(summary).collect::<Vec<_>>(), "count": specs.len()})))
}

fn show(store: &Store, spec: &Spec, context: &Context) -> Result<Ending> {
    let (path, body) = store.body(spec)?;
    let path = store.flow_dir(spec)?.root.join(path.to_path());
    context.console.line(format!("{} ({}) is at {}", spec.id, state(spec), path.display()));
    context.console.quoted_lines("spec", &body);
    context.console.lines(spec.tasks.iter().map(super::task::line));
    Ok(Ending::success(summary(spec)).with(json!({
        "tasks": spec.tasks,
        "branch_name": spec.branch(),
        "depends_on_epics": spec.fields.depends_on_epics,
        "path": path.to_string_lossy(),
        "body": body,
        "open_questions": markdown::section(&body, "Open Questions"),
    })))
}
