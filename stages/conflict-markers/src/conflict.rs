//! Putting a file's markers together into conflicts.

use std::ops::ControlFlow;

use stagekeep_sdk::text::{self, Window};

use crate::marker::{self, Kind, Marker};

/// More would tell nobody anything new about the file.
const MOST_PROBLEMS: usize = 20;

/// Languages in which a line of equals signs means nothing. Elsewhere it may be a rule or a table.
const CODE: &[&str] = &[
    "c", "cc", "cjs", "cpp", "cs", "css", "dart", "go", "h", "hpp", "java", "js", "json", "jsx", "kt",
    "lock", "mjs", "php", "py", "rb", "rs", "scala", "scss", "sql", "swift", "tf", "toml", "ts", "tsx",
    "yaml", "yml",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Problem {
    /// A whole conflict, on these lines.
    Conflict { first: usize, last: usize },
    /// What remains of a conflict that has lost some of its markers.
    Leftover { line: usize, kind: Kind },
}

/// A conflict whose end has not been seen.
struct Open {
    marker: Marker,
    line: usize,
    divided: bool,
}

/// The problems in one file.
pub struct Conflicts<'a> {
    path: &'a str,
    open: Option<Open>,
    problems: Vec<Problem>,
}

impl<'a> Conflicts<'a> {
    pub fn new(path: &'a str) -> Self {
        Self { path, open: None, problems: Vec::new() }
    }

    /// Takes the file's next window. Breaks when the rest is not worth reading.
    pub fn scan(&mut self, window: &Window) -> ControlFlow<()> {
        // Git writes no markers into binary files.
        if window.starts_binary_file() {
            return ControlFlow::Break(());
        }
        let mut locate = window.locator();
        for marker in marker::find(window.bytes(), window.own()) {
            self.add(marker, locate(marker.offset).line);
            if self.problems.len() >= MOST_PROBLEMS {
                self.open = None;
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    pub fn finish(mut self) -> Vec<Problem> {
        self.abandon_open();
        self.problems
    }

    fn add(&mut self, marker: Marker, line: usize) {
        match (marker.kind, &mut self.open) {
            // Inside a conflict, markers of another size are content, or a nested conflict.
            (_, Some(open)) if open.marker.size != marker.size && open.marker.convincing_alone => {}
            (Kind::Ours, _) => {
                self.abandon_open();
                self.open = Some(Open { marker, line, divided: false });
            }
            (Kind::Divider, Some(open)) if open.marker.size == marker.size => open.divided = true,
            (Kind::Base, Some(open)) if open.marker.size == marker.size => {}
            (Kind::Theirs, Some(open))
                if open.marker.size == marker.size && (open.divided || open.marker.convincing_alone) =>
            {
                self.problems.push(Problem::Conflict { first: open.line, last: line });
                self.open = None;
            }
            (Kind::Divider, _) if !CODE.contains(&text::extension(self.path)) => {}
            _ => self.add_leftover(marker, line),
        }
    }

    fn abandon_open(&mut self) {
        if let Some(open) = self.open.take() {
            self.add_leftover(open.marker, open.line);
        }
    }

    fn add_leftover(&mut self, marker: Marker, line: usize) {
        if marker.convincing_alone {
            self.problems.push(Problem::Leftover { line, kind: marker.kind });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Problem::{Conflict, Leftover};
    use super::*;

    const CONFLICT: &str = "<7 HEAD\nours\n=7\ntheirs\n>7 topic\n";

    /// `<7` in `sketch` stands for seven of `<`, so that this file holds no markers.
    fn problems(path: &str, sketch: &str) -> Vec<Problem> {
        let mut contents = sketch.to_owned();
        for symbol in ["<", "|", "=", ">"] {
            for size in 6..=9 {
                contents = contents.replace(&format!("{symbol}{size}"), &symbol.repeat(size));
            }
        }
        let mut conflicts = Conflicts::new(path);
        let _ = text::windows_of(contents.as_bytes()).try_for_each(|window| conflicts.scan(&window));
        conflicts.finish()
    }

    #[test]
    fn a_conflict_is_one_problem_in_every_style() {
        for sketch in [
            CONFLICT,
            CONFLICT.trim_end(),
            &CONFLICT.replace('\n', "\r\n"),
            &CONFLICT.replace('7', "8"),
            &format!("\u{FEFF}{CONFLICT}"),
            "<7 HEAD\n|7 1a2b3c4\nbase\n=7\n>7 topic\n",
            "<7\nours\n=7\ntheirs\n>7\n",
            "<7 Conflict 1 of 1\n%%%%%%% Changes\n-a\n+++++++ Contents\n>7 Conflict 1 of 1 ends\n",
            "<7 HEAD\n<9 Temporary merge branch 1\n=9\n>9 Temporary merge branch 2\n>7 topic\n",
        ] {
            assert_eq!(problems("a.md", sketch), [Conflict { first: 1, last: 5 }], "{sketch}");
        }
    }

    #[test]
    fn half_resolved_conflicts_are_leftovers() {
        for (sketch, kind) in [
            ("a\n<7 HEAD\nb\n", Kind::Ours),
            ("a\n<7 HEAD\nb\n=7\n", Kind::Ours),
            ("a\n|7 merged common ancestors\n", Kind::Base),
            ("a();\n=7\nb();\n", Kind::Divider),
            ("a\n>7 1a2b3c4 (Fix it)\n", Kind::Theirs),
        ] {
            assert_eq!(problems("a.rs", sketch), [Leftover { line: 2, kind }], "{sketch}");
        }
        assert_eq!(
            problems("a.rs", &format!("<7 HEAD\n{CONFLICT}")),
            [Leftover { line: 1, kind: Kind::Ours }, Conflict { first: 2, last: 6 }]
        );
    }

    #[test]
    fn lookalikes_pass() {
        for (path, sketch) in [
            ("a.rst", "=7\nLicense\n=7\n\n=7\n"),
            ("a.py", "'''\n=7\nLicense\n=7\n\nReturns\n=7\n'''\n"),
            ("a.md", "|7\n|7 total |\n"),
            ("a.txt", "<7 banner >7\n<9\n>9\n<6 HEAD\n<7HEAD\n"),
            ("a.txt", "<7 and >7 markers.\n"),
            ("a.eml", ">6 Who wrote it?\n>7 I did.\n"),
            ("a.md", "  <7 HEAD\n  =7\n  >7 topic\n"),
            ("a.bin", &format!("\0\n{CONFLICT}")),
            ("empty", ""),
        ] {
            assert_eq!(problems(path, sketch), [], "{sketch}");
        }
    }

    #[test]
    fn a_conflict_is_found_once_wherever_it_starts() {
        for lines in (0..130).chain([40, 8, 1, 0].map(|back| text::STRIDE - back)) {
            let sketch = ["\n".repeat(lines), CONFLICT.into(), "\n".repeat(text::MARGIN)].concat();
            assert_eq!(problems("a.c", &sketch), [Conflict { first: lines + 1, last: lines + 5 }]);
        }
    }

    #[test]
    fn problems_in_one_file_are_capped() {
        assert_eq!(problems("a.c", &CONFLICT.repeat(100)).len(), MOST_PROBLEMS);
    }
}
