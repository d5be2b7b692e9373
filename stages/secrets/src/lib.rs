//! Finds private keys and the tokens of well-known providers.

mod candidates;
mod config;
mod key;
mod placeholder;
mod providers;
#[cfg(test)]
mod samples;
mod scan;
mod secret;
mod token;

use stagekeep_sdk::{Finding, Input, Outcome, Result, repo, text};

use crate::config::Config;
use crate::scan::Scanner;

stagekeep_sdk::stage!(run);

/// Keeps a dump of credentials from using up the stage's output limit. Allowed secrets don't count.
const MOST_FINDINGS_PER_FILE: usize = 50;

fn run(input: Input) -> Result<Outcome> {
    let config: Config = input.config()?;
    let scanner = Scanner::new();
    for path in &input.files {
        check_file(path, &scanner, &config)?;
    }
    Ok(Outcome::pass())
}

fn check_file(path: &str, scanner: &Scanner, config: &Config) -> Result<()> {
    let mut findings = 0;
    for window in text::windows(path) {
        let window = window?;
        let mut locate = window.locator();
        for secret in scanner.scan(&window).iter().filter(|secret| !config.allows(secret)) {
            if findings == 0 && repo::attribute(path, "builtin_encrypted")?.is_some() {
                return Ok(());
            }
            if findings == MOST_FINDINGS_PER_FILE {
                Finding::note("this file has more secrets than are shown").file(path).report();
                return Ok(());
            }
            findings += 1;
            let at = locate(secret.span.start);
            Finding::error(secret.message())
                .rule(secret.rule)
                .file(path)
                .line(at.line)
                .column(at.column)
                .report();
        }
    }
    Ok(())
}
