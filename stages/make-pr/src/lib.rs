//! It needs no agent: each task's summary was written by the one that did it.

use stagekeep_sdk::specs::{self, Task};
use stagekeep_sdk::{Input, Outcome, Result, forge};

stagekeep_sdk::stage!(run);

fn run(_: Input) -> Result<Outcome> {
    let spec = specs::own()?;
    let summary: String = match &spec.tasks[..] {
        [only] => done_summary(only).unwrap_or(&spec.title).into(),
        several => several
            .iter()
            .map(|task| {
                format!(
                    "- **{}.** {}\n",
                    task.title,
                    done_summary(task).unwrap_or_default().replace('\n', " ")
                )
            })
            .collect(),
    };
    forge::push()?;
    let pull = forge::open(&spec.title, &summary[..summary.floor_char_boundary(20_000)])?;
    Ok(Outcome::pass().because(&pull.url).with("url", pull.url))
}

fn done_summary(task: &Task) -> Option<&str> {
    let summary = task.body.split_once("\n## Done summary")?.1.split("\n## ").next()?.trim();
    Some(summary).filter(|summary| !matches!(*summary, "" | "TBD"))
}
