//! `help`: describes the commands, as text or as JSON.

use clap::CommandFactory;
use serde_json::{Value, json};

use crate::base::text::suggest;
use crate::base::{Error, Result};
use crate::cli::ending::Ending;
use crate::cli::{Cli, Context, reference};
use crate::gate::{self, Gate};

pub fn run(path: &[String], context: &Context) -> Result<Ending> {
    let mut command = Cli::command();
    command.build();
    for word in path {
        let names = command.get_subcommands().map(clap::Command::get_name);
        let unknown = Error::input(format!("there is no command `{word}`")).hints(suggest(word, names));
        command = command.find_subcommand(word).ok_or(unknown)?.clone();
    }
    context.console.lines(command.render_long_help().to_string().lines());
    let questions = Gate::ALL.map(|gate| gate::title(gate.as_str()));
    let protocol = json!({
        "checkpointQuestions": questions,
        "refusalMarker": "NEEDS-OPERATOR",
        "confirmFlag": "--confirmed",
    });
    Ok(Ending::success(describe(&command)).with(json!({"protocol": protocol})))
}

fn describe(command: &clap::Command) -> Value {
    let argument = |arg: &clap::Arg| {
        let name = reference::flag_name(arg);
        json!({
            "name": name.unwrap_or(arg.get_id().as_str().to_uppercase()),
            "help": arg.get_help().map(ToString::to_string),
            "required": arg.is_required_set(),
            "takes_value": arg.get_action().takes_values(),
        })
    };
    json!({
        "name": command.get_name(),
        "about": command.get_about().map(ToString::to_string),
        "arguments": command.get_arguments().map(argument).collect::<Vec<_>>(),
        "commands": command.get_subcommands().map(describe).collect::<Vec<_>>(),
    })
}
