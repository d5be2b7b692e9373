//! What is wrong with one file, and which executable bit would put it right.

use stagekeep_sdk::text;

/// A shell runs a file with no `#!` line by itself, so one with such a name, or with no extension, may need its bit.
const SHELL_EXTENSIONS: &[&str] = &["", "bash", "cgi", "command", "csh", "fish", "ksh", "run", "sh", "zsh"];

/// Windows starts these by their name, and Cygwin and WSL only if they have the bit.
const WINDOWS_EXTENSIONS: &[&str] = &["bat", "cmd"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    NotExecutable,
    /// Executable, with no `#!` line, and named like no script.
    NoScript,
    /// Executable, and perhaps a script that lacks its `#!` line.
    NoShebang,
}

impl Flaw {
    /// `start` is the beginning of the file.
    pub fn of(path: &str, start: &[u8], is_executable: bool) -> Option<Self> {
        let extension = text::extension(path).to_ascii_lowercase();
        match (is_executable, has_shebang(start)) {
            (false, true) => Some(Self::NotExecutable),
            (true, false) if text::is_binary(start) || WINDOWS_EXTENSIONS.contains(&&*extension) => None,
            // A name such as `build-1.2` has no real extension.
            (true, false) if extension.bytes().any(|byte| !byte.is_ascii_alphabetic()) => {
                Some(Self::NoShebang)
            }
            (true, false) if SHELL_EXTENSIONS.contains(&&*extension) => Some(Self::NoShebang),
            (true, false) if start.starts_with(b"\xEF\xBB\xBF#!") => Some(Self::NoShebang),
            (true, false) => Some(Self::NoScript),
            _ => None,
        }
    }

    pub fn rule(self) -> &'static str {
        if self == Self::NotExecutable { "not-executable" } else { "no-shebang" }
    }

    pub fn message(self) -> &'static str {
        match self {
            Self::NotExecutable => "has a `#!` line but is not executable; `chmod +x` it, or remove the line",
            Self::NoScript => "is executable but has no `#!` line; `chmod -x` it",
            Self::NoShebang => "is executable but does not start with a `#!` line; add one, or `chmod -x` it",
        }
    }

    /// `None` where only a person can tell.
    pub fn executable_bit(self) -> Option<bool> {
        match self {
            Self::NotExecutable => Some(true),
            Self::NoScript => Some(false),
            Self::NoShebang => None,
        }
    }
}

/// Rust's `#![allow(…)]` starts in the same way.
fn has_shebang(start: &[u8]) -> bool {
    start.strip_prefix(b"#!").is_some_and(|rest| !rest.trim_ascii_start().starts_with(b"["))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_the_bit_and_the_name_decide() {
        for (path, start, is_executable, flaw) in [
            ("a.py", "#!/usr/bin/env python3\n", true, None),
            ("a.py", "#! /usr/bin/python3\n", false, Some(Flaw::NotExecutable)),
            ("lib.rs", "#![no_std]\n", false, None),
            ("lib.rs", "#![no_std]\n", true, Some(Flaw::NoScript)),
            ("tools/build", "make\n", true, Some(Flaw::NoShebang)),
            ("build-1.2", "make\n", true, Some(Flaw::NoShebang)),
            ("a.py", "\u{feff}#!/usr/bin/python3\n", true, Some(Flaw::NoShebang)),
            ("tool", "\x7fELF\0", true, None),
            ("gradlew.BAT", "@echo off\n", true, None),
        ] {
            assert_eq!(Flaw::of(path, start.as_bytes(), is_executable), flaw, "{path} {start:?}");
        }
    }
}
