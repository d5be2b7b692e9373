use std::path::Path;

use stagekeep_sandbox::{DenyAll, Globs, Grant, Options, RunOptions, Sandbox, Stage, Tree, apply};

/// Runs the stage in the file that the first argument names, and lets it change the Markdown files.
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let file = args.next().ok_or("usage: fix STAGE.wasm [ARGUMENT...]")?;

    let grant = Grant { read: Globs::parse(["**"])?, write: Globs::parse(["**/*.md"])?, ..Grant::default() };
    let stage = Stage { args: args.collect(), ..Stage::open(Path::new(&file), grant)? };
    let stage = Sandbox::new(Options::default())?.load(stage)?;

    let tree = Tree::of_checkout(Path::new("."))?;
    let report = stage.run(&tree, DenyAll, RunOptions::default())?;
    for finding in &report.output.findings {
        eprintln!("{finding}");
    }
    eprintln!("{}: {}", report.outcome.status.as_str(), report.outcome.reason);
    Ok(apply(&tree.repo, &report.changes)?)
}
