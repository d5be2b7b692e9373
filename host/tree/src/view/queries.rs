//! Answers questions about many files at once, such as searches and diffs. Each answer covers only what the stage may
//! read.

use regex::bytes::RegexBuilder;

use super::{Change, ChangeKind, Content, FileId, Node, Result, View, ViewError, unified_diff};
use crate::base::text::clip;
use crate::policy::{Breach, Globs, Limit, Refusal, Right};
use crate::repo::history::{self, Commit, Tag};
use crate::repo::listing::Entry;
use crate::repo::{Difference, RepoPath};

// Matching one line can't be interrupted. It costs the pattern's size times the line's, so both are bounded.
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_COMPILED_PATTERN: usize = 2 << 20;
const MAX_LINE_SEARCHED: usize = 64 * 1024;
const MAX_HIT_TEXT: usize = 1000;
const MAX_HISTORY: u32 = 10_000;

/// A line that matched a search.
pub struct Hit {
    pub path: RepoPath,
    pub line: u32,
    pub text: String,
}

impl View {
    pub fn files_matching(&mut self, glob: &str) -> Result<Vec<(RepoPath, FileId)>> {
        let glob = parse_glob(glob)?;
        if self.overlay.is_empty() {
            self.require_some_reading(false)?;
        }
        let file = |(path, node)| if let Node::File(id) = node { Some((path, id)) } else { None };
        let files = self.descendants(&RepoPath::root()).into_iter().filter_map(file);
        Ok(files.filter(|(path, _)| glob.covers(path.as_str())).collect())
    }

    pub fn search(&mut self, pattern: &str, glob: &str, limit: usize) -> Result<Vec<Hit>> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(ViewError::Invalid(format!("a pattern has at most {MAX_PATTERN_BYTES} bytes")));
        }
        let pattern = RegexBuilder::new(pattern).size_limit(MAX_COMPILED_PATTERN).build();
        let pattern = pattern.map_err(|error| ViewError::Invalid(error.to_string()))?;
        let mut hits = Vec::new();
        let mut answer_size = 0;
        for (path, id) in self.files_matching(glob)? {
            if self.read_at(id, 0, 8000)?.contains(&0) {
                continue;
            }
            let bytes = self.read_at(id, 0, u64::MAX)?;
            for (line, text) in (1..).zip(bytes.split_inclusive(|&byte| byte == b'\n')) {
                if hits.len() >= limit {
                    return Ok(hits);
                }
                if line % 64 == 1 || text.len() > 1024 {
                    self.meter.check_time()?;
                }
                let text = text.strip_suffix(b"\n").unwrap_or(text);
                let text = text.strip_suffix(b"\r").unwrap_or(text);
                let text = &text[..text.len().min(MAX_LINE_SEARCHED)];
                if pattern.is_match(text) {
                    let text = clip(&String::from_utf8_lossy(text), MAX_HIT_TEXT);
                    self.grow_answer(
                        &mut answer_size,
                        (size_of::<Hit>() + path.as_str().len() + text.len()) as u64,
                    )?;
                    hits.push(Hit { path: path.clone(), line, text });
                }
            }
        }
        Ok(hits)
    }

    pub fn attribute(&mut self, path: &RepoPath, name: &str) -> Result<Option<String>> {
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.len() > 255
            || !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !name.chars().all(is_name_char)
        {
            return Err(ViewError::Invalid("that is not the name of a git attribute".into()));
        }
        self.find_file(path)?;
        self.see(path.clone());
        // A file that the stage made is in no listing.
        if self.base.find(path).is_none() {
            return Ok(None);
        }
        Ok(self.tree.attribute(path, name, &self.base, &self.all_batches)?)
    }

    pub fn base_size(&mut self, path: &RepoPath) -> Result<Option<u64>> {
        self.find_file(path)?;
        self.see(path.clone());
        let Some(entry) = self.base.find(path) else { return Ok(None) };
        // A stage that only asks for sizes opens no file, so a file that has vanished has to be noticed here.
        if self.reader.refreshed(entry)?.is_none() {
            return Err(ViewError::NotFound);
        }
        Ok(self.tree.base_size(entry, |old| self.access.allows(Right::Read, old))?)
    }

    pub fn changes_since_base(&mut self) -> Result<Vec<(RepoPath, ChangeKind)>> {
        self.require_some_reading(true)?;
        let readable =
            self.tree.differences()?.iter().filter(|file| self.access.allows(Right::Read, &file.path));
        Ok(readable.map(|file| (file.path.clone(), ChangeKind::of(&file.old, &file.new))).collect())
    }

    pub fn diff_since_base(&mut self, glob: &str) -> Result<String> {
        let glob = parse_glob(glob)?;
        self.require_some_reading(true)?;
        let mut diff = String::new();
        let mut answer_size = 0;
        let tree = self.tree.clone();
        let mut reader = tree.reader();
        for Difference { path, old, new } in tree.differences()? {
            if glob.covers(path.as_str()) && self.access.allows(Right::Read, path) {
                self.meter.check_time()?;
                self.see(path.clone());
                let mut content = |entry: &Option<Entry>| -> Result<Option<Content>> {
                    let Some(entry) = entry else { return Ok(None) };
                    self.grow_answer(&mut answer_size, entry.stat.size)?;
                    let mode = if entry.stat.is_link() { 0 } else { entry.stat.mode };
                    Ok(reader.read_if_present(entry)?.map(|bytes| Content::new(bytes, mode)))
                };
                let (before, after) = (content(old)?, content(new)?);
                if before.is_none() && after.is_none() {
                    continue;
                }
                diff += &unified_diff(&Change { path: path.clone(), before, after, is_unlisted: false });
                answer_size = diff.len() as u64;
            }
        }
        Ok(diff)
    }

    pub fn history(&mut self, glob: &str, depth: u32) -> Result<Vec<Commit>> {
        let glob = parse_glob(glob)?;
        self.require_some_reading(true)?;
        let Some(head) = self.tree.head()? else { return Ok(Vec::new()) };
        let mut commits = history::log(&self.tree.repo, head, depth.min(MAX_HISTORY))?;
        commits.retain_mut(|commit| {
            commit.files.retain(|path| self.access.allows(Right::Read, path));
            commit.files.iter().any(|path| glob.covers(path.as_str()))
        });
        Ok(commits)
    }

    pub fn tags(&mut self) -> Result<Vec<Tag>> {
        self.require_some_reading(true)?;
        Ok(history::tags(&self.tree.repo)?)
    }

    /// Records a denial for a stage that may read nothing, since an empty answer would let it pass on a tree that it
    /// never saw. With `of_history`, a `per-file` stage is denied too.
    fn require_some_reading(&mut self, of_history: bool) -> Result<()> {
        if self.is_batch && of_history {
            return Err(self.deny(
                Right::Read,
                "./",
                Refusal::Never("a `per-file` stage sees no history".into()),
            ));
        }
        self.require_in_folder(Right::Read, &RepoPath::root())
    }

    /// Adds `more` bytes to the size of an answer, and fails if the answer would not fit in the stage's memory.
    fn grow_answer(&self, answer_size: &mut u64, more: u64) -> Result<()> {
        *answer_size = answer_size.saturating_add(more);
        if *answer_size > self.meter.limits.get(Limit::Memory) {
            Err(Breach(Limit::Memory).into())
        } else {
            Ok(())
        }
    }
}

fn parse_glob(glob: &str) -> Result<Globs> {
    Globs::parse([glob]).map_err(ViewError::Invalid)
}
