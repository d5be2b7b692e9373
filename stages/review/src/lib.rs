//! The reviewer gets the diff and the criteria, and none of the worker's reasoning.

use stagekeep_sdk::serde_json::Value;
use stagekeep_sdk::{Brief, Input, Judgement, Outcome, Result, repo, specs};

stagekeep_sdk::stage!(run);

/// About 100,000 tokens.
const MAX_DIFF: usize = 400_000;
/// A request with no spec is short, unless it is the diff itself.
const MAX_REQUEST: usize = 4000;

fn run(input: Input) -> Result<Outcome> {
    let variables: Value = input.variables()?;
    let request = variables["task"]["request"].as_str().unwrap_or_default();
    let (diff, left_out) = within_limit(&repo::diff("**")?);
    let judgement: Judgement = Brief::new(include_str!("prompt.md"))
        .project_instructions(&input)?
        .spec(specs::current()?.as_ref(), variables["task"]["id"].as_str())
        .quote("The task", &request[..request.floor_char_boundary(MAX_REQUEST)])
        .quote("The diff", if diff.is_empty() && left_out.is_empty() { "(no file changed)" } else { &diff })
        .quote("These files changed too, but their diffs didn't fit. Read them in the repository", &left_out)
        .prompt()
        .json()
        .schema(&Judgement::schema())
        .ask()?;
    Ok(judgement.into_outcome())
}

/// The diff without its largest files, as far as is needed, and the header of each that was left out.
fn within_limit(diff: &str) -> (String, String) {
    let starts: Vec<_> = diff
        .match_indices("diff --git ")
        .map(|(at, _)| at)
        .filter(|&at| at == 0 || diff[..at].ends_with('\n'))
        .collect();
    let files: Vec<_> = starts
        .iter()
        .zip(starts.iter().skip(1).chain([&diff.len()]))
        .map(|(&start, &end)| &diff[start..end])
        .collect();
    let mut by_size: Vec<_> = (0..files.len()).collect();
    by_size.sort_by_key(|&index| files[index].len());
    let (mut fits, mut total) = (vec![false; files.len()], 0);
    for index in by_size {
        total += files[index].len();
        fits[index] = total <= MAX_DIFF;
    }
    let with = |wanted: bool| {
        files.iter().zip(&fits).filter(move |&(_, &fits)| fits == wanted).map(|(file, _)| *file)
    };
    (with(true).collect(), with(false).filter_map(|file| file.split_inclusive('\n').next()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_file_is_named_and_crowds_out_no_other() {
        let small = "diff --git a/z b/z\n+diff --git inside\n";
        let diff = format!("diff --git a/lock b/lock\n{}{small}", "+x\n".repeat(MAX_DIFF));
        assert_eq!(within_limit(&diff), (small.into(), "diff --git a/lock b/lock\n".into()));
    }
}
