//! Splits a command's files into calls that use the cores, and that the OS will start.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use rustix::process::{Resource, getrlimit};
use serde::{Deserialize, Serialize};

use crate::repo::RepoPath;

/// Starting a tool costs more than a few files do.
const FEWEST_FILES: usize = 4;
/// Wrappers such as `npx` join all arguments into one, and Linux takes no single argument over 128 KiB.
const MOST_BYTES_SIDE_BY_SIDE: usize = 100_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Batches {
    pub files: Vec<RepoPath>,
    /// The calls are as few as can be, and run in turn.
    pub is_serial: bool,
}

impl Batches {
    /// How many calls may run at the same time.
    pub(super) fn at_once(&self) -> usize {
        if self.is_serial || self.files.len() <= FEWEST_FILES {
            return 1;
        }
        std::thread::available_parallelism().map_or(1, usize::from)
    }

    /// The arguments of each call, in the order of the files. `taken` is the size of the command and its variables.
    pub(super) fn split(&self, at_once: usize, taken: usize) -> Vec<Vec<OsString>> {
        let room = room_for_arguments().saturating_sub(taken);
        let room = if self.is_serial { room } else { room.min(MOST_BYTES_SIDE_BY_SIDE) };
        let most_files = self.files.len().div_ceil(at_once).max(FEWEST_FILES);
        let mut calls: Vec<Vec<OsString>> = Vec::new();
        let mut used = 0;
        for argument in self.files.iter().map(as_argument) {
            let size = argument.len() + 1 + size_of::<usize>();
            used += size;
            match calls.last_mut() {
                Some(call) if call.len() < most_files && used <= room => call.push(argument),
                _ => {
                    calls.push(vec![argument]);
                    used = size;
                }
            }
        }
        calls
    }
}

/// Many tools take a word that starts with `-` or `+` for an option, and one with `@` for a file of more arguments.
fn as_argument(path: &RepoPath) -> OsString {
    let prefix: &[u8] = if path.as_str().starts_with(['-', '+', '@']) { b"./" } else { b"" };
    OsString::from_vec([prefix, &path.to_bytes()].concat())
}

/// Half of what the OS takes, since the command may add to its arguments before it starts a tool.
fn room_for_arguments() -> usize {
    // Linux allows a quarter of the stack's limit, and at least 128 KiB. macOS allows 1 MiB.
    let most = if cfg!(target_os = "linux") { 2 << 20 } else { 1 << 20 };
    let of_stack = getrlimit(Resource::Stack).current.map_or(most, |stack| stack / 4);
    of_stack.clamp(128 << 10, most) as usize / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(files: usize, is_serial: bool, at_once: usize) -> Vec<usize> {
        let files = (0..files).map(|n| RepoPath::root().join(&format!("{n:091}"))).collect();
        Batches { files, is_serial }.split(at_once, 0).iter().map(Vec::len).collect()
    }

    #[test]
    fn files_are_shared_among_the_cores_within_the_limit() {
        assert_eq!(sizes(0, false, 4), [0; 0]);
        assert_eq!(sizes(6, false, 4), [4, 2]);
        assert_eq!(sizes(100, false, 4), [25; 4]);
        assert_eq!(sizes(2500, false, 2), [1000, 1000, 500]);
        assert_eq!(sizes(600, true, 1), [600]);
        assert!(sizes(30_000, true, 1).len() > 1);
    }
}
