use std::sync::Mutex;
use std::thread;

use crate::base::lock;
use crate::sandbox::THREAD_STACK;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Does `jobs` on up to `threads` threads, this one included. Results are in the order of the jobs.
pub fn map<J: Send, R: Send>(jobs: Vec<J>, threads: usize, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let helpers = threads.min(jobs.len()).saturating_sub(1);
    let queue = Mutex::new(jobs.into_iter().enumerate());
    let results = Mutex::new(Vec::new());
    let drain = || {
        let next = || lock(&queue).next();
        while let Some((index, job)) = next() {
            let result = work(job);
            lock(&results).push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Where no thread can be had, those that there are do the work.
            let _ = thread::Builder::new().stack_size(THREAD_STACK).spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut results = std::mem::take(&mut *lock(&results));
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}
