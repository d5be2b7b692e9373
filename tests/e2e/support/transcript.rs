//! Snapshots of whole outputs. `SNAPSHOTS=overwrite tests/run snapshots::` rewrites the files.

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::{Ran, WORKSPACE, World};

/// What differs from one run of a test to the next, and the word that stands for it.
static REDACTIONS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let redactions = [
        (r"\d{6}-\d{9}-[0-9a-f]{4}", "[RUN]"),
        (r"\b([0-9a-f]{64}|[0-9a-f]{40}|[0-9a-f]{32}|[0-9a-f]{16}|[0-9a-f]{12})\b", "[HASH]"),
        (r"\b\d{10}\b", "[TIME]"),
        (r"\b\d+[sm] ago", "[AGE] ago"),
    ];
    redactions.map(|(pattern, word)| (Regex::new(pattern).unwrap(), word)).into()
});

/// Calls of stagekeep, each with its stdout, its stderr and its exit status.
pub struct Transcript<'a> {
    world: &'a World,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, text: String::new() }
    }

    #[track_caller]
    pub fn sk(&mut self, line: &str) -> Ran {
        self.record(self.world.sk(line))
    }

    pub fn record(&mut self, ran: Ran) -> Ran {
        let Ran { args, code, stdout, stderr } = &ran;
        write!(self.text, "$ stagekeep {}\n{stdout}", args.join(" ")).unwrap();
        // A line of progress comes only when the machine is slow.
        let stderr: String =
            stderr.split_inclusive('\n').filter(|line| !line.contains("progress: ")).collect();
        if !stderr.is_empty() {
            write!(self.text, "[stderr]\n{stderr}").unwrap();
        }
        writeln!(self.text, "[exit {}]\n", code.expect("it was killed by a signal")).unwrap();
        ran
    }

    /// Compares all that was recorded with `tests/e2e/snapshots/NAME.txt`.
    #[track_caller]
    pub fn matches(self, name: &str) {
        let mut text = self.text.replace(self.world.outside.to_str().unwrap(), "[ROOT]");
        for (pattern, word) in REDACTIONS.iter() {
            text = pattern.replace_all(&text, *word).into_owned();
        }
        let path = Path::new(WORKSPACE).join(format!("tests/e2e/snapshots/{name}.txt"));
        let expected = snapbox::Data::read_from(&path, None).raw();
        snapbox::assert_data_eq!(format!("{}\n", text.trim_end()), expected);
    }
}
