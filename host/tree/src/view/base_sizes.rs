//! Finds how large a file was before the change, even if the change has moved the file.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Reader, Source, Tree};
use crate::base::{Result, lock};
use crate::repo::blob_sizes::SizeLookup;
use crate::repo::listing::{self, Entry};
use crate::repo::{MAX_LFS_POINTER, ObjectId, RepoPath};

/// How many removed files a new one is compared with, the likeliest first.
const MOST_COMPARED: usize = 8;
/// The largest file whose bytes are compared, since both files are held in memory. A larger file counts as moved only
/// if it has the same blob, or the same size and name.
const LARGEST_COMPARED: u64 = 128 * bytesize::MIB;

/// What all calls of [`Tree::base_size`] on one tree share.
pub(super) struct Bases {
    lookup: SizeLookup,
    /// The commits that the change starts from. A merge has several.
    commits: Vec<Base>,
}

struct Base {
    commit: ObjectId,
    /// The tree, measured from `commit`.
    tree: Arc<Tree>,
    /// `None` until a new file raises the question.
    may_have_moves: Option<bool>,
}

impl Base {
    /// Most changes remove nothing, and git can tell that far sooner than we can compare the two trees.
    fn may_have_moves(&mut self) -> Result<bool> {
        let Tree { repo, source, .. } = &*self.tree;
        let answer = match (self.may_have_moves, source) {
            (Some(known), _) => known,
            (None, Source::Stored { .. }) => true,
            (None, _) => listing::has_removed_since(repo, &self.commit, *source == Source::Index)?,
        };
        Ok(*self.may_have_moves.insert(answer))
    }
}

pub(super) type LazyBases = Mutex<Option<Bases>>;

impl Tree {
    /// The largest size that `file` has in any of the base commits. `None` for a new file. A move is followed only from
    /// a path that `may_read` allows.
    pub(super) fn base_size(
        &self,
        file: &Entry,
        may_read: impl Fn(&RepoPath) -> bool,
    ) -> Result<Option<u64>> {
        let mut slot = lock(&self.bases);
        let Bases { lookup, commits } = match &mut *slot {
            Some(bases) => bases,
            None => slot.insert(self.find_bases()?),
        };
        let mut largest = None;
        for base in commits {
            let size = match lookup.size(&base.commit, &file.path)? {
                Some(size) if base.tree.grew_only_by_checkout(file, size)? => Some(file.stat.size),
                Some(size) => Some(size),
                None if base.may_have_moves()? => base.tree.size_before_move(file, &may_read)?,
                None => None,
            };
            largest = largest.max(size);
        }
        Ok(largest)
    }

    fn find_bases(&self) -> Result<Bases> {
        let first = match self.scope.base.as_ref().or(self.scope.start.as_ref()) {
            Some(commit) => Some(commit),
            None => self.head()?,
        };
        let mut ids: Vec<_> = first.into_iter().cloned().collect();
        if !matches!(self.source, Source::Stored { .. }) {
            ids.extend(self.repo.merge_heads()?);
        }
        let mut commits = Vec::new();
        for id in ids {
            commits.push(Base { commit: id.clone(), tree: self.since(Some(id))?, may_have_moves: None });
        }
        Ok(Bases { lookup: SizeLookup::start(&self.repo)?, commits })
    }

    /// Whether `file` is unchanged, and larger on disk than in git only because of line endings or an encoding.
    fn grew_only_by_checkout(&self, file: &Entry, stored_size: u64) -> Result<bool> {
        if self.source == Source::Index || !(MAX_LFS_POINTER..file.stat.size).contains(&stored_size) {
            return Ok(false);
        }
        Ok(self.differences()?.binary_search_by(|difference| difference.path.cmp(&file.path)).is_err())
    }

    /// The size of the removed file that `file` was moved from, if any. Git can't be asked, since it finds no move to
    /// an untracked file.
    fn size_before_move(&self, file: &Entry, may_read: impl Fn(&RepoPath) -> bool) -> Result<Option<u64>> {
        let size = file.stat.size;
        let mut removed = Vec::new();
        for difference in self.differences()? {
            if let (Some(old), None) = (&difference.old, &difference.new)
                && old.stat.is_file()
                && (size / 2..=size.saturating_mul(2)).contains(&old.stat.size)
                && may_read(&old.path)
            {
                removed.push(old);
            }
        }
        removed.sort_by_key(|old| {
            (old.blob != file.blob, old.path.name() != file.path.name(), old.stat.size.abs_diff(size))
        });
        let mut reader = self.reader();
        for old in removed.into_iter().take(MOST_COMPARED) {
            if is_moved(old, file, &mut reader)? {
                return Ok(Some(old.stat.size));
            }
        }
        Ok(None)
    }
}

fn is_moved(old: &Entry, new: &Entry, reader: &mut Reader) -> Result<bool> {
    if old.blob == new.blob {
        return Ok(true);
    }
    if old.stat.size.max(new.stat.size) > LARGEST_COMPARED {
        return Ok(old.stat.size == new.stat.size && old.path.name() == new.path.name());
    }
    let Some(new_bytes) = reader.read_if_present(new)? else { return Ok(false) };
    Ok(is_similar(&reader.read(old)?, &new_bytes))
}

/// Whether at least half of the larger file is in both files, which is git's default for a rename.
fn is_similar(old: &[u8], new: &[u8]) -> bool {
    let mut unmatched: HashMap<&[u8], usize> = HashMap::new();
    for piece in pieces(old) {
        *unmatched.entry(piece).or_default() += 1;
    }
    let mut shared = 0;
    for piece in pieces(new) {
        if let Some(count @ 1..) = unmatched.get_mut(piece) {
            *count -= 1;
            shared += piece.len();
        }
    }
    let length = |bytes| pieces(bytes).map(<[u8]>::len).sum::<usize>();
    shared > 0 && 2 * shared >= length(old).max(length(new))
}

/// Splits a file into lines, and long lines into 64 bytes. Line endings are left out, since a checkout may have
/// converted them.
fn pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| matches!(byte, b'\n' | b'\r')).flat_map(|line| line.chunks(64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_larger_file_has_to_be_shared() {
        assert!(is_similar(b"aa\nbb\n", b"bb\r\ncc\r\n"));
        assert!(!is_similar(b"aa\nbb\n", b"bb\ncc\nd\n"));
        assert!(!is_similar(b"aa\nbb\ncc\n", b"aa\naa\naa\n"));
    }
}
