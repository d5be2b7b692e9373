//! It needs an agent with tools, so its route runs it on a copy that is thrown away.

use stagekeep_sdk::{Brief, Input, Judgement, Outcome, Result, specs};

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    let brief =
        Brief::new(include_str!("prompt.md")).project_instructions(&input)?.spec(Some(&specs::own()?), None);
    Ok(brief.prompt().json().schema(&Judgement::schema()).edit::<Judgement>()?.into_outcome())
}
