//! Runs the stages of one or more steps: side by side if none has effects, and otherwise one after another.

use super::clean_files::{CleanFiles, WORTH_KEEPING};
use super::{Run, StepReport, Writes};
use crate::base::Result;
use crate::policy::Name;
use crate::sandbox::{self, Fault, Input, InstanceResult, Invocation, Outcome};
use crate::view::{Source, Tree};

impl Run {
    /// Runs each pair of a step's name and its stage. At most one of the stages may have its changes applied, since no
    /// stage sees another's writes.
    pub(super) fn run_stages(&mut self, steps: &[(&Name, &Name)]) -> Result<Vec<Outcome>> {
        self.steps_taken += steps.len();
        if let Source::Stored { head, .. } = &self.tree.source {
            self.variables.set("head", head.as_ref().map(ToString::to_string));
        }
        self.once(&steps, |run| {
            let was_journaled = {
                let effects = run.effects();
                effects.journal.has_done(effects.next_key())
            };
            let has_effects =
                was_journaled || steps.iter().any(|(_, stage)| run.stages[*stage].stage.has_effects());
            if !has_effects && let Some(reports) = run.run_together(steps)? {
                return Ok(reports);
            }
            let mut reports = Vec::new();
            for &(step, stage) in steps {
                if run.stages[stage].stage.program.is_per_file() {
                    reports.extend(run.run_together(&[(step, stage)])?.unwrap_or_default());
                } else {
                    reports.push(run.run_durably(step, stage)?);
                }
            }
            Ok(reports)
        })
    }

    /// Runs the stages side by side, with no journal. Gives `None` if a stage turns out to ask the person a question,
    /// which needs a journal. No stage has changed anything by then, so all of them can start again.
    fn run_together(&mut self, steps: &[(&Name, &Name)]) -> Result<Option<Vec<StepReport>>> {
        let tree = self.tree.clone();
        let mut invocations = Vec::new();
        let mut caches = Vec::new();
        for &(step, stage) in steps {
            let mut invocation = self.new_invocation(step, stage);
            self.prepare(&mut invocation, stage, &tree)?;
            caches.push(self.skip_clean_files(&mut invocation, stage));
            invocations.push(invocation);
        }
        let results = sandbox::run_together(&invocations, &tree)?;
        if results.iter().flatten().any(|result| matches!(result.outcome, Err(Fault::NeedsCapabilities))) {
            return Ok(None);
        }

        let mut reports = Vec::new();
        let finished = invocations.into_iter().zip(results).zip(caches);
        for (&(step, _), ((invocation, results), cache)) in steps.iter().zip(finished) {
            let checked = invocation.files.clone();
            let unsure = results
                .iter()
                .flat_map(|result| result.seen.iter().chain(&result.vanished))
                .cloned()
                .collect();
            let all_passed = results.iter().all(passed_without_remark);
            let report = self.settle(step, invocation, results, None)?;
            if all_passed && let Some(cache) = cache {
                cache.update(&tree, &checked, &unsure, &report);
            }
            reports.push(report);
        }
        Ok(Some(reports))
    }

    pub(super) fn new_invocation(&self, step: &Name, stage: &Name) -> Invocation {
        Invocation::new(&self.stages[stage].compiled, step, self.watcher.live.clone())
    }

    /// Gives the invocation its input, from the stage's config and the run's variables, and its files, from `tree`.
    pub(super) fn prepare(&self, invocation: &mut Invocation, stage: &Name, tree: &Tree) -> Result<()> {
        let (config, variables) = self.stages[stage].stage.given(&self.variables)?;
        let input = Input {
            config: config.to_string(),
            variables: variables.to_string(),
            fix: self.writes != Writes::Findings,
            spec: self.spec.clone().or(self.effects().about.clone()).map(String::from),
        };
        invocation.prepare(tree, input)
    }

    /// Takes the files in which a `per-file` stage found nothing before off the invocation's list. Gives the cache of
    /// such files, to be updated after the run, or `None` if this run uses no cache.
    fn skip_clean_files(&self, invocation: &mut Invocation, stage: &Name) -> Option<CleanFiles> {
        let stage = &self.stages[stage].stage;
        let uses_cache = self.reuses_results
            && self.tree.source == Source::Checkout
            && stage.program.is_per_file()
            && invocation.files.len() >= WORTH_KEEPING;
        if !uses_cache {
            return None;
        }
        let mut cache = CleanFiles::open(&self.tree, stage, invocation.input());
        let to_check = cache.rest_of(&invocation.files);
        invocation.known_clean = invocation.files.len() - to_check.len();
        invocation.files = to_check;
        Some(cache)
    }
}

fn passed_without_remark(result: &InstanceResult) -> bool {
    result.passed() && result.outcome.as_ref().is_ok_and(|outcome| outcome.reason.is_empty())
}
