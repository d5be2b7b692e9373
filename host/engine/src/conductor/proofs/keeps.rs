//! The `keeps` proof: the lines that an earlier step added are still there.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::Judgement;
use crate::base::Result;
use crate::base::text::{clip, count};
use crate::conductor::run::Run;
use crate::policy::Name;
use crate::repo::Difference;
use crate::sandbox::Status;

/// How long one diff may take. After that the diff is coarser, and lines are in effect only counted.
const EFFORT: Duration = Duration::from_secs(2);

/// Whether the tree still has every line that it had gained when `step` last passed.
pub(super) fn judge(run: &Run, step: &Name) -> Result<Judgement> {
    let report = run.reports().iter().rfind(|report| report.step == *step && report.status == Status::Pass);
    let Some(then) = report.and_then(|report| report.tree.clone()) else {
        return Ok(Judgement::Fails(format!("step `{step}` has not passed in this run")));
    };
    let then = run.tree().moved_to(then)?;
    let mut kept = 0;
    for Difference { path, old, .. } in run.workspace().differences_to(&then)? {
        let before =
            old.and_then(|old| old.blob).map(|blob| then.snapshots.objects.read(&blob)).transpose()?;
        let [before, then, now] =
            [before, then.read(&path)?, run.tree().read(&path)?].map(Option::unwrap_or_default);
        match lines_kept(&before, &then, &now) {
            Ok(lines) => kept += lines,
            Err(line) => {
                let line = clip(&String::from_utf8_lossy(line), 120);
                let why =
                    format!("`{path}` has lost a line that it had at step `{step}`; put it back: {line}");
                return Ok(Judgement::Fails(why));
            }
        }
    }
    if kept == 0 {
        return Ok(Judgement::Fails(format!("no line had been added at step `{step}`")));
    }
    Ok(Judgement::Holds(count(kept, "line")))
}

/// How many lines `then` added to `before`, or one of them that `now` lacks. Lines are followed through a diff, so
/// an older line with the same text can't stand in for a new one. A formatter may still move or indent them.
fn lines_kept<'a>(before: &[u8], then: &'a [u8], now: &[u8]) -> Result<usize, &'a [u8]> {
    let before = lines(before);
    let then = lines(then);
    let now = lines(now);
    let added: HashSet<_> = changes(&before, &then).iter().flat_map(DiffOp::new_range).collect();
    let later = changes(&then, &now);
    let mut put_elsewhere: HashMap<&[u8], usize> = HashMap::new();
    for at in later.iter().flat_map(DiffOp::new_range) {
        *put_elsewhere.entry(now[at]).or_default() += 1;
    }
    for at in later.iter().flat_map(DiffOp::old_range).filter(|at| added.contains(at)) {
        match put_elsewhere.get_mut(then[at]) {
            Some(times @ 1..) => *times -= 1,
            _ => return Err(then[at]),
        }
    }
    Ok(added.len())
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).collect()
}

fn changes(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    let mut changes =
        capture_diff_slices_deadline(Algorithm::Patience, old, new, Some(Instant::now() + EFFORT));
    changes.retain(|change| !matches!(change, DiffOp::Equal { .. }));
    changes
}

#[cfg(test)]
mod tests {
    use super::lines_kept;

    #[test]
    fn a_new_line_may_move_but_an_older_twin_does_not_stand_in_for_it() {
        let (before, then) = ("code\n#[test]\nold\n", "code\n#[test]\nold\n#[test]\nnew\n");
        for (now, expected) in [
            ("fixed\n#[test]\nold\n#[test]\nnew\n", Ok(2)),
            ("code\n  #[test]\n  new\n\n  #[test]\n  old\n", Ok(2)),
            ("code\nold\n#[test]\nnew\n", Ok(2)),
            ("code\n#[test]\nold\nnew\n", Err("#[test]")),
            ("code\n#[test]\nold\n#[test]\n", Err("new")),
            ("", Err("#[test]")),
        ] {
            let found = lines_kept(before.as_bytes(), then.as_bytes(), now.as_bytes());
            assert_eq!(found, expected.map_err(str::as_bytes), "{now:?}");
        }
    }
}
