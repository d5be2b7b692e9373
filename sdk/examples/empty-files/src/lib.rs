use stagekeep_sdk::{Finding, Input, Outcome, Result, repo};

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    for path in &input.files {
        if repo::stat(path)?.size == 0 {
            Finding::error("the file is empty").file(path).report();
        }
    }
    Ok(Outcome::pass())
}
