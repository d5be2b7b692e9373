//! `claims`: lists or frees the claims that workers have made on the remote.

use serde_json::json;

use super::flags::ConfigRef;
use crate::base::{Error, Result};
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::forge::{self, Claim};
use crate::store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// Let workers take this spec again: end its lease, and forget its strikes and its question. Its work stays
    #[arg(long, value_name = "SPEC")]
    clear: Option<String>,
    #[command(flatten)]
    config: ConfigRef,
}

pub fn run(args: Args, context: &Context) -> Result<Ending> {
    let (repo, console) = (context.repo()?, &context.console);
    let forge = forge::connect(&repo, &args.config.to_run(&repo)?.forge)?;
    let mut claims = Claim::all(&*forge)?;
    if let Some(text) = args.clear {
        let id = Store::new(&repo).find(&text)?.id;
        if let Some(mut claim) = claims.remove(&id) {
            let mut cleared = claim.clone();
            cleared.expires = 0;
            cleared.strikes = 0;
            cleared.held_back = None;
            if !claim.replace(&*forge, &id, cleared.work.is_some().then_some(cleared))? {
                return Err(
                    Error::failed(format!("a worker has just changed the claim on {id}")).hint("try again")
                );
            }
        }
        console.line(format!("{id} is free to be taken"));
        return Ok(Ending::success(json!({"id": id})));
    }
    let mut listed = Vec::new();
    for (id, claim) in &claims {
        let (holder, question) =
            (claim.is_live().then_some(&claim.holder), claim.held_back.as_ref().map(|blocker| &blocker.text));
        let state = match (holder, question) {
            (Some(holder), _) => format!("held by {holder}"),
            (None, Some(why)) => format!("waits for a person: {why}"),
            (None, None) => "free".into(),
        };
        let work = claim.work.as_ref().map_or("none", |work| work.short());
        console.line(format!("{id}  work {work}  strikes {}/2  {state}", claim.strikes));
        listed.push(json!({
            "spec": id,
            "holder": holder,
            "expires": claim.expires,
            "work": claim.work,
            "strikes": claim.strikes,
            "question": question,
        }));
    }
    if claims.is_empty() {
        console.line("no spec is claimed");
    }
    Ok(Ending::success(json!({"claims": listed})))
}
