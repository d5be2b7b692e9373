use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Spec, SpecId};

/// The dependencies that no amount of work would meet: one that is missing, or a circle.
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

/// Which are on a circle or behind one. Only those need a walk of their own.
fn stuck(needs: &[Vec<usize>]) -> Vec<bool> {
    let mut freed_by = vec![Vec::new(); needs.len()];
    (0..needs.len()).for_each(|at| needs[at].iter().for_each(|&needed| freed_by[needed].push(at)));
    let mut left: Vec<_> = needs.iter().map(Vec::len).collect();
    let mut free: Vec<_> = (0..needs.len()).filter(|&at| left[at] == 0).collect();
    while let Some(done) = free.pop() {
        for &at in &freed_by[done] {
            left[at] -= 1;
            free.extend((left[at] == 0).then_some(at));
        }
    }
    left.into_iter().map(|count| count > 0).collect()
}

/// The last on a way from `start` back to it.
fn way_back(needs: &[Vec<usize>], start: usize) -> Option<usize> {
    let (mut open, mut seen) = (vec![start], HashSet::new());
    while let Some(at) = open.pop() {
        if needs[at].contains(&start) {
            return Some(at);
        }
        open.extend(needs[at].iter().filter(|&&needed| seen.insert(needed)));
    }
    None
}
