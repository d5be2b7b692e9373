//! Applies changes that were made to the staged files: to the index, and to the files on disk beside their unstaged
//! edits. Nothing is stashed or reset, so the unstaged edits never leave the disk.

use std::collections::HashMap;

use super::apply::{apply_with_index, current};
use super::changes::edited_meanwhile;
use super::merge::{Conflict, merge};
use super::{Change, Content, Tree};
use crate::base::text::{is_same_text, shell_word};
use crate::base::{Error, IoContext, Result};
use crate::repo::index_edits::{IndexEdit, Staged};
use crate::repo::listing::{self, Entry};
use crate::repo::{Folder, Listing, Repo, RepoPath};

/// Under these attributes, a file on disk differs from its blob by more than line endings.
const TRANSFORMING: [&str; 2] = ["filter", "working-tree-encoding"];

/// Applies `changes`, which were made to the index `tree`, whole or not at all. Fails if one of them conflicts with an
/// unstaged edit.
pub fn apply_staged(tree: &Tree, changes: &[Change]) -> Result<()> {
    let index = staged_with_attribute_files(&tree.repo, changes)?;
    let entries: Vec<_> = changes.iter().filter_map(|change| index.find(&change.path).cloned()).collect();
    let transformed = listing::attributes(&tree.repo, &TRANSFORMING, &entries)?;
    let mut fixes = Vec::new();
    for change in changes {
        fixes.extend(in_form_for_disk(tree, change, index.find(&change.path), &transformed)?);
    }

    let mut folder = Folder::open(&tree.repo.root)?;
    let mut on_disk = Vec::new();
    for fix in &fixes {
        on_disk.extend(carry_to_disk(&mut folder, fix)?);
    }

    let written = fixes.iter().filter_map(|fix| Some((&fix.path, &fix.after.as_ref()?.bytes[..])));
    let mut blobs = tree.snapshots.add_blobs(written, &index)?;
    let mut edits = Vec::new();
    for Change { path, after, .. } in &fixes {
        let mode = if after.as_ref().is_some_and(Content::is_executable) { 0o100_755 } else { 0o100_644 };
        let before = index.find(path).and_then(Staged::of);
        let after = blobs.remove(path).map(|blob| Staged { mode, blob });
        if before != after {
            edits.push(IndexEdit { path: path.clone(), before, after });
        }
    }
    apply_with_index(&tree.repo, &on_disk, &edits)
}

/// The index's entries for `changes`, and for the attribute files that decide how git stores them.
fn staged_with_attribute_files(repo: &Repo, changes: &[Change]) -> Result<Listing> {
    let paths = changes.iter().map(|change| change.path.clone());
    let folders = paths.clone().flat_map(|path| path.folders().collect::<Vec<_>>()).chain([RepoPath::root()]);
    let wanted = paths.chain(folders.map(|folder| folder.join(".gitattributes"))).collect();
    Ok(listing::index(repo, Some(&wanted))?.into())
}

/// `change`, with its bytes as a filter or an encoding would put them on disk. `None` if the index has the change
/// already. `staged` is the path's entry in the index.
fn in_form_for_disk(
    tree: &Tree,
    change: &Change,
    staged: Option<&Entry>,
    transformed: &HashMap<RepoPath, String>,
) -> Result<Option<Change>> {
    let Change { path, before, after, .. } = change;
    let Some((entry, blob)) = staged.and_then(|entry| Some((entry, entry.blob.as_ref()?))) else {
        return match (before, after) {
            (None, _) => Ok(Some(change.clone())),
            (_, None) => Ok(None),
            _ => Err(edited_meanwhile(path)),
        };
    };
    let snapshots = &tree.snapshots;
    let stored = Some(Content::new(snapshots.objects.read(blob)?, entry.stat.mode));
    if stored == *before && !transformed.contains_key(path) {
        return Ok(Some(change.clone()));
    }
    let checked_out = Some(Content::new(snapshots.as_checked_out(path, blob)?, entry.stat.mode));
    if checked_out == *before {
        Ok(Some(change.clone()))
    } else if stored == *before {
        let mut after = after.clone();
        if let Some(after) = &mut after {
            after.bytes = snapshots.as_checked_out(path, &snapshots.store_blob(&after.bytes)?)?;
        }
        Ok(Some(Change { before: checked_out, after, ..change.clone() }))
    } else if stored == *after || checked_out == *after {
        Ok(None)
    } else {
        Err(edited_meanwhile(path))
    }
}

/// The change that makes `fix` in the file on disk. `None` if the disk needs none.
fn carry_to_disk(folder: &mut Folder, fix: &Change) -> Result<Option<Change>> {
    let path = &fix.path;
    let is_file = folder.stat(path).or_cannot("read", path.as_str())?.is_some_and(|stat| stat.is_file());
    let on_disk = current(folder, path)?;
    let after = match (&fix.before, &fix.after, &on_disk) {
        // The unstaged edit is to remove or replace the file, or a sparse checkout leaves it out.
        (Some(_), ..) if !is_file => return Ok(None),
        (Some(before), Some(after), Some(on_disk)) => {
            let bytes =
                merge(&before.bytes, &after.bytes, &on_disk.bytes).map_err(|at| conflict(path, at))?;
            let has_new_mode = before.is_executable() != after.is_executable();
            Some(Content { bytes, permissions: if has_new_mode { after } else { on_disk }.permissions })
        }
        (Some(before), None, Some(on_disk)) if is_same_text(&before.bytes, &on_disk.bytes) => None,
        (None, after, on_disk) if on_disk.is_none() || on_disk == after => after.clone(),
        _ => return Err(conflict(path, Conflict { line: None })),
    };
    Ok((after != on_disk).then(|| Change { path: path.clone(), before: on_disk, after, is_unlisted: false }))
}

fn conflict(path: &RepoPath, Conflict { line }: Conflict) -> Error {
    let place = line.map_or_else(String::new, |line| format!(" at line {line}"));
    let name = shell_word(path.as_str());
    Error::failed(format!("the fix to `{path}` conflicts with an unstaged edit{place}"))
        .hint(format!("to commit that edit too, run `git add -- {name}`"))
        .hint(format!(
            "or fix the file on disk with `stagekeep check --fix -- {name}`, and stage your part with `git add -p`"
        ))
}
