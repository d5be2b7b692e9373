//! From what the person asked for to a run, the same way for a new run and a resumed one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::errand::{Errand, Purpose};
use super::{Hop, Loaded, Run, RunReport, Watcher, Writes};
use crate::base::{Digest, Error, ErrorKind, Result};
use crate::config::{Action, Backend, Config, Overrides, Proof, Route, Stage, Step, Variables};
use crate::effects::{
    self, Effects, IMPLEMENTER, REVIEWER, SpecContext, Spending, Spent, Workplace, worktree_names,
};
use crate::journal::{self, Header, Journal, Record, RunId, Wait, channel, runs};
use crate::policy::Name;
use crate::repo::Repo;
use crate::sandbox::{Live, Outcome, Sandbox, Status};
use crate::view::{Scope, Source, Tree};

/// All that decides a run, beside its config. The journal keeps it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub job: Job,
    pub variables: Variables,
    /// For every stage, over the config.
    pub backend: Option<Backend>,
    /// The MCP server to wake when an agent step parks.
    #[serde(default)]
    pub channel: Option<Name>,
    /// The spec that its stages see as the run's own, in a run on no branch.
    #[serde(default)]
    pub about: Option<crate::store::SpecId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Job {
    Check {
        only: Vec<String>,
        scope: Scope,
        writes: Writes,
        #[serde(default)]
        reuses_results: bool,
    },
    /// `file` is set where `stage` is a path.
    Run {
        stage: String,
        file: Option<PathBuf>,
        overrides: Overrides,
        writes: Writes,
    },
    /// With `fix`, the changes end up in the checkout, and otherwise on a branch.
    Flow {
        route: String,
        fix: bool,
    },
    /// One hop of a spec's flight.
    Hop(Box<Hop>),
    Errand(Box<Errand>),
}

/// A route, and all that it needs to run.
pub struct Plan {
    pub tree: Arc<Tree>,
    pub(super) launch: Launch,
    spec_context: Option<SpecContext>,
    spending: Option<Arc<Spending>>,
    pub(super) config: Arc<Config>,
    route: Route,
    stages: Vec<Arc<Stage>>,
    loaded: Option<BTreeMap<Name, Arc<Loaded>>>,
}

impl Job {
    pub fn tree(&self, repo: &Repo) -> Result<Arc<Tree>> {
        let (source, scope) = match self {
            Self::Check { scope, writes, .. } if scope.staged && *writes != Writes::Land => {
                (Source::Index, scope.clone())
            }
            Self::Check { scope, .. } => (Source::Checkout, scope.clone()),
            _ => (Source::Checkout, Scope::default()),
        };
        Tree::new(repo, source, scope)
    }

    fn title(&self) -> String {
        match self {
            Self::Check { .. } => "check".into(),
            Self::Run { stage, .. } => format!("run {stage}"),
            Self::Flow { route, .. } => format!("flow --route {route}"),
            Self::Errand(errand) => {
                errand.subject.iter().fold(errand.route.clone(), |title, spec| format!("{title} {spec}"))
            }
            Self::Hop(hop) => format!("{} {}", hop.name, hop.spec),
        }
    }

    fn writes(&self) -> Writes {
        match self {
            Self::Check { writes, .. } | Self::Run { writes, .. } => *writes,
            // Choosing a route is no reason to change the checkout.
            Self::Errand(errand) if matches!(errand.purpose, Purpose::Routing | Purpose::Explaining) => {
                Writes::Preview
            }
            _ => Writes::Land,
        }
    }

    /// Only where someone attends is there a driver to fall back on.
    fn is_attended(&self) -> bool {
        match self {
            Self::Hop(hop) => hop.orders.taken.is_some(),
            Self::Errand(errand) => errand.orders.taken.is_some(),
            _ => true,
        }
    }
}

impl Plan {
    /// Reads and checks every stage that the route could reach, so that a bad one is found before any runs.
    pub fn new(repo: &Repo, config: Arc<Config>, launch: Launch) -> Result<Self> {
        Self::on(launch.job.tree(repo)?, config, launch)
    }

    /// `tree` is the job's own.
    pub fn on(tree: Arc<Tree>, config: Arc<Config>, launch: Launch) -> Result<Self> {
        let stage_step = |name: Name| Step::new(name.clone(), Action::Stage(name));
        let stage_or_command = |text: &String| match config.commands.get_key_value(text.as_str()) {
            Some((name, _)) if config.stage_name(text).is_err() => {
                Ok(Step::new(name.clone(), Action::Prove(Proof::Passes(name.clone()))))
            }
            _ => config.stage_name(text).map(stage_step),
        };
        let mut stages = Vec::new();
        let route = match &launch.job {
            Job::Check { only, .. } if only.is_empty() => config.route("check")?.clone(),
            Job::Check { only, .. } => {
                Route::of(only.iter().map(stage_or_command).collect::<Result<Vec<_>>>()?)
            }
            Job::Flow { route, .. } => config.route(route)?.clone(),
            Job::Errand(errand) => config.route(&errand.route)?.clone(),
            Job::Hop(hop) => {
                // What a branch has earned depends on these, whichever stages this hop runs.
                for name in [IMPLEMENTER, REVIEWER, super::history_scan::SCANNER] {
                    stages.push(config.stage(&Name::from_any(name), &Overrides::default())?);
                }
                config.route(hop.route.as_ref().unwrap_or(&hop.name))?.clone()
            }
            Job::Run { stage, file, overrides, .. } => {
                stages.push(match file {
                    Some(path) => config.file_stage(path, stage, overrides)?,
                    None => config.stage(&config.stage_name(stage)?, overrides)?,
                });
                Route::of([stage_step(stages[0].name.clone())])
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
            launch,
            spec_context: None,
            spending: None,
            config,
            route,
            stages: stages.into_iter().map(Arc::new).collect(),
        })
    }

    /// The plan that a journal was started with, in the checkout where it began if that is still there.
    pub(super) fn of_journal(repo: &Repo, journal: &Journal) -> Result<Self> {
        let header = &journal.header;
        let launch = serde_json::from_value(header.launch.clone()).map_err(|error| {
            Error::input(format!("cannot tell what run {} was doing: {error}", header.id))
                .hint("upgrade stagekeep")
        })?;
        let checkout = Repo::discover(&header.checkout)
            .ok()
            .filter(|found| found.common_dir == repo.common_dir && found.root == header.checkout);
        let checkout = checkout.unwrap_or_else(|| repo.clone());
        Self::new(
            &checkout,
            Config::read(crate::config::Source::saved(&checkout, header.config.clone()))?.into(),
            launch,
        )
    }

    /// Does now what `start` would begin with.
    pub fn loaded(self, watcher: &Watcher) -> Result<Self> {
        Ok(Self { loaded: Some(load(&self.stages, &self.tree, watcher, false)?), ..self })
    }

    pub(super) fn bound_to(self, spec_context: SpecContext) -> Self {
        Self { spec_context: Some(spec_context), ..self }
    }

    pub(super) fn spending(self, spending: &Arc<Spending>) -> Self {
        Self { spending: Some(spending.clone()), ..self }
    }

    /// A run that stops short still reports the steps that finished.
    pub fn start(self, watcher: Watcher) -> RunReport {
        let header = Header {
            format: journal::FORMAT,
            id: RunId::new(),
            title: self.launch.job.title(),
            spec: self.spec_context.as_ref().map(|spec_context| spec_context.spec.to_string()),
            checkout: self.tree.repo.root.clone(),
            seed: Digest::of(rand::random::<[u8; 32]>()),
            config: self.config.saved(self.stages.iter().map(|stage| &**stage)),
            launch: serde_json::json!(self.launch),
        };
        let journal = Journal::new(&self.tree.repo, header);
        self.carry_on(journal, watcher)
    }

    pub(super) fn carry_on(self, journal: Journal, watcher: Watcher) -> RunReport {
        let Self { tree, launch, spec_context, spending, config, route, stages, loaded } = self;
        let errand = if let Job::Errand(errand) = &launch.job { Some(errand) } else { None };
        let is_dry = errand.is_some_and(|errand| errand.purpose == Purpose::Explaining);
        let stages = match loaded.map_or_else(|| load(&stages, &tree, &watcher, is_dry), Ok) {
            Ok(stages) => stages,
            Err(error) => return RunReport::stopped(error),
        };
        let mut effects = Effects::new(journal, config.clone(), tree.snapshots.clone(), watcher.ui.clone());
        (effects.forced_backend, effects.default_backend) =
            (launch.backend, launch.job.is_attended().then_some(Backend::Driver));
        (effects.spending, effects.about) = (spending, launch.about);
        // The next invocation starts these afresh, with the config as it is then.
        let starts_afresh = spec_context.is_some() || !launch.job.is_attended();
        let is_check = matches!(launch.job, Job::Check { .. });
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
        let writes = launch.job.writes();
        let mut variables = launch.variables;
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
            reuses_results: matches!(launch.job, Job::Check { reuses_results: true, .. }),
            is_hands_on: false,
            is_under_claim: matches!(&launch.job, Job::Hop(hop) if hop.orders.claim.is_some()),
            is_dry,
            watcher,
            variables,
            reports,
            steps_taken,
        };

        let outcome = match launch.job {
            Job::Flow { fix, .. } => run.flow(&route, fix, None),
            Job::Errand(errand) => run.errand(&errand, &route),
            Job::Hop(hop) => run.hop(&hop.name, &route, &hop.checkpoint),
            Job::Check { .. } => run.route(&route).and_then(|outcome| run.unless_stale(outcome)),
            Job::Run { .. } => run.route(&route),
        };
        let fixed_staged = run.tree.scope.staged && run.reports.iter().any(|step| step.landed);
        let outcome = outcome.map(|outcome| match outcome.status.is_ok() && fixed_staged {
            // In a hook, passing would commit the unfixed files.
            true => Outcome::new(Status::Fail, "the fixes are not staged, so `git add` them"),
            false => outcome,
        });
        let (repo, note) = (run.tree.repo.clone(), run.watcher.ui.note.clone());
        let report = run.finish(outcome, starts_afresh);
        if let (Some(id), Some(run), Some(Wait::Agent { .. })) = (&launch.channel, &report.run, &report.wait)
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
    let sandbox = Sandbox::new(&tree.repo.root, !is_dry)?;
    let load = |stage: &Arc<Stage>| {
        let compiled =
            sandbox.load(stage, || (watcher.live)(&stage.name, Live::Compiling(stage.program.size)))?;
        (watcher.live)(&stage.name, Live::Compiled);
        Ok((stage.name.clone(), Arc::new(Loaded { stage: stage.clone(), compiled })))
    };
    stages.iter().map(load).collect()
}
