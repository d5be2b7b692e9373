//! The files in which a `per-file` stage has found nothing, so that the next `check` can pass them over.
//!
//! Findings are not cached. A file that has one is looked at every time, so nothing from this cache is ever shown.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sha2::{Digest as _, Sha256};

use crate::base::{Digest, files};
use crate::conductor::StepReport;
use crate::config::Stage;
use crate::repo::listing::Entry;
use crate::repo::{Listing, RepoPath};
use crate::sandbox::{Input, Status};
use crate::view::Tree;

/// With fewer files than this, checking them all takes no longer than using the cache.
pub const WORTH_KEEPING: usize = 256;

/// A hash of a file's path and metadata.
type Mark = [u8; 16];

pub struct CleanFiles {
    path: PathBuf,
    /// A digest of all that decides a result, beside the file. A cache with another key is not used.
    key: Digest,
    /// The marks of the files that were clean, sorted.
    known: Vec<Mark>,
    /// Those of `known` that this run passed over.
    kept: Vec<Mark>,
}

impl CleanFiles {
    /// Reads the stage's cache. A cache that can't be read counts as empty.
    pub fn open(tree: &Tree, stage: &Stage, input: &Input) -> Self {
        let access = (&stage.access.granted, &stage.access.requested);
        let given = (&input.config, &input.variables, input.fix, &stage.args, stage.pass_files);
        let key = Digest::of_json(&(
            env!("CARGO_PKG_VERSION"),
            stage.program.digest,
            access,
            format!("{:?}", stage.limits),
            given,
        ));
        let path = tree.repo.git_dir.join(format!("stagekeep/clean/{}", stage.name));
        let bytes = std::fs::read(&path).unwrap_or_default();
        let known = bytes.strip_prefix(&key.bytes()).unwrap_or_default().as_chunks().0.to_vec();
        Self { path, key, known, kept: Vec::new() }
    }

    /// Those of `files` that the stage has to look at.
    pub fn rest_of(&mut self, files: &Listing) -> Listing {
        let mut is_new = |entry: &&Entry| {
            let found = self.known.binary_search(&mark(entry)).ok();
            self.kept.extend(found.map(|at| self.known[at]));
            found.is_none()
        };
        files.iter().filter(&mut is_new).cloned().collect::<Vec<_>>().into()
    }

    /// Adds the files of `checked` about which `report` has nothing to say, and saves the cache. The files in `unsure`
    /// are left out: they had vanished, or the stage asked about more than their path and bytes.
    pub fn update(
        mut self,
        tree: &Tree,
        checked: &Listing,
        unsure: &BTreeSet<RepoPath>,
        report: &StepReport,
    ) {
        let output = &report.stage_output;
        let named: Option<BTreeSet<_>> =
            output.findings.iter().map(|finding| finding.path.as_ref()).collect();
        let named = named.filter(|named| named.iter().all(|path| checked.find(path).is_some()));
        let has_said_more = !report.results.0.is_empty()
            || !output.output.is_empty()
            || !output.decisions.is_empty()
            || output.findings.len() < output.finding_count;
        let Some(mut named) = named else { return };
        if !tree.scope.is_whole_tree() || has_said_more || report.status > Status::Fail {
            return;
        }
        named.extend(report.changes.iter().map(|change| &change.path).chain(unsure));
        let clean = checked.iter().filter(|entry| {
            !named.contains(&entry.path) && files::is_stable(entry.stat.stamp.changed_ns, tree.made_ns)
        });
        self.kept.extend(clean.map(mark));
        self.kept.sort_unstable();
        if self.kept != self.known {
            let _ = files::write_cache(&self.path, &[&self.key.bytes(), self.kept.as_flattened()].concat());
        }
    }
}

/// The mark of a file as it is now. An edit moves the change time, which nobody can set back, even if
/// the edit keeps the size and the modification time.
fn mark(entry: &Entry) -> Mark {
    let stamp = entry.stat.stamp;
    let numbers = [
        entry.stat.size,
        entry.stat.mode.into(),
        stamp.inode,
        stamp.changed_ns as u64,
        stamp.modified_ns as u64,
    ];
    let hash = Sha256::new()
        .chain_update(numbers.map(u64::to_le_bytes).as_flattened())
        .chain_update(entry.path.as_str());
    hash.finalize().as_chunks().0[0]
}
