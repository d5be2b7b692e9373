//! What a run's journal keeps of the command that started it, and the request that this stands for.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Hop;
use super::errand::{Errand, Purpose};
use crate::base::{Error, Result};
use crate::conductor::{
    Editor, Milestone, Plan, Reply, RunReport, RunRequest, SpecBranch, Steps, Target, Watcher, Writes,
    record_reply, saved_setting,
};
use crate::config::{Backend, Overrides, Variables};
use crate::effects::{SpecContext, Spending, Spent};
use crate::journal::{Journal, RunId, runs};
use crate::policy::Name;
use crate::repo::Repo;
use crate::view::Scope;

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

impl Launch {
    pub fn of(journal: &Journal) -> Result<Self> {
        let header = &journal.header;
        Self::deserialize(&header.launch).map_err(|error| {
            Error::input(format!("cannot tell what run {} was doing: {error}", header.id))
                .hint("upgrade stagekeep")
        })
    }

    /// A hop needs `context`.
    pub fn request(
        &self,
        context: Option<SpecContext>,
        spending: Option<Arc<Spending>>,
    ) -> Result<RunRequest> {
        let (steps, target) = match self.job.clone() {
            Job::Check { only, scope, writes, reuses_results } => (
                if only.is_empty() { Steps::Route("check".into()) } else { Steps::Named(only) },
                Target::Check { scope, writes, reuses_results },
            ),
            Job::Run { stage, file, overrides, writes } => {
                (Steps::Stage { stage, file, overrides }, Target::Checkout { writes, is_dry: false })
            }
            Job::Flow { route, fix } => (Steps::Route(route), Target::Snapshot { at: None, fix }),
            Job::Errand(errand) => {
                let target = match errand.purpose {
                    // Choosing a route is no reason to change the checkout.
                    Purpose::Routing => Target::Checkout { writes: Writes::Preview, is_dry: false },
                    Purpose::Explaining => Target::Checkout { writes: Writes::Preview, is_dry: true },
                    _ => Target::Snapshot { at: errand.at, fix: errand.orders.fix },
                };
                (Steps::Route(errand.route), target)
            }
            Job::Hop(hop) => {
                let is_behind = self.variables.0.get("behind") == Some(&true.into());
                let branch = SpecBranch {
                    context: context.ok_or_else(|| Error::failed("a hop needs its spec and its forge"))?,
                    edits_by: hop.editor(),
                    review_base: hop.checkpoint,
                    merges_base_first: is_behind && matches!(hop.name.as_str(), "work" | "gate-verify"),
                    is_behind,
                    shares_progress: hop.orders.claim.is_some(),
                    records: match hop.name.as_str() {
                        "plan-review" => Some(Milestone::PlanApproved),
                        "qa" => Some(Milestone::QaPassed),
                        _ => None,
                    },
                };
                (Steps::Route(hop.route.unwrap_or(hop.name)), Target::SpecBranch(branch))
            }
        };
        Ok(RunRequest {
            title: self.job.title(),
            steps,
            target,
            variables: self.variables.clone(),
            backend: self.backend,
            is_attended: self.job.is_attended(),
            channel: self.channel.clone(),
            about: self.about.clone(),
            spending,
        })
    }
}

impl Hop {
    fn editor(&self) -> Editor {
        match self.name.as_str() {
            "by-hand" | "gate-verify" | "gate-release" | "publish" => Editor::Person,
            _ => Editor::Agent,
        }
    }
}

/// Who edits the spec's worktree during `run`.
pub fn editor_of(repo: &Repo, run: &RunId) -> Editor {
    let launch =
        runs::summary(repo, run.clone()).header.and_then(|header| Launch::deserialize(header.launch).ok());
    match launch {
        Some(Launch { job: Job::Hop(hop), .. }) => hop.editor(),
        _ => Editor::Agent,
    }
}

impl Job {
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

    /// Only where someone attends is there a driver to fall back on.
    fn is_attended(&self) -> bool {
        match self {
            Self::Hop(hop) => hop.orders.taken.is_some(),
            Self::Errand(errand) => errand.orders.taken.is_some(),
            _ => true,
        }
    }
}

pub enum Resumed {
    Ran(Box<(Launch, RunReport)>),
    /// The answer is recorded. The pilot goes on with the run, and then with the hops after it.
    Hop(Box<Hop>, Repo),
    /// The same for an errand, with its variables.
    Errand(Box<Errand>, Variables, Repo),
}

/// `watcher` is given the run's launch, which says how it is to be shown.
pub fn resume(
    repo: &Repo,
    id: &RunId,
    reply: Option<Reply>,
    watcher: impl FnOnce(&Launch) -> Watcher,
) -> Result<Resumed> {
    let mut journal = Journal::open(repo, id)?;
    if let Some((status, reason)) = journal.ended() {
        return Err(Error::input(format!("run {id} has ended, so nothing was changed"))
            .detail(format!("{status}: {reason}"))
            .next(format!("stagekeep log {id}")));
    }
    let mut launch = Launch::of(&journal)?;
    let (checkout, config) = saved_setting(repo, &journal)?;
    if let Some(reply) = reply {
        record_reply(&mut journal, reply, &config)?;
    }
    let watcher = watcher(&launch);
    match &mut launch.job {
        Job::Hop(hop) => hop.orders.spent = Spent::at_park(repo, id),
        Job::Errand(errand) => errand.orders.spent = Spent::at_park(repo, id),
        _ => {}
    }
    if journal.was_torn {
        (watcher.ui.note)("the journal's last write had been cut off; the run goes on from the one before");
    }
    Ok(match launch.job {
        Job::Hop(hop) => Resumed::Hop(hop, checkout),
        Job::Errand(errand) => Resumed::Errand(errand, launch.variables, checkout),
        _ => {
            let report =
                Plan::new(&checkout, config, launch.request(None, None)?)?.carry_on(journal, watcher);
            Resumed::Ran((launch, report).into())
        }
    })
}
