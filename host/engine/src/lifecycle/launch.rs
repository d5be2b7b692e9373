//! What a run was started for, as its journal keeps it, and the request to the conductor that follows from that.
//! A new run and a resumed one get their request in the same way.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::decide::Progress;
use super::hop::Hop;
use super::hop_variables::is_behind;
use super::options::FlowOptions;
use crate::base::{Error, Result};
use crate::conductor::{Editor, Plan, RunReport, RunRequest, SpecBranch, Steps, Target, Watcher, Writes};
use crate::config::{Backend, Overrides, Variables};
use crate::effects::{SpecContext, Spending};
use crate::journal::runs::{self, Summary};
use crate::journal::{Header, RunId};
use crate::policy::Name;
use crate::repo::{ObjectId, Repo};
use crate::store::SpecId;
use crate::view::Scope;

/// The route that `check` runs.
const CHECK_ROUTE: &str = "check";

/// All that decides a run, beside its config.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub job: Job,
    pub variables: Variables,
    /// The back end for every stage, whatever the config says.
    pub backend: Option<Backend>,
    /// The MCP server to wake when an agent step parks.
    pub channel: Option<Name>,
    /// The spec that stages see as the run's own, in a run on no spec's branch.
    pub about: Option<SpecId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Job {
    Check {
        only: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        skip: Vec<String>,
        scope: Scope,
        writes: Writes,
        reuses_results: bool,
        #[serde(default)]
        stages_fixes: bool,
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
    Hop(Box<HopRun>),
    #[serde(rename = "errand")]
    SideRun(Box<SideRun>),
}

/// A run on a spec's branch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HopRun {
    #[serde(rename = "name")]
    pub(super) hop: Hop,
    /// The route that the spec chose in place of the hop's own.
    pub(super) route: Option<String>,
    pub(super) spec: SpecId,
    #[serde(rename = "orders")]
    pub(super) options: FlowOptions,
    /// The commit since which the stages look at changes.
    pub(super) checkpoint: ObjectId,
    pub(super) before: Progress,
}

/// A run on the way to something else, and on no spec's branch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SideRun {
    pub(super) route: String,
    #[serde(rename = "purpose")]
    pub(super) kind: SideRunKind,
    #[serde(rename = "orders")]
    pub(super) options: FlowOptions,
    pub(super) subject: Option<SpecId>,
    /// The commit that it looks at, in place of the checkout.
    pub(super) at: Option<ObjectId>,
}

/// What a side run is for, and so what follows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SideRunKind {
    /// Choosing a row of the route table.
    Routing,
    /// The same under `--explain`, where it may have no effect at all.
    Explaining,
    Row,
    Triage,
    Goal,
}

impl Launch {
    pub(super) fn of(header: &Header) -> Result<Self> {
        Self::deserialize(&header.launch).map_err(|error| {
            Error::input(format!("cannot tell what run {} was doing: {error}", header.id))
                .hint("upgrade stagekeep")
        })
    }

    /// The options of the command that started it. `None` where that command is this one run.
    pub fn options(&self) -> Option<&FlowOptions> {
        match &self.job {
            Job::Hop(hop) => Some(&hop.options),
            Job::SideRun(side_run) => Some(&side_run.options),
            Job::Check { .. } | Job::Run { .. } | Job::Flow { .. } => None,
        }
    }

    /// The request for a run that is a whole command.
    pub fn request(&self) -> Result<RunRequest> {
        self.request_with(None, None)
    }

    /// Starts `plan`, which was made from this launch's request.
    pub fn start(&self, plan: Plan, watcher: Watcher) -> RunReport {
        plan.start(serde_json::json!(self), watcher)
    }

    pub(super) fn request_with(
        &self,
        context: Option<SpecContext>,
        spending: Option<Arc<Spending>>,
    ) -> Result<RunRequest> {
        let (title, steps, target) = match self.job.clone() {
            Job::Check { only, skip, scope, writes, reuses_results, stages_fixes } => {
                let steps =
                    if only.is_empty() { Steps::Route(CHECK_ROUTE.into()) } else { Steps::Named(only) };
                ("check".into(), steps, Target::Check { scope, skip, writes, reuses_results, stages_fixes })
            }
            Job::Run { stage, file, overrides, writes } => (
                format!("run {stage}"),
                Steps::Stage { stage, file, overrides },
                Target::Checkout { writes, is_dry: false },
            ),
            Job::Flow { route, fix } => {
                (format!("flow --route {route}"), Steps::Route(route), Target::Snapshot { at: None, fix })
            }
            Job::SideRun(run) => (run.title(), Steps::Route(run.route.clone()), run.target()),
            Job::Hop(run) => {
                let context =
                    context.ok_or_else(|| Error::failed("a hop runs only in the build of its spec"))?;
                let route = run.route.clone().unwrap_or(run.hop.name().into());
                let target = run.target(context, is_behind(&self.variables));
                (format!("{} {}", run.hop, run.spec), Steps::Route(route), target)
            }
        };
        Ok(RunRequest {
            title,
            steps,
            target,
            variables: self.variables.clone(),
            backend: self.backend,
            is_attended: self.options().is_none_or(|options| options.mode.is_attended()),
            channel: self.channel.clone(),
            about: self.about.clone(),
            spending,
        })
    }
}

impl HopRun {
    fn target(&self, context: SpecContext, is_behind: bool) -> Target {
        Target::SpecBranch(SpecBranch {
            context,
            review_base: self.checkpoint.clone(),
            edits_by: self.hop.edits_by(),
            merges_base_first: is_behind && matches!(self.hop, Hop::Work | Hop::GateVerify),
            is_behind,
            shares_progress: self.options.claim.is_some(),
            records: self.hop.milestone(),
        })
    }
}

impl SideRun {
    /// The side run of this kind about `subject` that has not ended.
    pub(super) fn unfinished(
        repo: &Repo,
        kind: SideRunKind,
        subject: &SpecId,
    ) -> Result<Option<(RunId, Self)>> {
        let wanted = |run: Summary| match Launch::of(&run.header?).ok()?.job {
            Job::SideRun(found) if found.kind == kind && found.subject.as_ref() == Some(subject) => {
                Some((run.id, *found))
            }
            _ => None,
        };
        Ok(runs::unfinished(repo)?.into_iter().find_map(wanted))
    }

    fn title(&self) -> String {
        match &self.subject {
            Some(spec) => format!("{} {spec}", self.route),
            None => self.route.clone(),
        }
    }

    fn target(&self) -> Target {
        match self.kind {
            // Choosing a route is no reason to change the checkout.
            SideRunKind::Routing => Target::Checkout { writes: Writes::Preview, is_dry: false },
            SideRunKind::Explaining => Target::Checkout { writes: Writes::Preview, is_dry: true },
            _ => Target::Snapshot { at: self.at.clone(), fix: self.options.fix },
        }
    }
}

/// The hop of `spec` that parked or was cut off, and its run.
pub(super) fn unfinished_hop(unfinished: &[Summary], spec: &SpecId) -> Result<Option<(Hop, RunId)>> {
    let Some(header) =
        unfinished.iter().find(|run| run.builds(spec.as_str())).and_then(|run| run.header.as_ref())
    else {
        return Ok(None);
    };
    match Launch::of(header)?.job {
        Job::Hop(run) => Ok(Some((run.hop, header.id.clone()))),
        _ => Err(Error::failed(format!("run {} is no hop of a spec", header.id))),
    }
}

/// Whose edits turn up in the worktree of this run.
pub(super) fn editor_of(repo: &Repo, run: &RunId) -> Editor {
    match runs::summary(repo, run.clone()).header.map(|header| Launch::of(&header)) {
        Some(Ok(Launch { job: Job::Hop(run), .. })) => run.hop.edits_by(),
        _ => Editor::Agent,
    }
}
