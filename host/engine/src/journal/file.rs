//! Reads and writes a journal's lines. Each line is a checksum, a space, and a [`Line`] as JSON.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::record::{FORMAT, Line};
use crate::base::{Digest, Error, IoContext, Result};

/// The number of hex digits in a checksum.
const CHECKSUM: usize = 16;

pub struct Contents {
    pub lines: Vec<Line>,
    /// The number of bytes in complete lines. Any bytes after those are a write that was cut off.
    pub whole: usize,
}

pub fn encode(line: &Line) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(line)
        .map_err(|error| Error::failed(format!("cannot write to the journal: {error}")))?;
    Ok([Digest::of(&json).short().as_bytes(), b" ", &json, b"\n"].concat())
}

pub fn decode(line: &[u8]) -> Option<Line> {
    let checksum = line.get(..CHECKSUM)?;
    let json = line.get(CHECKSUM + 1..)?;
    if Digest::of(json).short().as_bytes() != checksum {
        return None;
    }
    serde_json::from_slice(json).ok()
}

pub fn parse(path: &Path, bytes: &[u8]) -> Result<Contents> {
    let whole = memchr::memrchr(b'\n', bytes).map_or(0, |end| end + 1);
    let mut lines = Vec::new();
    for (index, line) in bytes[..whole].split_inclusive(|&byte| byte == b'\n').enumerate() {
        if index == 0 {
            check_format(path, line)?;
        }
        lines.push(decode(&line[..line.len() - 1]).ok_or_else(|| damaged(path, index + 1))?);
    }
    Ok(Contents { lines, whole })
}

pub fn damaged(path: &Path, line: usize) -> Error {
    Error::input(format!("line {line} of `{}` is damaged, so the run can't go on", path.display())).hint(
        "restore the file from a backup, or `stagekeep cancel` the run, which keeps its work under a ref",
    )
}

fn check_format(path: &Path, first: &[u8]) -> Result<()> {
    let header = serde_json::from_slice::<serde_json::Value>(first.get(CHECKSUM..).unwrap_or_default())
        .unwrap_or_default();
    match header["started"]["format"].as_u64() {
        Some(format) if format > FORMAT.into() => Err(Error::input(format!(
            "`{}` has journal format {format}, and this stagekeep reads up to {FORMAT}",
            path.display()
        ))
        .hint("upgrade stagekeep")),
        _ => Ok(()),
    }
}

pub fn append(mut file: &File, path: &Path, bytes: &[u8], sync: bool) -> Result<()> {
    crash_point();
    file.write_all(bytes)
        .and_then(|()| if sync { file.sync_data() } else { Ok(()) })
        .or_cannot("write", path)?;
    crash_point();
    Ok(())
}

/// Kills this process if this is the crash point that `STAGEKEEP_CRASH_AT` numbers. With that, tests of a debug build
/// can crash just before or just after any write.
fn crash_point() {
    use std::sync::atomic::{AtomicU32, Ordering};
    static PASSED: AtomicU32 = AtomicU32::new(0);
    if cfg!(debug_assertions)
        && std::env::var("STAGEKEEP_CRASH_AT")
            .is_ok_and(|at| at == PASSED.fetch_add(1, Ordering::Relaxed).to_string())
    {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{Key, Record};

    fn line(step: u32) -> Vec<u8> {
        let record = Record::Intent { key: Key(step, 1), kind: "command".into(), about: "test".into() };
        encode(&Line { time: 0, record }).unwrap()
    }

    #[test]
    fn a_last_line_that_is_cut_off_anywhere_is_left_out() {
        let first = line(1);
        let second = line(2);
        for length in 0..second.len() {
            let contents = parse(Path::new("journal"), &[&first, &second[..length]].concat()).unwrap();
            assert_eq!((contents.lines.len(), contents.whole), (1, first.len()), "cut at {length}");
        }
    }

    #[test]
    fn a_complete_line_that_was_changed_is_named() {
        let changed = String::from_utf8(line(2)).unwrap().replace("test", "tost").into_bytes();
        let error = parse(Path::new("journal"), &[line(1), changed, line(3)].concat()).err().unwrap();
        assert!(error.message.starts_with("line 2 of `journal` is damaged"), "{error}");
    }
}
