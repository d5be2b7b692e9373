//! Brings a copy's files to a tree by writing only those that differ. The copy's record, which has the format of git's
//! index, says what each file was written from and how it then was on disk.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use gix_index::State;
use gix_index::entry::stat::Time;
use gix_index::entry::{Flags, Mode, Stat as DiskStat};
use rayon::prelude::*;
use rustix::fs::{AtFlags, Timespec, Timestamps, UTIME_NOW};

use super::contents::{Contents, File, Origin, index_file};
use crate::base::{Error, IoContext, Result, files, interrupt};
use crate::process::trash;
use crate::repo::objects::LARGE_FILE_BYTES;
use crate::repo::{Folder, ObjectId, Objects, Repo, RepoPath, Snapshots, Stat, git_index};

/// In the record, marks a file whose bytes are not its blob's, since git converted them.
const CONVERTED: Flags = Flags::ASSUME_VALID;
/// Fewer files than this are quicker to look at than threads are to start.
const STAT_BATCH: usize = 1024;
/// Each thread that writes files may start a git of its own, which only pays for this many files.
const WRITE_BATCH: usize = 200;

/// How one file of the [`Contents`] is on disk.
#[derive(Clone, Copy)]
pub(super) struct OnDisk {
    pub stat: DiskStat,
    /// The blob that the file was written from.
    pub id: gix_hash::ObjectId,
    pub is_converted: bool,
}

impl OnDisk {
    fn of(recorded: &gix_index::Entry) -> Self {
        Self { stat: recorded.stat, id: recorded.id, is_converted: recorded.flags.contains(CONVERTED) }
    }
}

/// The files of one copy.
pub(super) struct CopyFiles<'a> {
    pub snapshots: &'a Snapshots,
    pub root: &'a Path,
    pub record: &'a Path,
}

impl CopyFiles<'_> {
    /// Makes the copy hold `contents`, and gives how each of those files is on disk. A copy with no record is made
    /// again from nothing. Files that the record never listed stay. With `trusts_record`, the files that
    /// it lists are not looked at.
    pub fn bring_to(&self, contents: &Contents, trusts_record: bool) -> Result<Vec<OnDisk>> {
        let held = match self.read_record(contents) {
            Some(held) if self.root.is_dir() && !self.root.is_symlink() => held,
            _ => {
                trash::discard(self.root)?;
                files::create_private_dir(self.root)?;
                State::new(contents.staged.object_hash())
            }
        };
        let (mut on_disk, unwanted) = self.compare(&held, contents, trusts_record)?;
        let stale: Vec<_> = (0..on_disk.len()).filter(|&at| on_disk[at].is_none()).collect();
        if stale.is_empty() && unwanted.is_empty() && self.record.exists() {
            return Ok(on_disk.into_iter().flatten().collect());
        }

        // If this is cut off, nothing says which files are there.
        files::remove_tree(self.record)?;
        let mut folder = Folder::open(self.root)?;
        for path in unwanted.iter().rev() {
            folder.remove_tree(path).and_then(|()| folder.remove(path)).or_cannot("remove", path.as_str())?;
        }
        let wanted: Vec<_> = stale.iter().map(|&at| &contents.files[at]).collect();
        let converted = self.write(&wanted, contents, held.entries().is_empty())?;
        let root = open(self.root)?;
        for at in stale {
            let File { path, mode, id, .. } = &contents.files[at];
            let stat = if mode.is_submodule() { None } else { stat_at(&root, path) };
            let is_converted = converted.binary_search(&&**path).is_ok();
            on_disk[at] = Some(OnDisk { stat: stat.unwrap_or_default(), id: *id, is_converted });
        }
        let on_disk: Vec<_> = on_disk.into_iter().flatten().collect();
        self.save(contents, &on_disk)?;
        Ok(on_disk)
    }

    /// How each file of `contents` was on disk when it was written. An error if the copy was last brought to another tree.
    pub fn as_recorded(&self, contents: &Contents) -> Result<Vec<OnDisk>> {
        let held = self.read_record(contents);
        let entries = held.as_ref().map_or(&[][..], State::entries);
        if !entries.iter().map(|entry| entry.id).eq(contents.files.iter().map(|file| file.id)) {
            return Err(Error::failed("the copy holds another tree"));
        }
        Ok(entries.iter().map(OnDisk::of).collect())
    }

    fn read_record(&self, contents: &Contents) -> Option<State> {
        if !self.record.exists() {
            return None;
        }
        git_index::read(self.record, contents.staged.object_hash()).ok()
    }

    /// Gives the current time to the files that `picks` chooses, by their paths and their times.
    pub fn touch(
        &self,
        contents: &Contents,
        on_disk: &mut [OnDisk],
        picks: impl Fn(&[u8], i64) -> bool,
    ) -> Result<()> {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        let root = open(self.root)?;
        let mut has_touched = false;
        for (file, OnDisk { stat, .. }) in contents.files.iter().zip(&mut *on_disk) {
            if !file.mode.is_submodule() && picks(&file.path, nanoseconds(stat.mtime)) {
                let _ = rustix::fs::utimensat(&root, &*file.path, &times, AtFlags::SYMLINK_NOFOLLOW);
                *stat = stat_at(&root, &file.path).unwrap_or_default();
                has_touched = true;
            }
        }
        if has_touched { self.save(contents, on_disk) } else { Ok(()) }
    }

    /// For each wanted file, how it is on disk if it need not be written. Also gives the files that have to go.
    fn compare(
        &self,
        held: &State,
        contents: &Contents,
        trusts_record: bool,
    ) -> Result<(Vec<Option<OnDisk>>, Vec<RepoPath>)> {
        let mut entries = held.entries().iter().peekable();
        let mut unwanted: Vec<&[u8]> = Vec::new();
        let mut recorded = Vec::with_capacity(contents.files.len());
        for file in &contents.files {
            while let Some(entry) = entries.next_if(|entry| **entry.path(held) < *file.path) {
                unwanted.push(entry.path(held));
            }
            let entry = entries.next_if(|entry| **entry.path(held) == *file.path);
            let will_do = |on_disk: &OnDisk| match file.origin {
                Origin::Index { on_disk: exact } => on_disk.id == file.id || Some(on_disk.id) == exact,
                _ => on_disk.id == file.id && !on_disk.is_converted,
            };
            recorded.push(entry.filter(|entry| entry.mode == file.mode).map(OnDisk::of).filter(will_do));
        }
        unwanted.extend(entries.map(|entry| &**entry.path(held)));

        let is_attributes = |path: &[u8]| path.ends_with(b".gitattributes");
        let has_new_attributes = unwanted.iter().any(|path| is_attributes(path))
            || contents
                .files
                .iter()
                .zip(&recorded)
                .any(|(file, was)| was.is_none() && is_attributes(&file.path));
        let root = open(self.root)?;
        let check = |file: &File, on_disk: &mut Option<OnDisk>| {
            on_disk.take_if(|on_disk| {
                (has_new_attributes && matches!(file.origin, Origin::Index { .. }))
                    || !(trusts_record || is_as_written(&root, file, on_disk))
            });
        };
        if trusts_record || recorded.len() <= STAT_BATCH {
            contents.files.iter().zip(&mut recorded).for_each(|(file, on_disk)| check(file, on_disk));
        } else {
            let pairs = contents.files.par_iter().zip(&mut recorded).with_min_len(STAT_BATCH / 4);
            pairs.for_each(|(file, on_disk)| check(file, on_disk));
        }
        Ok((recorded, unwanted.into_iter().filter_map(RepoPath::from_bytes).collect()))
    }

    /// Writes `wanted`, and gives the paths of the files that git converted, sorted.
    fn write<'f>(&self, wanted: &[&'f File], contents: &Contents, is_empty: bool) -> Result<Vec<&'f [u8]>> {
        // Threads only in an empty folder. Elsewhere, one thread could remove what another has just written.
        let for_git = if is_empty && wanted.len() > WRITE_BATCH {
            let share = wanted.len().div_ceil(rayon::current_num_threads().clamp(3, 8));
            let write = |share| self.write_known(share, contents, &Objects::new(&self.snapshots.repo));
            wanted.par_chunks(share).map(write).collect::<Result<Vec<_>>>()?.concat()
        } else {
            self.write_known(wanted, contents, &self.snapshots.objects)?
        };
        if for_git.is_empty() { Ok(Vec::new()) } else { self.check_out(&for_git, contents) }
    }

    /// Writes those of `wanted` whose bytes are known, and gives the others, which only git can check out.
    fn write_known<'f>(
        &self,
        wanted: &[&'f File],
        contents: &Contents,
        objects: &Objects,
    ) -> Result<Vec<&'f File>> {
        let mut folder = Folder::open(self.root)?;
        let mut checkout = Folder::open(&self.snapshots.repo.root)?;
        let submodules: Vec<_> = contents.submodules.iter().map(Objects::new).collect();
        let mut for_git = Vec::new();
        for &file in wanted {
            interrupt::check()?;
            let Some(path) = file.repo_path() else { continue };
            if file.mode.is_submodule() {
                folder
                    .remove(&path)
                    .and_then(|()| folder.create_folder(&path))
                    .or_cannot("write", path.as_str())?;
                continue;
            }
            let id = ObjectId::of_gix(file.id);
            let bytes = match (read_if_same(&mut checkout, &path, &id, objects), file.origin) {
                (Some(bytes), _) => bytes,
                (None, Origin::Submodule(number)) => submodules[number].read(&id)?,
                (None, Origin::Index { .. }) if file.mode != Mode::SYMLINK => {
                    for_git.push(file);
                    continue;
                }
                (None, _) => objects.read(&id)?,
            };
            let stat = Stat { mode: file.mode.bits(), size: 0, stamp: Default::default() };
            folder.overwrite(&path, &bytes, stat).or_cannot("write", self.root.join(path.to_path()))?;
        }
        Ok(for_git)
    }

    /// Has git check the staged files `wanted` out, and gives the paths of those that it converted.
    fn check_out<'f>(&self, wanted: &[&'f File], contents: &Contents) -> Result<Vec<&'f [u8]>> {
        // The user may have staged something else since `contents` was read.
        let index = self.record.with_added_extension("staged");
        files::write_cache(&index, &index_file(contents.staged.clone(), true)?)?;
        let repo = Repo { index: Some(index), ..self.snapshots.repo.clone() };
        let paths: Vec<u8> = wanted.iter().flat_map(|file| [&*file.path, b"\0"].concat()).collect();
        let git =
            repo.git("checkout-index").args(["--force", "--ignore-skip-worktree-bits", "-z", "--stdin"]);
        git.args(["--prefix"]).args([self.root.join("")]).stdin(paths).bytes()?;

        let mut folder = Folder::open(self.root)?;
        let is_converted = |file: &&&File| {
            let (id, objects) = (ObjectId::of_gix(file.id), &self.snapshots.objects);
            file.repo_path().is_some_and(|path| read_if_same(&mut folder, &path, &id, objects).is_none())
        };
        Ok(wanted.iter().filter(is_converted).map(|file| &*file.path).collect())
    }

    fn save(&self, contents: &Contents, on_disk: &[OnDisk]) -> Result<()> {
        let mut record = State::new(contents.staged.object_hash());
        for (file, OnDisk { stat, id, is_converted }) in contents.files.iter().zip(on_disk) {
            let flags = if *is_converted { CONVERTED } else { Flags::empty() };
            record.dangerously_push_entry(*stat, *id, flags, file.mode, (&*file.path).into());
        }
        files::write_cache(self.record, &index_file(record, false)?)
    }
}

/// The bytes of the file at `path`, if they are the blob `id`. Reading a file and hashing it is quicker than asking git.
fn read_if_same(folder: &mut Folder, path: &RepoPath, id: &ObjectId, objects: &Objects) -> Option<Vec<u8>> {
    folder.stat(path).ok()?.filter(|stat| stat.is_file() && stat.size <= LARGE_FILE_BYTES)?;
    let blob = objects.blob(folder.read(path).ok()?).ok()?;
    (blob.id == *id).then_some(blob.bytes)
}

pub(super) fn open(root: &Path) -> Result<OwnedFd> {
    fs::File::open(root).map(OwnedFd::from).or_cannot("open", root)
}

pub(super) fn is_as_written(root: &OwnedFd, file: &File, on_disk: &OnDisk) -> bool {
    stat_at(root, &file.path).is_some_and(|stat| file.mode.is_submodule() || stat == on_disk.stat)
}

/// How a file is on disk, cut to 32 bits as in git's index.
#[allow(clippy::unnecessary_cast, reason = "the types in `struct stat` differ between systems")]
pub(super) fn stat_at(root: &OwnedFd, path: &[u8]) -> Option<DiskStat> {
    let stat = rustix::fs::statat(root, path, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    Some(DiskStat {
        mtime: Time { secs: stat.st_mtime as u32, nsecs: stat.st_mtime_nsec as u32 },
        ctime: Time { secs: stat.st_ctime as u32, nsecs: stat.st_ctime_nsec as u32 },
        // The number of a device can change when the machine starts.
        dev: 0,
        ino: stat.st_ino as u32,
        uid: stat.st_uid as u32,
        gid: stat.st_gid as u32,
        size: stat.st_size as u32,
    })
}

pub(super) fn nanoseconds(time: Time) -> i64 {
    i64::from(time.secs) * 1_000_000_000 + i64::from(time.nsecs)
}
