//! `stage new`, `build` and `test`.

use std::path::PathBuf;

use serde_json::json;

use crate::authoring::{Case, Language, StageProject};
use crate::base::text::{count, shell_word, suggest};
use crate::base::{Error, Result, files, interrupt};
use crate::cli::console::{GREEN, RED, YELLOW};
use crate::cli::ending::Ending;
use crate::cli::{Context, steps};
use crate::policy::Name;

#[derive(clap::Args)]
pub struct NewArgs {
    /// The stage's name, and that of the folder to make
    #[arg(value_parser = Name::parse)]
    name: Name,
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

#[derive(clap::Args)]
pub struct TestArgs {
    /// Only these folders of `tests/`
    cases: Vec<String>,
    /// Write what happened as what is expected
    #[arg(long)]
    update: bool,
}

#[derive(PartialEq)]
enum CaseOutcome {
    Passed,
    /// `--update` wrote the result as the expected result.
    Updated,
    Failed,
}

pub fn new(NewArgs { name, lang }: NewArgs, context: &Context) -> Result<Ending> {
    let project = StageProject::create(&context.folder.join(name.as_str()), &name, lang)?;
    let install = project.missing_tool().map(|(_, command)| format!("{command} && ")).unwrap_or_default();
    let next = format!("cd {name} && {install}stagekeep stage test");
    context.console.line(format!(
        "made {name}/; its code is in {}, and what it may do in stage.toml",
        lang.main_files()[0]
    ));
    context.console.line(format!("Next: {next}"));
    Ok(Ending::success(json!({"folder": project.folder.to_string_lossy()})).next(next))
}

pub fn build(context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    let project = StageProject::around(&context.folder)?;
    let program = project.build(&mut |line| context.console.tool_output(line))?;
    let path = project.output().to_string_lossy().into_owned();
    context.console.line(format!("built {path} ({})", bytesize::ByteSize(program.size)));
    Ok(Ending::success(json!({"path": path, "digest": program.digest})).next("stagekeep stage test"))
}

/// Builds the stage if its sources have changed. Returns the path of its .wasm file.
pub fn build_if_stale(project: &StageProject, context: &Context) -> Result<PathBuf> {
    if project.is_stale() {
        project.build(&mut |line| context.console.tool_output(line))?;
    }
    Ok(project.output())
}

pub fn test(args: TestArgs, context: &Context) -> Result<Ending> {
    interrupt::catch_signals()?;
    let (project, console) = (StageProject::around(&context.folder)?, &context.console);
    let all = project.cases()?;
    let unknown = args.cases.iter().find(|name| !all.contains(name));
    if unknown.is_some() || all.is_empty() {
        let error = Error::input(unknown.map_or("there is no case in tests/".into(), |name| {
            format!("there is no case `{name}` in tests/")
        }));
        return Err(error
            .hints(unknown.and_then(|name| suggest(name, &all)))
            .hint("a case is a folder that holds `tree/`, `case.toml` or both"));
    }
    build_if_stale(&project, context)?;
    let mut cases = Vec::new();
    let mut failed = 0;
    // The first case that ran without an error and gave another result, which `--update` would accept.
    let mut first_differing = None;
    for name in all.iter().filter(|name| args.cases.is_empty() || args.cases.contains(name)) {
        let case = Case::load(&project, name)?;
        let result = case.run(&project, &steps::watcher(console, None).quiet())?;
        let difference = case.expected()?.map(|expected| result.difference_from(&expected));
        let outcome = match (&result.error, &difference) {
            (None, Some(lines)) if lines.is_empty() => CaseOutcome::Passed,
            (None, _) if args.update => {
                files::write_whole(&case.expected_path(), result.summary.as_bytes())?;
                CaseOutcome::Updated
            }
            _ => CaseOutcome::Failed,
        };
        let (style, word) = match outcome {
            CaseOutcome::Passed => (GREEN, "pass"),
            CaseOutcome::Updated => (YELLOW, "wrote"),
            CaseOutcome::Failed => (RED, "FAIL"),
        };
        console.labelled(style, &format!("{word:5} "), name);
        if outcome != CaseOutcome::Passed && result.error.is_none() {
            for line in difference.clone().unwrap_or_else(|| result.difference_from("")) {
                console.line(format!("  {line}"));
            }
        }
        if outcome == CaseOutcome::Failed {
            failed += 1;
            for line in &result.output {
                console.quoted(&project.name, line);
            }
            match &result.error {
                Some(error) => console.error(error),
                None => first_differing = first_differing.or(Some(name)),
            }
        }
        cases.push(json!({
            "case": name,
            "result": word.to_lowercase(),
            "account": result.summary,
            "difference": difference,
            "output": result.output,
            "error": result.error,
        }));
    }
    let ending = if failed == 0 {
        Ending::default()
    } else {
        let hint = first_differing.map(|name| {
            format!("if what happened is right, run `stagekeep stage test --update {}`", shell_word(name))
        });
        Ending::error(Error::failed(format!("{failed} of {} failed", count(cases.len(), "case"))).hints(hint))
    };
    Ok(ending.with(json!({"cases": cases})))
}
