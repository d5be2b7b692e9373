//! The only writer of stdout and stderr. Whatever it is given comes out as one visible line, so no
//! text from a stage, a file name or an error can pass for a line of ours.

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
    /// What stands before each line.
    margin: String,
}

impl Console {
    pub fn new(format: Format) -> Self {
        Self { format, progress: Arc::new(Progress::new()), margin: String::new() }
    }

    /// For one of several jobs that print side by side.
    pub fn under(&self, job: &str) -> Self {
        Self { margin: format!("[{}] ", visible(job)), ..self.clone() }
    }

    /// A line for people. It is left out where stdout is a document.
    pub fn line(&self, text: impl AsRef<str>) {
        self.labelled(PLAIN, "", text);
    }

    pub fn labelled(&self, style: Style, label: &str, text: impl AsRef<str>) {
        if self.format == Format::Text {
            self.write(anstream::stdout(), &compose(style, label, text.as_ref()));
        }
    }

    /// A line that someone else wrote, under their name.
    pub fn quoted(&self, author: impl std::fmt::Display, text: &str) {
        self.labelled(DIM, &format!("{author} | "), text);
    }

    pub fn document(&self, document: &Value) {
        self.write(anstream::stdout(), &visible_json(&document.to_string()));
    }

    pub fn activity(&self, step: &crate::policy::Name, activity: &str) {
        self.progress.show(step, activity);
        if !activity.is_empty() && self.progress.is_line_due() {
            self.aside(DIM, "progress: ", &format!("{step}: {activity}"));
        }
    }

    /// A line from a compiler.
    pub fn tool_output(&self, line: &str) {
        self.aside(DIM, "build | ", line);
    }

    pub fn note(&self, text: impl AsRef<str>) {
        self.aside(CYAN, "note: ", text.as_ref());
    }

    pub fn error(&self, error: &Error) {
        if self.format != Format::Json {
            self.aside(RED, "error: ", &error.message);
            error.details.iter().for_each(|detail| self.aside(PLAIN, "  ", detail));
            error.hints.iter().for_each(|hint| self.hint(hint));
        }
    }

    pub fn hint(&self, hint: &str) {
        if self.format != Format::Json {
            self.aside(CYAN, "hint: ", hint);
        }
    }

    /// Whether a person is there to be asked.
    pub fn is_attended(&self) -> bool {
        self.format == Format::Text && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Anything but a clear yes is a no.
    pub fn confirm(&self, question: &str) -> Result<bool> {
        Ok(matches!(self.ask(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn ask(&self, question: &str) -> Result<String> {
        let mut answer = String::new();
        self.progress.hidden(|| {
            let _ = write!(anstream::stderr(), "{} ", compose(BOLD, question, ""));
            // A read would be restarted after Ctrl-C.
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

    fn aside(&self, style: Style, label: &str, text: &str) {
        self.write(anstream::stderr(), &compose(style, label, text));
    }

    /// A reader that has gone away must not stop a run between its changes and its exit code.
    fn write(&self, mut stream: impl Write, line: &str) {
        let _ = self.progress.hidden(|| stream.write_all(format!("{}{line}\n", self.margin).as_bytes()));
    }
}

fn compose(style: Style, label: &str, text: &str) -> String {
    // Made visible as one string, so that a marker can't be split between the two.
    let label = visible(label);
    let line = visible(&format!("{label}{text}")).into_owned();
    let (label, text) = line.split_at(line.floor_char_boundary(label.len()));
    format!("{style}{label}{style:#}{text}")
}
