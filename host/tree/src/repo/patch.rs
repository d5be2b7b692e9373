//! Applying a diff to a commit, with no checkout touched.

use super::{ObjectId, Repo};
use crate::base::{ErrorKind, IoContext, Result};

/// The tree with `diff` applied, or git's reason why it doesn't apply.
pub fn apply(repo: &Repo, commit: &ObjectId, diff: &str) -> Result<std::result::Result<ObjectId, String>> {
    let scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
    let repo = Repo { index: Some(scratch.path().join("index")), ..repo.clone() };
    repo.git("read-tree").args(["--no-sparse-checkout", commit.as_str()]).bytes()?;
    // A shell's `$(…)` drops the last line end.
    let diff = if diff.ends_with('\n') { diff.to_owned() } else { format!("{diff}\n") };
    match repo.git("apply").args(["--cached", "--whitespace=nowarn", "-"]).stdin(diff).bytes() {
        Ok(_) => ObjectId::parse(&repo.git("write-tree").line()?).map(Ok),
        Err(error) if error.kind == ErrorKind::Failed => Ok(Err(error.in_one_line())),
        Err(error) => Err(error),
    }
}
