use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose move it is. The CLI maps this to an exit code.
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
    NeedsPerson,
    /// The run is parked until the driving agent answers.
    NeedsAgent,
    Interrupted,
}

/// An error for people: the cause, and how to fix it. Any part may quote untrusted text, which the
/// console makes visible when it prints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Parts>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub kind: ErrorKind,
    pub message: String,
    /// One line each.
    pub details: Vec<String>,
    pub hints: Vec<String>,
    /// A command that runs as printed.
    pub next: Option<String>,
}

impl Error {
    /// How the system words it.
    pub const DISK_FULL: &str = "No space left on device";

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

    /// Adds one line, whatever it holds.
    pub fn detail(mut self, line: impl Into<String>) -> Self {
        self.0.details.push(line.into());
        self
    }

    /// Adds the lines of `text`, each after `prefix`.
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

    pub fn next(mut self, command: impl Into<String>) -> Self {
        self.0.next = Some(command.into());
        self
    }

    /// Whether a write failed for lack of space. Git gives no code for that, only words.
    pub fn is_disk_full(&self) -> bool {
        let mut lines = std::iter::once(&self.message).chain(&self.details);
        lines.any(|line| line.contains(Self::DISK_FULL) || line.contains("quota exceeded"))
    }

    /// For where there is room for one string.
    pub fn in_one_line(&self) -> String {
        std::iter::once(&self.message)
            .chain(self.details.iter().take(5))
            .chain(&self.hints)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// Says what the error is about, before the message.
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
