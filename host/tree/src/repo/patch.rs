//! Applying a diff to a commit, with no checkout touched.

use super::git::records;
use super::listing::Entry;
use super::{ObjectId, Repo, RepoPath, Stat, filters};
use crate::base::{ErrorKind, IoContext, Result};

pub enum Patched {
    Tree(ObjectId),
    /// Git's reason why the diff doesn't apply.
    Rejected(String),
}

pub fn apply(repo: &Repo, commit: &ObjectId, diff: &str) -> Result<Patched> {
    let scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
    let repo = Repo { index: Some(scratch.path().join("index")), ..repo.clone() };
    repo.git("read-tree").args(["--no-sparse-checkout", commit.as_str()]).bytes()?;
    // A shell's `$(…)` drops the last line end.
    let diff = if diff.ends_with('\n') { diff.to_owned() } else { format!("{diff}\n") };
    if let Some(path) = plain_text_for_git_crypt(&repo, &diff)? {
        return Ok(Patched::Rejected(format!(
            "it has the plain text of `{path}`, which git holds only encrypted"
        )));
    }
    match repo.git("apply").args(["--cached", "--whitespace=nowarn", "-"]).stdin(diff).bytes() {
        Ok(_) => ObjectId::parse(&repo.git("write-tree").line()?).map(Patched::Tree),
        Err(error) if error.kind == ErrorKind::Failed => Ok(Patched::Rejected(error.in_one_line())),
        Err(error) => Err(error),
    }
}

/// A file of git-crypt's for which `diff` has lines of text. `git apply --cached` would store those unencrypted.
fn plain_text_for_git_crypt(repo: &Repo, diff: &str) -> Result<Option<RepoPath>> {
    // A diff that git can't read is rejected when it is applied.
    let counts = repo.git("apply").args(["--numstat", "-z", "-"]).stdin(diff).bytes().unwrap_or_default();
    let with_added_lines = |record: &[u8]| {
        let [added, _, path] = record.splitn(3, |&byte| byte == b'\t').collect::<Vec<_>>()[..] else {
            return None;
        };
        let stat = Stat { mode: 0o100_644, size: 0, stamp: Default::default() };
        (added != b"-" && added != b"0").then_some(Entry {
            path: RepoPath::from_bytes(path)?,
            stat,
            blob: None,
        })
    };
    let named = filters::named(repo, &records(&counts).filter_map(with_added_lines).collect::<Vec<_>>())?;
    Ok(named.into_iter().filter(|(_, filter)| filters::is_git_crypt(filter)).map(|(path, _)| path).min())
}
