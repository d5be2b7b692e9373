//! Makes the record of a build again from its worktree, as after the git folder's `stagekeep` was deleted.

use super::spec_files::save_copy;
use crate::base::Result;
use crate::config::{Config, ConfigSource};
use crate::repo::{Objects, Repo, RepoPath, branches, history, listing};
use crate::store::{BuildState, SpecId, belongs_to};

/// Gives the specs whose record was made again. Their evidence is gone, so they are checked and reviewed again.
pub fn recover_builds(repo: &Repo) -> Result<Vec<SpecId>> {
    let mut recovered = Vec::new();
    for (spec, root, git_dir) in BuildState::orphans(repo)? {
        let Some(_lease) = BuildState::lease(repo, &spec)? else { continue };
        let Some(branch) = branches::current(repo, &git_dir)? else { continue };
        let Some(tip) = branches::tip(repo, &branch)? else { continue };
        let objects = Objects::new(repo);
        let mut spec_files = Vec::new();
        for entry in listing::tree(repo, &tip, &[RepoPath::root().join(".flow")])? {
            if belongs_to(&entry.path, &spec)
                && let Some(blob) = entry.blob
            {
                spec_files.push((entry.path, objects.read(&blob)?));
            }
        }
        if spec_files.is_empty() || BuildState::load(repo, &spec)?.is_some() {
            continue;
        }
        let forge = Config::read(ConfigSource::new(repo, None)?)?.forge;
        let base = forge.base_in(repo)?;
        let fork = match branches::last_seen(repo, &base, forge.is_hosted())? {
            Some(base) => history::fork_point(repo, &base, &tip)?,
            None => None,
        };
        let mut build = BuildState::new(spec.clone(), branch, base, root, fork.unwrap_or(tip));
        build.git_dir = Some(git_dir);
        build.has_baseline = true;
        save_copy(repo, &build, &spec_files)?;
        build.save(repo)?;
        recovered.push(spec);
    }
    Ok(recovered)
}
