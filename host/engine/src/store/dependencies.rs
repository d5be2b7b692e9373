//! Finds the dependencies between specs that can never be met.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Spec, SpecId};

/// The specs that depend on a missing spec or, in a cycle, on themselves, each with the reason.
pub fn broken_dependencies(all: &[Spec]) -> BTreeMap<SpecId, String> {
    let places: HashMap<_, _> = all.iter().enumerate().map(|(at, spec)| (spec.id.as_str(), at)).collect();
    let unmet = |spec: &Spec| {
        let known = spec.fields.depends_on_epics.iter().filter_map(|id| places.get(id.as_str()).copied());
        known.filter(|&at| !all[at].is_delivered()).collect::<Vec<_>>()
    };
    let needs: Vec<_> = all.iter().map(unmet).collect();
    let is_stuck = stuck(&needs);
    let problem = |(at, spec): (usize, &Spec)| {
        let missing = spec.fields.depends_on_epics.iter().find(|id| !places.contains_key(id.as_str()));
        let why = match missing {
            Some(missing) => format!("{} depends on `{missing}`, which does not exist", spec.id),
            None if is_stuck[at] => {
                format!("{} depends on itself, by way of {}", spec.id, all[way_back(&needs, at)?].id)
            }
            None => return None,
        };
        Some((spec.id.clone(), why))
    };
    all.iter().enumerate().filter_map(problem).collect()
}

/// For each spec, whether it is on a cycle or depends on a spec that is. Only those specs need a search of their
/// own. `needs` has the indices of each spec's unmet dependencies.
fn stuck(needs: &[Vec<usize>]) -> Vec<bool> {
    let mut freed_by = vec![Vec::new(); needs.len()];
    for (at, needed) in needs.iter().enumerate() {
        for &dependency in needed {
            freed_by[dependency].push(at);
        }
    }
    let mut left: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut free: Vec<_> = (0..needs.len()).filter(|&at| left[at] == 0).collect();
    while let Some(done) = free.pop() {
        for &at in &freed_by[done] {
            left[at] -= 1;
            if left[at] == 0 {
                free.push(at);
            }
        }
    }
    left.into_iter().map(|count| count > 0).collect()
}

/// The last spec on a path of dependencies from `start` back to `start`.
fn way_back(needs: &[Vec<usize>], start: usize) -> Option<usize> {
    let mut open = vec![start];
    let mut seen = HashSet::new();
    while let Some(at) = open.pop() {
        if needs[at].contains(&start) {
            return Some(at);
        }
        open.extend(needs[at].iter().filter(|&&needed| seen.insert(needed)));
    }
    None
}
