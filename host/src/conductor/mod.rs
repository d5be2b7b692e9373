//! Sequences stages, decides what lands, and gives the verdict. Everything that runs is a route.

mod batch;
mod interpreter;
mod pool;
mod report;
mod settle;
mod verdict;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use report::{Changed, StepReport};
pub use verdict::{RunReport, Verdict};

use crate::base::Result;
use crate::config::{Config, Overrides, Route, Stage, Variables};
use crate::policy::Name;
use crate::sandbox::{Compiled, Listener, Live, Sandbox};
use crate::view::Tree;

/// What becomes of the changes that a stage makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    /// Each changed file is a finding.
    Findings,
    Land,
    /// They are shown as a diff.
    Preview,
}

/// Hears about a run as it goes.
#[derive(Clone)]
pub struct Watcher {
    pub live: Listener,
    pub finished: Arc<dyn Fn(&StepReport) + Send + Sync>,
}

/// A route, and all that it needs to run.
pub struct Plan {
    route: Route,
    routes: BTreeMap<Name, Route>,
    stages: Vec<Stage>,
}

struct Loaded {
    stage: Stage,
    compiled: Compiled,
}

struct Run {
    routes: Arc<BTreeMap<Name, Route>>,
    stages: BTreeMap<Name, Arc<Loaded>>,
    tree: Arc<Tree>,
    writes: Writes,
    watcher: Watcher,
    variables: Variables,
    reports: Vec<StepReport>,
    steps_taken: usize,
}

impl Plan {
    /// Reads and checks every stage that `route` could reach, so that a bad one is found before any runs.
    pub fn new(config: &Config, route: Route) -> Result<Self> {
        let mut names: Vec<_> =
            config.steps_under(&route).into_iter().filter_map(|step| step.action.stage()).collect();
        names.sort();
        names.dedup();
        let stages =
            names.into_iter().map(|name| config.stage(name, &Overrides::default())).collect::<Result<_>>()?;
        Ok(Self { route, routes: config.routes().clone(), stages })
    }

    pub fn single(stage: Stage) -> Self {
        Self { route: Route::of_stages([stage.name.clone()]), routes: BTreeMap::new(), stages: vec![stage] }
    }

    /// A run that stops short still reports the steps that finished.
    pub fn run(self, tree: Arc<Tree>, writes: Writes, variables: Variables, watcher: Watcher) -> RunReport {
        let Self { route, routes, stages } = self;
        let stages = match load(stages, &tree, &watcher) {
            Ok(stages) => stages,
            Err(error) => return RunReport::stopped(error),
        };
        let mut run = Run {
            routes: Arc::new(routes),
            stages,
            tree,
            writes,
            watcher,
            variables,
            reports: Vec::new(),
            steps_taken: 0,
        };
        run.variables.set("fix", writes != Writes::Findings);
        let outcome = run.route(&route);
        RunReport::new(outcome, run.reports)
    }
}

fn load(stages: Vec<Stage>, tree: &Tree, watcher: &Watcher) -> Result<BTreeMap<Name, Arc<Loaded>>> {
    let sandbox = Sandbox::new(&tree.repo.root)?;
    let load = |stage: Stage| {
        let compiled = sandbox.load(&stage, || (watcher.live)(&stage.name, Live::Compiling))?;
        (watcher.live)(&stage.name, Live::Compiled);
        Ok((stage.name.clone(), Arc::new(Loaded { stage, compiled })))
    };
    stages.into_iter().map(load).collect()
}
