//! Finds JSON, TOML and YAML files that do not parse.

mod format;
mod json;
mod problem;
mod template;
mod yaml;

use stagekeep_sdk::{Finding, Input, Outcome, Result, repo};

use crate::format::Format;
use crate::problem::Problem;

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    for path in &input.files {
        let Some(format) = Format::of(path) else { continue };
        let max_mib = format.max_mib();
        if repo::stat(path)?.size > max_mib << 20 {
            Finding::warning(format!("not checked: over {max_mib} MiB"))
                .rule("too-large")
                .file(path)
                .report();
        } else if let Err(Problem { message, at }) = format.check(&repo::read(path)?) {
            Finding::error(message).rule(format.rule()).file(path).line(at.line).column(at.column).report();
        }
    }
    Ok(Outcome::pass())
}
