//! The stored state of a goal: its child specs, and the readings of its criteria before each child.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Criterion, CriterionTarget, Spec, SpecId, Store};
use crate::base::{Digest, Result, files};
use crate::config::Config;
use crate::repo::Repo;

const FORMAT: u32 = 1;
/// A goal is stalled once this many merged children in a row have improved no criterion.
pub(crate) const IDLE_CHILDREN: usize = 2;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Goal {
    format: u32,
    pub children: Vec<ChildSpec>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChildSpec {
    pub spec: SpecId,
    /// The hash of the goal's text. Readings that were made under another text can't be compared.
    pub goal: Digest,
    pub before: Vec<Reading>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reading {
    #[serde(flatten)]
    pub criterion: Criterion,
    pub is_met: bool,
    pub value: Option<f64>,
    /// What was seen, or who said so.
    pub evidence: String,
}

impl Reading {
    fn distance(&self) -> f64 {
        let measured = self.criterion.measure.as_ref().zip(self.value);
        if self.is_met {
            -1.0
        } else {
            measured.map_or(f64::INFINITY, |(measure, value)| measure.target.distance_from(value))
        }
    }
}

impl Goal {
    pub fn load(repo: &Repo, id: &SpecId) -> Result<Self> {
        let stored = files::read_versioned(
            &path(repo, id),
            FORMAT,
            "remove that file: the goal is then measured afresh",
        )?;
        Ok(stored.unwrap_or(Self { format: FORMAT, children: Vec::new() }))
    }

    /// Whether a spec that is not ready looks meant for `--goal`.
    pub fn fits(repo: &Repo, config: &Config, spec: &Spec) -> Result<bool> {
        let criteria = Criterion::all_in(&Store::new(repo).body(spec)?.1, config).unwrap_or_default();
        let has_a_bound = criteria
            .iter()
            .filter_map(|criterion| criterion.measure.as_ref())
            .any(|measure| !matches!(measure.target, CriterionTarget::Passes));
        Ok(spec.build.is_none() && (has_a_bound || path(repo, &spec.id).exists()))
    }

    pub fn save(&self, repo: &Repo, id: &SpecId) -> Result<()> {
        files::write_json(&path(repo, id), self)
    }

    /// Whether the last children brought no criterion nearer than it had ever been. Going back and forth is no progress.
    pub(crate) fn is_stalled(&self, goal: Digest, now: &[Reading]) -> bool {
        let earlier = self.children.iter().filter(|child| child.goal == goal).map(|child| &child.before[..]);
        let history: Vec<_> = earlier.chain([now]).collect();
        let has_moved = |at: usize| {
            let is_best = |(index, reading): (usize, &Reading)| {
                history[..at]
                    .iter()
                    .all(|then| then.get(index).is_none_or(|then| reading.distance() < then.distance()))
            };
            history[at].iter().enumerate().any(is_best)
        };
        history.len() > IDLE_CHILDREN && !(history.len() - IDLE_CHILDREN..history.len()).any(has_moved)
    }
}

fn path(repo: &Repo, id: &SpecId) -> PathBuf {
    repo.state_dir().join(format!("goals/{id}.json"))
}
