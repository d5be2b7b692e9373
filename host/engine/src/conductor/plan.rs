//! From a request to a finished run, in the same way for a new run and a resumed one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::finish::finish;
use super::interpreter::run_route;
use super::run::{ReadyStage, Run, RunOptions};
use super::workspace::Workspace;
use super::{
    RunReport, RunRequest, Steps, Target, Watcher, Writes, proofs, snapshot_run, spec_branch, variables,
};
use crate::base::text::suggest;
use crate::base::{Digest, Error, Result};
use crate::config::{Action, Config, Overrides, Proof, Role, Route, Stage, Step, Variables, pre_commit};
use crate::effects::{AgentOptions, Effects, Purpose};
use crate::journal::{self, Header, Journal, RunId, Wait, channel, runs};
use crate::policy::Name;
use crate::repo::Repo;
use crate::sandbox::{self, Outcome, Status};
use crate::view::{Source, Tree};

/// A request, with its route and every stage that it could run.
pub struct Plan {
    pub tree: Arc<Tree>,
    request: RunRequest,
    config: Arc<Config>,
    route: Route,
    skipped: BTreeSet<Name>,
    stages: Vec<Arc<Stage>>,
    loaded: Option<BTreeMap<Name, ReadyStage>>,
}

impl Plan {
    /// Reads and checks every stage that the route could reach, so that a bad one is found before any runs.
    pub fn new(repo: &Repo, config: Arc<Config>, request: RunRequest) -> Result<Self> {
        Self::on(request.target.tree(repo)?, config, request)
    }

    /// As [`Self::new`], for a caller that has the tree of the request's target already.
    pub fn on(tree: Arc<Tree>, config: Arc<Config>, request: RunRequest) -> Result<Self> {
        let mut stages = Vec::new();
        let route = match &request.steps {
            Steps::Route(route) => config.route(route)?.clone(),
            Steps::Named(names) => {
                Route::of(names.iter().map(|name| named_step(&config, name)).collect::<Result<Vec<_>>>()?)
            }
            Steps::Stage { stage, file, overrides } => {
                let stage = match file {
                    Some(path) => config.file_stage(path, stage, overrides)?,
                    None => config.stage(&config.stage_in_place_of(&config.stage_name(stage)?), overrides)?,
                };
                let step = Step::new(stage.name.clone(), Action::Stage(stage.name.clone()));
                stages.push(Arc::new(stage));
                Route::of([step])
            }
        };

        let mut names = Vec::new();
        if request.target.spec_branch().is_some() {
            // A branch's evidence depends on these, whichever stages this route has.
            names.extend(
                [Role::Implementer, Role::Reviewer, Role::SecretScanner].map(|role| config.stage_for(role)),
            );
        }
        let steps = config.steps_under(&route);
        let skipped = skipped_names(&config, &steps, &request.target)?;
        let taken = steps.into_iter().filter(|step| !step.is_among(&skipped));
        names.extend(taken.filter_map(|step| step.action.stage()).cloned());
        for name in names {
            if stages.iter().all(|stage| stage.name != name) {
                stages.push(Arc::new(config.stage(&name, &Overrides::default())?));
            }
        }
        Ok(Self { tree, request, config, route, skipped, stages, loaded: None })
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Compiles the stages now, which `start` would otherwise begin with.
    pub fn loaded(self, watcher: &Watcher) -> Result<Self> {
        Ok(Self { loaded: Some(self.load(watcher)?), ..self })
    }

    /// Runs the route. A run that stops short still reports the steps that finished. `launch` is kept in the journal's
    /// header, for the caller to make the same request from when it resumes the run.
    pub fn start(self, launch: serde_json::Value, watcher: Watcher) -> RunReport {
        let header = Header {
            format: journal::FORMAT,
            id: RunId::new(),
            title: self.request.title.clone(),
            spec: self.request.target.spec_branch().map(|branch| branch.context.spec.to_string()),
            checkout: self.tree.repo.root.clone(),
            seed: Digest::of(rand::random::<[u8; 32]>()),
            config: self.config.saved(self.stages.iter().map(|stage| &**stage)),
            launch,
        };
        let journal = Journal::new(&self.tree.repo, header);
        self.carry_on(journal, watcher)
    }

    /// Replays what `journal` holds, and goes on from there.
    pub(crate) fn carry_on(mut self, journal: Journal, watcher: Watcher) -> RunReport {
        let token = journal.cancel_token().clone();
        let _cancellable = token.enter();
        let stages = match self.loaded.take().map_or_else(|| self.load(&watcher), Ok) {
            Ok(stages) => stages,
            Err(error) => return RunReport::stopped(error),
        };
        let Self { tree, request, config, route, skipped, .. } = self;
        let options = RunOptions { skipped, ..options_of(&request, &tree) };
        let RunRequest { target, mut variables, backend, is_attended, channel, about, spending, .. } =
            request;
        variables::add_initial(&mut variables, &config, &tree, target.writes());
        let purpose = match &target {
            Target::SpecBranch(branch) => Purpose::Build(branch.context.clone()),
            Target::Check { .. } | Target::Checkout { .. } => Purpose::Checkout,
            Target::Snapshot { .. } => Purpose::Other,
        };
        let agents = AgentOptions { forced: backend, is_attended, spending };
        let effects =
            Effects::new(journal, config, tree.snapshots.clone(), watcher.ui.clone(), agents, purpose, about);
        let repo = tree.repo.clone();
        let note = watcher.ui.note.clone();
        let mut run = Run::new(stages, options, watcher, Workspace::new(effects, tree, target.writes()));

        let outcome = match &target {
            Target::Check { .. } => check(&mut run, &route, variables),
            Target::Checkout { .. } => run_route(&mut run, &route, variables),
            Target::Snapshot { at, fix } => snapshot_run::run(&mut run, &route, variables, at.as_ref(), *fix),
            Target::SpecBranch(branch) => spec_branch::run(&mut run, &route, variables, branch),
        };
        let starts_afresh = target.spec_branch().is_some() || !is_attended;
        let mut report = finish(run, outcome, target.spec_branch(), starts_afresh);
        report.was_cancelled = token.is_cancelled();

        // `finish` has let go of the journal, so whoever is woken can answer at once.
        if let (Some(id), Some(run), Some(Wait::Agent { .. })) = (&channel, &report.run, &report.wait)
            && !channel::post(&repo, id, run)
        {
            note(&format!(
                "no MCP server has the channel `{id}`, so nobody was woken; the step can still be pulled"
            ));
        }
        report
    }

    fn load(&self, watcher: &Watcher) -> Result<BTreeMap<Name, ReadyStage>> {
        let sandbox = sandbox::open(&self.tree.repo.root, !self.request.target.is_dry())?;
        let load = |stage: &Arc<Stage>| {
            let compiled = sandbox::load(&sandbox, stage, &watcher.live)?;
            Ok((stage.name.clone(), ReadyStage { stage: stage.clone(), compiled }))
        };
        self.stages.iter().map(load).collect()
    }
}

/// The step that runs the stage `name` or, if there is no such stage, proves that the command `name` passes.
fn named_step(config: &Config, name: &str) -> Result<Step> {
    match (config.stage_name(name), config.commands.get_key_value(name)) {
        (Ok(stage), _) => Ok(Step::new(stage.clone(), Action::Stage(config.stage_in_place_of(&stage)))),
        (Err(_), Some((command, _))) => {
            Ok(Step::new(command.clone(), Action::Prove(Proof::Passes(command.clone()))))
        }
        (Err(error), None) => Err(error),
    }
}

/// The names that `--skip` gives. Each has to be that of something which `steps` would run.
fn skipped_names(config: &Config, steps: &[&Step], target: &Target) -> Result<BTreeSet<Name>> {
    let Target::Check { skip, .. } = target else { return Ok(BTreeSet::new()) };
    let known: BTreeSet<_> = steps.iter().flat_map(|step| step.names()).chain(config.checks()).collect();
    let find = |name: &String| {
        known.iter().copied().find(|known| known.as_str() == name).cloned().ok_or_else(|| {
            Error::input(format!("this check has no stage or command `{name}` to skip"))
                .hints(suggest(name, &known))
        })
    };
    skip.iter().map(find).collect()
}

fn options_of(request: &RunRequest, tree: &Tree) -> RunOptions {
    let mut options = RunOptions::default();
    match (&request.target, &request.steps) {
        (Target::Check { reuses_results, .. }, _) => {
            options.reuses_results = *reuses_results;
            options.skipped_hooks = pre_commit::skipped_hooks();
            options.is_a_hook = pre_commit::has_started_us();
            // pre-commit selects the files, and may call once for each part of a long list.
            options.reruns_proofs = tree.scope.selected.is_none();
        }
        (Target::SpecBranch(branch), _) => {
            options.is_behind = branch.is_behind;
            options.shares_progress = branch.shares_progress;
        }
        (Target::Checkout { is_dry: true, .. }, Steps::Route(route)) => {
            options.dry_route = Some(route.clone())
        }
        (Target::Checkout { is_dry: true, .. }, _) => options.dry_route = Some(request.title.clone()),
        (Target::Checkout { .. } | Target::Snapshot { .. }, _) => {}
    }
    options
}

/// Runs `route` as a check, whose pass has to be about the files as they are now.
fn check(run: &mut Run, route: &Route, variables: Variables) -> Result<Outcome> {
    let outcome = std::thread::scope(|scope| {
        // In a git hook every millisecond shows, so the copy for the commands is made ready while the stages run.
        if run.tree().source == Source::Index && proofs::will_run_a_check(run, route) {
            let (commands, tree) = (run.effects().commands().clone(), run.tree().clone());
            scope.spawn(move || commands.warm_up(&tree));
        }
        run_route(run, route, variables)
    })?;
    if !outcome.status.is_ok() {
        return Ok(outcome);
    }
    let tree = run.tree();
    // A check with effects may have been parked for days, and its earlier steps saw the tree before that.
    if run.workspace().writes() != Writes::Apply
        && let Some(position) = runs::position(&tree.repo, run.effects().log().run())
        && position.start != *tree.again()?.id()?
    {
        return Ok(Outcome::new(Status::Fail, "the tree was edited during the check, so check it again"));
    }
    if tree.scope.staged
        && run.reports().iter().any(|step| step.is_applied)
        && let Some(reason) = why_not_to_commit_fixed(tree)?
    {
        return Ok(Outcome::new(Status::Fail, reason));
    }
    Ok(outcome)
}

/// After staged files were fixed, the reason why a pass in a hook would make the wrong commit.
fn why_not_to_commit_fixed(tree: &Tree) -> Result<Option<&'static str>> {
    let repo = &tree.repo;
    Ok(if tree.source != Source::Index {
        Some("the fixes are not staged, so `git add` them, or pass `--add`")
    } else if repo.has_made_commit_tree()? {
        Some("the fixes are staged, too late for `git merge`, so finish the merge with `git commit`")
    } else if repo.is_committing() && !repo.is_merging()? && tree.staged()?.is_empty() {
        // Git has counted the changes before the hook, and would make an empty commit.
        Some("the fixes undid every staged change, so nothing is left to commit")
    } else {
        None
    })
}
