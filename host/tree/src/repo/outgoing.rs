//! All that a branch's commits would bring into its base's history: every version of a file, and every message.

use std::collections::HashSet;

use super::git::records;
use super::listing::Entry;
use super::{ObjectId, Repo, RepoPath, Stat};
use crate::base::{Error, Result};

pub struct Outgoing {
    /// Each version of a regular file, with the newest commit that wrote it.
    pub files: Vec<(ObjectId, Entry)>,
    pub messages: Vec<(ObjectId, Vec<u8>)>,
}

impl Outgoing {
    /// Reads the commits that `head` has and `base` lacks.
    pub fn between(repo: &Repo, base: Option<&ObjectId>, head: &ObjectId) -> Result<Self> {
        let log = repo.git("rev-list").args(["--no-commit-header", "--format=%H%x00%B%x00", head.as_str()]);
        let log = log.args(base.map(|base| format!("^{base}"))).args(["--"]).bytes()?;
        let mut messages = Vec::new();
        for [id, message] in records(&log).collect::<Vec<_>>().as_chunks().0 {
            messages.push((ObjectId::parse(String::from_utf8_lossy(id).trim())?, message.to_vec()));
        }
        // With `-c`, a merge shows the files that differ from every parent, such as a conflict resolved by hand.
        let diff =
            repo.git("diff-tree").args(["--stdin", "-r", "-z", "-c", "--raw", "--root", "--no-renames"]);
        let diff =
            diff.stdin(messages.iter().map(|(id, _)| format!("{id}\n")).collect::<String>()).bytes()?;
        let mut files = written(&diff, head)?;

        let ids: String =
            files.iter().flat_map(|(_, entry)| &entry.blob).map(|id| format!("{id}\n")).collect();
        let sizes = repo.git("cat-file").args(["--batch-check=%(objectsize)"]).stdin(ids).line()?;
        for ((_, entry), size) in files.iter_mut().zip(sizes.lines()) {
            entry.stat.size = size
                .parse()
                .map_err(|_| Error::failed(format!("the bytes of `{}` are not in this clone", entry.path)))?;
        }
        Ok(Self { files, messages })
    }
}

/// Reads `diff-tree --raw`. A record has a colon for each parent, then the modes and the ids, with the result's last.
fn written(diff: &[u8], head: &ObjectId) -> Result<Vec<(ObjectId, Entry)>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    let mut commit = head.clone();
    let mut fields = records(diff);
    while let Some(field) = fields.next() {
        let field = String::from_utf8_lossy(field);
        let record = field.trim_start_matches(':');
        let parents = field.len() - record.len();
        if parents == 0 {
            commit = ObjectId::parse(record.trim())?;
            continue;
        }
        let words: Vec<_> = record.split(' ').collect();
        let name = fields.next().unwrap_or_default();
        // Our listings leave such a path out, so no check and no reviewer could have seen the file.
        let path = RepoPath::from_bytes(name).ok_or_else(|| {
            let name = String::from_utf8_lossy(name);
            Error::needs_person(format!(
                "commit {} has `{name}`, which some systems take for `.git`",
                commit.short()
            ))
            .hint("rewrite that commit without it")
        })?;
        if let (Some(mode), Some(id)) = (words.get(parents), words.get(2 * parents + 1))
            && mode.starts_with("100")
            && seen.insert((path.clone(), id.to_string()))
        {
            let stat = Stat { mode: 0o100_644, size: 0, stamp: Default::default() };
            files.push((commit.clone(), Entry::stored(path, stat, ObjectId::parse(id)?)));
        }
    }
    Ok(files)
}
