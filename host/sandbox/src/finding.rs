//! One thing that a stage has to say about the tree.

use std::fmt;

use serde::{Deserialize, Serialize};
use stagekeep_tree::repo::RepoPath;

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Makes the stage fail, whatever status the stage returned.
    Error,
    /// Deserves a look, and fails nothing.
    Warning,
    /// Only informs.
    Note,
}

/// One thing that a stage found. Findings sort by path, line and column.
///
/// The stage wrote `message` and `rule`, so they may hold any character, terminal escapes included.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// Always a path inside the repository.
    pub path: Option<RepoPath>,
    /// Counts from 1. It is set only with a path.
    pub line: Option<u32>,
    /// Counts characters from 1. It is set only with a line.
    pub column: Option<u32>,
    /// How much the finding matters.
    pub severity: Severity,
    /// A short, stable name for this kind of finding.
    pub rule: Option<String>,
    /// What was found. It may have several lines.
    pub message: String,
}

impl Severity {
    /// The severity as it is printed and stored, such as `warning`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

impl Finding {
    /// A finding about no file in particular.
    pub fn new(severity: Severity, rule: &str, message: impl Into<String>) -> Self {
        Self {
            path: None,
            line: None,
            column: None,
            severity,
            rule: Some(rule.into()),
            message: message.into(),
        }
    }
}

/// Writes `path:line:column: message (rule)`. Any further lines of the message follow the rule.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{path}")?;
            for number in [self.line, self.column].into_iter().flatten() {
                write!(f, ":{number}")?;
            }
            f.write_str(": ")?;
        }
        let mut lines = self.message.lines();
        f.write_str(lines.next().unwrap_or_default())?;
        if let Some(rule) = &self.rule {
            write!(f, " ({rule})")?;
        }
        for line in lines {
            write!(f, "\n{line}")?;
        }
        Ok(())
    }
}
