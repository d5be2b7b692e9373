//! `stage list`: lists the bundled and the configured stages.

use serde_json::json;

use super::flags::ConfigRef;
use crate::base::Result;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};
use crate::config::Route;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let config = args.config.to_show(&context.repo()?)?;
    let names = config.stage_names();
    let width = names.iter().map(|name| name.as_str().len()).max().unwrap_or_default();
    let mut stages = Vec::new();
    for name in names {
        let in_route = |route: &Route| route.steps.iter().any(|step| step.action.stage() == Some(&name));
        let routes: Vec<_> = config
            .routes()
            .iter()
            .filter(|(_, route)| in_route(route))
            .map(|(name, _)| name.as_str())
            .collect();
        // One stage that doesn't load shouldn't hide the rest.
        let (about, mut entry) = match config.unchecked_stage(&name) {
            Err(error) => (error.to_string(), json!({"error": error})),
            Ok(stage) => {
                let description = stage
                    .program
                    .manifest
                    .as_ref()
                    .map_or("a plain WASI command", |manifest| &manifest.description);
                let used =
                    if routes.is_empty() { String::new() } else { format!("; in {}", routes.join(", ")) };
                let entry = json!({
                    "source": stage.source,
                    "description": description,
                    "digest": stage.program.digest,
                    "granted": stage.access.granted,
                });
                (format!("{description} ({}{used})", describe::origin(&stage)), entry)
            }
        };
        context.console.line(format!("{name:width$}  {about}"));
        entry["name"] = name.as_str().into();
        entry["routes"] = routes.into();
        stages.push(entry);
    }
    Ok(Ending::success(json!({"stages": stages})))
}
