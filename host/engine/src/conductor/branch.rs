//! Runs that work on snapshots of their own: `commit` and `scratch` steps, and where the work ends up.

use super::interpreter::LAST_FAILURE;
use super::report::failures;
use super::{Run, StepReport, Writes};
use crate::base::text::{count, is_deceptive};
use crate::base::{Error, ErrorKind, Result, now_s};
use crate::config::{Route, Step, Template};
use crate::effects::{self, Workplace};
use crate::policy::{Access, Limits, Meter, Name};
use crate::repo::commit::{self, Draft};
use crate::repo::{ObjectId, Worktree, listing};
use crate::sandbox::{Outcome, Status};
use crate::view::{self, Tree};

impl Run {
    /// Runs `route` on a snapshot of the checkout, which it leaves alone until the end, or of the commit `at`.
    pub(super) fn flow(&mut self, route: &Route, fix: bool, at: Option<&ObjectId>) -> Result<Outcome> {
        self.make_durable()?;
        let checkout = self.tree.clone();
        if let Some(commit) = at {
            let snapshot =
                checkout.snapshots.of_stored(listing::tree(&checkout.repo, commit, &[])?, Vec::new())?;
            self.tree = checkout.stored(snapshot.id.clone(), Some(commit.clone()))?;
            self.start = Some(snapshot.id);
        }
        self.move_to_snapshot()?;
        let start = self.tree.clone();
        self.branch = (!fix).then(|| format!("stagekeep/{}", self.effects().journal.header.id));
        self.committed.clone_from(&self.start);
        let outcome = self.route(route);
        // Any other error leaves the run to be resumed.
        if outcome.as_ref().is_err_and(|error| error.kind != ErrorKind::Input) {
            return outcome;
        }

        let name = Name::from_any("finish");
        let has_passed = outcome.as_ref().is_ok_and(|outcome| outcome.status.is_ok());
        if Some(self.tree.id()?) == if fix { self.start.as_ref() } else { self.committed.as_ref() } {
            return outcome;
        }
        if !has_passed {
            self.once_for_one(&"keep", |run| {
                run.keep_work(StepReport::of_host(name, Status::Skipped, "the changes were not committed"))
            })?;
        } else if fix {
            let landed = self.once_for_one(&"land", |run| run.land_in_checkout(name, &start, &checkout))?;
            return if landed.status.is_ok() { outcome } else { Ok(landed) };
        } else {
            let title = self.effects().journal.header.title.clone();
            let made = self.commit(&Name::from_any("commit"), &format!("Apply the changes of `{title}`"))?;
            return if made.status.is_ok() { outcome } else { Ok(made) };
        }
        outcome
    }

    pub(super) fn move_to_snapshot(&mut self) -> Result<()> {
        if !self.is_on_snapshots() {
            let tree = self.tree.clone();
            let mut effects = self.effects();
            effects.begin_step();
            let (id, head): (ObjectId, _) = effects.once("snapshot", "checkout", &(), |effects, _| {
                effects.pin(tree.id()?, tree.head()?)?;
                effects.note_position(tree.id()?, tree.head()?, true)?;
                Ok((tree.id()?.clone(), tree.head()?.cloned()))
            })?;
            drop(effects);
            self.tree = tree.stored(id.clone(), head)?;
            self.start = Some(id);
        }
        Ok(())
    }

    /// Only the variables and the reports of a `scratch` route outlast it.
    pub(super) fn scratch(&mut self, route: &Route) -> Result<Outcome> {
        let outer = (
            self.tree.clone(),
            self.start.clone(),
            self.committed.clone(),
            self.branch.take(),
            std::mem::take(&mut self.authors),
            self.writes,
        );
        let name = format!("{}-scratch-{}", self.effects().journal.header.id.clone(), self.steps_taken);
        let swap = |run: &Self, name: Workplace, is_in_scratch: bool| {
            let mut effects = run.effects();
            (
                std::mem::replace(&mut effects.worktree, name),
                std::mem::replace(&mut effects.is_in_scratch, is_in_scratch),
            )
        };
        let (worktree, was_in_scratch) = swap(self, Workplace::Copy(name.clone()), true);
        let outer_proposal = self.proposal.clone();
        let first_report = self.reports.len();
        self.writes = Writes::Land;
        let outcome = self.move_to_snapshot().and_then(|()| self.route(route));
        let outcome = outcome.and_then(|outcome| self.unless_protected(outcome));
        self.proposal = outer_proposal;
        (self.tree, self.start, self.committed, self.branch, self.authors, self.writes) = outer;
        swap(self, worktree, was_in_scratch);
        self.reports[first_report..].iter_mut().for_each(|report| report.landed = false);
        outcome.and_then(|outcome| Worktree::at(&self.tree.snapshots, &name)?.remove().map(|()| outcome))
    }

    /// A failure is undone, and counts as a skip. The next step can read it in `last_failure`.
    pub(super) fn attempt(&mut self, step: &Step, route: &Route) -> Result<Outcome> {
        if !self.is_on_snapshots() {
            return Err(step
                .error("`check` and `run` can't undo a step")
                .hint("run this route with `stagekeep flow --route`"));
        }
        let (before, metrics, first_report) =
            (self.tree.id()?.clone(), self.metrics.clone(), self.reports.len());
        let outcome = self.route(route)?;
        if outcome.status != Status::Fail {
            self.variables.set(LAST_FAILURE, "");
            return Ok(outcome);
        }
        self.variables
            .set(LAST_FAILURE, format!("That try was undone. {}", failures(&self.reports[first_report..])));
        self.reports[first_report..]
            .iter_mut()
            .for_each(|report| (report.superseded, report.landed) = (true, false));
        self.metrics = metrics;
        self.once_for_one(&"undo", |run| {
            let mut report = StepReport::of_host(
                step.name.clone(),
                Status::Skipped,
                format!("undone: {}", outcome.reason),
            );
            if *run.tree.id()? != before {
                report = run.keep_work(report)?;
                run.tree = run.tree.moved_to(before)?;
            }
            Ok(report)
        })
    }

    pub(super) fn commit_step(&mut self, step: &Step, message: &Template) -> Result<Outcome> {
        if !self.is_on_snapshots() {
            return Err(step
                .error("`check` and `run` never commit in your checkout")
                .hint("run this route with `stagekeep flow --route`"));
        }
        let message = message.fill(&self.variables).map_err(|error| step.blame(error))?;
        self.commit(&step.name, &message)
    }

    pub(super) fn commit(&mut self, step: &Name, message: &str) -> Result<Outcome> {
        let message = self.with_trailers(message);
        self.authors.clear();
        let outcome = self.once_for_one(&("commit", &message), |run| {
            if run.spec.is_none()
                && run.branch.is_some()
                && let Some(refusal) = run.ask_about_agents_work(step, run.committed.as_ref())?
            {
                return Ok(refusal);
            }
            let time = run.effects().once("time", "commit", &(), |_, _| Ok(now_s()))?;
            let (tree, store) = (run.tree.clone(), run.store_files()?);
            let since = run.committed.as_ref().map(|id| tree.snapshots.load(id)).transpose()?;
            let draft = Draft {
                parent: tree.head()?,
                snapshot: tree.snapshot()?,
                since: since.as_ref(),
                store: &store,
                message: &message,
                time,
            };
            let Some(made) = tree.snapshots.commit(&draft)? else {
                return Ok(StepReport::of_host(step.clone(), Status::Skipped, "nothing to commit"));
            };
            let mut report = StepReport::of_host(step.clone(), Status::Pass, made.short());
            run.tree = tree.stored(tree.id()?.clone(), Some(made.clone()))?;
            if let Some(branch) = &run.branch {
                if run.spec.is_some() {
                    run.move_spec_branch(draft.parent, &made)?
                } else {
                    commit::move_branch(&tree.repo, branch, draft.parent, &made)?
                }
                report.reason += &format!(" on {branch}");
                report.results.set("branch", branch.as_str());
            }
            report.results.set("commit", made.as_str());
            Ok(report)
        })?;
        if self.committed.is_some() {
            self.committed = Some(self.tree.id()?.clone());
        }
        Ok(outcome)
    }

    /// The message may hold an agent's words, so a line that could pass for one of our trailers is indented.
    fn with_trailers(&self, message: &str) -> String {
        let defused = |line: &str| {
            let indent = if line.to_lowercase().starts_with("stagekeep-") { " " } else { "" };
            format!("{indent}{}\n", line.replace(|c| is_deceptive(c) && c != '\t', " ").trim_end())
        };
        let body: String = message.trim().lines().map(defused).collect();
        let stages: String =
            self.authors.iter().map(|(name, digest)| format!("Stagekeep-Stage: {name} {digest}\n")).collect();
        format!(
            "{}\nStagekeep-Run: {}\n{stages}",
            if body.is_empty() { "Update\n" } else { &body },
            self.effects().journal.header.id
        )
    }

    fn land_in_checkout(&mut self, name: Name, start: &Tree, checkout: &Tree) -> Result<StepReport> {
        if let Some(refusal) = self.ask_about_agents_work(&name, self.start.as_ref())? {
            return Ok(refusal);
        }
        let land = || -> Result<usize> {
            let changes = start.changes_to(self.tree.snapshot()?, &Meter::new(Limits::default()));
            let changes = changes.map_err(|_| Error::failed("the changes are too large to land at once"))?;
            if let Some(denial) = view::validate_changes(&*checkout.again()?, &Access::default(), &changes)? {
                return Err(Error::failed(format!("`{}` can't be written in the checkout", denial.path)));
            }
            view::apply(&checkout.repo, &changes).map(|()| changes.len())
        };
        match land() {
            Ok(files) => Ok(StepReport::of_host(
                name,
                Status::Pass,
                format!("{} changed in the checkout", count(files, "file")),
            )),
            Err(error) => self.keep_work(StepReport {
                errors: vec![error.clone()],
                ..StepReport::of_host(name, Status::Error, &error.message)
            }),
        }
    }

    pub(super) fn keep_work(&self, report: StepReport) -> Result<StepReport> {
        let id = self.effects().journal.header.id.clone();
        let kept = effects::keep(
            &self.tree.snapshots,
            &id,
            self.tree.head()?,
            self.tree.snapshot()?,
            &report.reason,
        )?;
        Ok(StepReport { kept: vec![kept], ..report })
    }
}
