//! A build, interleaved with random acts of a user and an agent. Nothing may merge unseen, and nothing be lost.
//!
//! | Variable | Means |
//! |---|---|
//! | `STAGEKEEP_TEST_SEQUENCES` | How many sequences to run |
//! | `STAGEKEEP_TEST_ONLY` | The seed of the one sequence to run. Its acts are printed even if it passes |
//! | `STAGEKEEP_TEST_BINARY` | The absolute path of another stagekeep to test, such as a release build |

mod acts;
mod oracle;
mod project;
mod sequence;

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::support::*;
use project::Template;
use sequence::Outcome;

/// Refusing everything would break no other rule, so one sequence in this many has to end in a merge.
const ONE_MERGE_IN: usize = 3;

fn run_on_all_cores(seeds: Vec<u64>) -> Vec<Outcome> {
    let cores = std::thread::available_parallelism().unwrap().get().min(seeds.len());
    let (seeds, outcomes) = (Mutex::new(seeds.into_iter()), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..cores {
            scope.spawn(|| {
                let template = Template::new();
                while let Some(seed) = next_seed() {
                    let outcome = sequence::run(&template, seed);
                    outcomes.lock().unwrap().push(outcome);
                }
            });
        }
    });
    outcomes.into_inner().unwrap()
}

#[test]
fn whatever_a_user_and_an_agent_do_nothing_merges_unseen_and_nothing_is_lost() {
    let only = setting("STAGEKEEP_TEST_ONLY");
    let seeds = match only {
        Some(seed) => vec![seed],
        None => seeds(setting("STAGEKEEP_TEST_SEQUENCES").unwrap_or(rounds(30))),
    };
    let outcomes = run_on_all_cores(seeds);

    let mut seeds_by_fault = BTreeMap::<_, Vec<_>>::new();
    for outcome in &outcomes {
        if only.is_some() || !outcome.faults.is_empty() {
            eprintln!("{outcome}");
        }
        for fault in outcome.faults.keys() {
            seeds_by_fault.entry(fault).or_default().push(outcome.seed);
        }
    }
    let merged = outcomes.iter().filter(|outcome| outcome.has_merged).count();
    eprintln!("{} sequences, of which {merged} merged", outcomes.len());
    for (fault, seeds) in &seeds_by_fault {
        eprintln!("{fault:?} in {}: {seeds:?}", seeds.len());
    }
    assert!(seeds_by_fault.is_empty(), "run one sequence again with STAGEKEEP_TEST_ONLY=SEED");
    assert!(merged >= outcomes.len() / ONE_MERGE_IN, "too few sequences merged");
}
