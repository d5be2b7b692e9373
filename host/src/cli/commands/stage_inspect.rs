//! `stage inspect`: shows a stage's manifest, grant and limits.

use serde_json::json;

use super::flags::{self, ConfigRef};
use crate::base::Result;
use crate::cli::ending::Ending;
use crate::cli::{Context, describe};
use crate::config::Stage;
use crate::policy::{Limit, Shape};

#[derive(clap::Args)]
pub struct Args {
    /// A stage's name, or a .wasm file
    stage: String,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let file = flags::stage_file(context, &args.stage);
    let stage = match &file {
        Some(path) => Stage::from_file(path, &args.stage)?,
        None => {
            let config = args.config.to_show(&context.repo()?)?;
            config.unchecked_stage(&config.stage_name(&args.stage)?)?
        }
    };
    let program = &stage.program;
    let row = |label: &str, values: Vec<String>| {
        for value in values {
            context.console.line(format!("{label:12} {value}"));
        }
    };
    let kind = match program.shape {
        Shape::Stage if program.is_per_file() => "a stage, run file by file",
        Shape::Stage => "a stage",
        Shape::Command => "a plain WASI 0.2 command",
        Shape::Module => "a plain WASI preview 1 command",
    };
    row("source", vec![describe::origin(&stage)]);
    row("digest", vec![format!("{} ({})", program.digest, bytesize::ByteSize(program.size))]);
    row("kind", vec![kind.into()]);
    match &program.manifest {
        None => row("manifest", vec!["none, so it holds what it is granted".into()]),
        Some(manifest) => {
            row(
                "manifest",
                vec![format!("{} {}: {}", manifest.name, manifest.version, manifest.description)],
            );
            let requests = manifest.requests.in_words();
            row("asks to", if requests.is_empty() { vec!["do nothing but report".into()] } else { requests });
            let settings =
                manifest.config.iter().filter_map(|schema| schema.json()["properties"].as_object()).flatten();
            row(
                "setting",
                settings
                    .map(|(key, schema)| {
                        format!("{key}: {}", schema["description"].as_str().unwrap_or_default())
                    })
                    .collect(),
            );
        }
    }
    let limits = Limit::ALL.map(|limit| (limit.key(), limit.show(stage.limits.get(limit))));
    if file.is_none() {
        row("here it", describe::powers(&stage));
        row("limits", vec![limits.each_ref().map(|(key, value)| format!("{key} {value}")).join(", ")]);
    }
    Ok(Ending::success(json!({
        "name": stage.name,
        "source": stage.source,
        "digest": program.digest,
        "size": program.size,
        "kind": program.shape,
        "manifest": program.manifest,
        "imports": program.imports,
        "granted": stage.access.granted,
        "limits": std::collections::BTreeMap::from(limits),
    })))
}
