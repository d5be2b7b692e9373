//! `agent list`, `get` and `submit`: how a driving agent answers the steps of parked runs.

use std::io::Read;

use serde_json::json;

use super::flags::Until;
use super::resume::go_on;
use crate::agent::MAX_ANSWER_BYTES;
use crate::base::{Error, Result};
use crate::cli::ending::Ending;
use crate::cli::{Context, choices};
use crate::conductor::Reply;
use crate::journal::runs::{self, State};
use crate::journal::{ResultType, Wait};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the steps that wait for an answer
    List {
        /// Only this run's
        run: Option<String>,
    },
    /// Show a waiting step: its prompt, context, schema and folder
    Get {
        run: String,
        step: String,
        #[command(flatten)]
        until: Until,
    },
    /// Answer a waiting step, and go on with its run
    Submit(Submit),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("reply").required(true))]
pub struct Submit {
    run: String,
    step: String,
    /// The type of the answer. The step's own is assumed
    #[arg(long = "type", value_parser = choices::result_type())]
    result_type: Option<ResultType>,
    /// The answer. `-` reads stdin
    #[arg(long, value_name = "ANSWER", group = "reply", allow_hyphen_values = true)]
    result: Option<String>,
    /// Why there is no answer. `-` reads stdin
    #[arg(long, value_name = "TEXT", group = "reply", allow_hyphen_values = true)]
    error: Option<String>,
    #[command(flatten)]
    until: Until,
}

pub fn run(command: Command, context: &Context) -> Result<Ending> {
    match command {
        Command::List { run } => list(run.as_deref(), context),
        Command::Get { run, step, until } => get(&run, &step, &until, context),
        Command::Submit(Submit { run, step, result_type, result, error, until }) => {
            let is_answer = result.is_some();
            let text = text_or_stdin(result.or(error).unwrap_or_default())?;
            let result = if is_answer { Ok(text) } else { Err(text) };
            go_on(context, &run, &until, Some(Reply::Agent { step, result_type, result }))
        }
    }
}

fn list(run: Option<&str>, context: &Context) -> Result<Ending> {
    let repo = context.repo()?;
    let only = run.map(|run| runs::find(&repo, run)).transpose()?;
    let mut steps = Vec::new();
    for run in
        runs::unfinished(&repo)?.into_iter().filter(|run| only.as_ref().is_none_or(|only| *only == run.id))
    {
        if let State::Waiting(Wait::Agent { request, .. }) = run.state {
            context.console.line(format!("{} {}", run.id, request.step));
            steps.push(request);
        }
    }
    let listed: Vec<_> = steps.iter().map(|request| json!({"run": request.run, "step": request.step, "stage": request.stage, "edits": request.edits})).collect();
    let ending = Ending::success(json!({"steps": listed}));
    Ok(if let Some(first) = steps.first() {
        ending.next(format!("stagekeep agent get {} {}", first.run, first.step))
    } else {
        ending
    })
}

fn get(run: &str, step: &str, until: &Until, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let run = runs::summary(&repo, runs::find(&repo, run)?);
    let (request, folder) = match run.state {
        State::Waiting(Wait::Agent { request, folder }) if request.step.as_str() == step => (request, folder),
        State::Unreadable(error) => return Err(error),
        state => {
            return Err(Error::input(format!(
                "run {} does not wait for a step `{step}`; its state is `{}`",
                run.id,
                state.name()
            ))
            .hint("`stagekeep agent list` shows the steps that wait")
            .next("stagekeep agent list"));
        }
    };
    let submit = format!("stagekeep agent submit{} {} {step} --result -", until.as_flag(), run.id);
    console.quoted_lines(&request.stage, &request.prompt);
    console.line(format!("context: {}", request.context));
    console.line(format!("result type: {}", json!(request.result_type).as_str().unwrap_or_default()));
    if let Some(schema) = &request.schema {
        console.line(format!("schema: {}", schema.json()));
    }
    console.line(format!(
        "{}: {}",
        if request.edits { "edit the files in" } else { "read, and don't edit, the files in" },
        folder.display()
    ));
    console.line(format!("Next: {submit}"));
    Ok(Ending::success(json!(request)).with(json!({"folder": folder.to_string_lossy()})).next(submit))
}

pub fn text_or_stdin(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let mut read = String::new();
    std::io::stdin()
        .take(MAX_ANSWER_BYTES as u64 + 1)
        .read_to_string(&mut read)
        .map_err(|error| Error::input(format!("cannot read stdin: {error}")).hint("send it as UTF-8"))?;
    Ok(read)
}
