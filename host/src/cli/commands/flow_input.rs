//! Reads the input of `flow`: words, a file or stdin.

use std::fs::File;
use std::io::Read;

use rustix::fs::FileType;

use crate::base::{Error, IoContext, Result, files};
use crate::cli::Context;
use crate::lifecycle::Input;

/// About 250,000 tokens.
const MAX_BYTES: u64 = bytesize::MIB;

pub fn read(words: &[String], context: &Context) -> Result<Input> {
    // Read only a pipe or a file. An agent's shell often leaves stdin as a socket that nobody will close.
    let is_piped = || {
        rustix::fs::fstat(std::io::stdin()).is_ok_and(|stdin| {
            matches!(FileType::from_raw_mode(stdin.st_mode), FileType::Fifo | FileType::RegularFile)
        })
    };
    match words {
        [] if !is_piped() => Ok(Input { text: String::new(), file: None }),
        [] => from_stdin(""),
        [leading_words @ .., dash] if dash == "-" => from_stdin(&leading_words.join(" ")),
        [name]
            if !name.contains(".flow/specs/")
                && context.folder.join(name).metadata().is_ok_and(|found| !found.is_dir()) =>
        {
            let file = File::open(context.folder.join(name))
                .or_cannot("read", name)
                .map_err(|error| Error::input(&error.message))?;
            Ok(Input { text: text_of(name, file)?, file: Some(name.clone()) })
        }
        _ => Ok(Input { text: words.join(" "), file: None }),
    }
}

fn from_stdin(leading_words: &str) -> Result<Input> {
    let text = text_of("stdin", std::io::stdin())?;
    Ok(Input {
        text: if leading_words.is_empty() { text } else { format!("{leading_words}\n\n{text}") },
        file: None,
    })
}

/// Reads `source` as text. Line endings stay as they are, since a diff depends on them.
fn text_of(name: &str, source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).or_cannot("read", name)?;
    let as_text = "pass the part that matters, as UTF-8 text; for a profile or a dump, what `perf report --stdio`, `pprof -top` or `gdb -batch -ex bt` prints";
    files::check_size(name, bytes.len() as u64, MAX_BYTES).map_err(|error| error.hint(as_text))?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Error::input(format!("`{name}` is not UTF-8 text")).hint(as_text))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
