//! Shows several specs that are built side by side.

use std::sync::Mutex;

use serde_json::Value;

use super::console::Console;
use super::ending::Ending;
use super::steps;
use crate::base::lock;
use crate::conductor::Watcher;
use crate::conductor::pilot::{PilotReport, Tower};
use crate::store::SpecId;

pub struct Board {
    console: Console,
    /// Each spec's JSON.
    specs: Mutex<Vec<Value>>,
}

impl Board {
    pub fn new(console: &Console) -> Self {
        Self { console: console.clone(), specs: Mutex::default() }
    }

    pub fn specs(&self) -> Vec<Value> {
        std::mem::take(&mut lock(&self.specs))
    }
}

impl Tower for Board {
    fn watcher_for(&self, spec: &SpecId) -> Watcher {
        steps::watcher(&self.console.under(spec.as_str()), None)
    }

    fn finished(&self, report: PilotReport) {
        let named = self.console.under(report.spec.as_ref().map_or("-", SpecId::as_str));
        let mut ending = Ending::of_spec(report);
        let verdict = ending.last_lines.pop();
        ending.error.iter().for_each(|error| named.error(error));
        ending.last_lines.iter().for_each(|line| named.line(line));
        verdict.iter().for_each(|line| self.console.line(line));
        lock(&self.specs).push(ending.into_json());
    }
}
