//! One line on a terminal that says what is running.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::base::lock;
use crate::base::text::visible;
use crate::policy::Name;

/// The least time between two plain progress lines.
const PLAIN_LINE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Progress {
    is_terminal: bool,
    /// When the last plain progress line was printed. `None` while those are off.
    last_plain_line: Mutex<Option<Instant>>,
    /// The spinner, and the activity of each running step. `None` while no step runs.
    shown: Mutex<Option<(ProgressBar, BTreeMap<Name, String>)>>,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            is_terminal: std::io::stderr().is_terminal(),
            last_plain_line: Mutex::new(None),
            shown: Mutex::new(None),
        }
    }

    pub fn show(&self, step: &Name, activity: &str) {
        self.update(|steps| drop(steps.insert(step.clone(), activity.to_owned())));
    }

    /// Where there is no terminal, has a long step print a plain line now and then, to show that it is not stuck.
    pub fn enable_plain_lines(&self) {
        if !self.is_terminal {
            *lock(&self.last_plain_line) = Some(Instant::now());
        }
    }

    /// Whether a plain line should be printed now. If so, the interval starts again.
    pub fn is_line_due(&self) -> bool {
        let mut last = lock(&self.last_plain_line);
        let is_due = last.is_some_and(|last| last.elapsed() >= PLAIN_LINE_INTERVAL);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    pub fn finish(&self, step: &Name) {
        self.update(|steps| drop(steps.remove(step)));
    }

    pub fn clear(&self) {
        self.update(BTreeMap::clear);
    }

    /// Takes the line off the screen while `write` prints.
    pub fn hidden<T>(&self, write: impl FnOnce() -> T) -> T {
        match &*lock(&self.shown) {
            Some((bar, _)) => bar.suspend(write),
            None => write(),
        }
    }

    fn update(&self, change: impl FnOnce(&mut BTreeMap<Name, String>)) {
        if !self.is_terminal {
            return;
        }
        let mut shown = lock(&self.shown);
        let (bar, mut steps) = match shown.take() {
            Some((bar, steps)) => (Some(bar), steps),
            None => (None, BTreeMap::new()),
        };
        change(&mut steps);
        if steps.is_empty() {
            if let Some(bar) = bar {
                bar.finish_and_clear();
            }
            return;
        }
        let bar = bar.unwrap_or_else(spinner);
        let activities: Vec<_> =
            steps.iter().map(|(step, activity)| format!("{step} {activity}").trim_end().to_owned()).collect();
        bar.set_message(visible(&activities.join(" · ")).into_owned());
        *shown = Some((bar, steps));
    }
}

fn spinner() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")
        .expect("the template is a constant");
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
