//! The only writer of stdout and stderr. Each text is printed as one line, with control characters made visible,
//! so that a stage's output, a file name or an error can't pass for a line of stagekeep's own.

use std::io::{BufRead, IsTerminal, Write};
use std::sync::Arc;

use anstyle::{AnsiColor, Style};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::progress::Progress;
use crate::base::text::{visible, visible_json};
use crate::base::{Error, IoContext, Result, interrupt};

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dimmed();
pub const BOLD: Style = Style::new().bold();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default().bold();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Sarif,
}

#[derive(Clone)]
pub struct Console {
    pub format: Format,
    pub progress: Arc<Progress>,
    /// Printed at the start of each line.
    prefix: String,
}

impl Console {
    pub fn new(format: Format) -> Self {
        Self { format, progress: Arc::new(Progress::new()), prefix: String::new() }
    }

    /// A console that starts each line with `[job]`, for jobs that print side by side.
    pub fn with_prefix(&self, job: &str) -> Self {
        Self { prefix: format!("[{}] ", visible(job)), ..self.clone() }
    }

    /// Prints a line on stdout, unless stdout is for JSON or SARIF.
    pub fn line(&self, text: impl AsRef<str>) {
        self.labelled(PLAIN, "", text);
    }

    pub fn lines(&self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        for line in lines {
            self.line(line);
        }
    }

    /// Like [`line`](Self::line), with a styled label in front.
    pub fn labelled(&self, style: Style, label: &str, text: impl AsRef<str>) {
        if self.format == Format::Text {
            self.write(anstream::stdout(), &compose(style, label, text.as_ref()));
        }
    }

    /// Prints a line that a stage, an agent or another program wrote, after its author's name.
    pub fn quoted(&self, author: impl std::fmt::Display, text: &str) {
        self.labelled(DIM, &format!("{author} | "), text);
    }

    pub fn quoted_lines(&self, author: impl std::fmt::Display, text: &str) {
        for line in text.lines() {
            self.quoted(&author, line);
        }
    }

    /// Prints JSON on stdout.
    pub fn document(&self, document: &Value) {
        self.write(anstream::stdout(), &visible_json(&document.to_string()));
    }

    /// Shows what a step is doing: on the progress line, or now and then as a line on stderr.
    pub fn activity(&self, step: &crate::policy::Name, activity: &str) {
        self.progress.show(step, activity);
        if !activity.is_empty() && self.progress.is_line_due() {
            self.print_stderr(DIM, "progress: ", &format!("{step}: {activity}"));
        }
    }

    /// Prints a line from a compiler on stderr.
    pub fn tool_output(&self, line: &str) {
        self.print_stderr(DIM, "build | ", line);
    }

    pub fn note(&self, text: impl AsRef<str>) {
        self.print_stderr(CYAN, "note: ", text.as_ref());
    }

    pub fn error(&self, error: &Error) {
        if self.format != Format::Json {
            self.print_stderr(RED, "error: ", &error.message);
            for detail in &error.details {
                self.print_stderr(PLAIN, "  ", detail);
            }
            for hint in &error.hints {
                self.hint(hint);
            }
        }
    }

    pub fn hint(&self, hint: &str) {
        if self.format != Format::Json {
            self.print_stderr(CYAN, "hint: ", hint);
        }
    }

    /// Whether a person is there to be asked.
    pub fn is_attended(&self) -> bool {
        self.format == Format::Text && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Asks a yes-or-no question. Any answer but `y` or `yes` is a no.
    pub fn confirm(&self, question: &str) -> Result<bool> {
        Ok(matches!(self.ask(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn ask(&self, question: &str) -> Result<String> {
        let mut answer = String::new();
        self.progress.hidden(|| {
            let _ = write!(anstream::stderr(), "{} ", compose(BOLD, question, ""));
            // Poll first, since a blocking read would be restarted after Ctrl-C.
            let wait = Timespec::try_from(interrupt::POLL).ok();
            while !poll(&mut [PollFd::new(&std::io::stdin(), PollFlags::IN)], wait.as_ref())
                .is_ok_and(|ready| ready > 0)
            {
                interrupt::check()?;
            }
            std::io::stdin().lock().read_line(&mut answer).or_cannot("read", "stdin")
        })?;
        if answer.is_empty() {
            Err(Error::needs_person("the input ended before an answer came"))
        } else {
            Ok(answer.trim().to_owned())
        }
    }

    fn print_stderr(&self, style: Style, label: &str, text: &str) {
        self.write(anstream::stderr(), &compose(style, label, text));
    }

    /// Ignores write errors: a closed pipe must not stop a run that has made changes from giving its exit code.
    fn write(&self, mut stream: impl Write, line: &str) {
        let _ = self.progress.hidden(|| stream.write_all(format!("{}{line}\n", self.prefix).as_bytes()));
    }
}

fn compose(style: Style, label: &str, text: &str) -> String {
    // Escape label and text together, so that a verdict marker can't be smuggled in half in each.
    let label = visible(label);
    let line = visible(&format!("{label}{text}")).into_owned();
    let (label, text) = line.split_at(line.floor_char_boundary(label.len()));
    format!("{style}{label}{style:#}{text}")
}
