//! `roadmap`: keeps a list of ideas, and starts one on the gated route.

use serde_json::json;

use super::gate::{self, StartFlags};
use crate::base::{Error, Result};
use crate::cli::Context;
use crate::cli::ending::Ending;
use crate::store::Store;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the items. This is the default
    List,
    /// Add an idea
    Add { text: String },
    /// Start an item on the gated route
    Pick {
        number: usize,
        #[command(flatten)]
        flags: StartFlags,
    },
    /// Tick an item off
    Done { number: usize },
}

pub fn run(command: Option<Command>, context: &Context) -> Result<Ending> {
    let store = Store::new(&context.repo()?);
    match command.unwrap_or(Command::List) {
        Command::List => {}
        Command::Add { text } => store.add_to_roadmap(&text)?,
        Command::Done { number } => store.mark_on_roadmap(store.roadmap_item(number)?.number, true, None)?,
        Command::Pick { number, flags } => {
            let item = store.roadmap_item(number)?;
            if item.is_done {
                return Err(Error::input(format!("item {number} is done")).next("stagekeep roadmap"));
            }
            let (spec, ending) = gate::start_spec(
                item.spec.as_ref().map_or(&item.text, |spec| spec.as_str()),
                flags,
                context,
            )?;
            store.mark_on_roadmap(number, false, Some(&spec))?;
            return Ok(ending);
        }
    }
    let items = store.roadmap()?;
    for item in &items {
        let picked = item.spec.as_ref().map(|spec| format!(" ({spec})")).unwrap_or_default();
        context.console.line(format!(
            "{:3} [{}] {}{picked}",
            item.number,
            if item.is_done { 'x' } else { ' ' },
            item.text
        ));
    }
    if items.is_empty() {
        context.console.line("the roadmap is empty; `stagekeep roadmap add TEXT` adds to it");
    }
    Ok(Ending::success(json!({"items": items})))
}
