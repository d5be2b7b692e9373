//! What each of the four gates does before it asks, and after a yes.

use super::gated::{Ended, GateEnd, Skew, tools};

use serde_json::json;

use super::{Pilot, teardown};
use crate::base::text::{clip, count};
use crate::base::{Error, Result};
use crate::forge::Mergeable;
use crate::gate::{Gate, Ledger, Mode};
use crate::repo::{ObjectId, listing};
use crate::store::{BuildState, Done, SpecId, TaskStatus, markdown};

impl Pilot {
    pub(super) fn approve(&mut self, id: &SpecId) -> Ended {
        let (spec, ledger) = (self.spec_now(id)?, self.ledger(id)?);
        let (path, body) = self.store.body(&spec)?;
        let has_plan =
            ledger.mode != Some(Mode::Feature) || !markdown::is_blank(&body) || !spec.tasks.is_empty();
        let is_redone = ledger.needs_rework
            && ledger.next_gate() == Gate::Approve
            && spec.open_build().is_some_and(|build| build.is_planned);
        let can_plan = !ledger.is_by_hand && self.backend_of("plan").is_some() && spec.done_count() == 0;
        if (!has_plan || is_redone) && can_plan {
            if let Some(end) = self.gated_hop(id, "plan", json!({}))? {
                return Ok(Some(end));
            }
        } else if !has_plan {
            let path = self.store.flow_dir(&spec)?.root.join(path.to_path());
            return Err(Error::failed(format!("there is no written plan; write it in {}", path.display()))
                .hint(format!("a small change needs none: `stagekeep start {id} --patch`")));
        }

        let spec = self.spec_now(id)?;
        let file = self.store.flow_dir(&spec)?.root.join(path.to_path());
        let tasks: Vec<String> = self.plan_of(&spec)?.into_iter().map(|(title, _)| title).collect();
        let kind = match ledger.mode {
            Some(Mode::Patch) => "a patch, which needs no plan",
            Some(Mode::Docs) => "a change to docs alone",
            _ => "a feature",
        };
        let listed = if tasks.is_empty() {
            String::new()
        } else {
            format!(", with {}: {}", count(tasks.len(), "task"), clip(&tasks.join("; "), 1000))
        };
        let text = format!(
            "{id}, \"{}\", as {kind}. It is written in {}{listed}.",
            clip(&spec.fields.title, 200),
            file.display()
        );
        if let Some(end) = self.ask(&spec, Gate::Approve, text)? {
            return Ok(Some(end));
        }
        self.implement(id)
    }

    pub(super) fn implement(&mut self, id: &SpecId) -> Ended {
        let is_new = !self.spec_now(id)?.open_build().is_some_and(BuildState::has_worktree);
        let (spec, ledger) = (self.airborne(id)?, self.ledger(id)?);
        if ledger.is_by_hand
            || self.backend_of(self.config.stage_for(crate::config::Role::Implementer).as_str()).is_none()
        {
            return if is_new { self.gated_hop(id, "by-hand", json!({})) } else { Ok(None) };
        }
        if spec.tasks.is_empty() {
            self.add_whole_task(&spec)?;
        }
        if !self.spec_now(id)?.runnable_tasks().is_empty() {
            let ran = self.begin_hop("work", self.position(id)?)?;
            return ran.map_or(Ok(None), |ran| self.after(ran));
        }
        if ledger.needs_rework { self.gated_hop(id, "rework", json!({})) } else { Ok(None) }
    }

    pub(super) fn verify(&mut self, id: &SpecId) -> Ended {
        let (ledger, subject) = (self.ledger(id)?, self.subject(&self.spec_now(id)?)?);
        let is_stale = |tree: &ObjectId| subject.as_ref().is_some_and(|subject| subject.tree != *tree);
        let stale: Vec<_> = ledger
            .checks
            .iter()
            .filter(|(_, (tree, _))| is_stale(tree))
            .map(|(name, _)| name.as_str())
            .collect();
        if !stale.is_empty() {
            self.note(&format!("stale record(s) rerun after a worktree change: {}", stale.join(", ")));
        }
        // Once it is answered, a hosted forge needs the base merged in only where it says so.
        let is_open = match (subject, self.basis(&self.spec_now(id)?)?) {
            (Some(subject), Some(basis)) => {
                ledger.has_opened(Gate::Verify, &subject, basis, &self.config.gates)
            }
            _ => false,
        };
        let behind = !is_open
            || !self.forge.is_hosted()
            || self.pull(id)?.is_some_and(|pull| pull.mergeable == Mergeable::Behind);
        self.gated_hop(id, "gate-verify", json!({"behind": behind}))
    }

    pub(super) fn release(&mut self, id: &SpecId, answer: Option<Skew>) -> Ended {
        let now = tools(&self.config)?;
        let changed = self.ledger(id)?.skew(&now).join(", ");
        if !changed.is_empty() {
            let Some(answer) = answer else {
                return Ok(Some(GateEnd::Choice(format!(
                    "{changed} changed since {id} began; answer with `stagekeep release {id} --skew update` to verify it again, or with `--skew proceed`"
                ))));
            };
            Ledger::update(&self.repo, id, |ledger| {
                ledger.tools = now;
                ledger.release.skew = Some(format!(
                    "{changed} changed on the way, and the answer was to {}",
                    if answer == Skew::Update { "update" } else { "proceed" }
                ));
                if answer == Skew::Update {
                    ledger.shut_from(Gate::Verify.as_str());
                }
            })?;
            if let Some(end) = (answer == Skew::Update).then(|| self.verify(id)).transpose()?.flatten() {
                return Ok(Some(end));
            }
        }
        self.forge.remote().map_or(Ok(()), |remote| remote.fetch_tags())?;
        self.gated_hop(id, "gate-release", json!({"no_version": self.ledger(id)?.has_no_version}))
    }

    pub(super) fn publish(&mut self, id: &SpecId) -> Ended {
        let ledger = self.ledger(id)?;
        if ledger.release.merge.is_some() {
            return Ok(None);
        }
        let pull = self.pull(id)?;
        let is_merged = pull.as_ref().is_some_and(|pull| pull.merge_commit.is_some());
        let spec = self.spec_now(id)?;
        if spec.tasks.is_empty() {
            self.add_whole_task(&spec)?;
        }
        let spec = self.spec_now(id)?;
        let done = Done { summary: spec.fields.title.clone(), ..Done::default() };
        for task in spec.tasks.iter().filter(|task| !task.is(TaskStatus::Done)) {
            self.store.set_task(&spec, &task.id, TaskStatus::Done, &done)?;
        }
        let tag = ledger.release.tag.filter(|_| ledger.approvals.contains_key(Gate::Release.as_str()));
        let variables = json!({
            "is_merged": is_merged, "tag_name": tag, "notes": ledger.release.notes,
            "patient": true, "may_merge": true, "can_fix": false, "fixes": 0, "handed": [], "round": 1,
        });
        self.gated_hop(id, "publish", variables)
    }

    pub(super) fn finish(&mut self, id: &SpecId) -> Result<GateEnd> {
        let (spec, ledger) = (self.spec_now(id)?, self.ledger(id)?);
        let skew = ledger.release.skew.as_ref().map(|skew| format!(" Note that {skew}.")).unwrap_or_default();
        if let (Some(build), Some(pull)) = (spec.open_build(), self.pull(id)?) {
            // A finish that was cut off has been answered, and may have taken half of the worktree.
            let is_resumed = ledger.approvals.contains_key(Gate::Finish.as_str());
            if !is_resumed && teardown::has_undelivered_code(&self.repo, build, &pull.head)? {
                return Err(Error::failed(format!(
                    "{} holds work that the merge doesn't have",
                    build.worktree.display()
                ))
                .hint("move it to another branch, or undo it"));
            }
            let git_dir = build
                .git_dir
                .as_ref()
                .filter(|git_dir| git_dir.exists() && build.has_worktree() && !is_resumed);
            let ignored = git_dir
                .map(|git_dir| listing::ignored_in(&build.worktree, git_dir))
                .transpose()?
                .unwrap_or_default()
                .join(", ");
            let ignored = if ignored.is_empty() {
                ignored
            } else {
                format!(
                    " What git ignores there is set aside, unless tools make it again: {}.",
                    clip(&ignored, 500)
                )
            };
            let text = format!(
                "{id} is released. This stops its dev server, and removes its worktree and its local branch.{ignored}{skew}"
            );
            if let Some(end) =
                (!is_resumed).then(|| self.ask(&spec, Gate::Finish, text)).transpose()?.flatten()
            {
                return Ok(end);
            }
            self.arrive(build, &pull)?;
        }
        let record = Ledger::archive(&self.repo, id)?.unwrap_or_default();
        Ok(GateEnd::Passed(
            Gate::Finish,
            format!("{id} is finished, and its answers are kept in {}.{skew}", record.display()),
        ))
    }
}
