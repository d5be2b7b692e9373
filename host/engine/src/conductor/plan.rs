//! From what the person asked for to a run, the same way for a new run and a resumed one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Editor, Loaded, Run, RunReport, RunRequest, Steps, Target, Watcher, Writes};
use crate::base::{Digest, Error, ErrorKind, Result};
use crate::config::{Action, Config, Overrides, Proof, Role, Route, Stage, Step};
use crate::effects::{self, Effects, Spent, Workplace, worktree_names};
use crate::journal::{self, Header, Journal, Record, RunId, Wait, channel, runs};
use crate::policy::Name;
use crate::repo::Repo;
use crate::sandbox::{self, Outcome, Status};
use crate::view::Tree;

/// A route, and all that it needs to run.
pub struct Plan {
    pub tree: Arc<Tree>,
    request: RunRequest,
    config: Arc<Config>,
    route: Route,
    stages: Vec<Arc<Stage>>,
    loaded: Option<BTreeMap<Name, Arc<Loaded>>>,
}

impl Plan {
    /// Reads and checks every stage that the route could reach, so that a bad one is found before any runs.
    pub fn new(repo: &Repo, config: Arc<Config>, request: RunRequest) -> Result<Self> {
        Self::on(request.target.tree(repo)?, config, request)
    }

    /// `tree` is that of the request's target.
    pub fn on(tree: Arc<Tree>, config: Arc<Config>, request: RunRequest) -> Result<Self> {
        let stage_step = |name: Name| Step::new(name.clone(), Action::Stage(name));
        let stage_or_command = |text: &String| match config.commands.get_key_value(text.as_str()) {
            Some((name, _)) if config.stage_name(text).is_err() => {
                Ok(Step::new(name.clone(), Action::Prove(Proof::Passes(name.clone()))))
            }
            _ => config.stage_name(text).map(stage_step),
        };
        let mut stages = Vec::new();
        if request.target.spec_branch().is_some() {
            // A branch's evidence depends on these, whichever stages this run has.
            for role in [Role::Implementer, Role::Reviewer, Role::SecretScanner] {
                stages.push(config.stage(&config.stage_for(role), &Overrides::default())?);
            }
        }
        let route = match &request.steps {
            Steps::Route(route) => config.route(route)?.clone(),
            Steps::Named(names) => Route::of(names.iter().map(stage_or_command).collect::<Result<Vec<_>>>()?),
            Steps::Stage { stage, file, overrides } => {
                let stage = match file {
                    Some(path) => config.file_stage(path, stage, overrides)?,
                    None => config.stage(&config.stage_name(stage)?, overrides)?,
                };
                let route = Route::of([stage_step(stage.name.clone())]);
                stages.push(stage);
                route
            }
        };
        for name in config.steps_under(&route).into_iter().filter_map(|step| step.action.stage()) {
            if stages.iter().all(|stage| stage.name != *name) {
                stages.push(config.stage(name, &Overrides::default())?);
            }
        }
        Ok(Self {
            tree,
            loaded: None,
            request,
            config,
            route,
            stages: stages.into_iter().map(Arc::new).collect(),
        })
    }

    /// Does now what `start` would begin with.
    pub fn loaded(self, watcher: &Watcher) -> Result<Self> {
        Ok(Self { loaded: Some(load(&self.stages, &self.tree, watcher, false)?), ..self })
    }

    /// A run that stops short still reports the steps that finished. `launch` is kept in the journal's header, for
    /// the caller to make the same request from when it resumes the run.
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
    pub fn carry_on(self, journal: Journal, watcher: Watcher) -> RunReport {
        let _cancellable = journal.cancel_token().enter();
        let Self { tree, request, config, route, stages, loaded } = self;
        let RunRequest { target, mut variables, .. } = request;
        let is_dry = target.is_dry();
        let spec_context = target.spec_branch().map(|branch| branch.context.clone());
        let stages = match loaded.map_or_else(|| load(&stages, &tree, &watcher, is_dry), Ok) {
            Ok(stages) => stages,
            Err(error) => return RunReport::stopped(error),
        };
        let mut effects = Effects::new(journal, config.clone(), tree.snapshots.clone(), watcher.ui.clone());
        effects.forced_backend = request.backend;
        effects.is_attended = request.is_attended;
        effects.spending = request.spending;
        effects.about = request.about;
        // The next invocation starts these afresh, with the config as it is then.
        let starts_afresh = spec_context.is_some() || !request.is_attended;
        let is_check = matches!(target, Target::Check { .. });
        if is_check {
            // It stays, so that the next check finds its build and its dependencies.
            effects.bench =
                format!("check-{}", Digest::of(tree.repo.root.as_os_str().as_encoded_bytes()).short());
        }
        let spec = spec_context.as_ref().map(|spec_context| spec_context.spec.clone());
        if let Some(spec) = &spec {
            effects.worktree = Workplace::Spec;
            effects.bench = worktree_names(spec).1;
            effects.spec_context = spec_context;
        }
        let is_own_selection = tree.scope.selected.is_none();
        let writes = target.writes();
        variables.0.entry(super::interpreter::LAST_FAILURE).or_insert("".into());
        let checks = config.checks().map(|name| format!("{}\n", config.commands[name].run));
        variables.0.entry("check_commands").or_insert(checks.collect::<String>().into());
        variables.set("fix", writes != Writes::Findings);
        variables.set("narrowed", !tree.scope.paths.iter().all(|path| path.is_root()));
        let (start, committed, branch, authors, metrics, reports, steps_taken) = Default::default();
        let effects = Arc::new(Mutex::new(effects));
        let mut run = Run {
            config,
            stages,
            effects,
            tree,
            start,
            committed,
            proposal: None,
            spec,
            branch,
            authors,
            metrics,
            writes,
            // pre-commit may call once for each part of a long list of files.
            reruns_proofs: is_check && is_own_selection,
            reuses_results: matches!(target, Target::Check { reuses_results: true, .. }),
            is_hands_on: target.spec_branch().is_some_and(|branch| branch.edits_by == Editor::Person),
            is_under_claim: target.spec_branch().is_some_and(|branch| branch.shares_progress),
            is_behind: target.spec_branch().is_some_and(|branch| branch.is_behind),
            is_dry,
            watcher,
            variables,
            reports,
            steps_taken,
        };

        let outcome = match &target {
            Target::Snapshot { at, fix } => run.flow(&route, *fix, at.as_ref()),
            Target::SpecBranch(branch) => run.hop(branch, &route),
            Target::Check { .. } => run.route(&route).and_then(|outcome| run.unless_stale(outcome)),
            Target::Checkout { .. } => run.route(&route),
        };
        let fixed_staged = run.tree.scope.staged && run.reports.iter().any(|step| step.landed);
        let outcome = outcome.map(|outcome| match outcome.status.is_ok() && fixed_staged {
            // In a hook, passing would commit the unfixed files.
            true => Outcome::new(Status::Fail, "the fixes are not staged, so `git add` them"),
            false => outcome,
        });
        let (repo, note) = (run.tree.repo.clone(), run.watcher.ui.note.clone());
        let report = run.finish(outcome, starts_afresh);
        if let (Some(id), Some(run), Some(Wait::Agent { .. })) = (&request.channel, &report.run, &report.wait)
            && !channel::post(&repo, id, run)
        {
            note(&format!(
                "no MCP server has the channel `{id}`, so nobody was woken; the step can still be pulled"
            ));
        }
        report
    }
}

impl Run {
    /// A check that had effects may have been parked for days, and its earlier steps saw the tree before that.
    fn unless_stale(&self, outcome: Outcome) -> Result<Outcome> {
        let position = runs::position(&self.tree.repo, &self.effects().journal.header.id);
        let is_judging = outcome.status.is_ok() && self.writes != Writes::Land;
        match position.filter(|_| is_judging) {
            Some(position) if position.start != *self.tree.again()?.id()? => {
                Ok(Outcome::new(Status::Fail, "the tree was edited during the check, so check it again"))
            }
            _ => Ok(outcome),
        }
    }

    /// An error in the config or the input would only come again. After any other, the run can be resumed.
    fn finish(mut self, mut outcome: Result<Outcome>, starts_afresh: bool) -> RunReport {
        let is_waiting = self.effects().journal.waiting().is_some();
        let ends = |error: &Error| match starts_afresh {
            false => error.kind == ErrorKind::Input,
            // Starting afresh after a full disk would pay an agent again for work that it has finished.
            true => error.kind != ErrorKind::Interrupted && !is_waiting && !error.is_disk_full(),
        };
        let mut is_over = outcome.as_ref().err().is_none_or(ends);
        if is_over && let Err(error) = self.settle_worktree() {
            (outcome, is_over) = (Err(error), false);
        }
        let mut report = RunReport::new(outcome, std::mem::take(&mut self.reports));
        let mut effects = self.effects();
        if !effects.journal.is_durable() {
            return report;
        }
        let id = effects.journal.header.id.clone();
        let is_parked = matches!(report.trouble(), Some(ErrorKind::NeedsAgent | ErrorKind::NeedsPerson));
        report.wait = effects.journal.waiting().filter(|_| is_parked).map(|(_, wait)| wait.clone());
        let spent =
            effects.spending.as_ref().filter(|_| report.wait.is_some()).map(|spending| spending.spent());
        if let Err(error) = Spent::save(spent, &self.tree.repo, &id) {
            report.stop_with(error);
        }
        if is_over {
            let ended =
                Record::Ended { status: report.status.as_str().into(), reason: report.reason.clone() };
            let tidy = || {
                report.kept = effects::clear_away(&self.tree.snapshots, &id, self.tree.head()?)?;
                effects.journal.append(ended)?;
                runs::prune(&self.tree.repo, runs::KEPT_FOR)
            };
            if let Err(error) = { tidy }() {
                report.stop_with(error);
            }
        }
        (report.is_resumable, report.run) = (effects.journal.ended().is_none(), Some(id));
        report
    }
}

fn load(
    stages: &[Arc<Stage>],
    tree: &Tree,
    watcher: &Watcher,
    is_dry: bool,
) -> Result<BTreeMap<Name, Arc<Loaded>>> {
    let sandbox = sandbox::open(&tree.repo.root, !is_dry)?;
    let load = |stage: &Arc<Stage>| {
        let compiled = sandbox::load(&sandbox, stage, &watcher.live)?;
        Ok((stage.name.clone(), Arc::new(Loaded { stage: stage.clone(), compiled })))
    };
    stages.iter().map(load).collect()
}
