//! One line on a terminal that says what is running.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::base::lock;
use crate::base::text::visible;
use crate::policy::Name;

pub struct Progress {
    is_wanted: bool,
    /// When the last plain line was printed, once those are wanted.
    narrated: Mutex<Option<Instant>>,
    shown: Mutex<Option<(ProgressBar, BTreeMap<Name, String>)>>,
}

impl Progress {
    pub fn new() -> Self {
        Self {
            is_wanted: std::io::stderr().is_terminal(),
            narrated: Mutex::new(None),
            shown: Mutex::new(None),
        }
    }

    pub fn show(&self, step: &Name, activity: &str) {
        self.update(|steps| drop(steps.insert(step.clone(), activity.to_owned())));
    }

    /// With no terminal, a long step is to print a line now and then, so that whoever relays it sees life.
    pub fn narrate(&self) {
        *lock(&self.narrated) = (!self.is_wanted).then(Instant::now);
    }

    pub fn is_line_due(&self) -> bool {
        lock(&self.narrated)
            .as_mut()
            .filter(|last| last.elapsed() >= Duration::from_secs(5))
            .map(|last| *last = Instant::now())
            .is_some()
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
        if !self.is_wanted {
            return;
        }
        let mut shown = lock(&self.shown);
        let (bar, mut steps) = shown.take().map_or_else(Default::default, |(bar, steps)| (Some(bar), steps));
        change(&mut steps);
        if steps.is_empty() {
            return bar.iter().for_each(ProgressBar::finish_and_clear);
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
