//! The one error type of the host.

use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of error it is, which decides who can do something about it. The CLI maps each kind to an exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// Bad usage, config or input.
    Input,
    /// The work was tried and did not succeed.
    Failed,
    /// A stage asked for something outside its grant.
    Denied,
    /// A stage broke a limit.
    Limit,
    /// The run can't go on without a person.
    NeedsPerson,
    /// The run is parked until the driving agent answers.
    NeedsAgent,
    /// A signal arrived, or the run was cancelled.
    Interrupted,
}

/// An error for people, with its cause and how to fix it. Any part may quote untrusted text, so whatever prints an
/// error has to escape it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Parts>);

/// The fields of an [`Error`]. They are boxed, so that a `Result` stays small.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub kind: ErrorKind,
    pub message: String,
    /// Lines that are shown below the message.
    pub details: Vec<String>,
    /// What the person can do about the error.
    pub hints: Vec<String>,
    /// The command to run next, exactly as it is printed.
    pub next: Option<String>,
}

impl Error {
    /// The operating system's message for a full disk.
    pub(crate) const DISK_FULL: &str = "No space left on device";

    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Parts { kind, message: message.into(), details: vec![], hints: vec![], next: None }))
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn needs_person(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NeedsPerson, message)
    }

    /// Adds a detail. It is shown as one line, even if it holds line breaks.
    pub fn detail(mut self, line: impl Into<String>) -> Self {
        self.0.details.push(line.into());
        self
    }

    /// Adds each line of `text` as a detail, after `prefix`.
    pub fn quote(mut self, prefix: &str, text: &str) -> Self {
        self.0.details.extend(text.lines().map(|line| format!("{prefix}{line}")));
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hints.push(hint.into());
        self
    }

    pub fn hints(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        self.0.hints.extend(hints);
        self
    }

    /// Sets the command to run next.
    pub fn next(mut self, command: impl Into<String>) -> Self {
        self.0.next = Some(command.into());
        self
    }

    /// Whether a write failed for lack of space. This looks at the text, since git has no exit code for a full disk.
    pub fn is_disk_full(&self) -> bool {
        let mut lines = std::iter::once(&self.message).chain(&self.details);
        lines.any(|line| line.contains(Self::DISK_FULL) || line.contains("quota exceeded"))
    }

    /// The message, the first details and the hints, joined into one string.
    pub fn in_one_line(&self) -> String {
        std::iter::once(&self.message)
            .chain(self.details.iter().take(5))
            .chain(&self.hints)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// Puts `subject` before the message. An interrupt keeps its message, since the subject did not cause it.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        if self.kind != ErrorKind::Interrupted {
            self.0.message = format!("{subject}: {}", self.message);
        }
        self
    }
}

impl std::ops::Deref for Error {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns an I/O error into one that names the action and the file.
pub trait IoContext<T> {
    fn or_cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn or_cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Error::failed(format!("cannot {verb} `{}`: {error}", path.as_ref().display())))
    }
}
