//! What the host tells any reviewer about a change, and how it finds out what that reviewer could not see.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::change_set::{ChangeSet, ChangedPath, Kind, Span};
use crate::base::{Digest, Result, lock};
use crate::config::Backend;
use crate::policy::{Access, Right};
use crate::repo::listing::Entry;
use crate::repo::{Difference, Listing, ObjectId, RepoPath};
use crate::view::{Change, Content, Tree, unified_diff};

/// No prompt is this long, so the diff of such a file need not be made.
const NEVER_SHOWN_BYTES: u64 = 32 * bytesize::MIB;

/// What one review is about. The journal keeps it, since the base may move while the review is parked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviewScope {
    /// The whole change.
    pub span: Span,
    /// Where this review's diff starts. An earlier review covers what lies before.
    pub since: Option<ObjectId>,
    /// What that earlier review could not see.
    pub unseen_before: Vec<RepoPath>,
    /// The terms that the review's receipt is filed under. `None` if a pass gives no receipt.
    pub terms: Option<Digest>,
}

/// A review that is under way.
pub struct OpenReview {
    pub scope: ReviewScope,
    changes: ChangeSet,
    /// The tree under review, with its changes measured from `scope.since`.
    tree: Arc<Tree>,
    access: Arc<Access>,
    /// Each prompt that the reviewer's agent was given, with the back end that answered it.
    prompts: Mutex<Vec<(Backend, String)>>,
}

impl OpenReview {
    pub fn new(scope: ReviewScope, changes: ChangeSet, tree: Arc<Tree>, access: Arc<Access>) -> Self {
        Self { scope, changes, tree, access, prompts: Mutex::default() }
    }

    /// The files that the reviewer finds: the tree's, but with those that instruct agents as the base has them.
    /// Otherwise an author could write its own reviewer's rules.
    pub fn files(&self) -> Result<Listing> {
        let whole = self.tree.whole()?;
        let mut rules = self.changes.iter().filter(|change| change.instructs_agents).peekable();
        if rules.peek().is_none() {
            return Ok(self.access.readable(whole));
        }
        let mut files: BTreeMap<_, _> =
            whole.iter().map(|entry| (entry.path.clone(), entry.clone())).collect();
        for change in rules.filter(|change| !change.is_outside_snapshots()) {
            files.retain(|path, _| !path.is_within(&change.path));
            if let Some(old) = &change.old {
                for folder in old.path.folders() {
                    files.remove(&folder);
                }
                files.insert(old.path.clone(), old.clone());
            }
        }
        Ok(self.access.readable(&files.into_values().collect::<Vec<_>>().into()))
    }

    /// What the host adds to each of the reviewer's prompts.
    pub fn note(&self) -> Result<String> {
        let mut note = format!("\n{}\n", include_str!("review_note.md"));
        for change in self.changes.iter() {
            let kind = match &change.kind {
                Kind::Added => "added".into(),
                Kind::Edited => "edited".into(),
                Kind::Removed => "removed".into(),
                Kind::Renamed(from) => format!("renamed from {:?} to", from.as_str()),
                Kind::Mode => "changed the executable bit of".into(),
                Kind::Link => "changed the symlink".into(),
                Kind::Submodule => "changed the submodule pointer".into(),
            };
            let remark = match self.difference(change)? {
                _ if !self.may_read(change) => " (you may not read it)",
                None => " (not in this diff)",
                Some(_) => "",
            };
            // Quoted, so that a name can't start a line of its own.
            let _ = writeln!(note, "- {kind} {:?}{remark}", change.path.as_str());
        }
        Ok(note)
    }

    pub(super) fn note_prompt(&self, backend: Backend, prompt: &str) {
        lock(&self.prompts).push((backend, prompt.into()));
    }

    /// The changed paths that the reviewer was neither shown nor able to read. Sorted.
    pub fn unseen(&self) -> Result<Vec<RepoPath>> {
        let prompts = lock(&self.prompts);
        // A model behind an API can open no file.
        let lacks_tools = prompts.iter().any(|(backend, _)| *backend == Backend::Api);
        let lines = prompts.iter().flat_map(|(_, prompt)| prompt.lines());
        let shown: HashSet<_> = lines.flat_map(|line| [line, unmarked(line)]).map(str::trim).collect();
        let mut unseen = Vec::new();
        for change in self.changes.iter() {
            let needs_showing = lacks_tools || (!prompts.is_empty() && change.instructs_agents);
            let is_seen = match self.difference(change)? {
                _ if !self.may_read(change) => false,
                // The host's note shows such a change in full.
                _ if matches!(change.kind, Kind::Removed | Kind::Renamed(_) | Kind::Mode) => true,
                _ if needs_showing && self.scope.unseen_before.contains(&change.path) => false,
                Some(difference) if needs_showing => self.is_shown(difference, &shown)?,
                Some(_) => true,
                None => !self.scope.unseen_before.contains(&change.path),
            };
            if !is_seen {
                unseen.push(change.path.clone());
            }
        }
        Ok(unseen)
    }

    fn may_read(&self, change: &ChangedPath) -> bool {
        !change.is_outside_snapshots() && self.access.allows(Right::Read, &change.path)
    }

    /// How the path differs in this review's diff. `None` if it has not changed since the earlier review.
    fn difference(&self, change: &ChangedPath) -> Result<Option<&Difference>> {
        let all = self.tree.differences()?;
        Ok(all.binary_search_by(|difference| difference.path.cmp(&change.path)).ok().map(|at| &all[at]))
    }

    /// Whether every line that was added or removed stood in a prompt.
    fn is_shown(&self, Difference { path, old, new }: &Difference, shown: &HashSet<&str>) -> Result<bool> {
        if old.iter().chain(new).any(|entry| entry.stat.size > NEVER_SHOWN_BYTES) {
            return Ok(false);
        }
        let content = |entry: &Option<Entry>| -> Result<Option<Content>> {
            let Some(blob) = entry.as_ref().and_then(|entry| entry.blob.as_ref()) else { return Ok(None) };
            Ok(Some(Content { bytes: self.tree.snapshots.objects.read(blob)?, permissions: None }))
        };
        let change =
            Change { path: path.clone(), before: content(old)?, after: content(new)?, is_unlisted: false };
        let diff = unified_diff(&change);
        let mut changed = diff
            .lines()
            .skip_while(|line| !line.starts_with("@@"))
            .filter(|line| line.starts_with(['+', '-']));
        Ok(!diff.lines().any(|line| line.starts_with("Binary files "))
            && changed.all(|line| shown.contains(unmarked(line).trim())))
    }
}

/// A line of a diff without its `+` or `-`.
fn unmarked(line: &str) -> &str {
    line.strip_prefix(['+', '-']).unwrap_or(line)
}
