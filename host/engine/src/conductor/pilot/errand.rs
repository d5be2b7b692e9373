//! A route that is run on the way to something else, and on no spec's branch.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Job, Launch, Orders};
use crate::base::Result;
use crate::conductor::{Plan, RunReport, Watcher, saved_setting};
use crate::config::{Config, Variables};
use crate::effects::Spending;
use crate::journal::{Journal, RunId, runs};
use crate::repo::{ObjectId, Repo};
use crate::store::SpecId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Errand {
    pub route: String,
    pub purpose: Purpose,
    pub orders: Orders,
    /// The spec that its stages see as the run's own.
    pub subject: Option<SpecId>,
    /// The commit that it looks at, in place of the checkout.
    pub at: Option<ObjectId>,
}

/// What goes on after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// Choosing a row of the table. With `--explain` it may have no effect at all.
    Routing,
    Explaining,
    Row,
    Triage,
    Goal,
}

impl Errand {
    pub fn start(
        self,
        repo: &Repo,
        config: &Arc<Config>,
        own: &Variables,
        spending: &Arc<Spending>,
        watcher: &Watcher,
    ) -> Result<RunReport> {
        let mut variables = self.orders.variables.clone();
        variables.0.extend(own.0.clone());
        let launch = Launch {
            about: self.subject.clone(),
            ..self.orders.clone().launch(Job::Errand(self.into()), variables)
        };
        let request = launch.request(None, Some(spending.clone()))?;
        Ok(Plan::new(repo, config.clone(), request)?.start(serde_json::json!(launch), watcher.clone()))
    }

    pub fn resume(
        repo: &Repo,
        run: &RunId,
        spending: &Arc<Spending>,
        watcher: &Watcher,
    ) -> Result<RunReport> {
        let journal = Journal::open(repo, run)?;
        let request = Launch::of(&journal)?.request(None, Some(spending.clone()))?;
        let (checkout, config) = saved_setting(repo, &journal)?;
        Ok(Plan::new(&checkout, config, request)?.carry_on(journal, watcher.clone()))
    }

    /// The one for `purpose` about `subject` that has not ended.
    pub fn unfinished(repo: &Repo, purpose: Purpose, subject: &SpecId) -> Result<Option<(RunId, Self)>> {
        let errand = |run: runs::Summary| match Launch::deserialize(run.header?.launch).ok()?.job {
            Job::Errand(errand) if errand.purpose == purpose && errand.subject.as_ref() == Some(subject) => {
                Some((run.id, *errand))
            }
            _ => None,
        };
        Ok(runs::unfinished(repo)?.into_iter().find_map(errand))
    }
}
