//! Applying a diff to a commit, with no checkout touched.

use super::{ObjectId, Repo};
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
    match repo.git("apply").args(["--cached", "--whitespace=nowarn", "-"]).stdin(diff).bytes() {
        Ok(_) => ObjectId::parse(&repo.git("write-tree").line()?).map(Patched::Tree),
        Err(error) if error.kind == ErrorKind::Failed => Ok(Patched::Rejected(error.in_one_line())),
        Err(error) => Err(error),
    }
}
