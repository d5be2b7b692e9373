//! Finds files that a change adds or grows, and that are too large to keep in git.

mod limit;

use stagekeep_sdk::{Finding, Input, Outcome, Result, repo};

use crate::limit::Limit;

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    let limit: Limit = input.config()?;
    // `stage add` puts them there to be committed, and one with an interpreter in it is large.
    let is_stage = |path: &&String| path.starts_with(".flow/stages/") && path.ends_with(".wasm");
    for path in input.files.iter().filter(|path| !is_stage(path)) {
        let Some(excess) = limit.excess(path, stored_size(path, &limit)?) else { continue };
        let was_too_large = repo::base_size(path)?.is_some_and(|size| limit.excess(path, size).is_some());
        if !was_too_large && repo::attribute(path, "filter")?.as_deref() != Some("lfs") {
            Finding::error(format!(
                "{} KiB is over the limit of {} KiB; store it in Git LFS, or add it to `exclude` under \
                 [stages.large-files]",
                excess.kib, excess.max_kib
            ))
            .rule("too-large")
            .file(path)
            .report();
        }
    }
    Ok(Outcome::pass())
}

/// The file's size in git, which a filter may have changed. Asking can run the filter, so a file that would pass at
/// twice its size is taken as it is.
fn stored_size(path: &str, limit: &Limit) -> Result<u64> {
    let size = repo::stat(path)?.size;
    if limit.excess(path, size.saturating_mul(2)).is_none() {
        return Ok(size);
    }
    Ok(repo::attribute(path, "builtin_storedsize")?.and_then(|size| size.parse().ok()).unwrap_or(size))
}
