//! The proofs that run the project's commands.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Judgement, on_files};
use crate::base::{Error, Result};
use crate::conductor::StepReport;
use crate::conductor::run::Run;
use crate::conductor::step_key::{StepKey, StepKind};
use crate::config::{Action, Command, Proof, Route, Variables};
use crate::effects::{Manner, Proved, Ran};
use crate::evidence::{CommandText, Receipt, Statement};
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Outcome, Status};

/// How much of the end of a command's output later steps get.
const OUTPUT_PASSED_ON: usize = 16 * 1024;
/// How often the proof `make_fixes` goes through the commands, of which one may undo what another has done.
const MAX_SWEEPS: usize = 3;

/// The best number that each measuring command has given in a run.
pub(in crate::conductor) type BestValues = BTreeMap<Name, f64>;

/// What a command has to do for its proof to hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Expect {
    Pass,
    /// It has to pass with the whole tree in scope, and change nothing.
    PassOnAllFiles,
    /// Nothing: it only makes its fixes.
    Fixes,
    Failure,
    /// It has to pass, and to print a number last.
    Number,
    LowerNumber,
    HigherNumber,
}

/// The results of a step that proves something by a command. Routes read them as `<step>.output` and so on.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CommandResults {
    /// The command that ran last, which is `setup` if that failed. `None` if a receipt stood for the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<Name>,
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
}

impl CommandResults {
    pub fn of(outcome: &Outcome) -> Self {
        Self::deserialize(&outcome.results.0).unwrap_or_default()
    }

    pub fn of_run(ran: &Ran, value: Option<f64>) -> Self {
        let passed_on = ran.output.ceil_char_boundary(ran.output.len().saturating_sub(OUTPUT_PASSED_ON));
        Self { command: Some(ran.command.clone()), output: ran.output[passed_on..].to_owned(), value }
    }
}

/// The check commands that `is_wanted` accepts and `--skip` doesn't name. Those that fix come first, so that the others
/// see the result.
fn checks(run: &Run, is_wanted: fn(&Command) -> bool) -> Vec<Name> {
    let config = run.config();
    let runs = |name: &&Name| is_wanted(&config.commands[*name]) && !run.options().skipped.contains(*name);
    let mut names: Vec<_> = config.checks().filter(runs).cloned().collect();
    names.sort_by_key(|name| !config.commands[name].fixes);
    names
}

/// Whether `route` is likely to run a check command on the files in scope. It is a guess that starts no process.
pub(in crate::conductor) fn will_run_a_check(run: &Run, route: &Route) -> bool {
    let has_work = |name: &Name| {
        let command = &run.config().commands[name];
        run.tree().scoped().is_ok_and(|files| files.iter().any(|entry| command.is_on(&entry.path)))
    };
    route.steps.iter().any(|step| matches!(step.action, Action::Prove(Proof::Checks)))
        && !run.tree().scope.is_narrowed()
        && checks(run, |_| true).iter().any(has_work)
}

/// Proves that every check command which `is_wanted` accepts passes. All of them run, so that one round shows every
/// failure, except those whose setup has failed.
pub(super) fn checks_pass(
    run: &mut Run,
    best: &mut BestValues,
    is_wanted: fn(&Command) -> bool,
) -> Result<Outcome> {
    let config = run.config().clone();
    let mut failed_setups = Vec::new();
    let mut status = Status::Skipped;
    let mut reasons = Vec::new();
    let mut output = String::new();
    for name in &checks(run, is_wanted) {
        if config.setups_of(Some(name)).any(|(setup, _)| failed_setups.contains(setup)) {
            continue;
        }
        let outcome = prove(run, best, name, name, Expect::Pass)?;
        status = status.max(outcome.status);
        if outcome.status.is_ok() {
            continue;
        }
        let results = CommandResults::of(&outcome);
        output += &format!("{}\n{}\n", outcome.reason, results.output);
        reasons.push(outcome.reason);
        failed_setups.extend(results.command.filter(|command| command != name));
    }
    let results = Variables::of(&CommandResults { output, ..CommandResults::default() });
    Ok(Outcome { results, ..Outcome::new(status, reasons.join("; ")) })
}

/// Has each check command that fixes make its fixes. What they can't fix is left for the proof `checks` to report.
pub(super) fn make_fixes(run: &mut Run) -> Result<Outcome> {
    let fixers = checks(run, |command| command.fixes);
    let mut status = Status::Skipped;
    // The commands that have run since the last change, its author included.
    let mut settled = 0;
    for name in fixers.iter().cycle().take(fixers.len() * MAX_SWEEPS) {
        if settled == fixers.len() {
            break;
        }
        let step = Name::from_any(&format!("fix-{name}"));
        let outcome = run.once(StepKey::Named(StepKind::Other, &step), |run| {
            let report = on_files::take(run, &step, name, Expect::Fixes)?;
            let status = if report.is_applied { Status::Pass } else { Status::Skipped };
            let (changes, milliseconds) = (report.changes, report.milliseconds);
            let report =
                StepReport { is_applied: report.is_applied, ..StepReport::of_host(step.clone(), status, "") };
            Ok(StepReport { changes, milliseconds, ..report })
        })?;
        settled = if outcome.status == Status::Pass { 1 } else { settled + 1 };
        status = status.max(outcome.status);
    }
    Ok(Outcome::new(status, ""))
}

/// Proves that at least one check command fails.
pub(super) fn a_check_fails(run: &mut Run, best: &mut BestValues) -> Result<Outcome> {
    let first_report = run.reports().len();
    let mut reasons = Vec::new();
    for name in &checks(run, |_| true) {
        let outcome = prove(run, best, name, name, Expect::Failure)?;
        if outcome.status.is_ok() {
            // The checks that did not fail are no longer failures of this proof.
            for report in &mut run.reports_mut()[first_report..] {
                report.superseded = !report.status.is_ok();
            }
            return Ok(outcome);
        }
        reasons.push(outcome.reason);
    }
    let reason = if reasons.is_empty() { "there is no check command".into() } else { reasons.join("; ") };
    Ok(Outcome::new(Status::Fail, reason))
}

/// Takes the step `step`, which proves that the command `name` does what is expected.
pub(super) fn prove(
    run: &mut Run,
    best: &mut BestValues,
    step: &Name,
    name: &Name,
    expect: Expect,
) -> Result<Outcome> {
    let text = CommandText::on_tree(run.config(), name, run.tree())?;
    let claim = match expect {
        Expect::Pass | Expect::PassOnAllFiles | Expect::Fixes => Statement::Passed(text),
        Expect::Failure => Statement::Failed(text),
        Expect::Number | Expect::LowerNumber | Expect::HigherNumber => Statement::Measured(text),
    };
    let command = &run.config().commands[name];
    let is_measured = matches!(claim, Statement::Measured(_));
    if is_measured && command.pass_files {
        return Err(Error::input(format!("`{name}` has `pass_files`, so it gives no one number to measure")));
    }
    let outcome = if command.works_on_files() && !is_measured {
        // An error finding fails its route until the step has run again, which a handler's own route may do.
        for earlier in run.reports_mut().iter_mut().filter(|it| it.step == *step && !it.is_stage()) {
            earlier.superseded |= earlier.stage_output.error_count > 0;
        }
        run.once(StepKey::Command(&claim), |run| on_files::take(run, step, name, expect))?
    } else {
        let best_so_far = best.get(name).copied();
        let expect = if expect == Expect::PassOnAllFiles { Expect::Pass } else { expect };
        run.once(StepKey::Command(&claim), |run| run_command(run, step, name, expect, &claim, best_so_far))?
    };
    if outcome.status.is_ok()
        && let Some(value) = CommandResults::of(&outcome).value
    {
        best.insert(name.clone(), value);
    }
    Ok(outcome)
}

/// Runs the command, unless it has passed on this very tree, and files or withdraws the receipt for `claim`.
fn run_command(
    run: &Run,
    step: &Name,
    name: &Name,
    expect: Expect,
    claim: &Statement,
    best: Option<f64>,
) -> Result<StepReport> {
    let repo = run.effects().repo();
    let subject = run.effects().subject(run.tree())?;
    if expect == Expect::Pass
        && !run.options().reruns_proofs
        && let Some(receipt) = Receipt::find(repo, &subject, claim)
    {
        return Ok(report_of_receipt(step, name, receipt));
    }

    let started = std::time::Instant::now();
    let is_measured = matches!(claim, Statement::Measured(_));
    let manner = if is_measured { Manner::Measured } else { Manner::With(&[]) };
    let Proved { ran, edited, .. } =
        run.effects().commands().run_for_proof(run.tree(), name, manner, &[], None)?;
    let value = if is_measured { last_number(&ran.output) } else { None };
    let judgement = match (judge(&ran, name, expect, value, best), edited.first()) {
        (Judgement::Holds(_), Some(path)) => spoiled_by_edit(name, path),
        (judgement, _) => judgement,
    };
    if !ran.passed() {
        Receipt::withdraw(
            repo,
            &subject,
            &Statement::Passed(CommandText::on_tree(run.config(), name, run.tree())?),
        )?;
    }

    let mut report = with_output(judgement.report(step), &ran, value);
    report.milliseconds = started.elapsed().as_millis() as u64;
    if report.status == Status::Pass {
        let mut receipt = Receipt::new(subject, claim.clone());
        receipt.confinement = Some(ran.confinement);
        receipt.value = value;
        receipt.file(repo)?;
        report.receipt = Some(receipt);
    } else {
        Receipt::withdraw(repo, &subject, claim)?;
    }
    Ok(report)
}

pub(super) fn with_output(mut report: StepReport, ran: &Ran, value: Option<f64>) -> StepReport {
    report.results = Variables::of(&CommandResults::of_run(ran, value));
    report.stage_output.output = ran.output.lines().map(String::from).collect();
    report.stage_output.hints.clone_from(&ran.hints);
    report
}

pub(super) fn report_of_receipt(step: &Name, name: &Name, receipt: Receipt) -> StepReport {
    let report = Judgement::Holds(format!("`{name}` has passed on this very tree")).report(step);
    StepReport { results: Variables::of(&CommandResults::default()), receipt: Some(receipt), ..report }
}

pub(super) fn spoiled_by_edit(name: &Name, path: &RepoPath) -> Judgement {
    Judgement::Fails(format!("`{name}` changed `{path}` as it ran, so it proves nothing about this tree"))
}

/// `value` is the number that the command printed, and `best` the one to beat.
pub(super) fn judge(
    ran: &Ran,
    name: &Name,
    expect: Expect,
    value: Option<f64>,
    best: Option<f64>,
) -> Judgement {
    use Judgement::{Fails, Holds};
    match (expect, ran.exit_code) {
        // The shell gives 126 and up for a program that never ran or was killed, which is not a test that failed.
        (Expect::Failure, Some(1..=125)) if ran.command == *name => return Holds(ran.how_it_ended()),
        (Expect::Failure, Some(0)) => return Fails(format!("`{name}` passed, and was meant to fail")),
        _ if !ran.passed() => return Fails(ran.how_it_ended()),
        (Expect::Pass | Expect::PassOnAllFiles | Expect::Fixes, _) => {
            return Holds(if ran.was_confined() { "" } else { "unconfined" }.into());
        }
        _ => {}
    }
    let Some(value) = value else { return Fails(format!("`{name}` printed no number")) };
    match (expect, best) {
        (Expect::LowerNumber | Expect::HigherNumber, None) => {
            Fails(format!("nothing has measured `{name}` yet: put a `measures` proof first"))
        }
        (Expect::LowerNumber, Some(best)) if value >= best => {
            Fails(format!("{value} is not lower than {best}"))
        }
        (Expect::HigherNumber, Some(best)) if value <= best => {
            Fails(format!("{value} is not higher than {best}"))
        }
        _ => Holds(value.to_string()),
    }
}

/// The last number on the last line of `output` that is not blank.
fn last_number(output: &str) -> Option<f64> {
    numbers_in(output.lines().rfind(|line| !line.trim().is_empty())?).next_back()
}

pub(super) fn numbers_in(line: &str) -> impl DoubleEndedIterator<Item = f64> {
    let number = |word: &str| {
        word.trim_end_matches(|c: char| !c.is_ascii_digit()).replace(',', "").parse::<f64>().ok()
    };
    line.split(|c: char| c.is_whitespace() || "=:([".contains(c))
        .filter_map(number)
        .filter(|number| number.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(
        command: &str,
        exit_code: Option<i32>,
        expect: Expect,
        value: Option<f64>,
        best: Option<f64>,
    ) -> bool {
        let command = Name::from_any(command);
        let ran = Ran {
            command,
            exit_code,
            output: String::new(),
            hints: Vec::new(),
            confinement: String::new(),
            is_cut: false,
            folder: Default::default(),
        };
        matches!(judge(&ran, &Name::from_any("test"), expect, value, best), Judgement::Holds(_))
    }

    #[test]
    fn only_the_commands_own_ordinary_failure_counts_as_one() {
        for (command, exit_code, passes, fails) in [
            ("test", Some(0), true, false),
            ("test", Some(1), false, true),
            ("test", Some(125), false, true),
            ("test", Some(127), false, false),
            ("test", None, false, false),
            ("setup", Some(1), false, false),
        ] {
            assert_eq!(
                holds(command, exit_code, Expect::Pass, None, None),
                passes,
                "{command} {exit_code:?}"
            );
            assert_eq!(
                holds(command, exit_code, Expect::Failure, None, None),
                fails,
                "{command} {exit_code:?}"
            );
        }
    }

    #[test]
    fn a_number_has_to_beat_one_that_was_measured() {
        for (expect, value, best, expected) in [
            (Expect::Number, Some(2.0), None, true),
            (Expect::Number, None, None, false),
            (Expect::LowerNumber, Some(1.0), Some(2.0), true),
            (Expect::LowerNumber, Some(2.0), Some(2.0), false),
            (Expect::LowerNumber, Some(1.0), None, false),
            (Expect::HigherNumber, Some(3.0), Some(2.0), true),
            (Expect::HigherNumber, Some(2.0), Some(2.0), false),
        ] {
            assert_eq!(
                holds("test", Some(0), expect, value, best),
                expected,
                "{expect:?} {value:?} {best:?}"
            );
        }
        assert!(!holds("test", Some(1), Expect::Number, Some(2.0), None));
    }

    #[test]
    fn the_number_is_the_last_on_the_last_line() {
        assert_eq!(last_number("run 1\ntook: 2 of 1,234.5ms\n\n"), Some(1234.5));
        assert_eq!(last_number("12\ndone\n"), None);
    }
}
