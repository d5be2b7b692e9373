use stagekeep_sdk::{Brief, Input, Judgement, Outcome, Result, specs};

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    let brief = Brief::new(include_str!("prompt.md")).project_instructions(&input)?.plan(&specs::own()?);
    Ok(brief.prompt().json().schema(&Judgement::schema()).ask::<Judgement>()?.into_outcome())
}
