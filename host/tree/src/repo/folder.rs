//! The files under a root, reached one name at a time so that no symlink is ever followed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::RepoPath;
use super::path::to_path;
use crate::base::files::if_present;
use crate::base::{IoContext, Result};

/// Where a file's new bytes wait, beside it, to be renamed into place.
pub const PENDING: &str = ".stagekeep-pending-5e1f0c9a";

/// A folder on disk, with access to all that is below it. A clone shares the root's descriptor and has no other
/// folder open.
pub struct Folder {
    root: Arc<Dir>,
    /// The folders down to the last file that was used. Paths come sorted, so most are needed again.
    open_folders: Vec<(String, Dir)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stat {
    /// The type and the permissions, as in `st_mode`.
    pub mode: u32,
    pub size: u64,
    pub stamp: Stamp,
}

/// Changes whenever a file changes. Unlike the modification time, the change time can't be set back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub modified_ns: i64,
    pub changed_ns: i64,
    pub inode: u64,
}

impl Stat {
    pub fn is_file(&self) -> bool {
        self.mode & 0o170_000 == 0o100_000
    }

    pub fn is_link(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == 0o160_000
    }

    pub fn is_executable(&self) -> bool {
        self.is_file() && self.mode & 0o100 != 0
    }
}

impl Clone for Folder {
    fn clone(&self) -> Self {
        Self { root: self.root.clone(), open_folders: Vec::new() }
    }
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self> {
        let root = Dir::open_ambient_dir(root, cap_std::ambient_authority()).or_cannot("open", root)?;
        Ok(Self { root: Arc::new(root), open_folders: Vec::new() })
    }

    /// `None` if nothing is there, or a link or a file stands in the way.
    #[allow(clippy::unnecessary_cast, reason = "the types in `struct stat` differ between systems")]
    pub fn stat(&mut self, path: &RepoPath) -> io::Result<Option<Stat>> {
        let (folder, name) = path.split();
        let name = if path.is_root() { "." } else { name };
        let found = self
            .enter(folder, false)
            .and_then(|dir| Ok(rustix::fs::statat(dir, &*to_path(name), AtFlags::SYMLINK_NOFOLLOW)?));
        let nanoseconds =
            |seconds: i64, rest: i64| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        Ok(if_present(found)?.map(|metadata| Stat {
            mode: metadata.st_mode as u32,
            size: metadata.st_size as u64,
            stamp: Stamp {
                modified_ns: nanoseconds(metadata.st_mtime as i64, metadata.st_mtime_nsec as i64),
                changed_ns: nanoseconds(metadata.st_ctime as i64, metadata.st_ctime_nsec as i64),
                inode: metadata.st_ino as u64,
            },
        }))
    }

    pub fn open_file(&mut self, path: &RepoPath) -> io::Result<File> {
        let (folder, name) = path.split();
        // Without NONBLOCK, a FIFO put in the file's place would hang us.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(self.enter(folder, false)?, &*to_path(name), flags, Mode::empty())?.into())
    }

    pub fn read(&mut self, path: &RepoPath) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_file(path)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read_link(&mut self, path: &RepoPath) -> io::Result<Vec<u8>> {
        let (folder, name) = path.split();
        Ok(self.enter(folder, false)?.read_link_contents(to_path(name))?.into_os_string().into_vec())
    }

    /// Every name in a folder, `.git` included. Empty if there is no such folder.
    pub fn names(&mut self, folder: &RepoPath) -> io::Result<Vec<String>> {
        let entries = if_present(self.enter(folder.as_str(), false).and_then(Dir::entries))?;
        let name = |entry: cap_std::fs::DirEntry| {
            let name = entry.file_name();
            RepoPath::from_bytes(name.as_bytes())
                .map_or_else(|| name.to_string_lossy().into_owned(), String::from)
        };
        entries.into_iter().flatten().map(|entry| entry.map(name)).collect()
    }

    /// Puts a new file in place by rename, so that hard-linked twins keep their bytes and no reader
    /// sees half of it. Without `permissions`, the umask decides.
    pub fn replace(&mut self, path: &RepoPath, bytes: &[u8], permissions: Option<u32>) -> io::Result<()> {
        self.discard_pending(path)?;
        let (folder, name) = path.split();
        let dir = self.enter(folder, true)?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(permissions.unwrap_or(0o666));
        let mut file = dir.open_with(PENDING, &options)?.into_std();
        if let Some(permissions) = permissions {
            file.set_permissions(std::fs::Permissions::from_mode(permissions))?;
        }
        file.write_all(bytes)?;
        file.sync_data()?;
        dir.rename(PENDING, dir, to_path(name))
    }

    /// Writes a file or link in one of our worktrees, and removes whatever is in the way. Nothing is synced to disk.
    pub fn overwrite(&mut self, path: &RepoPath, bytes: &[u8], stat: Stat) -> io::Result<()> {
        let (folder, name) = path.split();
        if self.enter(folder, true).is_err() {
            for above in path.folders() {
                if self.stat(&above)?.is_some_and(|stat| !stat.is_folder()) {
                    self.remove_tree(&above)?;
                }
            }
        }
        self.remove_tree(path)?;
        let dir = self.enter(folder, true)?;
        if stat.is_link() {
            return dir.symlink_contents(std::ffi::OsStr::from_bytes(bytes), to_path(name));
        }
        dir.open_with(to_path(name), OpenOptions::new().write(true).create_new(true).mode(stat.mode & 0o777))?
            .write_all(bytes)
    }

    pub fn create_folder(&mut self, path: &RepoPath) -> io::Result<()> {
        self.enter(path.as_str(), true).map(drop)
    }

    /// Removes whatever is at `path`.
    pub fn remove_tree(&mut self, path: &RepoPath) -> io::Result<()> {
        let (folder, name) = path.split();
        match self.stat(path)? {
            None => Ok(()),
            Some(stat) if stat.is_folder() => self.enter(folder, false)?.remove_dir_all(to_path(name)),
            Some(_) => self.enter(folder, false)?.remove_file(to_path(name)),
        }
    }

    /// Clears away what a `replace` that was cut off left beside `path`.
    pub(crate) fn discard_pending(&mut self, path: &RepoPath) -> io::Result<()> {
        if_present(self.enter(path.split().0, false).and_then(|dir| dir.remove_file(PENDING))).map(drop)
    }

    /// Removes a file if it is there and, as git does, the folders that this leaves empty.
    pub fn remove(&mut self, path: &RepoPath) -> io::Result<()> {
        let (folder, name) = path.split();
        if self.stat(path)?.is_some_and(|stat| !stat.is_folder()) {
            self.enter(folder, false)?.remove_file(to_path(name))?;
        }
        for emptied in path.folders().rev() {
            let (folder, name) = emptied.split();
            if if_present(self.enter(folder, false).and_then(|dir| dir.remove_dir(to_path(name)))).is_err() {
                break;
            }
        }
        Ok(())
    }

    fn enter(&mut self, folder: &str, create: bool) -> io::Result<&Dir> {
        let names = || folder.split_terminator('/');
        let shared = names().zip(&self.open_folders).take_while(|(name, (open, _))| name == open).count();
        self.open_folders.truncate(shared);
        for name in names().skip(shared) {
            let parent = self.open_folders.last().map_or(&*self.root, |(_, dir)| dir);
            let child = open_child(parent, &to_path(name), create)?;
            self.open_folders.push((name.to_owned(), child));
        }
        Ok(self.open_folders.last().map_or(&*self.root, |(_, dir)| dir))
    }
}

fn open_child(parent: &Dir, name: &Path, create: bool) -> io::Result<Dir> {
    parent.open_dir_nofollow(name).or_else(|error| {
        match rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) if create => {
                // Another thread may have made it since.
                let made = parent.create_dir(name);
                parent.open_dir_nofollow(name).map_err(|error| made.err().unwrap_or(error))
            }
            Ok(stat)
                if error.kind() == io::ErrorKind::NotFound
                    && FileType::from_raw_mode(stat.st_mode) == FileType::Directory =>
            {
                parent.open_dir_nofollow(name)
            }
            // Systems differ in the error that they give for a link.
            Ok(stat) if FileType::from_raw_mode(stat.st_mode) != FileType::Directory => {
                Err(Errno::NOTDIR.into())
            }
            _ => Err(error),
        }
    })
}
