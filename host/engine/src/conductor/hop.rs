//! A run that builds a spec: one hop of its flight, and the steps in which the host records progress.

use serde_json::json;

use super::{Milestone, Run, SpecBranch, StepReport};
use crate::base::{Error, Result};
use crate::config::{Role, Route, Step};
use crate::effects;
use crate::evidence::{Claim, Receipt};
use crate::policy::Name;
use crate::repo::listing::{self, Entry};
use crate::repo::{Found, Listing, ObjectId, RepoPath, Worktree, branches, commit, history, submodules};
use crate::sandbox::{Outcome, Status};
use crate::store::{BuildState, Done, FlowDir, Reviewed, Store, TaskId, TaskStatus, belongs_to, in_store};

pub const QA_CLAIM: &str = "the qa route passed";

type StoreFiles = Vec<(RepoPath, Option<Vec<u8>>)>;

impl Run {
    pub(super) fn hop(&mut self, branch: &SpecBranch, route: &Route) -> Result<Outcome> {
        self.make_durable()?;
        let build = self.effects().build()?;
        let (snapshots, worktree) = (self.tree.snapshots.clone(), self.worktree()?);
        let mut effects = self.effects();
        effects.begin_step();
        // Between runs the worktree is the person's, so whatever is there now counts.
        let (id, head): (ObjectId, ObjectId) = effects.once("snapshot", "worktree", &(), |effects, _| {
            let head = history::commit(&snapshots.repo, &format!("refs/heads/{}", build.local_branch()))?;
            worktree.track(&listing::tree(&snapshots.repo, &head, &[])?)?;
            let pointers = submodules::pointers(&snapshots.repo, &head)?;
            worktree.track_submodules(&pointers)?;
            let found = worktree.observe()?;
            require_committable(&worktree, &found, &pointers)?;
            effects.pin(&found.snapshot.id, None)?;
            effects.note_position(&found.snapshot.id, Some(&head), true)?;
            worktree.expect(&found.snapshot.id).map(|()| (found.snapshot.id, head))
        })?;
        drop(effects);
        self.tree = self.tree.stored(id, Some(head))?.since(Some(branch.review_base.clone()))?;
        self.branch = Some(build.local_branch());

        if branch.merges_base_first {
            self.take_in_base(&build)?;
        }
        let outcome = self.route(route)?;
        let Some(milestone) = branch.records else { return Ok(outcome) };
        let stage = self.config.stage_for(match milestone {
            Milestone::PlanApproved => Role::PlanReviewer,
            Milestone::QaPassed => Role::Qa,
        });
        let last = self.reports.iter().rfind(|report| report.stage == stage && report.digest.is_some());
        if outcome.status.is_ok() && last.is_some_and(|report| report.status == Status::Pass) {
            let effects = self.effects();
            match (milestone, effects.spec()?) {
                (Milestone::PlanApproved, Some(spec)) => {
                    Store::new(effects.repo()).set(&spec, json!({"plan_review_status": "ship"}))?
                }
                (Milestone::PlanApproved, None) => {}
                (Milestone::QaPassed, _) => {
                    Receipt::new(effects.subject(&self.tree)?, Claim::Holds(QA_CLAIM.into()))
                        .file(effects.repo())?
                }
            }
        }
        Ok(outcome)
    }

    /// Leaves the worktree as the run's last finished step left the tree.
    pub(super) fn settle_worktree(&self) -> Result<()> {
        let effects = self.effects();
        if effects.spec_context.is_none() || !self.is_on_snapshots() {
            return Ok(());
        }
        // The next run says what is wrong with one that the person has taken off its branch.
        let worktree = effects.working_copy().ok();
        let tip = branches::tip(effects.repo(), &effects.build()?.local_branch())?;
        let is_the_persons = |worktree: &Worktree| -> Result<bool> {
            Ok(tip.as_ref() != self.tree.head()?
                || (self.is_hands_on && worktree.is_unexpected(&worktree.observe()?.snapshot)))
        };
        if let Some(worktree) = &worktree
            && !is_the_persons(worktree)?
            && effects.restore_unless_edited(worktree, &self.tree)?
        {
            return effects.restore_store(worktree).map(drop);
        }
        let has_our_work =
            worktree.and_then(|worktree| worktree.expected()).as_ref() == Some(self.tree.id()?);
        if !has_our_work && !effects.is_committed(&self.tree)? {
            let (run, why) = (&effects.journal.header.id, "The worktree was in someone else's hands.");
            let name =
                effects::keep(&self.tree.snapshots, run, self.tree.head()?, self.tree.snapshot()?, why)?;
            (effects.ui.note)(&format!("unfinished work is kept at {name}"));
        }
        Ok(())
    }

    /// Files what a stage did in a spec's run: its decisions and its digest.
    pub(super) fn note_in_build(&self, report: &StepReport) -> Result<()> {
        let effects = self.effects();
        let (Some(spec_context), Some(digest)) = (&effects.spec_context, report.digest) else {
            return Ok(());
        };
        BuildState::update(effects.repo(), &spec_context.spec, |build| {
            build.stages.insert(report.stage.clone(), digest);
            build.has_baseline |= report.landed;
            for decision in &report.said.decisions {
                let entry = (report.stage.clone(), decision.choice.clone(), decision.reason.clone());
                build.decisions.extend(Some(entry).filter(|entry| !build.decisions.contains(entry)));
            }
        })
    }

    pub(super) fn prove_task_done(&mut self, step: &Step) -> Result<Outcome> {
        let task = self.task();
        let outcome = self.once_for_one(&("task-done", &task), |run| {
            let effects = run.effects();
            let receipts = match run.open_build(step).and_then(|_| effects.earned(&run.tree))? {
                Ok(receipts)
                    if task.is_none()
                        || receipts.last().and_then(|last| last.review.as_ref()?.task.clone())
                            == task.clone().map(String::from) =>
                {
                    receipts
                }
                Ok(_) => {
                    return Ok(StepReport::of_host(
                        step.name.clone(),
                        Status::Fail,
                        "this tree was reviewed for another task",
                    ));
                }
                Err(why) => return Ok(StepReport::of_host(step.name.clone(), Status::Fail, why)),
            };
            if let Some(spec) = effects.spec()? {
                let (store, build) = (Store::new(effects.repo()), effects.build()?);
                let evidence =
                    json!({"receipts": receipts, "decisions": build.decisions, "stages": build.stages});
                store
                    .flow_dir(&spec)?
                    .put_json(&in_store(&format!("evidence/{}/receipts.json", spec.id)), &evidence)?;
                let implementer = run.config.stage_for(Role::Implementer);
                let report =
                    run.reports.iter().rfind(|report| report.stage == implementer && !report.superseded);
                let summary =
                    report.and_then(|report| report.results.0.get("summary")?.as_str()).unwrap_or("Done.");
                let tests = run.config.checks().map(|name| run.config.commands[name].run.clone()).collect();
                let done = Done {
                    summary: summary.into(),
                    commits: run.tree.head()?.cloned().into_iter().collect(),
                    tests,
                };
                task.iter().try_for_each(|task| store.set_task(&spec, task, TaskStatus::Done, &done))?;
            }
            Ok(StepReport::of_host(
                step.name.clone(),
                Status::Pass,
                task.as_ref().map(ToString::to_string).unwrap_or_default(),
            ))
        })?;
        if outcome.status == Status::Pass {
            self.commit(
                &Name::from_any("record"),
                &task.map_or("Record the evidence".into(), |task| format!("Mark {task} done")),
            )?;
            self.move_checkpoint()?;
            self.variables.set(super::interpreter::LAST_FAILURE, "");
            self.share_progress()?;
        }
        Ok(outcome)
    }

    /// Under a claim, a finished task leaves this machine, unless a commit holds a secret.
    fn share_progress(&mut self) -> Result<()> {
        if !self.is_under_claim || !self.prove_clean_history(&Name::from_any("clean-history"))?.status.is_ok()
        {
            return Ok(());
        }
        let mut effects = self.effects();
        effects.begin_step();
        effects.once("claim", "task", &(), |effects, _| effects.save_under_claim(&self.tree))
    }

    pub(super) fn prove_spec_done(&mut self, step: &Step) -> Result<Outcome> {
        let outcome = self.once_for_one(&"spec-done", |run| {
            let effects = run.effects();
            let closed =
                match (run.open_build(step).and_then(|_| effects.earned(&run.tree))?, effects.spec()?) {
                    (Err(why), _) => Err(why),
                    (Ok(_), Some(spec)) if spec.is_finished() => {
                        Store::new(effects.repo()).close(&spec).map(Ok)?
                    }
                    (Ok(_), _) => Err("the spec has tasks that are not done".into()),
                };
            Ok(closed.map_or_else(
                |why| StepReport::of_host(step.name.clone(), Status::Fail, why),
                |()| StepReport::of_host(step.name.clone(), Status::Pass, ""),
            ))
        })?;
        if outcome.status == Status::Pass {
            let spec = self.effects().spec_context()?.spec.clone();
            self.commit(&Name::from_any("record"), &format!("Close {spec}"))?;
        }
        Ok(outcome)
    }

    /// The spec's own files as they are in its worktree, and the shared ones that the branch lacks.
    pub(super) fn store_files(&self) -> Result<StoreFiles> {
        let (Some(spec_context), Some(head)) =
            (self.effects().spec_context.clone().filter(|_| self.branch.is_some()), self.tree.head()?)
        else {
            return Ok(Vec::new());
        };
        let committed =
            Listing::from(listing::tree(&self.tree.repo, head, &[RepoPath::root().join(".flow")])?);
        let mut flow_dir = FlowDir::open(&self.worktree()?.root)?;
        let mut files: StoreFiles = committed
            .iter()
            .filter(|entry| belongs_to(&entry.path, &spec_context.spec))
            .map(|entry| (entry.path.clone(), None))
            .collect();
        files.extend(
            flow_dir.files_of(&spec_context.spec)?.into_iter().map(|(path, bytes)| (path, Some(bytes))),
        );
        for (path, text) in Store::shared_files() {
            let is_brought =
                committed.find(&path).is_none() && flow_dir.bytes(&path)?.as_deref() == Some(text.as_bytes());
            if is_brought && !spec_context.forge.is_hosted() {
                files.push((path, Some(text.into())));
            }
        }
        Ok(files)
    }

    /// Moves the branch, its index and its worktree to the run's commit `to`, unless a person has been at them.
    pub(super) fn move_spec_branch(&self, from: Option<&ObjectId>, to: &ObjectId) -> Result<()> {
        let (repo, effects) = (&self.tree.repo, self.effects());
        let build = effects.build()?;
        let tip = branches::tip(repo, &build.local_branch())?;
        if tip.as_ref() != from && tip.as_ref() != Some(to) {
            return Err(effects::changed_by_hand(&effects.working_copy()?));
        }
        // The files go first. Left behind the branch by a crash, they would read as undoing its last commit.
        effects.worktree_holding(&self.tree)?;
        effects.note_position(self.tree.id()?, Some(to), true)?;
        commit::move_branch(repo, &build.local_branch(), tip.as_ref(), to)?;
        build.git_dir.iter().try_for_each(|git_dir| branches::reset_index(&build.worktree, git_dir, to))
    }

    /// What is reviewed next starts here.
    pub(super) fn move_checkpoint(&mut self) -> Result<()> {
        self.set_checkpoint(self.tree.head()?.cloned())
    }

    pub(super) fn set_checkpoint(&mut self, head: Option<ObjectId>) -> Result<()> {
        self.tree = self.tree.since(head.clone())?;
        let Some(head) = head else { return Ok(()) };
        let effects = self.effects();
        let (required, subject) = (effects.required(&self.tree)?, effects.subject(&self.tree)?);
        let review = required.review(effects.repo(), &subject).and_then(|receipt| receipt.review);
        let is_this_tree =
            self.tree.head()? == Some(&head) && review.is_some() && effects.is_committed(&self.tree)?;
        BuildState::update(effects.repo(), &effects.spec_context()?.spec, |build| {
            build.checkpoint = head;
            build.reviewed = match (review, required.review_terms) {
                (Some(review), Ok(terms)) if is_this_tree => {
                    Some(Reviewed { terms, spec: subject.spec, unseen: review.unseen })
                }
                _ => None,
            };
        })
    }

    pub(super) fn open_build(&self, step: &Step) -> Result<BuildState> {
        let outside =
            || step.error("this proof is for the routes that `flow --auto` runs on a spec's branch");
        let spec = self.spec.as_ref().filter(|_| self.branch.is_some()).ok_or_else(outside)?;
        BuildState::load(&self.tree.repo, spec)?.ok_or_else(outside)
    }

    pub(super) fn task(&self) -> Option<TaskId> {
        TaskId::parse(self.variables.0.get("task")?["id"].as_str()?)
    }

    pub(super) fn worktree(&self) -> Result<Worktree> {
        self.effects().working_copy()
    }
}

/// Refuses a worktree with something in it that would count for the checks and be left out of the commit.
fn require_committable(worktree: &Worktree, found: &Found, pointers: &[Entry]) -> Result<()> {
    let place = worktree.root.display();
    if let Some(nested) = found.nested.first() {
        return Err(Error::needs_person(format!(
            "`{nested}` in {place} is another repository; move it away"
        )));
    }
    if let Some(Entry { path, .. }) = found.unread.first() {
        let most = bytesize::ByteSize(Found::MAX_FILE_BYTES);
        return Err(Error::needs_person(format!("`{path}` in {place} is over the limit of {most}"))
            .hint("move it away, or have git ignore it"));
    }
    for pointer in pointers {
        if let Some(path) = worktree.edit_in_submodule(pointer, &found.snapshot)? {
            let submodule = &pointer.path;
            return Err(Error::needs_person(format!(
                "`{path}` in {place} is not as in the commit that the submodule `{submodule}` points to, and a merge carries only that pointer"
            ))
            .hint(format!("commit and push the edit in `{submodule}`, then commit the new pointer"))
            .hint("or undo it, as with `git submodule update --force`"));
        }
    }
    Ok(())
}
