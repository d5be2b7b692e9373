//! `--all`: several pilots take the ready specs, each once, until none is left.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex};

use super::select::{Settled, refuse_dirty_checkout};
use super::{Pilot, PilotReport, PilotVerdict, Stop};
use crate::base::{Error, Result, interrupt, lock};
use crate::conductor::{Watcher, pool};
use crate::store::SpecId;

/// From what matters least to the caller to what matters most.
const URGENCY: [PilotVerdict; 7] = [
    PilotVerdict::NoWork,
    PilotVerdict::DeferredToLand,
    PilotVerdict::Advanced,
    PilotVerdict::Asked,
    PilotVerdict::Blocked,
    PilotVerdict::WaitingAgent,
    PilotVerdict::NeedsHuman,
];

/// Hears about each spec.
pub trait Tower: Sync {
    fn watcher_for(&self, spec: &SpecId) -> Watcher;
    fn finished(&self, report: PilotReport);
}

#[derive(Default)]
struct Queue {
    settled: Settled,
    flying: usize,
    stops: Vec<Stop>,
    /// What ends the whole invocation.
    error: Option<Error>,
}

impl Pilot {
    pub fn drain(self, jobs: usize, tower: &dyn Tower) -> PilotReport {
        let queue = Mutex::new(Queue { error: refuse_dirty_checkout(&self.repo).err(), ..Queue::default() });
        let changed = Condvar::new();
        pool::map(vec![(); jobs], jobs, |()| {
            let mut state = lock(&queue);
            while state.error.is_none() {
                let mut pilot = self.copilot();
                match pilot.pick(&mut state, tower) {
                    Ok(Some((id, lease))) => {
                        state.flying += 1;
                        drop(state);
                        pilot.watcher = tower.watcher_for(&id);
                        pilot.watcher.ui.ask = None;
                        // The others must not wait for ever for one that crashed.
                        let flown =
                            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| pilot.fly_one(&id)));
                        let stop = flown
                            .unwrap_or_else(|_| Stop::by(Error::failed("stagekeep crashed; this is a bug")));
                        drop(lease);
                        state = lock(&queue);
                        state.flying -= 1;
                        state.stops.push(stop.clone());
                        tower.finished(pilot.report(stop));
                        changed.notify_all();
                    }
                    // What is in the air may free others.
                    Ok(None) if state.flying > 0 => {
                        state = changed.wait(state).unwrap_or_else(|held| held.into_inner())
                    }
                    Ok(None) => break,
                    Err(error) => state.error = Some(error),
                }
            }
        });
        let Queue { stops, error, .. } = std::mem::take(&mut *lock(&queue));
        let stop = error.map_or_else(|| summary(&stops), Stop::by);
        self.report(stop)
    }

    fn pick(
        &mut self,
        state: &mut Queue,
        tower: &dyn Tower,
    ) -> Result<Option<(SpecId, Option<std::fs::File>)>> {
        loop {
            interrupt::check()?;
            let known = state.settled.merged.len();
            let (chosen, passed_over) = self.select_among(true, &mut state.settled)?;
            for (id, stop) in passed_over.into_iter().filter_map(|passed| Some((passed.spec, passed.stop?))) {
                state.settled.tried.insert(id.clone());
                if stop.verdict != PilotVerdict::NoWork {
                    state.stops.push(stop.clone());
                    tower.finished(Self { spec: Some(id), ..self.copilot() }.report(stop));
                }
            }
            match chosen {
                Ok((spec, lease)) => {
                    state.settled.tried.insert(spec.id.clone());
                    return Ok(Some((spec.id, lease)));
                }
                Err(_) if state.settled.merged.len() == known => return Ok(None),
                Err(_) => {}
            }
        }
    }

    /// It shares this one's config, forge and budget.
    fn copilot(&self) -> Self {
        Self::with(
            &self.repo,
            self.config.clone(),
            self.forge.clone(),
            self.spending.clone(),
            self.orders.clone(),
            self.consent,
            self.watcher.clone(),
        )
    }
}

fn summary(stops: &[Stop]) -> Stop {
    let rank = |stop: &&Stop| URGENCY.iter().position(|verdict| *verdict == stop.verdict);
    let Some(worst) = stops.iter().max_by_key(rank) else {
        return Stop::new(PilotVerdict::NoWork, "no ready spec with satisfied deps");
    };
    let names: Vec<_> = stops.iter().map(|stop| stop.verdict.name()).collect();
    let count = |name: &String| format!("{} {name}", names.iter().filter(|other| *other == name).count());
    let counts: Vec<_> = names.iter().collect::<BTreeSet<_>>().into_iter().map(count).collect();
    Stop::new(worst.verdict, counts.join(", "))
}
