//! Reads findings from what a command printed.

use std::iter::Peekable;

use super::sarif;
use crate::base::Result;
use crate::base::text::count;
use crate::config::Command;
use crate::effects::Ran;
use crate::repo::RepoPath;
use crate::sandbox::{Finding, Severity, StageOutput};
use crate::view::Tree;

/// How many bytes are kept of the lines that are no findings.
const REST_KEPT: usize = 64 * 1024;
/// How many of a line's colons and brackets are tried as the end of a path.
const MAX_TRIES: usize = 8;

/// Gives the file that a tool means by a path, if the tree has that file.
pub(super) type Locate<'a> = &'a dyn Fn(&[u8]) -> Option<RepoPath>;

/// The findings in the output of `ran`, and its other lines. `given` are the files in scope, sorted.
pub(super) fn read(ran: &Ran, command: &Command, given: &[RepoPath], tree: &Tree) -> Result<StageOutput> {
    // Listing the whole tree is slow, so a command that passes can warn only about the files in scope.
    let all = if ran.passed() { None } else { Some(tree.whole()?) };
    let folder = [ran.folder.as_os_str().as_encoded_bytes(), b"/"].concat();
    let locate = |text: &[u8]| {
        let text = text.strip_prefix(&folder[..]).unwrap_or(text);
        let path = RepoPath::from_bytes(text.strip_prefix(b"./").unwrap_or(text))?;
        (given.binary_search(&path).is_ok() || all.is_some_and(|all| all.find(&path).is_some()))
            .then_some(path)
    };
    let (mut findings, text) = sarif::take_logs(&ran.output, &locate);
    let mut reader = Reader { locate: &locate, is_hooks: command.runs_hooks(), found: Found::default() };
    reader.read(&text);
    let Found { findings: in_lines, rest, .. } = reader.found;
    findings.extend(in_lines);
    if ran.is_cut {
        let size = bytesize::ByteSize(ran.output.len() as u64);
        let message = format!("only the last {size} of the output were read, so findings may be missing");
        findings.push(Finding::new(Severity::Warning, "output-cut", message));
    }
    Ok(StageOutput { findings, output: last_of(&rest), ..StageOutput::default() })
}

fn last_of(lines: &[&str]) -> Vec<String> {
    let mut size = 0;
    let kept = lines.iter().rev().take_while(|line| {
        let has_room = size < REST_KEPT;
        size += line.len() + 1;
        has_room
    });
    let dropped = lines.len() - kept.count();
    let note = (dropped > 0).then(|| format!("({} dropped)", count(dropped, "earlier line")));
    let end = |line: &&str| line[line.ceil_char_boundary(line.len().saturating_sub(REST_KEPT))..].to_owned();
    note.into_iter().chain(lines[dropped..].iter().map(end)).collect()
}

struct Reader<'a, 'text> {
    locate: Locate<'a>,
    /// The output is prek's or pre-commit's.
    is_hooks: bool,
    found: Found<'text>,
}

#[derive(Default)]
struct Found<'text> {
    findings: Vec<Finding>,
    rest: Vec<&'text str>,
    /// The id of the hook whose output is being read.
    hook: Option<&'text str>,
}

struct Place {
    path: RepoPath,
    line: u32,
    column: Option<u32>,
}

impl<'text> Reader<'_, 'text> {
    fn read(&mut self, text: &'text str) {
        let mut lines = text.lines().peekable();
        while let Some(line) = lines.next() {
            let is_read =
                self.one_line(line) || self.with_arrow(line, &mut lines) || self.under_path(line, &mut lines);
            let is_noise = match line.trim() {
                "" => self.found.rest.last().is_none_or(|last| last.trim().is_empty()),
                // There may be dozens of these, which would push a failure off the screen.
                line => self.is_hooks && (line.ends_with(".Passed") || line.ends_with("to check)Skipped")),
            };
            if self.is_hooks
                && let Some(id) = line.trim_start().strip_prefix("- hook id: ")
            {
                self.found.hook = Some(id);
            }
            if !is_read && !is_noise {
                self.found.rest.push(line);
            }
        }
    }

    /// `path:line:column: message`, with or without the column, and TypeScript's `path(line,column): message`.
    fn one_line(&mut self, line: &str) -> bool {
        let Some((place, rest)) = self.place(line.trim_start()) else { return false };
        let message = rest.strip_prefix([':', ' ']).unwrap_or_default().trim();
        if !message.is_empty() {
            self.add(place, message.into());
        }
        !message.is_empty()
    }

    /// A message, then `--> path:line:column`, then the code up to an empty line, as ruff and rustc print it.
    fn with_arrow(&mut self, head: &str, lines: &mut Peekable<impl Iterator<Item = &'text str>>) -> bool {
        let arrow = lines.peek().and_then(|next| next.trim_start().strip_prefix("--> "));
        let Some((place, "")) = arrow.and_then(|text| self.place(text)) else { return false };
        lines.next();
        let indent = &head[..head.len() - head.trim_start().len()];
        let mut message = head.trim().to_owned();
        while let Some(code) = lines.next_if(|line| !line.trim().is_empty() && line.starts_with(indent)) {
            message.push('\n');
            message.push_str(&code[indent.len()..]);
        }
        self.add(place, message);
        true
    }

    /// A path, and below it lines of `line:column  severity  message`, as ESLint prints it.
    fn under_path(&mut self, head: &str, lines: &mut Peekable<impl Iterator<Item = &'text str>>) -> bool {
        let row = |text: &'text str| {
            let (place, message) = text.trim().split_once("  ")?;
            let (line, column) = place.split_once(':')?;
            Some((line.parse().ok()?, column.parse().ok()?, message))
        };
        let has_rows = lines.peek().copied().and_then(row).is_some();
        let Some(path) = has_rows.then(|| (self.locate)(head.trim().as_bytes())).flatten() else {
            return false;
        };
        while let Some((line, column, cells)) = lines.peek().copied().and_then(row) {
            lines.next();
            let mut cells = cells.split("  ").map(str::trim).filter(|cell| !cell.is_empty());
            let severity = cells.next().unwrap_or_default();
            let message = format!("{severity}: {}", cells.collect::<Vec<_>>().join("  "));
            self.add(Place { path: path.clone(), line, column: Some(column) }, message);
        }
        true
    }

    /// The place that `text` starts with, and what follows it.
    fn place<'a>(&self, text: &'a str) -> Option<(Place, &'a str)> {
        text.match_indices([':', '(']).take(MAX_TRIES).find_map(|(at, opener)| {
            let (line, mut rest) = number(&text[at + 1..])?;
            let mut column = None;
            // Some tools go on with the place's end.
            for _ in 0..3 {
                let next = rest.strip_prefix([':', ',']).and_then(number);
                let Some((value, after)) =
                    next.filter(|(_, after)| after.is_empty() || after.starts_with([':', ',', ')', ' ']))
                else {
                    break;
                };
                (column, rest) = (column.or(Some(value)), after);
            }
            let rest = if opener == "(" { rest.strip_prefix(')')? } else { rest };
            Some((Place { path: (self.locate)(&text.as_bytes()[..at])?, line, column }, rest))
        })
    }

    fn add(&mut self, place: Place, message: String) {
        let (word, rest) = message.split_at(message.find([':', '[', ' ']).unwrap_or(0));
        let severity = match word {
            "error" => Some(Severity::Error),
            "warning" => Some(Severity::Warning),
            "note" | "info" => Some(Severity::Note),
            _ => None,
        };
        let line = (place.line > 0).then_some(place.line);
        self.found.findings.push(Finding {
            path: Some(place.path),
            line,
            column: line.and(place.column).filter(|&column| column > 0),
            severity: severity.unwrap_or(Severity::Error),
            rule: self.found.hook.map(String::from),
            message: severity.and(rest.strip_prefix(": ")).unwrap_or(&message).into(),
        });
    }
}

/// The number that `text` starts with, and what follows it.
fn number(text: &str) -> Option<(u32, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((digits.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The findings as they are shown, and the other lines.
    fn read(text: &str) -> (Vec<String>, Vec<&str>) {
        let locate = |path: &[u8]| {
            RepoPath::from_bytes(path).filter(|path| ["a b.py", "c:1(2).js"].contains(&path.as_str()))
        };
        let mut reader = Reader { locate: &locate, is_hooks: true, found: Found::default() };
        reader.read(text);
        let shown = |finding: &Finding| format!("{} {finding}", finding.severity.as_str());
        (reader.found.findings.iter().map(shown).collect(), reader.found.rest)
    }

    #[test]
    fn a_line_is_a_finding_if_it_starts_with_a_place_in_the_tree() {
        for (line, finding) in [
            ("a b.py:1:8: F401 [*] unused", "error a b.py:1:8: F401 [*] unused"),
            ("  a b.py:5: teh ==> the", "error a b.py:5: teh ==> the"),
            ("a b.py:4:17:4:19: note: Revealed type", "note a b.py:4:17: Revealed type"),
            ("a b.py:3:import pdb", "error a b.py:3: import pdb"),
            ("a b.py:0:0: warning: ignored", "warning a b.py: ignored"),
            ("c:1(2).js(1,5): error TS2322: No.", "error c:1(2).js:1:5: error TS2322: No."),
        ] {
            assert_eq!(read(line), (vec![finding.into()], vec![]), "{line}");
        }
        for line in ["other.py:1:1: no", "12:30:01 started", "a b.py:1", "a b.py:99999999999: big", "a b.py"]
        {
            assert_eq!(read(line), (vec![], vec![line]));
        }
    }

    #[test]
    fn a_finding_may_take_several_lines_and_names_its_hook() {
        let text = "a...Passed\n- hook id: x\n\n  F401 unused\n   --> a b.py:1:8\n  1 | import os\nb...Failed\n\
            c:1(2).js\n  2:7  warning  Expected '==='     eqeqeq\n\n1 problem";
        let findings = [
            "error a b.py:1:8: F401 unused (x)\n1 | import os",
            "warning c:1(2).js:2:7: Expected '==='  eqeqeq (x)",
        ];
        assert_eq!(
            read(text),
            (findings.map(String::from).into(), vec!["- hook id: x", "", "b...Failed", "", "1 problem"])
        );
    }
}
