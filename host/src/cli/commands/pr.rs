//! `pr`: shows a pull request.

use serde_json::json;

use super::flags::ConfigRef;
use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::forge;

#[derive(clap::Args)]
pub struct Args {
    /// Its number or URL
    pr: String,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let pull = forge::connect(&repo, &args.config.to_run(&repo)?.forge)?.pull(&args.pr)?;
    let obstacle = pull.obstacle().map(|(_, why)| why);
    console.line(format!("PR {}: {}", pull.url, pull.title));
    console.line(format!(
        "from `{}` into `{}`; {}",
        pull.branch,
        pull.base,
        obstacle.as_deref().unwrap_or("it can be merged")
    ));
    console.quoted_lines("pr", &pull.body);
    let ending = Ending::success(json!(pull)).with(json!({"obstacle": obstacle}));
    Ok(if pull.is_open() { ending.next(format!("stagekeep land {}", pull.number)) } else { ending })
}
