//! Commits made from snapshots. No hook runs, and the user's index and files stay as they are.

use std::collections::HashSet;
use std::time::Duration;

use super::add::Purpose;
use super::listing::{self, Entry};
use super::plain_store::PlainStore;
use super::snapshot::is_in_store;
use super::{Listing, Object, ObjectId, Repo, RepoPath, Snapshot, Snapshots, filters, history};
use crate::base::{Error, ErrorKind, Result};

/// A signed tag may wait for a passphrase in a window, or for a touch of a hardware key.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(120);

/// The author and committer where git knows no identity.
const FALLBACK_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "stagekeep"),
    ("GIT_AUTHOR_EMAIL", "stagekeep@localhost"),
    ("GIT_COMMITTER_NAME", "stagekeep"),
    ("GIT_COMMITTER_EMAIL", "stagekeep@localhost"),
];

/// A commit to be made. The same draft always gives the same commit id, so a step that was cut off can make its
/// commit again.
pub struct Draft<'a> {
    pub parent: Option<&'a ObjectId>,
    pub snapshot: &'a Snapshot,
    /// If set, only the files that differ from this snapshot are committed, so that the user's uncommitted files
    /// stay out.
    pub since: Option<&'a Snapshot>,
    /// Files under `.flow/` to write, or with `None` to remove. The other files there stay as the parent has them.
    pub store: &'a [(RepoPath, Option<Vec<u8>>)],
    pub message: &'a str,
    /// Seconds since 1970.
    pub time: i64,
}

impl Snapshots {
    /// Commits what `git add` would stage, and refuses what `git add` would refuse. `None` if the commit would
    /// change nothing.
    pub fn commit(&self, draft: &Draft<'_>) -> Result<Option<ObjectId>> {
        self.write_commit(draft, Some(Purpose::Commit))
    }

    /// As `commit`, for work that must not be lost: if git refuses a file, the exact bytes are committed. A
    /// filtered file that can't go through its filter is committed as its stand-in.
    pub fn commit_to_keep(&self, draft: &Draft<'_>) -> Result<Option<ObjectId>> {
        match self.write_commit(draft, Some(Purpose::Keep)) {
            Err(error) if error.kind != ErrorKind::Interrupted => self.write_commit(draft, None),
            other => other,
        }
    }

    fn write_commit(&self, draft: &Draft<'_>, conversion: Option<Purpose>) -> Result<Option<ObjectId>> {
        let Some((entries, blobs)) = self.files_for(draft, conversion)? else { return Ok(None) };
        let mut unfiltered = HashSet::new();
        if conversion != Some(Purpose::Commit) {
            let left_plain = self.only_in_plain_store(entries.iter())?;
            for Entry { path, blob, .. } in left_plain {
                if let Some(id) = blob {
                    PlainStore::open_or_create(&self.repo)?.pin(id)?;
                    unfiltered.insert(path.clone());
                }
            }
        }
        let tree = self.write_tree(entries, blobs, &unfiltered)?;
        let made = commit_tree(&self.repo, &tree.id, draft.parent.as_slice(), draft.message, draft.time)?;
        self.repo.cache.keep(&made, &tree.files);
        Ok(Some(made))
    }

    /// Whether `snapshot` is what `head` has, outside the store, as `git status` would judge it.
    pub fn is_committed(&self, head: Option<&ObjectId>, snapshot: &Snapshot) -> Result<bool> {
        let draft = Draft { parent: head, snapshot, since: None, store: &[], message: "", time: 0 };
        Ok(self.files_for(&draft, Some(Purpose::Compare))?.is_none())
    }

    /// The commit's files and its new blobs, or `None` if the files are the parent's. Without a `conversion`, files
    /// keep their exact bytes.
    fn files_for(
        &self,
        draft: &Draft<'_>,
        conversion: Option<Purpose>,
    ) -> Result<Option<(Vec<Entry>, Vec<Object>)>> {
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
        entries.extend(match conversion {
            Some(purpose) => self.as_git_would_add(changed, &draft.snapshot.files, &old, purpose)?,
            None => changed,
        });
        entries.extend(
            old.iter()
                .filter(|entry| is_submodule(entry) || is_in_store(&entry.path) || is_untouched(&entry.path))
                .cloned(),
        );

        let store =
            draft.store.iter().map(|(path, bytes)| (path, bytes.as_deref().map(|bytes| (bytes, 0o100_644))));
        let (mut entries, mut blobs) = self.edited(&entries, store)?;
        if conversion == Some(Purpose::Commit) {
            self.refuse_encrypted_records(draft, &entries)?;
        }
        // The store's files were checked out like any others, so they may have got CRLF on the way.
        let is_rewritten = |entry: &&Entry| {
            is_in_store(&entry.path) && old.find(&entry.path).is_some_and(|old| old != *entry)
        };
        let rewritten: Vec<_> = entries.iter().filter(is_rewritten).cloned().collect();
        if conversion.is_some() && !rewritten.is_empty() {
            self.store_objects(std::mem::take(&mut blobs))?;
            let files = Listing::from(entries.clone());
            for entry in self.as_git_would_add(rewritten, &files, &old, Purpose::Record)? {
                if let Some(at) = files.position(&entry.path) {
                    entries[at] = entry;
                }
            }
        }
        let stored_form = |entry: &Entry| (entry.path.clone(), entry.stat.mode, entry.blob.clone());
        Ok((!entries.iter().map(stored_form).eq(old.iter().map(stored_form))).then_some((entries, blobs)))
    }

    /// Specs are read straight from commits, so they are committed readable, which the attributes must not forbid.
    fn refuse_encrypted_records(&self, draft: &Draft<'_>, entries: &[Entry]) -> Result<()> {
        let is_written = |entry: &&Entry| draft.store.iter().any(|(path, _)| *path == entry.path);
        let written: Vec<_> = entries.iter().filter(is_written).cloned().collect();
        let named = filters::named(&self.repo, &written)?;
        match named.iter().filter(|(_, filter)| filters::is_git_crypt(filter)).min() {
            Some((path, _)) => Err(Error::needs_person(format!(
                "`{path}` is to be encrypted by git-crypt, but stagekeep has to commit its records readable"
            ))
            .hint("add the line `.flow/** !filter !diff` to the end of .gitattributes, and commit that")),
            None => Ok(()),
        }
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
    ObjectId::parse(&with_an_identity(repo, git)?)
}

fn with_an_identity(repo: &Repo, git: impl Fn() -> super::Git) -> Result<String> {
    let knows = |identity: &str| repo.git("var").args([identity]).bytes().is_ok();
    match git().line() {
        Err(_) if !knows("GIT_AUTHOR_IDENT") || !knows("GIT_COMMITTER_IDENT") => {
            FALLBACK_IDENTITY.into_iter().fold(git(), |git, (name, value)| git.env(name, value)).line()
        }
        other => other,
    }
}

/// Makes an annotated tag. A tag of that name that is on `target` already is fine, and one on another commit is an
/// error.
pub fn tag(repo: &Repo, name: &str, target: &ObjectId, message: &str) -> Result<()> {
    super::branches::check_name(name)
        .map_err(|_| Error::input(format!("`{name}` can't be the name of a tag")))?;
    match history::find_commit(repo, &format!("refs/tags/{name}"))? {
        Some(found) if found == *target => Ok(()),
        Some(found) => Err(Error::failed(format!("the tag `{name}` is there already, on {}", found.short()))),
        None => {
            let args = ["--annotate", "--cleanup=whitespace", "--file=-", name, target.as_str()];
            let git = || repo.git("tag").args(args).stdin(message.replace('\0', "")).timeout(SIGNING_TIMEOUT);
            with_an_identity(repo, git).map(drop)
        }
    }
}

/// Moves `branch` from `old` to `new`, or makes the branch. A branch that is at `new` already is fine, and one on
/// any third commit is an error.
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
