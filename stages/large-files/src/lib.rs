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
        let Some(excess) = limit.excess(path, repo::stat(path)?.size) else { continue };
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
