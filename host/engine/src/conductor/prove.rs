//! `prove` steps: the host establishes a fact for itself, and files a receipt.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Run, StepReport};
use crate::base::Result;
use crate::base::text::{clip, count};
use crate::config::{Proof, Step};
use crate::effects::Ran;
use crate::evidence::{Claim, CommandText, Receipt, Subject};
use crate::policy::Name;
use crate::repo::RepoPath;
use crate::sandbox::{Outcome, Status};

/// How much of a command's output a later step gets as `<step>.output`.
const OUTPUT_PASSED_ON: usize = 16 * 1024;

/// The words for a fact that holds, or for one that doesn't.
type Judged = std::result::Result<String, String>;

impl Run {
    pub(super) fn prove(&mut self, step: &Step, proof: &Proof) -> Result<Outcome> {
        let judged = match proof {
            Proof::Checks => return self.prove_checks(),
            Proof::ChecksFail => return self.prove_a_check_fails(),
            Proof::Applies(variable) => return self.prove_applies(step, variable),
            Proof::Criteria => return self.prove_criteria(step),
            Proof::TaskDone => return self.prove_task_done(step),
            Proof::SpecDone => return self.prove_spec_done(step),
            Proof::Committed | Proof::HasCommits | Proof::Guards | Proof::Healthy | Proof::SetUp => {
                return self.prove_for_gate(step, proof);
            }
            Proof::CleanHistory => return self.prove_clean_history(&step.name),
            Proof::UpToDate => return self.prove_up_to_date(step),
            Proof::Passes(name)
            | Proof::Fails(name)
            | Proof::Measures(name)
            | Proof::Lowers(name)
            | Proof::Raises(name) => {
                return self.prove_command(&step.name, name, proof);
            }
            Proof::Changed => |run: &Self, _: &Proof| {
                let changed = run.changed_paths()?.len();
                Ok(if changed > 0 {
                    Ok(format!("{} changed", count(changed, "file")))
                } else {
                    Err("nothing was changed".into())
                })
            },
            Proof::Keeps(_) => |run: &Self, proof: &Proof| {
                if let Proof::Keeps(step) = proof { run.judge_keeps(step) } else { Ok(Err(String::new())) }
            },
            Proof::SameChecks => {
                |run: &Self, _: &Proof| {
                    let pinned = run.change_set()?.pinned().first().copied().cloned();
                    Ok(pinned.map_or(Ok(String::new()), |path| Err(format!("it changes `{path}`, which decides what the checks do, so their passing says less"))))
                }
            }
            Proof::Within(_) => Self::judge_within,
            Proof::Citations(_) => Self::judge_citations,
        };
        self.once_for_one(&proof.to_string(), |run| {
            let judged: Judged = judged(run, proof)?;
            let mut report = run.report_on(&step.name, &judged);
            if judged.is_ok() {
                report.receipt =
                    Some(run.file(Receipt::new(run.subject()?, Claim::Holds(proof.to_string())))?);
            }
            Ok(report)
        })
    }

    /// All of them run, so that one round shows every failure.
    fn prove_checks(&mut self) -> Result<Outcome> {
        let config = self.config.clone();
        let mut whole = Outcome::new(Status::Skipped, "");
        let (mut reasons, mut output) = (Vec::new(), String::new());
        for name in config.checks() {
            let outcome = self.prove_command(name, name, &Proof::Passes(name.clone()))?;
            whole.status = whole.status.max(outcome.status);
            if !outcome.status.is_ok() {
                output += &format!(
                    "{}\n{}\n",
                    outcome.reason,
                    outcome.results.0["output"].as_str().unwrap_or_default()
                );
                reasons.push(outcome.reason);
                if outcome.results.0["command"] != name.as_str() {
                    break;
                }
            }
        }
        whole.results.set("output", output);
        Ok(Outcome { reason: reasons.join("; "), ..whole })
    }

    fn prove_a_check_fails(&mut self) -> Result<Outcome> {
        let (config, first_report) = (self.config.clone(), self.reports.len());
        let mut reasons = Vec::new();
        for name in config.checks() {
            let outcome = self.prove_command(name, name, &Proof::Fails(name.clone()))?;
            if outcome.status.is_ok() {
                self.reports[first_report..]
                    .iter_mut()
                    .for_each(|report| report.superseded = !report.status.is_ok());
                return Ok(outcome);
            }
            reasons.push(outcome.reason);
        }
        Ok(Outcome::new(
            Status::Fail,
            if reasons.is_empty() { "there is no check command".into() } else { reasons.join("; ") },
        ))
    }

    pub(super) fn prove_command(&mut self, step: &Name, name: &Name, proof: &Proof) -> Result<Outcome> {
        let text = CommandText::of(&self.config, name)?;
        let claim = match proof {
            Proof::Passes(_) => Claim::Passed(text),
            Proof::Fails(_) => Claim::Failed(text),
            _ => Claim::Measured(text),
        };
        let outcome = self.once_for_one(&claim, |run| run.run_proof(step, name, proof, claim.clone()))?;
        if let Some(value) =
            outcome.results.0.get("value").and_then(Value::as_f64).filter(|_| outcome.status.is_ok())
        {
            self.metrics.insert(name.clone(), value);
        }
        Ok(outcome)
    }

    fn run_proof(&self, step: &Name, name: &Name, proof: &Proof, claim: Claim) -> Result<StepReport> {
        let (repo, subject) = (&self.tree.repo, self.subject()?);
        let fresh = Receipt::find(repo, &subject, &claim)
            .filter(|_| matches!(proof, Proof::Passes(_)) && !self.reruns_proofs);
        if let Some(receipt) = fresh {
            let mut report = self.report_on(step, &Ok(format!("`{name}` has passed on this very tree")));
            report.results.set("output", "");
            return Ok(StepReport { receipt: Some(receipt), ..report });
        }

        let started = std::time::Instant::now();
        let (ran, edited) =
            self.effects().run_for_proof(&self.tree, name, matches!(claim, Claim::Measured(_)))?;
        let value = last_number(&ran.output).filter(|_| matches!(claim, Claim::Measured(_)));
        let judged = self.judge_command(&ran, name, proof, value).and_then(|reason| match edited.first() {
            // What it said is then about some other tree.
            Some(path) => {
                Err(format!("`{name}` changed `{path}` as it ran, so it proves nothing about this tree"))
            }
            None => Ok(reason),
        });
        if !ran.passed() {
            Receipt::withdraw(repo, &subject, &Claim::Passed(CommandText::of(&self.config, name)?))?;
        }
        let mut report = self.report_on(step, &judged);
        report.results.set("command", ran.command.as_str());
        report.results.set(
            "output",
            &ran.output[ran.output.ceil_char_boundary(ran.output.len().saturating_sub(OUTPUT_PASSED_ON))..],
        );
        report.results.0.extend(value.map(|value| ("value".into(), value.into())));
        report.said.output = ran.output.lines().map(String::from).collect();
        report.said.hints = ran.hints;
        report.milliseconds = started.elapsed().as_millis() as u64;
        if judged.is_ok() {
            let mut receipt = Receipt::new(subject, claim);
            (receipt.confinement, receipt.value) = (Some(ran.confinement), value);
            report.receipt = Some(self.file(receipt)?);
        } else {
            Receipt::withdraw(repo, &subject, &claim)?;
        }
        Ok(report)
    }

    fn judge_command(&self, ran: &Ran, name: &Name, proof: &Proof, value: Option<f64>) -> Judged {
        let unconfined = if ran.confinement == "unconfined" { "unconfined" } else { "" };
        match (proof, ran.exit_code) {
            // The shell gives 126 and up for a program that never ran or was killed, which is not a test that failed.
            (Proof::Fails(_), Some(1..=125)) if ran.command == *name => Ok(ran.how_it_ended()),
            (Proof::Fails(_), Some(0)) => Err(format!("`{name}` passed, and was meant to fail")),
            _ if !ran.passed() => Err(ran.how_it_ended()),
            (Proof::Passes(_), _) => Ok(unconfined.into()),
            _ => {
                let value = value.ok_or(format!("`{name}` printed no number"))?;
                let best = self
                    .metrics
                    .get(name)
                    .copied()
                    .ok_or(format!("nothing has measured `{name}` yet: put a `measures` proof first"));
                match proof {
                    Proof::Lowers(_) if value >= best.clone()? => {
                        Err(format!("{value} is not lower than {}", best?))
                    }
                    Proof::Raises(_) if value <= best.clone()? => {
                        Err(format!("{value} is not higher than {}", best?))
                    }
                    _ => Ok(value.to_string()),
                }
            }
        }
    }

    fn judge_within(&self, proof: &Proof) -> Result<Judged> {
        let Proof::Within(globs) = proof else { return Ok(Err(String::new())) };
        let outside = self.changed_paths()?.into_iter().find(|path| !globs.covers(path.as_str()));
        Ok(outside
            .map_or(Ok(String::new()), |path| Err(format!("`{path}` was changed, and is outside {globs}"))))
    }

    fn judge_citations(&self, proof: &Proof) -> Result<Judged> {
        let Proof::Citations(variable) = proof else { return Ok(Err(String::new())) };
        let text = self.variables.get(variable)?;
        let text = text.as_str().map_or_else(|| text.to_string().replace("\\n", "\n"), String::from);
        let files = self.tree.whole()?;
        // A bare word before a colon is a file only if there is one, unlike in `localhost:80` or `12:30`.
        let is_path = |path: &str| {
            let is_host = [".com", ".org", ".net", ".io", ".dev"].iter().any(|end| path.ends_with(end));
            (path.contains(['.', '/']) && path.contains(char::is_alphabetic) && !is_host)
                || RepoPath::parse(path).is_ok_and(|path| files.find(&path).is_some())
        };
        let cited: BTreeSet<_> = citations(&text).filter(|(path, _)| is_path(path)).collect();
        for (path, line) in &cited {
            let lines = RepoPath::parse(path).ok().map(|path| self.tree.read(&path)).transpose()?.flatten();
            match lines.map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').count()) {
                None => return Ok(Err(format!("it cites `{}`, which does not exist", clip(path, 200)))),
                Some(lines) if !(1..=lines).contains(line) => {
                    return Ok(Err(format!(
                        "it cites {path}:{line}, and that file has {}",
                        count(lines, "line")
                    )));
                }
                Some(_) => {}
            }
        }
        Ok(if cited.is_empty() {
            Err("it cites no `path:line`".into())
        } else {
            Ok(count(cited.len(), "citation"))
        })
    }

    /// Since the run began or, for one that works in the checkout, since the base commit.
    pub(super) fn changed_paths(&self) -> Result<Vec<RepoPath>> {
        let differences = match &self.start {
            Some(start) => self.tree.snapshots.load(start)?.files.differences(self.tree.whole()?),
            None => self.tree.differences()?.to_vec(),
        };
        Ok(differences.into_iter().map(|difference| difference.path).collect())
    }

    pub(super) fn subject(&self) -> Result<Subject> {
        self.effects().subject(&self.tree)
    }

    fn file(&self, receipt: Receipt) -> Result<Receipt> {
        receipt.file(&self.tree.repo).map(|()| receipt)
    }

    fn report_on(&self, step: &Name, judged: &Judged) -> StepReport {
        match judged {
            Ok(reason) => StepReport::of_host(step.clone(), Status::Pass, reason),
            Err(reason) => StepReport::of_host(step.clone(), Status::Fail, reason),
        }
    }
}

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

/// Each `word:line`, with the last line of a range.
fn citations(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let words = text.split(|c: char| c.is_whitespace() || "`'\"()[]<>,;*".contains(c));
    words.filter_map(|word| {
        let (path, rest) = word.trim_start_matches("./").split_once(':')?;
        let lines = rest
            .split(|c: char| !c.is_ascii_digit() && c != '-')
            .next()?
            .split('-')
            .filter_map(|number| number.parse().ok());
        lines.max().map(|line| (path, line))
    })
}
