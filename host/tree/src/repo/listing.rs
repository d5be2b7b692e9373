//! Which files git sees, in the checkout, the index or a commit.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;

use rayon::prelude::*;

use super::git::records;
use super::{Folder, ObjectId, Repo, RepoPath, Stamp, Stat, blob_sizes};
use crate::base::{Error, IoContext, Result};

/// Fewer files than this are quicker to look at than threads are to start.
const STAT_BATCH: usize = 1024;

/// Folders that tools make, which are left out of snapshots even if the project forgot to ignore them. A tracked
/// file in one still counts.
const TOOL_OUTPUT: [&str; 6] =
    ["/node_modules/", "/.venv/", "__pycache__/", "*.egg-info/", ".pytest_cache/", "/.flow/"];

/// A regular file or a symlink. Submodules are not listed.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub path: RepoPath,
    pub stat: Stat,
    /// The blob that has the bytes. `None` for a file on disk.
    pub blob: Option<ObjectId>,
}

/// Tracked files, and untracked ones that are not ignored, as they are on disk. Sorted.
pub fn checkout(repo: &Repo, within: &[RepoPath]) -> Result<Vec<Entry>> {
    let list = |flags: &[&str]| repo.git("ls-files").args(["-z"]).args(flags).within(within).bytes();
    let stat =
        |output: Vec<u8>| stat_all(&repo.root, records(&output).filter_map(RepoPath::from_bytes).collect());
    let mut entries = if within.is_empty() {
        // Looking for untracked files is the slow half, so look at the tracked ones meanwhile.
        let (tracked, untracked) =
            rayon::join(|| stat(list(&["--cached"])?), || stat(list(&["--others", "--exclude-standard"])?));
        let mut tracked = tracked?;
        tracked.extend(untracked?);
        tracked
    } else {
        stat(list(&["--cached", "--others", "--exclude-standard"])?)?
    };
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    // A file in conflict is in the index up to three times.
    entries.dedup_by(|a, b| a.path == b.path);
    // Another command may be putting a spec in place.
    entries.retain(|entry| !(super::is_in_store(&entry.path) && entry.path.name() == super::PENDING));
    Ok(entries)
}

/// What git would add from a folder whose own git folder we don't trust, or that has none.
#[derive(Default)]
pub struct Foreign {
    pub files: Vec<Entry>,
    /// The repositories inside the folder. Their files are among `files`.
    pub nested: Vec<RepoPath>,
}

/// As [`foreign`], for all of a folder that a child has written to, and without what tools make.
pub(super) fn unignored(repo: &Repo, root: &Path, is_cargo_project: bool) -> Result<Foreign> {
    let stray: Vec<_> = tool_output(is_cargo_project).collect();
    let list =
        |seconds| foreign(repo, root, &RepoPath::root(), &stray, std::time::Duration::from_secs(seconds));
    // Git waits for ever on a `.gitignore` that a child has replaced with a pipe. So after a short try, remove any pipes.
    list(3).or_else(|_| {
        remove_pipes(root);
        list(600)
    })
}

/// Whether [`unignored`] lists no new file in `folder`, whatever the rules say.
pub(super) fn is_never_listed(folder: &Path, is_cargo_project: bool) -> bool {
    let is_named = |pattern: &str| match pattern.strip_prefix('/') {
        Some(from_root) => folder == Path::new(from_root),
        None => folder.ends_with(pattern),
    };
    tool_output(is_cargo_project).any(is_named)
}

fn tool_output(is_cargo_project: bool) -> impl Iterator<Item = &'static str> {
    TOOL_OUTPUT.into_iter().chain(is_cargo_project.then_some("/target/"))
}

fn remove_pipes(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() => remove_pipes(&entry.path()),
            Ok(kind) if std::os::unix::fs::FileTypeExt::is_fifo(&kind) => drop(fs::remove_file(entry.path())),
            _ => {}
        }
    }
}

/// Lists the files of `folder` under `root` that its `.gitignore` files don't exclude. Git is given `repo`'s git
/// folder and an empty index.
pub(crate) fn foreign(
    repo: &Repo,
    root: &Path,
    folder: &RepoPath,
    also_ignored: &[&str],
    timeout: std::time::Duration,
) -> Result<Foreign> {
    let mut found = Foreign::default();
    let mut open = vec![folder.clone()];
    while let Some(folder) = open.pop() {
        if !Folder::open(root)?
            .stat(&folder)
            .or_cannot("read", folder.as_str())?
            .is_some_and(|stat| stat.is_folder())
        {
            continue;
        }
        let with_empty_index = Repo {
            root: root.join(folder.to_path()),
            index: Some(repo.git_dir.join("stagekeep-no-index")),
            ..repo.clone()
        };
        let git =
            with_empty_index.git("ls-files").timeout(timeout).args(["-z", "--others", "--exclude-standard"]);
        let output = git.args(also_ignored.iter().map(|pattern| format!("--exclude={pattern}"))).bytes()?;
        let path = |record: &[u8]| RepoPath::from_bytes(record).map(|path| folder.join(path.as_str()));
        let nested: Vec<_> = records(&output).filter_map(|record| path(record.strip_suffix(b"/")?)).collect();
        found.files.extend(stat_all(root, records(&output).filter_map(path).collect())?);
        found.nested.extend_from_slice(&nested);
        open.extend(nested);
    }
    Ok(found)
}

pub(super) fn stat_all(root: &Path, paths: Vec<RepoPath>) -> Result<Vec<Entry>> {
    let root = Folder::open(root)?;
    let stat_batch = |paths: &[RepoPath]| -> Result<Vec<Entry>> {
        let mut folder = root.clone();
        let mut entries = Vec::with_capacity(paths.len());
        for path in paths {
            let stat = folder.stat(path).or_cannot("read", path.as_str())?;
            let listed = stat.filter(|stat| stat.is_file() || stat.is_link());
            entries.extend(listed.map(|stat| Entry { path: path.clone(), stat, blob: None }));
        }
        Ok(entries)
    };
    if paths.len() <= STAT_BATCH {
        return stat_batch(&paths);
    }
    let batches: Vec<_> = paths.par_chunks(STAT_BATCH).map(stat_batch).collect::<Result<_>>()?;
    Ok(batches.into_iter().flatten().collect())
}

/// The staged files, or those of them that are in `only`. Sorted.
pub fn index(repo: &Repo, only: Option<&HashSet<RepoPath>>) -> Result<Vec<Entry>> {
    let (entries, conflicts) = read_index(repo, only)?;
    if let Some(path) = conflicts.first() {
        return Err(Error::input(format!(
            "`{path}` has an unresolved conflict, so nothing is staged for it"
        ))
        .hint("resolve it and `git add` it, or check without `--staged`"));
    }
    Ok(entries)
}

/// As `index`, leaving out the files that are in conflict.
pub(crate) fn resolved_in_index(repo: &Repo, only: &HashSet<RepoPath>) -> Result<Vec<Entry>> {
    Ok(read_index(repo, Some(only))?.0)
}

/// The staged files, and the paths that are in conflict.
fn read_index(repo: &Repo, only: Option<&HashSet<RepoPath>>) -> Result<(Vec<Entry>, Vec<RepoPath>)> {
    let index = repo.read_index()?;
    let wanted: Option<HashSet<_>> = only.map(|paths| paths.iter().map(RepoPath::to_bytes).collect());
    let is_wanted = |path: &[u8]| wanted.as_ref().is_none_or(|wanted| wanted.contains(path));
    let mut entries = Vec::new();
    let mut conflicts = Vec::new();
    for entry in index.entries() {
        let bytes: &[u8] = entry.path(&index);
        if entry.mode.is_sparse() {
            // A sparse index has one entry for a whole folder that is left out.
            if wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|path| path.starts_with(bytes)))
                && let Some(folder) = bytes.strip_suffix(b"/").and_then(RepoPath::from_bytes)
            {
                let inside = read_tree(repo.git("ls-tree"), &ObjectId::of_gix(entry.id), &[])?.into_iter();
                let inside = inside.map(|it| Entry { path: folder.join(it.path.as_str()), ..it });
                entries.extend(inside.filter(|it| !it.stat.is_submodule() && is_wanted(&it.path.to_bytes())));
            }
        } else if is_wanted(bytes)
            && let Some(path) = RepoPath::from_bytes(bytes)
        {
            if entry.stage_raw() != 0 {
                conflicts.push(path);
            } else if !entry.mode.is_submodule() {
                let stat = Stat { mode: entry.mode.bits(), size: 0, stamp: Stamp::default() };
                entries.push(Entry { path, stat, blob: Some(ObjectId::of_gix(entry.id)) });
            }
        }
    }
    blob_sizes::fill_in(repo, entries.iter_mut())?;
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((entries, conflicts))
}

/// Every path in the index, of any kind, and optionally the untracked files that are not ignored.
pub fn known_paths(repo: &Repo, with_untracked: bool) -> Result<HashSet<RepoPath>> {
    let untracked: &[&str] = if with_untracked { &["--others", "--exclude-standard"] } else { &[] };
    Ok(paths(&repo.git("ls-files").args(["-z", "--cached"]).args(untracked).bytes()?))
}

/// The tracked paths that a sparse checkout keeps off the disk.
pub fn outside_sparse_checkout(repo: &Repo) -> Result<HashSet<RepoPath>> {
    if !repo.git_dir.join("info/sparse-checkout").exists() {
        return Ok(HashSet::new());
    }
    let tagged = repo.git("ls-files").args(["-z", "-t"]).bytes()?;
    let mut absent: HashSet<_> =
        records(&tagged).filter_map(|record| RepoPath::from_bytes(record.strip_prefix(b"S ")?)).collect();
    // `update-index --skip-worktree` sets the same flag on a file that stays.
    for entry in stat_all(&repo.root, absent.iter().cloned().collect())? {
        absent.remove(&entry.path);
    }
    Ok(absent)
}

/// The staged file at `path`, if it is missing from the disk only because a sparse checkout leaves it out.
pub fn left_out_by_sparse_checkout(repo: &Repo, path: &RepoPath) -> Result<Option<Entry>> {
    if !outside_sparse_checkout(repo)?.contains(path) {
        return Ok(None);
    }
    Ok(resolved_in_index(repo, &HashSet::from([path.clone()]))?.pop())
}

/// The paths of the submodules, whether or not they are checked out. One that a sparse index leaves out is not listed.
pub fn submodules(repo: &Repo) -> Result<HashSet<RepoPath>> {
    let index = repo.read_index()?;
    let pointers = index.entries().iter().filter(|entry| entry.mode.is_submodule());
    Ok(pointers.filter_map(|entry| RepoPath::from_bytes(entry.path(&index))).collect())
}

/// The files of a commit or a tree. Sorted.
pub fn tree(repo: &Repo, id: &ObjectId, within: &[RepoPath]) -> Result<Vec<Entry>> {
    let mut entries = tree_with_submodules(repo, id, within)?;
    entries.retain(|entry| entry.stat.is_file() || entry.stat.is_link());
    Ok(entries)
}

pub fn tree_with_submodules(repo: &Repo, id: &ObjectId, within: &[RepoPath]) -> Result<Vec<Entry>> {
    if let Some(known) = repo.cache.listing(id) {
        let is_wanted =
            |entry: &&Entry| within.is_empty() || within.iter().any(|path| entry.path.is_within(path));
        return Ok(known.iter().filter(is_wanted).cloned().collect());
    }
    // In a partial clone `--long` would fetch each missing blob by itself, so there it has to fail.
    let with_sizes = repo.git("ls-tree").env("GIT_NO_LAZY_FETCH", "1").args(["--long"]);
    let entries = match read_tree(with_sizes, id, within) {
        Ok(entries) => entries,
        Err(_) => {
            let mut entries = read_tree(repo.git("ls-tree"), id, within)?;
            blob_sizes::fill_in(repo, entries.iter_mut())?;
            entries
        }
    };
    if within.is_empty() {
        repo.cache.keep(id, &entries.clone().into());
        // Git has just read the size of each blob, so the repository has them all.
        let blobs =
            entries.iter().filter(|entry| !entry.stat.is_submodule()).flat_map(|entry| entry.blob.clone());
        crate::base::lock(&repo.cache.present).extend(blobs);
    }
    Ok(entries)
}

/// As `tree_with_submodules`, with sizes only for the paths in `sized`, so that a partial clone fetches no others.
pub(crate) fn tree_with_some_sizes(
    repo: &Repo,
    id: &ObjectId,
    sized: &HashSet<RepoPath>,
) -> Result<Vec<Entry>> {
    if let Some(known) = repo.cache.listing(id) {
        return Ok(known.to_vec());
    }
    let mut entries = read_tree(repo.git("ls-tree"), id, &[])?;
    blob_sizes::fill_in(repo, entries.iter_mut().filter(|entry| sized.contains(&entry.path)))?;
    Ok(entries)
}

fn read_tree(ls_tree: super::Git, id: &ObjectId, within: &[RepoPath]) -> Result<Vec<Entry>> {
    let output = ls_tree.args(["-r", "-z", "--full-tree", id.as_str()]).within(within).bytes()?;
    let mut entries = Vec::new();
    for (fields, path) in records(&output).filter_map(split_record) {
        match fields[..] {
            [mode, "blob", id, size] => entries.push(stored(path, mode, id, size)?),
            [mode, _, id, ..] => entries.push(stored(path, mode, id, "0")?),
            _ => {}
        }
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

fn split_record(record: &[u8]) -> Option<(Vec<&str>, RepoPath)> {
    let tab = memchr::memchr(b'\t', record)?;
    Some((
        str::from_utf8(&record[..tab]).ok()?.split_whitespace().collect(),
        RepoPath::from_bytes(&record[tab + 1..])?,
    ))
}

fn stored(path: RepoPath, mode: &str, id: &str, size: &str) -> Result<Entry> {
    let (Ok(mode), Ok(size)) = (u32::from_str_radix(mode, 8), size.parse()) else {
        return Err(Error::failed(format!("the bytes of `{path}` are not in this clone")));
    };
    let stat = Stat { mode, size, stamp: Stamp::default() };
    let blob = Some(ObjectId::parse(id)?);
    Ok(Entry { path, stat, blob })
}

/// The paths where the index differs from `base`. With no base, all of them.
pub fn staged_since(repo: &Repo, base: Option<&ObjectId>) -> Result<HashSet<RepoPath>> {
    diff_index(repo, base, "--ita-visible-in-index")
}

/// As `staged_since`, without the files of `git add --intent-to-add`, which a commit leaves out.
pub fn to_be_committed(repo: &Repo, base: Option<&ObjectId>) -> Result<HashSet<RepoPath>> {
    diff_index(repo, base, "--ita-invisible-in-index")
}

fn diff_index(repo: &Repo, base: Option<&ObjectId>, flag: &str) -> Result<HashSet<RepoPath>> {
    let base = match base {
        Some(base) => base.to_string(),
        None => repo.git("hash-object").args(["-t", "tree", "--stdin"]).stdin("").line()?,
    };
    let flags =
        ["-z", "--cached", "--name-only", "--no-renames", "--ignore-submodules=none", flag, &base, "--"];
    Ok(paths(&repo.git("diff-index").args(flags).bytes()?))
}

/// The tracked paths where the checkout differs from `base`, or else from the index, and some that
/// were only touched.
pub(crate) fn possibly_edited_since(repo: &Repo, base: Option<&ObjectId>) -> Result<HashSet<RepoPath>> {
    let git = repo.git_without_filters(if base.is_some() { "diff-index" } else { "diff-files" })?;
    let git = git
        .args(["-z", "--name-only", "--no-renames", "--ignore-submodules"])
        .args(base.map(ObjectId::as_str));
    let mut edited = paths(&git.args(["--"]).bytes()?);
    // Git doesn't look at files marked `assume-unchanged` or `skip-worktree`.
    let tagged = repo.git("ls-files").args(["-z", "-v"]).bytes()?;
    let unwatched = records(&tagged).filter(|record| !record.starts_with(b"H"));
    let unwatched = unwatched.filter_map(|record| RepoPath::from_bytes(record.get(2..)?)).collect();
    edited.extend(stat_all(&repo.root, unwatched)?.into_iter().map(|entry| entry.path));
    Ok(edited)
}

/// Whether a file of `base` is gone from the index or, unless `index_only`, from the disk.
pub(crate) fn has_removed_since(repo: &Repo, base: &ObjectId, index_only: bool) -> Result<bool> {
    let flags = ["-z", "--name-only", "--no-renames", "--ignore-submodules", "--diff-filter=D"];
    let git = repo.git_without_filters("diff-index")?.args(flags).args(index_only.then_some("--cached"));
    Ok(!git.args([base.as_str(), "--"]).bytes()?.is_empty())
}

/// Whether git, by its index, sees a change outside the store. It may be wrong where it says yes.
pub fn may_be_dirty(repo: &Repo) -> Result<bool> {
    let flags = ["-z", "--porcelain", "--no-renames", "--ignore-submodules", "--untracked-files=normal"];
    let output = repo.git_without_filters("status")?.args(flags).bytes()?;
    Ok(records(&output).any(|record| !record.get(3..).is_some_and(|path| path.starts_with(b".flow/"))))
}

/// Those of `candidates` that git ignores. They need not exist.
pub fn ignored(repo: &Repo, candidates: &[RepoPath]) -> Result<HashSet<RepoPath>> {
    if candidates.is_empty() {
        return Ok(HashSet::new());
    }
    // This command refuses the literal switch. A leading `./` keeps a name from being read as magic.
    let request: Vec<u8> =
        candidates.iter().flat_map(|path| [b"./", &*path.to_bytes(), b"\0"].concat()).collect();
    let git =
        repo.git("check-ignore").env("GIT_LITERAL_PATHSPECS", "0").args(["-z", "--stdin", "--no-index"]);
    let output = git.stdin(request).optional()?.unwrap_or_default();
    Ok(records(&output).filter_map(|record| RepoPath::from_bytes(record.strip_prefix(b"./")?)).collect())
}

/// The value of one of the git attributes `names`, for those of `entries` that have any.
pub fn attributes(repo: &Repo, names: &[&str], entries: &[Entry]) -> Result<HashMap<RepoPath, String>> {
    let request: Vec<u8> =
        entries.iter().flat_map(|entry| [&*entry.path.to_bytes(), b"\0"].concat()).collect();
    let output = repo.git("check-attr").args(["-z", "--stdin"]).args(names).stdin(request).bytes()?;
    let fields: Vec<_> = records(&output).collect();
    let specified = fields.as_chunks().0.iter().filter(|[_, _, value]| *value != b"unspecified");
    let pair = |[path, _, value]: &[&[u8]; 3]| {
        Some((RepoPath::from_bytes(path)?, String::from_utf8_lossy(value).into()))
    };
    Ok(specified.filter_map(pair).collect())
}

fn paths(output: &[u8]) -> HashSet<RepoPath> {
    records(output).filter_map(RepoPath::from_bytes).collect()
}

/// The files under `folder` that differ from the index or are not in it, ignored ones included.
pub fn modified_or_new(
    root: &std::path::Path,
    git_dir: &std::path::Path,
    folder: &RepoPath,
) -> Result<Vec<RepoPath>> {
    let output = Repo::at(root, git_dir)
        .git_without_filters("ls-files")?
        .args(["-z", "--modified", "--others"])
        .within(std::slice::from_ref(folder))
        .bytes()?;
    Ok(records(&output).filter_map(|name| RepoPath::parse(std::str::from_utf8(name).ok()?).ok()).collect())
}

/// The ignored files and folders, each by its outermost name.
pub fn ignored_in(root: &std::path::Path, git_dir: &std::path::Path) -> Result<Vec<String>> {
    let flags = ["-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let output = Repo::at(root, git_dir).git("ls-files").args(flags).bytes()?;
    Ok(records(&output).map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}
