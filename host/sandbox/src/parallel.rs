//! Runs several stages side by side, and a `per-file` stage as many instances.

use std::ops::RangeInclusive;
use std::sync::Arc;

use stagekeep_tree::base::{Result, interrupt};
use stagekeep_tree::repo::Listing;
use stagekeep_tree::view::{SharedReads, Tree};

use crate::{InstanceResult, StageRun, pool};

/// The number of files for one instance of a `per-file` stage: enough to be worth a fresh instance, and few enough to
/// keep every core busy to the end.
const BATCH_FILES: RangeInclusive<usize> = 16..=128;
/// Up to this many stages that are not `per-file` get a thread each, even with fewer cores, since they may be sleeping.
const MAX_WHOLE_STAGES_AT_ONCE: usize = 8;

/// One instance that is to be run.
struct Batch {
    /// The index of the instance's invocation.
    stage_run: usize,
    files: Listing,
}

/// Runs the stages side by side on `tree`, with no capabilities. Gives the results of each invocation's instances, in
/// the order of `stage_runs`. No stage sees another's writes. The only error is that the run was cancelled.
pub fn run_together(stage_runs: &[StageRun], tree: &Arc<Tree>) -> Result<Vec<Vec<InstanceResult>>> {
    let jobs = plan_jobs(stage_runs);
    let whole_stages = stage_runs.iter().filter(|stage_run| !is_per_file(stage_run)).count();
    let threads = match jobs.len() {
        0 | 1 => 1,
        _ => pool::cores().max(whole_stages.min(MAX_WHOLE_STAGES_AT_ONCE)),
    };
    let run_job = |job: Vec<Batch>| {
        let reads = (job.len() > 1).then(|| Arc::new(SharedReads::with_room_for(&job[0].files)));
        let run = |Batch { stage_run, files }| {
            (stage_run, stage_runs[stage_run].run_batch(tree, files, reads.clone()))
        };
        job.into_iter().map(run).collect::<Vec<_>>()
    };
    let mut results: Vec<Vec<InstanceResult>> = stage_runs.iter().map(|_| Vec::new()).collect();
    for (stage_run, result) in pool::map(jobs, threads, run_job).into_iter().flatten() {
        results[stage_run].extend(result);
    }
    interrupt::check()?;
    Ok(results)
}

/// Divides the work into jobs, each of which one thread does in order. A stage that is not `per-file` is one job. The
/// nth batches of all `per-file` stages are one job too, so that their files are read once.
fn plan_jobs(stage_runs: &[StageRun]) -> Vec<Vec<Batch>> {
    let mut jobs = Vec::new();
    let mut shared_jobs: Vec<Vec<Batch>> = Vec::new();
    for (index, stage_run) in stage_runs.iter().enumerate() {
        if !is_per_file(stage_run) {
            jobs.push(vec![Batch { stage_run: index, files: stage_run.files.clone() }]);
            continue;
        }
        for (number, files) in split(&stage_run.files).enumerate() {
            if number == shared_jobs.len() {
                shared_jobs.push(Vec::new());
            }
            shared_jobs[number].push(Batch { stage_run: index, files });
        }
    }
    jobs.extend(shared_jobs);
    jobs
}

fn is_per_file(stage_run: &StageRun) -> bool {
    stage_run.stage().program.is_per_file()
}

/// Aims at eight batches for each core. The cores are not counted for a short list, since counting takes time.
fn split(files: &Listing) -> impl Iterator<Item = Listing> {
    let fewest = *BATCH_FILES.start();
    let size = if files.len() <= fewest { fewest } else { files.len() / (pool::cores() * 8) };
    files.chunks(size.clamp(fewest, *BATCH_FILES.end())).map(Listing::from)
}
