//! The proofs of commands that work on files: those with `on`, `pass_files` or `fixes`.

mod findings;
mod fixing;
mod sarif;
mod selection;

use std::time::Instant;

use self::fixing::Fixed;
use self::selection::Selection;
use super::Judgement;
use super::commands::{CommandResults, Expect, judge, spoiled_by_edit, with_output};
use crate::base::Result;
use crate::base::text::count;
use crate::conductor::run::Run;
use crate::conductor::stages::deliver;
use crate::conductor::{Changed, StepReport, Writes};
use crate::config::{Command, Variables};
use crate::effects::Proved;
use crate::evidence::{CommandText, Receipt, Statement, Subject};
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Severity, Status};

/// One command, as one step is to run it.
struct Task<'a> {
    step: &'a Name,
    name: &'a Name,
    command: &'a Command,
    expect: Expect,
    /// What becomes of the command's fixes. With `None`, any edit spoils the proof.
    writes: Option<Writes>,
}

/// Runs the command `name` on the files in scope, unless it has no work there or a receipt stands for it.
pub(super) fn take(run: &mut Run, step: &Name, name: &Name, expect: Expect) -> Result<StepReport> {
    let config = run.config().clone();
    let (_, command) = config.command(name.as_str())?;
    let is_build = run.effects().builds_a_spec();
    let writes = match expect {
        _ if !command.fixes => None,
        // A build's evidence is about a commit, so there only the proof `make_fixes` may change the tree.
        Expect::Pass if is_build => Some(Writes::Findings),
        Expect::Pass | Expect::Fixes => Some(run.workspace().writes()),
        _ => None,
    };
    let task = Task { step, name, command, expect, writes };
    if command.runs_hooks() && run.options().is_a_hook {
        return Ok(task.skipped("these hooks are running already, and have started stagekeep".into()));
    }
    // Elsewhere the scope is the caller's choice, and a receipt for it would be of use to nobody.
    if !is_build || !matches!(expect, Expect::Pass | Expect::Fixes) {
        return Ok(task.run(run)?.0);
    }

    let repo = run.effects().repo().clone();
    let text = CommandText::for_change(&config, name, run.effects().build()?.basis(run.tree())?)?;
    let subject = run.effects().subject(run.tree())?;
    if let Some(receipt) = Receipt::find(&repo, &subject, &Statement::Passed(text.clone())) {
        return Ok(super::commands::report_of_receipt(step, name, receipt));
    }
    let (mut report, proof) = task.run(run)?;
    let (claim, confinement) = match proof {
        Proof::Passed { confinement } => (Statement::Passed(text), Some(confinement)),
        Proof::NothingInScope => (Statement::Skipped(text), None),
        Proof::None => return Ok(report),
    };
    let mut receipt = Receipt::new(Subject { tree: run.tree().id()?.clone(), ..subject }, claim);
    receipt.confinement = confinement;
    receipt.files = (report.files > 0).then_some(report.files);
    receipt.file(&repo)?;
    report.receipt = Some(receipt);
    Ok(report)
}

/// What a step has shown about the tree that it leaves.
enum Proof {
    Passed { confinement: String },
    NothingInScope,
    None,
}

impl Task<'_> {
    fn run(&self, run: &mut Run) -> Result<(StepReport, Proof)> {
        let started = Instant::now();
        let selection = Selection::of(run, self.command, self.expect == Expect::PassOnAllFiles)?;
        let (report, proof) =
            if selection.has_work { self.run_on(run, &selection)? } else { self.pass_over(run, &selection)? };
        Ok((StepReport { milliseconds: started.elapsed().as_millis() as u64, ..report }, proof))
    }

    fn pass_over(&self, run: &Run, selection: &Selection) -> Result<(StepReport, Proof)> {
        // No agent could mend this setup, so it has to fail before one is asked.
        if selection.is_baseline
            && self.command.setup.is_some()
            && let Some(ran) = run.effects().commands().prepare_for(run.tree(), self.name)?
        {
            let report = Judgement::Fails(ran.how_it_ended()).report(self.step);
            return Ok((with_output(report, &ran, None), Proof::None));
        }
        let why = match &self.command.on {
            _ if selection.is_baseline => "the branch has changed no file yet".into(),
            Some(on) => format!("no file in scope matches {on}"),
            None => "no file is in scope".into(),
        };
        Ok((self.skipped(why), Proof::NothingInScope))
    }

    fn run_on(&self, run: &mut Run, selection: &Selection) -> Result<(StepReport, Proof)> {
        let Fixed { last, changes, withheld, is_endless } = fixing::run(run, self, selection)?;
        let Proved { ran, edited, fixes: unconfirmed } = last;
        let name = self.name;
        let judgement = match edited.first() {
            // A stray edit is named even if the command failed, since hook runners fail for that very reason.
            Some(path) if ran.exit_code.is_some() => spoiled_by_edit(name, path),
            _ if is_endless => Judgement::Fails(format!(
                "`{name}` fails and changes files each time it runs, so nothing was changed"
            )),
            _ => judge(&ran, name, self.expect, None, None),
        };
        let mut output = findings::read(&ran, self.command, &selection.files, run.tree())?;
        output.hints.clone_from(&ran.hints);
        output.hints.extend(edited.first().and_then(|path| self.hint_about_edit(path)));

        let writes = self.writes.unwrap_or(Writes::Findings);
        let delivered = match fixing::denial(run.tree(), name, &changes)? {
            Some(error) => Err(error),
            None => deliver(run.workspace_mut(), writes, &changes, None),
        };
        let mut report = judgement.report(self.step);
        let unfixed = withheld.len() + if writes == Writes::Findings { changes.len() } else { 0 };
        output.findings.extend(withheld);
        match delivered {
            Ok(delivery) => {
                output.findings.extend(delivery.findings);
                report.diff = delivery.diff;
                report.is_applied = writes == Writes::Apply && !changes.is_empty();
                report.changes = changes.iter().map(Changed::from).collect();
            }
            Err(error) => {
                (report.status, report.reason) = (Status::Error, error.message.clone());
                report.errors.push(error);
            }
        }
        if unfixed > 0 && report.status.is_ok() {
            report.status = Status::Fail;
            report.reason = format!("`{name}` would change {}", count(unfixed, "file"));
        }
        // An error would fail the route, and only the exit status decides that.
        if report.status.is_ok() {
            for finding in &mut output.findings {
                finding.severity = finding.severity.max(Severity::Warning);
            }
        }
        output.findings.sort();
        output.finding_count = output.findings.len();
        output.error_count = output.findings.iter().filter(|it| it.severity == Severity::Error).count();

        report.stage_output = output;
        report.results = Variables::of(&CommandResults::of_run(&ran, None));
        report.files = if self.command.pass_files { selection.files.len() } else { 0 };
        let has_passed = report.status == Status::Pass && unconfirmed.is_empty();
        Ok((report, if has_passed { Proof::Passed { confinement: ran.confinement } } else { Proof::None }))
    }

    fn hint_about_edit(&self, path: &RepoPath) -> Option<String> {
        if !self.command.fixes {
            return Some(format!(
                "if its edits are fixes, set `fixes = true` for `{}` under [commands]",
                self.name
            ));
        }
        let hint =
            format!("a fix may change only regular files in scope, so none was kept; check `{path}` too");
        self.writes.and(Some(hint))
    }

    fn skipped(&self, why: String) -> StepReport {
        match self.expect {
            Expect::Pass | Expect::Fixes => StepReport {
                had_no_files: true,
                ..StepReport::of_host(self.step.clone(), Status::Skipped, why)
            },
            _ => Judgement::Fails(format!("`{}` did not run: {why}", self.name)).report(self.step),
        }
    }
}
