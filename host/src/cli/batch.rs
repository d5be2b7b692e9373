//! Shows several specs that are built side by side.

use std::sync::Mutex;

use serde_json::Value;

use super::console::Console;
use super::last_lines::LastLine;
use super::steps;
use crate::base::lock;
use crate::conductor::Watcher;
use crate::lifecycle::{BatchObserver, Report};
use crate::store::SpecId;

pub struct BatchDisplay {
    console: Console,
    /// The JSON object of each spec that has finished.
    specs: Mutex<Vec<Value>>,
}

impl BatchDisplay {
    pub fn new(console: &Console) -> Self {
        Self { console: console.clone(), specs: Mutex::default() }
    }

    pub fn specs(&self) -> Vec<Value> {
        std::mem::take(&mut lock(&self.specs))
    }
}

impl BatchObserver for BatchDisplay {
    fn watcher_for(&self, spec: &SpecId) -> Watcher {
        steps::watcher(&self.console.with_prefix(spec.as_str()), None)
    }

    fn finished(&self, report: Report) {
        let spec_console = self.console.with_prefix(report.spec.as_ref().map_or("-", SpecId::as_str));
        let mut ending = LastLine::OneOfAll.ending(&report);
        let verdict = ending.last_lines.pop().unwrap_or_default();
        if let Some(error) = &ending.error {
            spec_console.error(error);
        }
        spec_console.lines(&ending.last_lines);
        self.console.line(verdict);
        lock(&self.specs).push(ending.into_json());
    }
}
