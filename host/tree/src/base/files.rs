//! Reads, writes and locks the host's own files. The repository's files go through `repo::Folder`, which follows no
//! links.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use bytesize::ByteSize;

use super::{Error, IoContext, Result};

/// Makes `path` and the folders above it, for this user alone.
pub fn create_private_dir(path: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).or_cannot("create", path)
}

/// Replaces `path` so that a crash leaves the old bytes or the new ones.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, File::sync_all)
}

/// As [`write_whole`], without waiting for the disk. For a file that can be made again if a power cut loses it.
pub fn write_cache(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, |_| Ok(()))
}

fn replace(path: &Path, bytes: &[u8], sync: fn(&File) -> io::Result<()>) -> Result<()> {
    let folder = create_parent(path)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        sync(file.as_file())?;
        file.persist(path)?;
        sync(&File::open(folder)?)
    };
    write().or_cannot("write", path)
}

/// Removes a file or folder if it exists, even if a child process made folders in it read-only.
pub fn remove_tree(path: &Path) -> Result<()> {
    fn make_writable(folder: &Path) {
        let _ = fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                make_writable(&entry.path());
            }
        }
    }
    let removed = match if_present(path.symlink_metadata()).or_cannot("remove", path)? {
        None => Ok(()),
        Some(metadata) if !metadata.is_dir() => fs::remove_file(path),
        Some(_) => fs::remove_dir_all(path).or_else(|_| {
            make_writable(path);
            fs::remove_dir_all(path)
        }),
    };
    removed.or_cannot("remove", path)
}

/// Moves a file or folder, also to another file system.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fn copy(from: &Path, to: &Path) -> io::Result<()> {
        if !from.symlink_metadata()?.is_dir() {
            return match fs::read_link(from) {
                Ok(target) => std::os::unix::fs::symlink(target, to),
                Err(_) => fs::copy(from, to).map(drop),
            };
        }
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            copy(&entry.path(), &to.join(entry.file_name()))?;
        }
        Ok(())
    }
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            copy(from, to).or_cannot("copy", from).and_then(|()| remove_tree(from))
        }
        other => other.or_cannot("move", from),
    }
}

/// The names in a folder, sorted. The list is empty if there is no such folder.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = if_present(fs::read_dir(folder)).or_cannot("list", folder)?.into_iter().flatten();
    let mut names: Vec<_> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write_whole(path, &serde_json::to_vec_pretty(value).map_err(io::Error::from).or_cannot("write", path)?)
}

/// Reads a JSON file that can be made again. `None` if it is missing or damaged.
pub(crate) fn read_cached<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Reads a JSON file that stagekeep wrote, whose `format` field has to be `format`. `None` if there is no such file.
/// `remedy` ends the hint for a file that can't be read.
pub fn read_versioned<T: serde::de::DeserializeOwned>(
    path: &Path,
    format: u32,
    remedy: &str,
) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| {
        let json =
            serde_json::from_slice::<serde_json::Value>(&bytes).ok().filter(|json| json["format"] == format);
        json.and_then(|json| serde_json::from_value(json).ok()).ok_or_else(|| {
            Error::input(format!("`{}` is damaged, or was written by a newer stagekeep", path.display()))
                .hint(format!("upgrade stagekeep, or {remedy}"))
        })
    };
    read_within(path, 64 * bytesize::MIB)?.map(parse).transpose()
}

/// A file's change time, in nanoseconds since 1970.
pub(crate) fn changed_ns(metadata: &fs::Metadata) -> i64 {
    metadata.ctime() * 1_000_000_000 + metadata.ctime_nsec()
}

/// Whether a file's change time lies far enough before `time_ns` that any later edit must get another change time. Two
/// edits within one tick of the file system's clock get the same time. A time in whole seconds suggests a coarse clock.
pub fn is_stable(changed_ns: i64, time_ns: i64) -> bool {
    const SECOND: i64 = 1_000_000_000;
    let tick = if changed_ns % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
    changed_ns < time_ns - tick
}

/// Reads a regular file of at most `limit` bytes. `None` if there is no such file.
pub fn read_within(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(metadata) = if_present(fs::metadata(path)).or_cannot("read", path)? else { return Ok(None) };
    if !metadata.is_file() {
        return Err(Error::input(format!("`{}` is not a regular file", path.display())));
    }
    check_size(&path.display().to_string(), metadata.len(), limit)?;
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).or_cannot("read", path)?;
    Ok(Some(bytes))
}

pub fn check_size(name: &str, size: u64, limit: u64) -> Result<()> {
    if size > limit {
        return Err(Error::input(format!("`{name}` is over the limit of {}", ByteSize(limit))));
    }
    Ok(())
}

/// Opens a file whose only job is to be locked. The OS lets go of the lock when its holder dies.
pub(crate) fn open_lock(path: &Path) -> Result<File> {
    create_parent(path)?;
    File::options().create(true).append(true).open(path).or_cannot("open", path)
}

/// Waits for the lock at `path`, and holds it until the file is dropped.
pub fn wait_for_lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    while !try_lock(&file, path)? {
        super::interrupt::check()?;
        std::thread::sleep(super::interrupt::POLL);
    }
    Ok(file)
}

/// Takes the lock at `path`, or gives `None` if another process holds it. Tries a few times, since [`is_locked`] in
/// another process holds the lock for an instant.
pub fn lock_soon(path: &Path) -> Result<Option<File>> {
    let file = open_lock(path)?;
    for _ in 0..5 {
        if try_lock(&file, path)? {
            return Ok(Some(file));
        }
        std::thread::sleep(super::interrupt::POLL / 2);
    }
    Ok(None)
}

/// Whether any process holds the lock at `path`.
pub fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

pub(crate) fn try_lock(file: &File, path: &Path) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(fs::TryLockError::WouldBlock) => Ok(false),
        Err(fs::TryLockError::Error(error)) => Err(error).or_cannot("lock", path),
    }
}

/// Turns the error for a path that doesn't exist into `None`.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn create_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    Ok(folder)
}
