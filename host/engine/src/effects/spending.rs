//! What an invocation has spent, across all of its runs, and across the answers that carry it on after a park.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::agent::Usage;
use crate::base::{Error, Result, files, lock};
use crate::config::Budget;
use crate::journal::{RunId, runs};
use crate::repo::Repo;

const DEFAULT_TIME: Duration = Duration::from_secs(8 * 3600);
const DEFAULT_ROUNDS: u32 = 200;

pub struct Spending {
    budget: Budget,
    started: Instant,
    /// The `time` in here is only what had passed before `started`.
    spent: Mutex<Spent>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spent {
    /// Waiting for an answer doesn't count.
    time: Duration,
    rounds: u32,
    usage: Usage,
}

impl Spent {
    /// What had been spent when `run` parked. Nothing, for one that stopped in any other way.
    pub(crate) fn at_park(repo: &Repo, run: &RunId) -> Self {
        let bytes = std::fs::read(Self::path(repo, run)).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    /// Saves what a run had spent when it parked. With `None`, the run gets a new budget when it is resumed, without
    /// which a run that used up its budget could never go on.
    pub fn save(spent: Option<Self>, repo: &Repo, run: &RunId) -> Result<()> {
        let path = Self::path(repo, run);
        spent.map_or_else(|| files::remove_tree(&path), |spent| files::write_json(&path, &spent))
    }

    fn path(repo: &Repo, run: &RunId) -> PathBuf {
        runs::folder(repo, run).join("spent")
    }
}

impl Spending {
    pub fn new(budget: Budget, spent: Spent) -> Self {
        Self { budget, started: Instant::now(), spent: Mutex::new(spent) }
    }

    /// Counts one more agent step, if the budget has room for it.
    pub(crate) fn begin_round(&self) -> Result<()> {
        let spent = &mut *lock(&self.spent);
        self.check(spent)?;
        spent.rounds += 1;
        Ok(())
    }

    pub(crate) fn require_room(&self) -> Result<()> {
        self.check(&lock(&self.spent))
    }

    pub fn spent(&self) -> Spent {
        let spent = *lock(&self.spent);
        Spent { time: spent.time + self.started.elapsed(), ..spent }
    }

    fn check(&self, Spent { time: earlier, rounds, usage }: &Spent) -> Result<()> {
        let time = self.budget.time.unwrap_or(DEFAULT_TIME);
        let most = self.budget.rounds.unwrap_or(DEFAULT_ROUNDS);
        let (key, amount) = match self.budget.cost {
            _ if *earlier + self.started.elapsed() >= time => {
                ("time", humantime::format_duration(time).to_string())
            }
            _ if *rounds >= most => ("rounds", most.to_string()),
            _ if let Some(most) = self.budget.tokens.filter(|&most| usage.tokens() >= most) => {
                ("tokens", most.to_string())
            }
            Some(cost) if usage.dollars >= cost => ("cost", format!("${cost}")),
            _ => return Ok(()),
        };
        Err(Error::needs_person(format!("the {key} budget of {amount} is used up"))
            .hint(format!("the work so far is on the spec's branch; run again, or raise `--max-{key}` or `{key}` under [budget]")))
    }

    pub fn add(&self, usage: Usage) {
        lock(&self.spent).usage.add(usage);
    }

    pub fn usage(&self) -> Usage {
        lock(&self.spent).usage
    }
}
