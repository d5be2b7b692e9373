//! Commits made from snapshots. No index, hook or work tree takes part.

use super::listing::{self, Entry};
use super::snapshot::is_in_store;
use super::{Listing, Object, ObjectId, Repo, RepoPath, Snapshot, Snapshots, Stat, history};
use crate::base::{Error, Result};

/// Used where git knows no identity.
const NOBODY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "stagekeep"),
    ("GIT_AUTHOR_EMAIL", "stagekeep@localhost"),
    ("GIT_COMMITTER_NAME", "stagekeep"),
    ("GIT_COMMITTER_EMAIL", "stagekeep@localhost"),
];

/// The same draft always gives the same commit, so one that was cut off can be made again.
pub struct Draft<'a> {
    pub parent: Option<&'a ObjectId>,
    pub snapshot: &'a Snapshot,
    /// Commit only what differs from this, so that the user's uncommitted files stay out.
    pub since: Option<&'a Snapshot>,
    /// Files under `.flow/` to write, or with `None` to remove. The rest of it is the parent's.
    pub store: &'a [(RepoPath, Option<Vec<u8>>)],
    pub message: &'a str,
    /// Seconds since 1970.
    pub time: i64,
}

impl Snapshots {
    /// `None` where it would change nothing.
    pub fn commit(&self, draft: &Draft<'_>) -> Result<Option<ObjectId>> {
        let Some((entries, blobs)) = self.files_for(draft)? else { return Ok(None) };
        let tree = self.write_tree(entries, blobs)?;
        let made = commit_tree(&self.repo, &tree.id, draft.parent.as_slice(), draft.message, draft.time)?;
        self.repo.memory.keep(&made, &tree.files);
        Ok(Some(made))
    }

    /// Whether `snapshot` is exactly what `head` has, outside the store.
    pub fn is_committed(&self, head: Option<&ObjectId>, snapshot: &Snapshot) -> Result<bool> {
        let draft = Draft { parent: head, snapshot, since: None, store: &[], message: "", time: 0 };
        Ok(self.files_for(&draft)?.is_none())
    }

    fn files_for(&self, draft: &Draft<'_>) -> Result<Option<(Vec<Entry>, Vec<Object>)>> {
        let old =
            draft.parent.map(|parent| listing::tree_with_submodules(&self.repo, parent, &[])).transpose()?;
        let old = Listing::from(old.unwrap_or_default());
        let is_submodule = |entry: &&Entry| entry.stat.is_submodule();
        let submodules: Vec<_> = old.iter().filter(is_submodule).map(|entry| &entry.path).collect();
        let own = draft
            .snapshot
            .files
            .iter()
            .filter(|entry| !submodules.iter().any(|submodule| entry.path.is_within(submodule)));
        let is_untouched = |path: &RepoPath| {
            draft.since.is_some_and(|since| since.files.find(path) == draft.snapshot.files.find(path))
        };
        let own = own.filter(|entry| !is_untouched(&entry.path));
        let (mut entries, changed): (Vec<_>, Vec<_>) =
            own.cloned().partition(|entry| old.find(&entry.path) == Some(entry));
        entries.extend(self.as_git_would_add(changed)?);
        entries.extend(
            old.iter()
                .filter(|entry| is_submodule(entry) || is_in_store(&entry.path) || is_untouched(&entry.path))
                .cloned(),
        );

        let store =
            draft.store.iter().map(|(path, bytes)| (path, bytes.as_deref().map(|bytes| (bytes, 0o100_644))));
        let (entries, blobs) = self.edited(&entries, store)?;
        let essence = |entry: &Entry| (entry.path.clone(), entry.stat.mode, entry.blob.clone());
        Ok((!entries.iter().map(essence).eq(old.iter().map(essence))).then_some((entries, blobs)))
    }

    /// Line endings and filters such as LFS, by the attributes in the user's checkout: a branch must
    /// not choose what runs on the host.
    fn as_git_would_add(&self, mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
        if entries.is_empty() {
            return Ok(entries);
        }
        let converted =
            listing::attributes(&self.repo, &["filter", "ident", "working-tree-encoding"], &entries)?;
        for entry in entries.iter_mut().filter(|entry| entry.stat.is_file()) {
            let bytes =
                entry.blob.as_ref().map(|blob| self.objects.read(blob)).transpose()?.unwrap_or_default();
            if converted.contains_key(&entry.path) || memchr::memmem::find(&bytes, b"\r\n").is_some() {
                let git = self
                    .repo
                    .git("hash-object")
                    .args(["-w", "--stdin", "--path"])
                    .args([entry.path.to_path()]);
                let blob = ObjectId::parse(&git.stdin(bytes).line()?)?;
                let stat = Stat { size: self.objects.read(&blob)?.len() as u64, ..entry.stat };
                *entry = Entry::stored(entry.path.clone(), stat, blob);
            }
        }
        Ok(entries)
    }
}

pub fn commit_tree(
    repo: &Repo,
    tree: &ObjectId,
    parents: &[&ObjectId],
    message: &str,
    time: i64,
) -> Result<ObjectId> {
    let date = format!("@{time} +0000");
    let git = || {
        let git = repo
            .git("commit-tree")
            .args([tree.as_str()])
            .args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
        git.env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date).stdin(message.replace('\0', ""))
    };
    ObjectId::parse(&as_user_or_nobody(git)?)
}

fn as_user_or_nobody(git: impl Fn() -> super::Git) -> Result<String> {
    git().line().or_else(|_| NOBODY.into_iter().fold(git(), |git, (name, value)| git.env(name, value)).line())
}

/// An annotated tag. Finding it on `target` already is fine; anywhere else is not.
pub fn tag(repo: &Repo, name: &str, target: &ObjectId, message: &str) -> Result<()> {
    super::branches::check_name(name)
        .map_err(|_| Error::input(format!("`{name}` can't be the name of a tag")))?;
    match history::find_commit(repo, &format!("refs/tags/{name}"))? {
        Some(found) if found == *target => Ok(()),
        Some(found) => Err(Error::failed(format!("the tag `{name}` is there already, on {}", found.short()))),
        None => {
            let args = ["--annotate", "--cleanup=whitespace", "--file=-", name, target.as_str()];
            as_user_or_nobody(|| repo.git("tag").args(args).stdin(message.replace('\0', ""))).map(drop)
        }
    }
}

/// Moves a branch from `old`, or makes it. Finding it at `new` already is fine; anywhere else is not.
pub fn move_branch(repo: &Repo, branch: &str, old: Option<&ObjectId>, new: &ObjectId) -> Result<()> {
    let name = format!("refs/heads/{branch}");
    let update = |old: &str| repo.git("update-ref").args([&name, new.as_str(), old]).bytes().map(drop);
    update(old.map_or("", ObjectId::as_str)).or_else(|error| match history::find_commit(repo, &name)? {
        None => update(""),
        Some(now) if now == *new => Ok(()),
        Some(now) if Some(&now) == old => Err(error),
        Some(now) => {
            Err(Error::failed(format!("branch `{branch}` was moved to {} by someone else", now.short())))
        }
    })
}

pub fn set_ref(repo: &Repo, name: &str, target: &ObjectId) -> Result<()> {
    repo.git("update-ref").args([name, target.as_str()]).bytes().map(drop)
}

pub fn delete_refs_under(repo: &Repo, prefix: &str) -> Result<()> {
    let orders = repo.git("for-each-ref").args(["--format=delete %(refname)", prefix]).bytes()?;
    if orders.is_empty() {
        Ok(())
    } else {
        repo.git("update-ref").args(["--stdin"]).stdin(orders).bytes().map(drop)
    }
}
