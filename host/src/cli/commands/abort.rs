use serde_json::json;

use crate::base::Result;
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::conductor::pilot;
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// By default, the one that `use` chose
    spec: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let spec = Store::new(&repo).find(super::gate::chosen(&repo, args.spec.as_deref())?.as_str())?;
    let kept = pilot::abort(&repo, &spec)?;
    console.line(format!("{} is back in your checkout, and no longer ready", spec.id));
    kept.iter().for_each(|name| console.line(format!("its work is kept at {name}")));
    Ok(Ending::success(json!({"spec": spec.id, "kept": kept}))
        .next(format!("stagekeep spec show {}", spec.id)))
}
