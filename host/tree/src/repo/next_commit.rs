//! What git tells its hooks about the commit that is being made.

use super::{ObjectId, Repo};
use crate::base::files::if_present;
use crate::base::{IoContext, Result};

impl Repo {
    /// Whether git started this process, through a hook, while it makes a commit here.
    pub fn is_committing(&self) -> bool {
        self.index.is_some()
    }

    /// Whether the next commit is a merge.
    pub fn is_merging(&self) -> Result<bool> {
        Ok(!self.merge_heads()?.is_empty())
    }

    /// Whether git has made the commit's tree already, so that nothing staged from now on gets into the commit. That is
    /// so in the hook `pre-merge-commit`.
    pub fn has_made_commit_tree(&self) -> Result<bool> {
        Ok(self.is_merging()? && !self.git_dir.join("MERGE_HEAD").exists())
    }

    /// The parents that the next commit will have beside HEAD.
    pub(crate) fn merge_heads(&self) -> Result<Vec<ObjectId>> {
        let file = self.git_dir.join("MERGE_HEAD");
        if let Some(heads) = if_present(std::fs::read_to_string(&file)).or_cannot("read", &file)? {
            return heads.lines().map(ObjectId::parse).collect();
        }
        if !self.is_committing() {
            return Ok(Vec::new());
        }
        // `git merge` runs the hook `pre-merge-commit` before it writes MERGE_HEAD, and sets a variable for each
        // head.
        let head = |name: &str| ObjectId::parse(name.strip_prefix("GITHEAD_")?).ok();
        Ok(std::env::vars_os().filter_map(|(name, _)| head(name.to_str()?)).collect())
    }
}
