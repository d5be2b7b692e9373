use std::error::Error;
use std::path::Path;

use stagekeep_sandbox::{DenyAll, Globs, Grant, Options, Report, RunOptions, Sandbox, Stage, Tree, apply};

/// Runs the stage in `file` on `checkout`. It may read every ordinary file, and change only Markdown.
pub fn fix(file: &Path, args: &[String], checkout: &Path) -> Result<Report, Box<dyn Error>> {
    let grant = Grant { read: Globs::parse(["**"])?, write: Globs::parse(["**/*.md"])?, ..Grant::default() };
    let stage = Stage { args: args.to_vec(), ..Stage::open(file, grant)? };
    let stage = Sandbox::new(Options::default())?.load(stage)?;
    let tree = Tree::of_checkout(checkout)?;
    let report = stage.run(&tree, DenyAll, RunOptions::default())?;
    apply(&tree.repo, &report.changes)?;
    Ok(report)
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (file, args) = args.split_first().ok_or("usage: fix STAGE.wasm [ARGUMENT...]")?;
    let report = fix(Path::new(file), args, Path::new("."))?;
    eprintln!("{:?}\n{:#?}", report.outcome, report.output.findings);
    Ok(())
}
