//! Starts a build: makes the spec's branch and worktree, and moves the spec's files there.

use super::spec_files::{self, StoreEdits};
use super::worktree::check_out;
use crate::base::{Error, Result, now_s};
use crate::effects::{kept_ref, spec_worktree};
use crate::forge::Lease;
use crate::lifecycle::claims;
use crate::lifecycle::invocation::{Invocation, Project};
use crate::lifecycle::select::refuse_dirty_checkout;
use crate::repo::commit::{self, Draft};
use crate::repo::{ObjectId, Repo, Snapshots, Worktree, branches, history, listing};
use crate::store::{BuildState, Spec};

/// Sees that the spec has a worktree that holds its files. Gives whether anything had to be made.
pub fn ensure_worktree(invocation: &Invocation, spec: &Spec, claim: Option<&Lease>) -> Result<bool> {
    let (project, repo) = (&invocation.project, &invocation.project.repo);
    match spec.open_build() {
        Some(build) if build.has_worktree() => {
            build.require_worktree_on_branch(repo)?;
            spec_files::refuse_edit_in_checkout(repo, build)?;
            return spec_files::restore_in_worktree(project, spec, build);
        }
        _ if invocation.mode().is_gated()
            && history::head(repo)?.is_none()
            && refuse_dirty_checkout(repo).is_err() =>
        {
            return Err(Error::failed(
                "nothing is committed yet, so the worktree would be empty; commit the project first",
            ));
        }
        Some(build) if build.git_dir.is_some() => check_out(project, build.clone())?,
        _ => create(project, spec, claim)?,
    }
    Ok(true)
}

fn create(project: &Project, spec: &Spec, claim: Option<&Lease>) -> Result<()> {
    let (repo, snapshots) = (&project.repo, Snapshots::new(&project.repo));
    let (branch, base_name) = (spec.branch(), project.forge.default_branch()?);
    let root = Worktree::at_unclaimed(&snapshots, &spec_worktree(&spec.id))?.root;
    require_free_branch(repo, spec, &base_name, &root)?;
    project.store().body(spec)?;
    let base = fetch_base(project, spec, &base_name)?;

    // A branch of that name with commits of its own is taken as the spec's work so far.
    let local = branches::tip(repo, &branch)?;
    let existing = if local.is_some() { local.clone() } else { project.forge.fetch(&branch)? };
    let is_in_base = |tip: &ObjectId| {
        base.as_ref().is_some_and(|base| history::is_ancestor(repo, tip, base).unwrap_or(false))
    };
    let adopted = claims::furthest_work(project, claim, existing)?.filter(|tip| !is_in_base(tip));

    let files = project.store().flow_dir(spec)?.files_of(&spec.id)?;
    let uncommitted = spec_files::uncommitted(repo, &spec.id, &files)?;
    let mut all_files: StoreEdits =
        files.iter().map(|(path, bytes)| (path.clone(), Some(bytes.clone()))).collect();
    all_files.extend(uncommitted.clone());
    let parent = adopted.as_ref().or(base.as_ref());
    let stored = parent.map(|parent| listing::tree(repo, parent, &[])).transpose()?.unwrap_or_default();
    // A checkout that is behind the base has an older spec, which must not undo anyone's edit.
    let is_behind = match (history::head(repo)?, &base) {
        (Some(head), Some(base)) => history::is_ancestor(repo, &head, base)?,
        _ => false,
    };
    let parent_has_spec =
        (adopted.is_some() || is_behind) && stored.iter().any(|entry| entry.path == spec.path);
    let draft = Draft {
        parent,
        snapshot: &snapshots.of_stored(stored, Vec::new())?,
        since: None,
        store: if parent_has_spec { &uncommitted } else { &all_files },
        message: &format!("Start {}: {}", spec.id, spec.fields.title.replace('\n', " ")),
        time: now_s(),
    };
    let first = snapshots
        .commit(&draft)?
        .or(parent.cloned())
        .ok_or_else(|| Error::failed("there is nothing to commit"))?;

    let mut build = match spec.build.clone() {
        Some(build) => build,
        None => {
            let fork = match (&adopted, &base) {
                (Some(tip), Some(base)) => history::fork_point(repo, tip, base)?,
                _ => None,
            };
            let mut build =
                BuildState::new(spec.id.clone(), branch, base_name, root, fork.unwrap_or(first.clone()));
            build.has_baseline = adopted.is_some();
            if let Some(claim) = claim {
                claims::inherit(&mut build, claim);
            }
            build
        }
    };
    if adopted.is_none() {
        build.built_on = base;
    }
    spec_files::save_copy(repo, &build, &files)?;
    build.save(repo)?;
    if let Some(local) = &local
        && !history::is_ancestor(repo, local, &first).unwrap_or(false)
    {
        let name = kept_ref(spec.id.as_str());
        commit::set_ref(repo, &name, local)?;
        project.note(&format!(
            "another worker has begun {}; what `{}` had here is kept at {name}",
            spec.id, build.branch
        ));
    }
    commit::move_branch(repo, &build.branch, local.as_ref(), &first)?;
    spec_files::move_out_of_checkout(repo, &uncommitted)?;
    check_out(project, build)
}

fn require_free_branch(repo: &Repo, spec: &Spec, base: &str, worktree: &std::path::Path) -> Result<()> {
    let branch = spec.branch();
    branches::check_name(&branch)
        .map_err(|error| error.hint(format!("correct `branch_name` in {}", spec.path)))?;
    let holder = branches::other_user(repo, &branch, worktree)?;
    let Some(holder) = holder.or((branch == base).then(|| repo.root.clone())) else { return Ok(()) };
    Err(Error::needs_person(format!(
        "{} is to be built on `{branch}`, which is in use at {}",
        spec.id,
        holder.display()
    ))
    .hint(format!("switch to another branch there, or change `branch_name` in {}", spec.path)))
}

/// The tip of the base. `None` only in a repository with no commit.
fn fetch_base(project: &Project, spec: &Spec, name: &str) -> Result<Option<ObjectId>> {
    let (repo, base) = (&project.repo, project.forge.fetch(name)?);
    if base.is_none() && history::head(repo)?.is_some() {
        return Err(Error::needs_person(format!("there is no branch `{name}` to build on"))
            .hint("push or create it, or set `base` under [forge]"));
    }
    if let Some(current) = branches::current(repo, &repo.git_dir)?.filter(|current| current != name) {
        project.note(&format!(
            "{} is built on `{name}` and merged into it, not into `{current}`; `base` under [forge] chooses that",
            spec.id
        ));
    }
    Ok(base)
}
