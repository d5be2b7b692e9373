//! Finds files that are too large to keep in git.

mod limit;

use stagekeep_sdk::{Finding, Input, Outcome, Result, repo};

use crate::limit::Limit;

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    let limit: Limit = input.config()?;
    for path in &input.files {
        if let Some(excess) = limit.excess(path, repo::stat(path)?.size)
            && repo::attribute(path, "filter")?.as_deref() != Some("lfs")
        {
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
