//! Running a hop of the gated route, and recording what it came to.

use super::gated::{Ended, GateEnd};

use serde_json::{Value, json};

use super::{Hop, Marks, Pilot};
use crate::base::Error;
use crate::conductor::RunReport;
use crate::forge::{Obstacle, PullRequest};
use crate::gate::{Gate, Ledger};
use crate::sandbox::Status;
use crate::store::{BuildState, SpecId};

impl Pilot {
    pub(super) fn gated_hop(&mut self, id: &SpecId, name: &str, mut variables: Value) -> Ended {
        let spec = self.airborne(id)?;
        let build = spec.open_build().ok_or_else(|| Error::failed(format!("{id} has no worktree")))?;
        let checkpoint = self.fork_point(build)?.unwrap_or(build.checkpoint.clone());
        variables["task"] = json!({"id": null, "title": format!("Rework {id}")});
        variables["base"] = build.base.as_str().into();
        let hop = Hop {
            name: name.into(),
            route: None,
            spec: id.clone(),
            orders: self.orders.clone(),
            checkpoint,
            before: Marks::default(),
        };
        let ran = self.run_hop(hop, build, variables)?;
        self.after(ran)
    }

    /// Records what a hop came to.
    pub(super) fn after(&mut self, (hop, run): (Hop, RunReport)) -> Ended {
        let end = self.read_hop(&hop, &run);
        self.runs.push(run);
        end
    }

    pub(super) fn read_hop(&self, Hop { name, spec: id, .. }: &Hop, run: &RunReport) -> Ended {
        if run.wait.is_some() {
            return Ok(Some(GateEnd::Parked));
        }
        let result = |stage: &str, key: &str| {
            run.current()
                .find(|step| step.stage.as_str() == stage)
                .and_then(|step| Some(step.results.0.get(key)?.as_str()?.to_owned()))
        };
        let pull = (name == "publish").then(|| self.pull(id)).transpose()?.flatten();
        let merge = pull.as_ref().and_then(|pull| pull.merge_commit.clone());
        let is_released =
            Ledger::update(&self.repo, id, |ledger| {
                for step in run.steps.iter().filter(|step| {
                    step.digest.is_none() && self.config.checks().any(|check| *check == step.step)
                }) {
                    ledger.checks.extend(
                        step.tree.clone().map(|tree| (step.step.clone(), (tree, Some(step.status.is_ok())))),
                    );
                }
                ledger.needs_rework &=
                    !(run.status.is_ok() && matches!(name.as_str(), "plan" | "work" | "rework"));
                match name.as_str() {
                    "gate-release" => {
                        (ledger.release.tag, ledger.release.notes) =
                            (result("version", "tag"), result("version", "notes").unwrap_or_default())
                    }
                    "publish" if run.status.is_ok() => {
                        let url = result("tag", "url");
                        let is_tagged = url.is_some()
                            || ledger.release.tag.is_none()
                            || !ledger.approvals.contains_key(Gate::Release.as_str());
                        ledger.release.merge = merge.clone().filter(|_| is_tagged);
                        ledger.release.tag.take_if(|_| ledger.release.merge.is_some() && url.is_none());
                        ledger.release.url = url;
                    }
                    _ => {}
                }
                ledger.release.merge.is_some()
            })?;
        if matches!(name.as_str(), "plan" | "work" | "rework") {
            let failure = if run.status == Status::Fail {
                crate::conductor::report::failures(&run.steps)
            } else {
                String::new()
            };
            BuildState::update(&self.repo, id, |build| {
                if run.status.is_ok() || !failure.is_empty() {
                    build.last_failure = failure;
                }
            })?;
        }
        if super::hops::is_at_gate(run) {
            return self.asked(id);
        }
        match (run.status.is_ok(), pull.as_ref().filter(|_| !is_released).map(PullRequest::obstacle)) {
            (false, _) => Err(run.error.clone().unwrap_or_else(|| Error::failed(&run.reason))),
            (true, None) if name != "publish" || is_released => Ok(None),
            (
                true,
                Some(Some((
                    Obstacle::Queued
                    | Obstacle::Draft
                    | Obstacle::Review
                    | Obstacle::Waiting
                    | Obstacle::Behind,
                    why,
                ))),
            ) => Ok(Some(GateEnd::Waiting(format!(
                "{}: {why}",
                pull.map(|pull| pull.url).unwrap_or_default()
            )))),
            // A merge queue took it while the hop ran.
            (true, Some(Some((Obstacle::Merged, _)))) => {
                Ok(Some(GateEnd::Waiting("it is merged, and not tagged yet".into())))
            }
            (true, why) => Err(Error::failed(format!(
                "it was not merged: {}",
                why.flatten().map_or("the `land` stage did not".into(), |(_, why)| why)
            ))),
        }
    }
}
