//! `task`: adds, marks and shows a spec's tasks.

use serde_json::json;

use super::spec::lock_for_editing;
use crate::base::Result;
use crate::cli::Context;
use crate::cli::choices::one_of;
use crate::cli::ending::Ending;
use crate::store::{Done, NewTask, Store, Task, TaskStatus};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a task to a spec
    New {
        spec: String,
        title: String,
        #[arg(long, value_name = "TEXT", default_value = "")]
        description: String,
        #[arg(long, value_name = "TEXT", default_value = "")]
        acceptance: String,
        /// The number of a task that has to be done first; may be repeated
        #[arg(long, value_name = "N")]
        after: Vec<u64>,
        /// Lower goes first
        #[arg(long, value_name = "N")]
        priority: Option<i64>,
    },
    /// List tasks
    List {
        /// Only this spec's
        spec: Option<String>,
        #[arg(long, value_parser = one_of(&TaskStatus::ALL, TaskStatus::as_str))]
        status: Option<TaskStatus>,
    },
    /// Show a task
    Show { task: String },
    /// Mark a task that you did by hand. The branch is still checked and reviewed before its pull request
    Done {
        task: String,
        #[arg(long, value_name = "TEXT", default_value = "Done by hand.")]
        summary: String,
    },
    /// Keep unattended runs from a task
    Block {
        task: String,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Make a task `todo` again
    Reset { task: String },
}

pub fn run(command: Command, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let store = Store::new(&repo);
    let mark = |text: &str, status: TaskStatus, summary: String| {
        let (spec, task) = store.find_task(text)?;
        let (spec, _lease) = lock_for_editing(&repo, spec)?;
        store.set_task(&spec, &task.id, status, &Done { summary, ..Done::default() })?;
        if status != TaskStatus::Done {
            store.set(&spec, json!({"status": "open"}))?;
        }
        console.line(format!("{} is {}", task.id, status.as_str()));
        Ok(Ending::success(json!({"id": task.id, "status": status})))
    };
    match command {
        Command::New { spec, title, description, acceptance, after, priority } => {
            let (spec, _lease) = lock_for_editing(&repo, store.find(&spec)?)?;
            for number in &after {
                store.find_task(&format!("{}.{number}", spec.id))?;
            }
            let id = store.add_task(&spec, &NewTask { title, description, acceptance, after, priority })?;
            console.line(id.to_string());
            Ok(Ending::success(json!({"id": id})))
        }
        Command::List { spec, status } => {
            let specs = match spec {
                Some(text) => vec![store.find(&text)?],
                None => store.specs()?,
            };
            let tasks: Vec<_> = specs
                .iter()
                .flat_map(|spec| &spec.tasks)
                .filter(|task| status.is_none_or(|status| task.is(status)))
                .collect();
            for task in &tasks {
                console.line(line(task));
            }
            let listed: Vec<_> = tasks.into_iter().map(fields).collect();
            Ok(Ending::success(json!({"count": listed.len(), "tasks": listed})))
        }
        Command::Show { task } => {
            let (spec, task) = store.find_task(&task)?;
            let body = store.task_body(&spec, &task.id)?;
            console.line(line(&task));
            console.quoted_lines("task", &body);
            Ok(Ending::success(fields(&task)).with(json!({"body": body})))
        }
        Command::Done { task, summary } => mark(&task, TaskStatus::Done, summary),
        Command::Block { task, reason } => mark(&task, TaskStatus::Blocked, format!("Blocked: {reason}")),
        Command::Reset { task } => mark(&task, TaskStatus::Todo, String::new()),
    }
}

pub fn line(task: &Task) -> String {
    format!("task {:11} {}  {}", task.status, task.id, task.title)
}

fn fields(task: &Task) -> serde_json::Value {
    let mut fields = json!(task);
    fields["spec"] = json!(task.id.spec);
    fields
}
