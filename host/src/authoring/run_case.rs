//! Runs a test case on the real engine, in a repository that is made for the case. Each agent step and each question
//! parks the run, so the case also tests that the stage can be replayed.

use std::path::Path;
use std::sync::Arc;

use super::script::Script;
use super::{Case, StageProject};
use crate::base::{Error, IoContext, Result, files};
use crate::conductor::{Plan, RunReport, StepReport, Watcher, Writes};
use crate::config::{Config, ConfigSource, Overrides, Variables};
use crate::forge::Consent;
use crate::lifecycle::{self, Job, Launch, Resumed};
use crate::process::Child;
use crate::repo::{Repo, Worktree};
use crate::sandbox::Status;
use crate::store::Store;

pub struct CaseResult {
    /// What happened, in the form of `expected.txt`.
    pub summary: String,
    /// The lines that the stage printed.
    pub output: Vec<String>,
    /// An error that fails the case, whatever `expected.txt` says.
    pub error: Option<Error>,
}

impl Case {
    pub fn run(&self, project: &StageProject, watcher: &Watcher) -> Result<CaseResult> {
        let scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
        let repo = self.make_repo(&scratch.path().canonicalize().or_cannot("open", scratch.path())?)?;
        let script = Arc::new(Script::new(&self.settings));
        let mut watcher = watcher.clone();
        watcher.ui.ask = None;
        watcher.ui.mock_effects = Some(script.clone());
        let ran = self.run_to_end(project, &repo, &script, &watcher);
        files::remove_tree(&Worktree::parent(&repo)?)?;
        crate::base::interrupt::check()?;

        let (calls, unscripted_call) = script.finish();
        let (step, error) =
            ran.map_or_else(|error| (None, Some(error)), |mut run| (run.steps.pop(), run.error));
        let crash = match &step {
            Some(step) if step.status == Status::Error && !self.settings.errs => step.errors.first().cloned(),
            _ => None,
        };
        let crash = crash.map(|error| {
            error.hint("if the case is meant to end in error, set `errs = true` in its case.toml")
        });
        let (summary, output) =
            step.map(|step| (summary(&step, calls), step.stage_output.output)).unwrap_or_default();
        Ok(CaseResult { summary, output, error: error.or(crash).or(unscripted_call) })
    }

    fn run_to_end(
        &self,
        project: &StageProject,
        repo: &Repo,
        script: &Script,
        watcher: &Watcher,
    ) -> Result<RunReport> {
        let config = Config::parse(ConfigSource::new(repo, None)?, Some(self.config(project)?))?;
        let writes = if self.settings.check { Writes::Findings } else { Writes::Preview };
        let job =
            Job::Run { stage: project.name.to_string(), file: None, overrides: Overrides::default(), writes };
        let about = self
            .settings
            .spec
            .as_ref()
            .map(|text| Store::new(repo).find(text))
            .transpose()?
            .map(|spec| spec.id);
        let launch = Launch {
            job,
            variables: Variables(self.settings.vars.clone().into_iter().collect()),
            backend: None,
            channel: None,
            about,
        };
        let mut report = launch.start(Plan::new(repo, config.into(), launch.request()?)?, watcher.clone());
        while let Some((run, wait)) = report.run.as_ref().zip(report.wait.as_ref()) {
            report = match lifecycle::resume(repo, run, Some(script.reply_to(wait)?), Consent::None, |_| {
                watcher.clone()
            })? {
                Resumed::Run(resumed) => resumed.1,
                _ => unreachable!("it was started as `run`"),
            };
        }
        Ok(report)
    }

    /// Makes the case's repository: the files of `tree/` are committed, and those of `edits/` are copied over them. The
    /// commit's id and time are the same on every machine.
    fn make_repo(&self, root: &Path) -> Result<Repo> {
        let run = |tool: Child| {
            let output = tool.current_dir(root).output()?;
            (output.ending.code() == Some(0)).then_some(()).ok_or_else(|| {
                Error::failed(format!("cannot make the case's repository: {}", output.stderr.trim()))
            })
        };
        let git = |line: &str| {
            let git = Child::new("git")
                .env_clear()
                .env("PATH", std::env::var_os("PATH").unwrap_or_default())
                .env("GIT_CONFIG_NOSYSTEM", "1");
            run(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"]
                .into_iter()
                .fold(git, |git, name| git.env(name, "1000000000 +0000"))
                .args(line.split(' ')))
        };
        let copy = |part: &str| {
            let from = self.folder.join(part);
            if !from.exists() {
                return Ok(());
            }
            run(Child::new("cp").args(["-RP"]).args([from.join(".")]).args(["."]))
        };
        copy("tree")?;
        let settings = [
            "user.name Author",
            "user.email author@example.com",
            "core.autocrlf false",
            "core.excludesFile /dev/null",
        ];
        git("init --quiet --template= --initial-branch=main")?;
        for setting in settings {
            git(&format!("config {setting}"))?;
        }
        git("add --all")?;
        git("commit --quiet --allow-empty --message=Start")?;
        copy("edits")?;
        Repo::discover(root)
    }
}

/// The text that is compared with `expected.txt`. `lines` describes the calls that the stage made.
fn summary(step: &StepReport, mut lines: Vec<String>) -> String {
    lines.insert(
        0,
        format!("{}{}{}", step.status.as_str(), if step.reason.is_empty() { "" } else { ": " }, step.reason),
    );
    lines.extend(step.results.0.iter().map(|(name, value)| format!("result {name} = {value}")));
    lines.extend(
        step.stage_output.findings.iter().map(|finding| format!("{} {finding}", finding.severity.as_str())),
    );
    lines.extend(
        step.stage_output
            .decisions
            .iter()
            .map(|decision| format!("decision {}: {}", decision.choice, decision.reason)),
    );
    lines.extend(step.diff.iter().flat_map(|diff| diff.split_terminator('\n')).map(String::from));
    // Spells out carriage returns and drops trailing spaces, so that neither an editor nor git's line endings change
    // the file's meaning.
    lines.iter().map(|line| format!("{}\n", line.replace('\r', "\\r").trim_end())).collect()
}

impl CaseResult {
    /// The lines that differ, with `-` before an expected line and `+` before an actual one.
    pub fn difference_from(&self, expected: &str) -> Vec<String> {
        let [expected, summary] =
            [expected, &self.summary].map(|text| text.trim().lines().map(str::trim_end).collect::<Vec<_>>());
        crate::base::text::changed_lines(&expected, &summary)
    }
}
