//! `--all`: several jobs take the ready specs, each spec once, until none is left.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};

use super::commands::build_chosen;
use super::invocation::Invocation;
use super::select::{Chosen, NONE_READY, Selector, refuse_dirty_checkout};
use super::stop::{Report, Stop, StopKind};
use crate::base::{Error, Result, interrupt, lock};
use crate::conductor::{Watcher, pool};
use crate::store::SpecId;

/// Hears about each spec.
pub trait BatchObserver: Sync {
    fn watcher_for(&self, spec: &SpecId) -> Watcher;
    fn finished(&self, report: Report);
}

/// What the jobs share.
struct Queue<'a> {
    selector: Selector<'a>,
    running: usize,
    /// How each spec ended.
    ends: Vec<StopKind>,
    /// What ends the whole invocation.
    error: Option<Error>,
}

pub fn build_all(invocation: &Invocation, jobs: usize, observer: &dyn BatchObserver) -> Report {
    invocation.report(|_| {
        refuse_dirty_checkout(&invocation.project.repo)?;
        let selector = Selector::new(invocation, None);
        let queue = Mutex::new(Queue { selector, running: 0, ends: Vec::new(), error: None });
        let spec_ended = Condvar::new();
        pool::map(vec![(); jobs], jobs, |()| {
            let mut state = lock(&queue);
            while state.error.is_none() {
                match state.pick(invocation, observer) {
                    Ok(Some(chosen)) => {
                        state.running += 1;
                        drop(state);
                        let report = build_one(invocation, observer, chosen);
                        state = lock(&queue);
                        state.running -= 1;
                        state.finish(report, observer);
                        spec_ended.notify_all();
                    }
                    // A running spec may be a dependency of a waiting one, so wait for it.
                    Ok(None) if state.running > 0 => {
                        state = spec_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
                    }
                    Ok(None) => break,
                    Err(error) => state.error = Some(error),
                }
            }
        });
        let mut state = lock(&queue);
        state.error.take().map_or_else(|| Ok(summary(&state.ends)), Err)
    })
}

impl Queue<'_> {
    /// Takes the next spec, and reports those that were passed over for good.
    fn pick(&mut self, invocation: &Invocation, observer: &dyn BatchObserver) -> Result<Option<Chosen>> {
        loop {
            interrupt::check()?;
            let selection = self.selector.take()?;
            let mut has_found_merge = false;
            for passed in selection.passed_over {
                let Some(stop) = passed.stop else { continue };
                if stop.kind.is_merged() {
                    has_found_merge = true;
                } else {
                    self.finish(
                        Report { spec: Some(passed.spec), ..invocation.report(|_| Ok(stop)) },
                        observer,
                    );
                }
            }
            // A spec that was found merged may be what an earlier one was waiting for.
            if selection.chosen.is_some() || !has_found_merge {
                return Ok(selection.chosen);
            }
        }
    }

    fn finish(&mut self, report: Report, observer: &dyn BatchObserver) {
        self.ends.push(report.stop.kind);
        observer.finished(report);
    }
}

fn build_one(invocation: &Invocation, observer: &dyn BatchObserver, chosen: Chosen) -> Report {
    let own = invocation.watched_by(observer.watcher_for(&chosen.spec.id));
    own.report(|history| {
        // The other jobs must not wait for ever for one that crashed.
        catch_unwind(AssertUnwindSafe(|| build_chosen(&own, history, chosen)))
            .map_err(|_| Error::failed("stagekeep crashed; this is a bug"))
    })
}

/// The verdict that matters most to the caller, with a count of each.
fn summary(ends: &[StopKind]) -> Stop {
    let Some(most_urgent) = ends.iter().copied().max_by_key(|kind| urgency(*kind)) else {
        return Stop::new(StopKind::NoWork, NONE_READY);
    };
    let mut counts = BTreeMap::new();
    for kind in ends {
        *counts.entry(kind.flow_verdict()).or_insert(0) += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
    Stop::new(most_urgent, counts.join(", "))
}

fn urgency(kind: StopKind) -> u8 {
    match kind {
        StopKind::NoWork | StopKind::AlreadyMerged | StopKind::OnGatedRoute(_) => 0,
        StopKind::Queued | StopKind::AwaitingReview => 1,
        StopKind::Advanced | StopKind::Merged | StopKind::FixingCi | StopKind::Resolving => 2,
        StopKind::HasQuestions => 3,
        StopKind::Blocked => 4,
        StopKind::WaitingAgent => 5,
        _ => 6,
    }
}
