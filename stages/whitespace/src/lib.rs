//! Removes trailing whitespace and ends each file with one newline. It can also mend mixed line endings and remove byte
//! order marks.

mod attributes;
mod encoding;
mod marks;
mod style;
mod tidy;

use stagekeep_sdk::{Finding, Input, Mode, Outcome, Result, repo, text};

use crate::style::Style;
use crate::tidy::{Flaw, Rules, Tidied};

stagekeep_sdk::stage!(run);

/// A file and its fixed copy have to fit in memory together.
const MAX_MIB: u64 = 32;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Config {
    mixed_endings: bool,
    byte_order_marks: bool,
}

fn run(input: Input) -> Result<Outcome> {
    let config: Config = input.config()?;
    for path in &input.files {
        let Some(style) = Style::of(path) else { continue };
        let Some(contents) = read_text(path)? else { continue };
        // Attributes can only excuse a flaw. So a tidy file costs no call to git, and stays tidy whatever they say.
        if fix(&config, path, &contents, style, Rules::ALL).is_none() || !encoding::is_utf8_text(&contents) {
            continue;
        }
        let Some(rules) = attributes::rules(path)? else { continue };
        let Some(Tidied { fixed, flaws }) = fix(&config, path, &contents, style, rules) else { continue };
        match input.mode {
            Mode::Check => report(path, &flaws, ""),
            Mode::Fix if repo::may_write(path) => repo::write(path, fixed)?,
            Mode::Fix => report(path, &flaws, "; fix it by hand, as this stage may not write the file"),
        }
    }
    Ok(Outcome::pass())
}

/// Makes each fix to the result of the one before. None of them moves a line. `None` if there is nothing to fix.
fn fix(config: &Config, path: &str, contents: &[u8], style: Style, rules: Rules) -> Option<Tidied> {
    let mut all: Option<Tidied> = None;
    let mut make = |step: &dyn Fn(&[u8]) -> Option<Tidied>| {
        if let Some(mut next) = step(all.as_ref().map_or(contents, |so_far| &so_far.fixed)) {
            next.flaws.extend(all.take().into_iter().flat_map(|so_far| so_far.flaws));
            next.flaws.sort_by_key(|&(line, _)| line);
            all = Some(next);
        }
    };
    if config.byte_order_marks {
        make(&|bytes| marks::remove_byte_order_mark(path, bytes));
    }
    if config.mixed_endings {
        make(&|bytes| marks::unify_endings(bytes, rules.newline));
    }
    make(&|bytes| tidy::tidy(bytes, style, rules));
    all
}

fn read_text(path: &str) -> Result<Option<Vec<u8>>> {
    let start = repo::read_at(path, 0, text::BINARY_PROBE as u32)?;
    if text::is_binary(&start) {
        Ok(None)
    } else if start.len() < text::BINARY_PROBE {
        Ok(Some(start))
    } else if repo::stat(path)?.size > MAX_MIB << 20 {
        if attributes::rules(path)?.is_some() {
            Finding::warning(format!("not checked: over {MAX_MIB} MiB"))
                .rule("too-large")
                .file(path)
                .report();
        }
        Ok(None)
    } else {
        Ok(Some(repo::read(path)?))
    }
}

fn report(path: &str, flaws: &[(usize, Flaw)], advice: &str) {
    for &(line, flaw) in flaws {
        let (rule, message) = match flaw {
            Flaw::Trailing { lines: 1 } => ("trailing", "trailing whitespace".into()),
            Flaw::Trailing { lines } => {
                ("trailing", format!("trailing whitespace on {lines} lines, from here on"))
            }
            Flaw::NoFinalNewline => ("final-newline", "no newline at the end of the file".into()),
            Flaw::BlankEnd => ("blank-end", "blank lines at the end of the file".into()),
            Flaw::ByteOrderMark => ("byte-order-mark", "a byte order mark".into()),
            Flaw::MixedEndings { lf, crlf } => {
                ("mixed-endings", format!("mixed line endings: {lf} LF, {crlf} CRLF"))
            }
        };
        Finding::error(message + advice).rule(rule).file(path).line(line).report();
    }
}
