use stagekeep_sdk::{Finding, Input, Outcome, Result, repo};

stagekeep_sdk::stage!(run);

#[derive(serde::Deserialize)]
struct Config {
    max_kib: Option<u64>,
}

fn run(input: Input) -> Result<Outcome> {
    let max_kib = input.config::<Config>()?.max_kib.unwrap_or(500);
    for path in &input.files {
        let kib = repo::stat(path)?.size.div_ceil(1024);
        if kib > max_kib {
            Finding::error(format!("{kib} KiB is over the limit of {max_kib} KiB")).file(path).report();
        }
    }
    Ok(Outcome::pass())
}
