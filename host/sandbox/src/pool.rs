//! Threads that can run stages: each has a stack of [`THREAD_STACK`], and the cancel token of the thread that made it.

use std::sync::Mutex;
use std::thread;

use stagekeep_tree::base::{CancelToken, lock};

use crate::THREAD_STACK;

/// How many threads this process can run at once.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Does `jobs` on up to `threads` threads, the calling thread included. The results are in the order of the jobs.
pub fn map<J: Send, R: Send>(jobs: Vec<J>, threads: usize, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let extra_threads = threads.min(jobs.len()).saturating_sub(1);
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let results = Mutex::new(Vec::new());
    let token = CancelToken::current();
    let work_through_queue = || {
        let _entered = token.as_ref().map(CancelToken::enter);
        let next = || lock(&queue).next();
        while let Some((index, job)) = next() {
            let result = work(job);
            lock(&results).push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 0..extra_threads {
            // If the system gives no more threads, the threads that did start do all the work.
            let _ = thread::Builder::new().stack_size(THREAD_STACK).spawn_scoped(scope, work_through_queue);
        }
        work_through_queue();
    });
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use stagekeep_tree::base::interrupt;

    use super::*;

    #[test]
    fn every_thread_has_the_callers_cancel_token_and_results_keep_their_order() {
        let token = CancelToken::new();
        token.cancel();
        let _entered = token.enter();
        let all_started = Barrier::new(3);
        let results = map(vec![1, 2, 3], 3, |job| {
            all_started.wait();
            (job, interrupt::is_requested())
        });
        assert_eq!(results, [(1, true), (2, true), (3, true)]);
    }
}
