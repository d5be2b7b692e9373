//! `routes`: lists the routing table, or shows one route.

use serde_json::json;

use super::flags::ConfigRef;
use crate::base::Result;
use crate::cli::console::BOLD;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};

#[derive(clap::Args)]
pub struct Args {
    /// Show this route's steps, and those of the routes that it runs
    name: Option<String>,
    /// Also list the routes that are no row of the table
    #[arg(long, conflicts_with = "name")]
    all: bool,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (config, console) = (args.config.to_show(&context.repo()?)?, &context.console);
    let mut names: Vec<&str> = Vec::new();
    if let Some(name) = &args.name {
        let route = config.route(name)?;
        let build = route.row.builds.as_ref().map(|build| build.as_str());
        for top in [name.as_str()].into_iter().chain(build) {
            let inner = config
                .steps_under(config.route(top)?)
                .into_iter()
                .filter_map(|step| Some(step.action.route()?.as_str()));
            for name in [top].into_iter().chain(inner) {
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
    } else {
        let shown = config
            .routes()
            .iter()
            .filter(|(_, route)| args.all || route.is_the_projects || !route.row.about.is_empty());
        names.extend(shown.map(|(name, _)| name.as_str()));
    }
    let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
    let mut listed = Vec::new();
    for name in names {
        let route = config.route(name)?;
        let about = [&route.row.about, &route.description].into_iter().find(|text| !text.is_empty());
        let own = if route.is_the_projects { " (the project's)" } else { "" };
        let steps = describe::route(route);
        let summary = if args.name.is_some() { &steps } else { about.unwrap_or(&steps) };
        console.labelled(BOLD, &format!("{name:width$}  "), format!("{summary}{own}"));
        if args.name.is_some() {
            for line in describe::row(&route.row) {
                console.line(format!("{:width$}  {line}", ""));
            }
        }
        listed.push(json!({
            "name": name,
            "description": route.description,
            "for": route.row.about,
            "needs": route.row.needs,
            "matches": route.row.matches,
            "builds": route.row.builds,
            "steps": steps,
            "own": route.is_the_projects,
        }));
    }
    Ok(Ending::success(json!({"routes": listed})))
}
