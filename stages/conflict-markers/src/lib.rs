//! Finds merge conflicts that were left unresolved or half resolved.

mod conflict;
mod marker;

use stagekeep_sdk::{Finding, Input, Outcome, Result, text};

use crate::conflict::{Conflicts, Problem};

stagekeep_sdk::stage!(run);

fn run(input: Input) -> Result<Outcome> {
    for path in &input.files {
        let mut conflicts = Conflicts::new(path);
        for window in text::windows(path) {
            if conflicts.scan(&window?).is_break() {
                break;
            }
        }
        for problem in conflicts.finish() {
            finding(problem).file(path).report();
        }
    }
    Ok(Outcome::pass())
}

fn finding(problem: Problem) -> Finding {
    match problem {
        Problem::Conflict { first, last } => {
            Finding::error(format!("unresolved merge conflict, down to line {last}"))
                .rule("conflict")
                .line(first)
        }
        Problem::Leftover { line, kind } => {
            Finding::error(format!("`{kind}` is left over from a merge conflict")).rule("leftover").line(line)
        }
    }
}
