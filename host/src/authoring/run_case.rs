//! Running a case on the real host, in a repository made for it. Each agent step and question parks the run, so the
//! stage is also replayed as it would be after a crash.

use std::path::Path;
use std::sync::Arc;

use super::script::Script;
use super::{Case, Project};
use crate::base::{Error, IoContext, Result, files};
use crate::conductor::pilot::{self, Job, Launch, Resumed};
use crate::conductor::{Plan, RunReport, StepReport, Watcher, Writes};
use crate::config::{Config, Overrides, Source, Variables};
use crate::process::Child;
use crate::repo::{Repo, Worktree};
use crate::sandbox::Status;
use crate::store::Store;

pub struct CaseResult {
    /// What happened, as `expected.txt` has it.
    pub summary: String,
    pub output: Vec<String>,
    /// What no `expected.txt` can excuse.
    pub error: Option<Error>,
}

impl Case {
    pub fn run(&self, project: &Project, watcher: &Watcher) -> Result<CaseResult> {
        let scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
        let repo = self.make_repo(&scratch.path().canonicalize().or_cannot("open", scratch.path())?)?;
        let script = Arc::new(Script::new(&self.settings));
        let mut watcher = watcher.clone();
        (watcher.ui.ask, watcher.ui.mock_effects) = (None, Some(script.clone() as _));
        let ran = self.run_to_end(project, &repo, &script, &watcher);
        files::remove_tree(&Worktree::parent(&repo)?)?;
        crate::base::interrupt::check()?;

        let (calls, departure) = script.finish();
        let (step, error) =
            ran.map_or_else(|error| (None, Some(error)), |mut run| (run.steps.pop(), run.error));
        let crash = step
            .as_ref()
            .filter(|step| step.status == Status::Error && !self.settings.errs)
            .and_then(|step| step.errors.first().cloned());
        let crash = crash.map(|error| {
            error.hint("if the case is meant to end in error, set `errs = true` in its case.toml")
        });
        let (summary, output) =
            step.map(|step| (summary(&step, calls), step.said.output)).unwrap_or_default();
        Ok(CaseResult { summary, output, error: error.or(crash).or(departure) })
    }

    fn run_to_end(
        &self,
        project: &Project,
        repo: &Repo,
        script: &Script,
        watcher: &Watcher,
    ) -> Result<RunReport> {
        let config = Config::parse(Source::new(repo, None)?, Some(self.config(project)?))?;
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
        let mut report = Plan::new(repo, config.into(), launch.request(None, None)?)?
            .start(serde_json::json!(launch), watcher.clone());
        while let Some((run, wait)) = report.run.as_ref().zip(report.wait.as_ref()) {
            report = match pilot::resume(repo, run, Some(script.reply_to(wait)?), |_| watcher.clone())? {
                Resumed::Ran(ran) => ran.1,
                _ => unreachable!("it was started as `run`"),
            };
        }
        Ok(report)
    }

    /// `tree/` is committed, and `edits/` is laid over it. Ids and times are the same on every machine.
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
            Some(self.folder.join(part))
                .filter(|from| from.exists())
                .map_or(Ok(()), |from| run(Child::new("cp").args(["-RP"]).args([from.join(".")]).args(["."])))
        };
        copy("tree")?;
        let settings = [
            "user.name Author",
            "user.email author@example.com",
            "core.autocrlf false",
            "core.excludesFile /dev/null",
        ];
        git("init --quiet --template= --initial-branch=main")?;
        settings.into_iter().try_for_each(|setting| git(&format!("config {setting}")))?;
        git("add --all")?;
        git("commit --quiet --allow-empty --message=Start")?;
        copy("edits")?;
        Repo::discover(root)
    }
}

fn summary(step: &StepReport, mut lines: Vec<String>) -> String {
    lines.insert(
        0,
        format!("{}{}{}", step.status.as_str(), if step.reason.is_empty() { "" } else { ": " }, step.reason),
    );
    lines.extend(step.results.0.iter().map(|(name, value)| format!("result {name} = {value}")));
    lines.extend(step.said.findings.iter().map(|finding| format!("{} {finding}", finding.severity.as_str())));
    lines.extend(
        step.said
            .decisions
            .iter()
            .map(|decision| format!("decision {}: {}", decision.choice, decision.reason)),
    );
    lines.extend(step.diff.iter().flat_map(|diff| diff.split_terminator('\n')).map(String::from));
    // The file has to survive an editor and git's line ends, and still tell them apart.
    lines.iter().map(|line| format!("{}\n", line.replace('\r', "\\r").trim_end())).collect()
}

impl CaseResult {
    /// Each line after `-` if it was expected, and after `+` if it happened.
    pub fn difference_from(&self, expected: &str) -> Vec<String> {
        let [expected, summary] =
            [expected, &self.summary].map(|text| text.trim().lines().map(str::trim_end).collect::<Vec<_>>());
        crate::base::text::changed_lines(&expected, &summary)
    }
}
