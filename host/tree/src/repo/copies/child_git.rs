//! The git folder that a child gets in place of the repository's, whose config may hold credentials. It borrows only the
//! repository's objects. A child may write to it, so it is made anew for each, and the host never runs git on it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_index::entry::Flags;

use super::contents::{Contents, index_file};
use super::files::{self as copy_files, OnDisk};
use crate::base::{IoContext, Result, files, now_s};
use crate::repo::{ObjectId, Repo};

/// Lets tests commit in repositories of their own. As the system's config, it gives way to any other.
const SYSTEM_CONFIG: &str =
    "[user]\nname = stagekeep\nemail = stagekeep@localhost\n[include]\npath = /etc/gitconfig\n";

/// What a child needs for git to work in its tree.
#[derive(Debug, Clone)]
pub struct ChildGit {
    /// The git folder, which the child may write to.
    pub folder: PathBuf,
    /// Pairs of a path that the child may read, and the path at which it sees it.
    pub read_only: Vec<(PathBuf, PathBuf)>,
    /// The value for `GIT_CONFIG_SYSTEM`.
    pub system_config: PathBuf,
}

impl ChildGit {
    /// Does what `git reset --soft` does, so that all that differs from `commit` shows as staged. HEAD stays on its
    /// branch, which hooks such as `no-commit-to-branch` look at. No child may have had the folder yet.
    pub fn stage_all_since(&self, commit: &ObjectId) -> Result<()> {
        let head = self.folder.join("HEAD");
        let text = fs::read_to_string(&head).or_cannot("read", &head)?;
        let target =
            text.strip_prefix("ref: ").map_or(head, |name| self.folder.join(name.trim_end_matches('\n')));
        files::create_private_dir(target.parent().unwrap_or(&self.folder))?;
        fs::write(&target, format!("{commit}\n")).or_cannot("write", &target)
    }

    /// As [`Self::make`], for a worktree, which has no record of its files.
    pub(in crate::repo) fn for_worktree(
        repo: &Repo,
        (root, private): (&Path, &Path),
        contents: &Contents,
        branch: Option<&str>,
    ) -> Result<Self> {
        let folder = copy_files::open(root)?;
        let on_disk = contents.files.iter().map(|file| OnDisk {
            stat: copy_files::stat_at(&folder, &file.path).unwrap_or_default(),
            id: file.id,
            is_converted: false,
        });
        Self::make(repo, (root, private), contents, &on_disk.collect::<Vec<_>>(), branch)
    }

    /// Makes a git folder in `private` for the tree at `root`, which holds `contents`. HEAD is on `branch` if that is at
    /// the tree's commit.
    pub(super) fn make(
        repo: &Repo,
        (root, private): (&Path, &Path),
        contents: &Contents,
        on_disk: &[OnDisk],
        branch: Option<&str>,
    ) -> Result<Self> {
        let folder = private.join("git");
        let write = |name: &str, bytes: &[u8]| {
            let path = folder.join(name);
            fs::write(&path, bytes).or_cannot("write", &path)
        };
        let (refs, has_converted) = rayon::join(
            || {
                let format = "--format=%(objectname) %(refname)";
                repo.git("for-each-ref").args([format, "refs/heads", "refs/remotes", "refs/tags"]).bytes()
            },
            || {
                crate::process::trash::discard(&folder)?;
                for name in ["refs", "objects/info", "info"] {
                    files::create_private_dir(&folder.join(name))?;
                }
                let (index, has_converted) = index_with_times(contents, on_disk)?;
                write("index", &index).map(|()| has_converted)
            },
        );
        let refs = refs?;
        let objects = repo.common_dir.join("objects");
        write("HEAD", head(contents, branch, &refs).as_bytes())?;
        write("packed-refs", &refs)?;
        write("config", config(repo, contents, has_converted?)?.as_bytes())?;
        write("system-config", SYSTEM_CONFIG.as_bytes())?;
        write("objects/info/alternates", objects.as_os_str().as_bytes())?;
        for name in ["shallow", "info/exclude", "info/attributes"] {
            if let Ok(bytes) = fs::read(repo.common_dir.join(name)) {
                write(name, &bytes)?;
            }
        }

        let (pointer, dot_git, store) = (private.join("git-pointer"), root.join(".git"), root.join(".flow"));
        let text = [b"gitdir: ", folder.as_os_str().as_bytes(), b"\n"].concat();
        if fs::read(&pointer).ok().as_ref() != Some(&text) {
            files::write_cache(&pointer, &text)?;
        }
        if dot_git.symlink_metadata().is_err() {
            fs::copy(&pointer, &dot_git).or_cannot("write", &dot_git)?;
        }
        // A link would have whatever it leads to mounted for the child.
        if store.is_symlink() {
            files::remove_tree(&store)?;
        }
        files::create_private_dir(&store)?;
        let in_place = borrowed_objects(objects).into_iter().chain([store]).map(|path| (path.clone(), path));
        Ok(Self {
            read_only: in_place.chain([(pointer, dot_git)]).collect(),
            system_config: folder.join("system-config"),
            folder,
        })
    }
}

/// An index in which git finds each file unchanged without reading it. Also gives whether git converts any file.
fn index_with_times(contents: &Contents, on_disk: &[OnDisk]) -> Result<(Vec<u8>, bool)> {
    let mut index = contents.staged.clone();
    let mut present = contents.files.iter().zip(on_disk).peekable();
    let mut has_converted = false;
    let now = now_s();
    for (entry, path) in index.entries_mut_with_paths() {
        while present.next_if(|(file, _)| *file.path < **path).is_some() {}
        let found = present.next_if(|(file, _)| *file.path == **path);
        let is_there = |(file, on_disk): &(&super::contents::File, &OnDisk)| {
            file.mode.is_submodule() || on_disk.stat != Default::default()
        };
        entry.flags.remove(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE | Flags::EXTENDED);
        let Some((_, on_disk)) = found.filter(is_there) else {
            entry.flags.insert(Flags::SKIP_WORKTREE | Flags::EXTENDED);
            continue;
        };
        entry.stat = on_disk.stat;
        let is_converted = on_disk.is_converted || on_disk.id != entry.id;
        has_converted |= is_converted;
        // Git reads a file that is as new as the index. It lacks the filters here, and would call the file changed.
        if is_converted && i64::from(on_disk.stat.mtime.secs) + 1 >= now {
            entry.flags.insert(Flags::ASSUME_VALID);
        }
    }
    Ok((index_file(index, true)?, has_converted))
}

fn head(contents: &Contents, branch: Option<&str>, refs: &[u8]) -> String {
    let Some(commit) = &contents.head else {
        return format!("ref: refs/heads/{}\n", branch.unwrap_or("unborn"));
    };
    let is_at_commit = |branch: &&str| {
        let line = format!("{commit} refs/heads/{branch}");
        refs.split(|&byte| byte == b'\n').any(|listed| listed == line.as_bytes())
    };
    match branch.filter(is_at_commit) {
        Some(branch) => format!("ref: refs/heads/{branch}\n"),
        None => format!("{commit}\n"),
    }
}

fn config(repo: &Repo, contents: &Contents, has_converted: bool) -> Result<String> {
    let mut config = String::from("[core]\n");
    if has_converted {
        for (key, value) in repo.settings(&["--type=bool-or-str"], r"^core\.(autocrlf|eol)$")? {
            if value.chars().all(char::is_alphabetic) {
                config += &format!("{} = {value}\n", key.trim_start_matches("core."));
            }
        }
    }
    config += match contents.staged.object_hash() {
        gix_hash::Kind::Sha256 => "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
        _ => "repositoryformatversion = 0\n",
    };
    Ok(config)
}

/// The object folder `first`, and the folders that it borrows objects from, directly or not. Git follows five
/// levels.
fn borrowed_objects(first: PathBuf) -> Vec<PathBuf> {
    let alternates = |folder: &Path| -> Vec<PathBuf> {
        let listed = fs::read_to_string(folder.join("info/alternates")).unwrap_or_default();
        listed
            .lines()
            .filter(|line| !line.is_empty())
            .filter_map(|line| folder.join(line).canonicalize().ok())
            .collect()
    };
    let levels = std::iter::successors(Some(vec![first]), |level| {
        Some(level.iter().flat_map(|folder| alternates(folder)).collect())
    });
    levels.take(6).flatten().collect()
}
