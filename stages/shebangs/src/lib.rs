//! Finds files whose executable bit and first line disagree, and sets the bit to match.

mod flaw;

use stagekeep_sdk::{Finding, Input, Mode, Outcome, Result, repo, text};

use crate::flaw::Flaw;

stagekeep_sdk::stage!(run);

/// Enough for a `#!` and the start of its path.
const SHEBANG_PROBE: u32 = 64;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Config {
    disable: Vec<String>,
}

fn run(input: Input) -> Result<Outcome> {
    let Config { disable } = input.config()?;
    for path in &input.files {
        let is_executable = repo::stat(path)?.executable;
        let probe = if is_executable { text::BINARY_PROBE as u32 } else { SHEBANG_PROBE };
        let Some(flaw) = Flaw::of(path, &repo::read_at(path, 0, probe)?, is_executable) else { continue };
        if disable.iter().any(|rule| rule == flaw.rule()) || is_opaque(path)? {
            continue;
        }
        match flaw.executable_bit() {
            Some(bit) if input.mode == Mode::Fix && repo::may_write(path) => repo::set_executable(path, bit)?,
            _ => Finding::error(flaw.message()).rule(flaw.rule()).file(path).line(1).report(),
        }
    }
    Ok(Outcome::pass())
}

/// Whether git's attributes say that the bytes are no text, or not the file's own, as with a pointer of Git LFS.
fn is_opaque(path: &str) -> Result<bool> {
    let is_binary = repo::attribute(path, "diff")?.as_deref() == Some("unset");
    Ok(is_binary || repo::attribute(path, "filter")?.is_some_and(|filter| filter != "unset"))
}
