//! All that a stage said, from every one of its instances, within its `output` limit.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use crate::base::lock;
use crate::effects::StageTime;
use crate::policy::{Breach, Limit, Meter, Name};
use crate::repo::RepoPath;

/// What an item costs the host beyond its text, so that empty ones count too.
const ITEM_COST: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// Sorts by place.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub path: Option<RepoPath>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub severity: Severity,
    pub rule: Option<String>,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Decision {
    pub choice: String,
    pub reason: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Said {
    pub findings: Vec<Finding>,
    /// These two include the findings that the limit dropped.
    pub finding_count: usize,
    pub error_count: usize,
    pub decisions: Vec<Decision>,
    /// Stdout, stderr and logs, by line.
    pub output: Vec<String>,
    pub output_truncated: bool,
    /// The host's guesses at why a command failed.
    pub hints: Vec<String>,
}

/// What happens while a stage runs.
#[derive(Debug, Clone, Copy)]
pub enum Live<'a> {
    /// This many bytes.
    Compiling(u64),
    Compiled,
    Started,
    Progress(&'a str),
    Line(&'a str),
}

pub type Listener = Arc<dyn Fn(&Name, Live<'_>) + Send + Sync>;

pub struct Transcript {
    stage: Name,
    listener: Listener,
    meter: Arc<Meter>,
    said: Mutex<Said>,
    /// Printed bytes have a total of their own, so that chatter can't crowd out findings.
    printed: Arc<AtomicU64>,
    time: OnceLock<Arc<StageTime>>,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

impl std::fmt::Display for Finding {
    /// Its place, its message and its rule. The rule stands after the first line.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let numbers: String =
            [self.line, self.column].into_iter().flatten().map(|number| format!(":{number}")).collect();
        self.path.iter().try_for_each(|path| write!(f, "{path}{numbers}: "))?;
        let mut lines = self.message.lines();
        f.write_str(lines.next().unwrap_or_default())?;
        self.rule.iter().try_for_each(|rule| write!(f, " ({rule})"))?;
        lines.try_for_each(|line| write!(f, "\n{line}"))
    }
}

impl Finding {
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

impl Transcript {
    pub fn new(stage: Name, meter: Arc<Meter>, listener: Listener) -> Self {
        Self {
            stage,
            listener,
            meter,
            said: Mutex::default(),
            printed: Arc::default(),
            time: OnceLock::new(),
        }
    }

    /// For an instance that may have to start again. What it says counts only once it is given to `append`.
    pub fn draft(&self) -> Self {
        let empty = Self::new(self.stage.clone(), self.meter.clone(), self.listener.clone());
        Self { printed: self.printed.clone(), ..empty }
    }

    pub fn append(&self, draft: &Self) {
        let more = draft.take();
        for hint in &more.hints {
            self.add_hint(hint);
        }
        let mut said = lock(&self.said);
        said.findings.extend(more.findings);
        said.finding_count += more.finding_count;
        said.error_count += more.error_count;
        said.decisions.extend(more.decisions);
        said.output.extend(more.output);
        said.output_truncated |= more.output_truncated;
    }

    /// Lines that an earlier process showed are kept, but not shown again.
    pub fn mute_during_replay(&self, time: Arc<StageTime>) {
        let _ = self.time.set(time);
    }

    pub fn add_hint(&self, hint: &str) {
        let hints = &mut lock(&self.said).hints;
        if hints.len() < 10 && hints.iter().all(|known| known != hint) {
            hints.push(hint.into());
        }
    }

    pub fn print(&self, text: &str) {
        let mut said = lock(&self.said);
        for line in text.lines() {
            let cost = (line.len() + ITEM_COST) as u64;
            if self.printed.fetch_add(cost, Ordering::Relaxed) + cost > self.meter.limits.get(Limit::Output) {
                said.output_truncated = true;
                return;
            }
            if !self.time.get().is_some_and(|time| time.is_replaying()) {
                (self.listener)(&self.stage, Live::Line(line));
            }
            said.output.push(line.to_owned());
        }
    }

    pub fn is_full(&self) -> bool {
        lock(&self.said).output_truncated
    }

    pub fn progress(&self, message: &str) {
        (self.listener)(&self.stage, Live::Progress(message));
    }

    /// One that is dropped still counts, and still fails the step.
    pub fn add_finding(&self, finding: Finding) {
        let text =
            [Some(&*finding.message), finding.rule.as_deref(), finding.path.as_ref().map(RepoPath::as_str)];
        let cost = ITEM_COST + text.into_iter().flatten().map(str::len).sum::<usize>();
        let mut said = lock(&self.said);
        said.finding_count += 1;
        said.error_count += usize::from(finding.severity == Severity::Error);
        if self.meter.charge(Limit::Output, cost as u64).is_ok() {
            said.findings.push(finding);
        }
    }

    /// A decision taken for the person must never go unseen, so it is kept or the stage ends.
    pub fn add_decision(&self, decision: Decision) -> Result<(), Breach> {
        self.meter
            .charge(Limit::Output, (ITEM_COST + decision.choice.len() + decision.reason.len()) as u64)?;
        lock(&self.said).decisions.push(decision);
        Ok(())
    }

    pub fn take(&self) -> Said {
        let mut said = std::mem::take(&mut *lock(&self.said));
        said.findings.sort();
        said
    }
}
