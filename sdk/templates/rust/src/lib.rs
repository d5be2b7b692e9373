use stagekeep_sdk::{Finding, Input, Outcome, Result, repo};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Config {
    word: Option<String>,
}

fn run(input: Input) -> Result<Outcome> {
    let word = input.config::<Config>()?.word.unwrap_or("FIXME".into());
    for path in &input.files {
        for (index, line) in String::from_utf8_lossy(&repo::read(path)?).lines().enumerate() {
            if line.contains(&word) {
                Finding::error(format!("remove this {word}")).file(path).line(index + 1).report();
            }
        }
    }
    Ok(Outcome::pass())
}
