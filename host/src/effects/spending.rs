//! What an unattended invocation has spent, across all of its hops.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::agent::Usage;
use crate::base::{Error, Result, lock};
use crate::config::Budget;

const DEFAULT_TIME: Duration = Duration::from_secs(8 * 3600);
const DEFAULT_ROUNDS: u32 = 200;

pub struct Spending {
    budget: Budget,
    started: Instant,
    spent: Mutex<(u32, Usage)>,
}

impl Spending {
    pub fn new(budget: Budget) -> Self {
        Self { budget, started: Instant::now(), spent: Mutex::default() }
    }

    /// Counts one more agent step, if the budget has room for it.
    pub fn begin_round(&self) -> Result<()> {
        let spent = &mut *lock(&self.spent);
        self.check(spent).map(|()| spent.0 += 1)
    }

    pub fn require_room(&self) -> Result<()> {
        self.check(&lock(&self.spent))
    }

    fn check(&self, (rounds, usage): &(u32, Usage)) -> Result<()> {
        let (time, most) =
            (self.budget.time.unwrap_or(DEFAULT_TIME), self.budget.rounds.unwrap_or(DEFAULT_ROUNDS));
        let (key, amount) = match self.budget.cost {
            _ if self.started.elapsed() >= time => ("time", humantime::format_duration(time).to_string()),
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
        lock(&self.spent).1.add(usage);
    }

    pub fn usage(&self) -> Usage {
        lock(&self.spent).1
    }
}
