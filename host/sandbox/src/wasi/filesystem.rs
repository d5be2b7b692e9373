//! `wasi:filesystem` over the view. wasmtime-wasi's own implementation can only open a whole folder to a guest, and not
//! some of its files. This one reuses that crate's bindings: to Wasmtime a handle is only a number in the resource
//! table, so the bindings' `Descriptor` can stand for a [`Handle`].

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult, IoError};

use super::streams::{FileReader, FileWriter};
use crate::guest::Guest;
use stagekeep_tree::policy::{Refusal, Right};
use stagekeep_tree::repo::RepoPath;
use stagekeep_tree::view::{FileId, Info, Node, Open, ViewError, WritePosition};

type Fd = Resource<types::Descriptor>;

const BILLION: u64 = 1_000_000_000;

/// An open file or folder.
struct Handle {
    node: Node,
    /// The path that was opened. A later rename doesn't change it.
    path: RepoPath,
    flags: DescriptorFlags,
}

/// The entries of a folder that the guest has not read yet. They count as the guest's memory until the listing is
/// closed.
struct Entries {
    left: std::vec::IntoIter<(String, Node)>,
    held: u64,
}

pub fn add_to_linker(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    preopens::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

/// The error code for the guest, or the trap that ends the guest.
pub fn error_code(error: ViewError) -> wasmtime::Result<ErrorCode> {
    Ok(match error {
        ViewError::Denied => ErrorCode::NotPermitted,
        ViewError::NotFound => ErrorCode::NoEntry,
        ViewError::Exists => ErrorCode::Exist,
        ViewError::IsFolder => ErrorCode::IsDirectory,
        ViewError::NotFolder => ErrorCode::NotDirectory,
        ViewError::NotEmpty => ErrorCode::NotEmpty,
        ViewError::IsLink => ErrorCode::Loop,
        ViewError::Invalid(_) => ErrorCode::Invalid,
        ViewError::Failed(_) => ErrorCode::Io,
        ViewError::Breach(breach) => return Err(breach.into()),
    })
}

fn fs_error(error: ViewError) -> FsError {
    error_code(error).map_or_else(FsError::trap, FsError::from)
}

/// The same table entry under another type.
fn recast<From: 'static, To: 'static>(resource: &Resource<From>) -> Resource<To> {
    if resource.owned() { Resource::new_own(resource.rep()) } else { Resource::new_borrow(resource.rep()) }
}

impl Guest {
    fn handle(&self, fd: &Fd) -> FsResult<&Handle> {
        match self.table.get(&recast(fd))? {
            Handle { node: Node::File(id), .. } if !self.view().is_current(*id) => {
                Err(ErrorCode::BadDescriptor.into())
            }
            handle => Ok(handle),
        }
    }

    /// The file behind `fd`, which must have been opened with `needed`.
    fn file(&self, fd: &Fd, needed: DescriptorFlags) -> FsResult<FileId> {
        match self.handle(fd)? {
            Handle { node: Node::File(id), flags, .. } if flags.contains(needed) => Ok(*id),
            _ => Err(ErrorCode::BadDescriptor.into()),
        }
    }

    fn folder(&self, fd: &Fd) -> FsResult<RepoPath> {
        match self.handle(fd)? {
            Handle { node: Node::Folder, path, .. } => Ok(path.clone()),
            _ => Err(ErrorCode::NotDirectory.into()),
        }
    }

    /// The path that `text` names, from the folder `fd`. With a trailing slash, the path must not be a file.
    fn resolve(&self, fd: &Fd, text: &str, right: Right) -> FsResult<RepoPath> {
        let folder = self.folder(fd)?;
        let mut view = self.view();
        let path = view.admit(right, text, folder.resolve(text)).map_err(fs_error)?;
        if ends_as_folder(text) && view.find(&path).is_some_and(|node| node != Node::Folder) {
            return Err(ErrorCode::NotDirectory.into());
        }
        Ok(path)
    }

    fn probe(&self, fd: &Fd, flags: PathFlags, text: &str) -> FsResult<(Node, RepoPath)> {
        // Tools look for `.git` to find the root. The view has no `.git`, so that is no denial.
        if self.folder(fd)?.resolve(text) == Err(stagekeep_tree::repo::BadPath::GitDir) {
            return Err(ErrorCode::NoEntry.into());
        }
        let path = self.resolve(fd, text, Right::Read)?;
        match self.view().probe(&path).map_err(fs_error)? {
            Node::Link(_) if flags.contains(PathFlags::SYMLINK_FOLLOW) => Err(ErrorCode::Loop.into()),
            node => Ok((node, path)),
        }
    }

    fn describe(&self, node: Node) -> DescriptorStat {
        let info = match node {
            Node::File(id) | Node::Link(id) => self.view().info(id),
            Node::Folder => Info::default(),
        };
        let [accessed, modified] = info.times.map(|time| {
            let time = u64::try_from(time).unwrap_or(0);
            Some(Datetime { seconds: time / BILLION, nanoseconds: (time % BILLION) as u32 })
        });
        DescriptorStat {
            type_: kind(node),
            link_count: 1,
            size: info.size,
            data_access_timestamp: accessed,
            data_modification_timestamp: modified,
            status_change_timestamp: modified,
        }
    }

    fn retime(&mut self, node: Node, times: [NewTimestamp; 2]) {
        let times = times.map(|time| match time {
            NewTimestamp::NoChange => None,
            NewTimestamp::Now => Some(self.clock.wall()),
            NewTimestamp::Timestamp(time) => {
                Some(time.seconds.saturating_mul(BILLION).saturating_add(time.nanoseconds.into()))
            }
        });
        if let Node::File(id) = node {
            self.view()
                .set_times(id, times.map(|time| time.map(|time| i64::try_from(time).unwrap_or(i64::MAX))));
        }
    }

    fn writer(&mut self, fd: &Fd, position: WritePosition) -> FsResult<Resource<DynOutputStream>> {
        let file = self.file(fd, DescriptorFlags::WRITE)?;
        Ok(self.table.push(
            Box::new(FileWriter { view: self.shared_view.clone(), file, position }) as DynOutputStream
        )?)
    }

    fn refuse_link(&self, path: &str) -> FsResult<()> {
        Err(fs_error(self.view().deny(Right::Write, path, Refusal::Never("stages make no links".into()))))
    }
}

fn ends_as_folder(text: &str) -> bool {
    text.ends_with('/') || text.ends_with("/.")
}

fn kind(node: Node) -> DescriptorType {
    match node {
        Node::File(_) => DescriptorType::RegularFile,
        Node::Folder => DescriptorType::Directory,
        Node::Link(_) => DescriptorType::SymbolicLink,
    }
}

/// Takes the place of an inode number, and reveals nothing about the real one.
fn identity(node: Node, path: &RepoPath) -> MetadataHashValue {
    let hash =
        BuildHasherDefault::<DefaultHasher>::new().hash_one((node, (node == Node::Folder).then_some(path)));
    MetadataHashValue { lower: hash, upper: 0 }
}

impl preopens::Host for Guest {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Fd, String)>> {
        let flags = DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY;
        let root = self.table.push(Handle { node: Node::Folder, path: RepoPath::root(), flags })?;
        Ok(vec![(recast(&root), "/".into())])
    }
}

impl types::Host for Guest {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        error.downcast().map(Into::into)
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<IoError>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self.table.get(&error)?.downcast_ref::<ErrorCode>().map(|&code| code.into()))
    }
}

impl types::HostDescriptor for Guest {
    fn open_at(
        &mut self,
        fd: Fd,
        _: PathFlags,
        text: String,
        open: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Fd> {
        let how = Open {
            write: flags.contains(DescriptorFlags::WRITE),
            create: open.contains(OpenFlags::CREATE),
            exclusive: open.contains(OpenFlags::EXCLUSIVE),
            truncate: open.contains(OpenFlags::TRUNCATE),
            folder: open.contains(OpenFlags::DIRECTORY) || ends_as_folder(&text),
        };
        if open.contains(OpenFlags::DIRECTORY) && (how.create || how.truncate) {
            return Err(ErrorCode::Invalid.into());
        }
        let path = self.resolve(
            &fd,
            &text,
            if how.write || how.create || how.truncate { Right::Write } else { Right::Read },
        )?;
        let node = self.view().open(&path, how).map_err(fs_error)?;
        let flags = match node {
            Node::Folder => flags | DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY,
            _ if !how.write => flags | DescriptorFlags::READ,
            _ => flags,
        };
        Ok(recast(&self.table.push(Handle { node, path, flags })?))
    }

    fn drop(&mut self, fd: Fd) -> wasmtime::Result<()> {
        self.table.delete::<Handle>(recast(&fd))?;
        Ok(())
    }

    fn read_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynInputStream>> {
        if self.handle(&fd)?.node == Node::Folder {
            return Err(ErrorCode::IsDirectory.into());
        }
        let file = self.file(&fd, DescriptorFlags::READ)?;
        Ok(self
            .table
            .push(Box::new(FileReader { view: self.shared_view.clone(), file, offset }) as DynInputStream)?)
    }

    fn write_via_stream(&mut self, fd: Fd, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, WritePosition::At(offset))
    }

    fn append_via_stream(&mut self, fd: Fd) -> FsResult<Resource<DynOutputStream>> {
        self.writer(&fd, WritePosition::End)
    }

    fn read(&mut self, fd: Fd, length: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let file = self.file(&fd, DescriptorFlags::READ)?;
        let bytes = self.view().read_at(file, offset, length).map_err(fs_error)?;
        let is_at_end = bytes.is_empty() && length > 0;
        Ok((bytes, is_at_end))
    }

    fn write(&mut self, fd: Fd, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        let file = self.file(&fd, DescriptorFlags::WRITE)?;
        self.view().write_at(file, WritePosition::At(offset), &bytes).map_err(fs_error)?;
        Ok(bytes.len() as u64)
    }

    fn set_size(&mut self, fd: Fd, size: u64) -> FsResult<()> {
        let file = self.file(&fd, DescriptorFlags::WRITE)?;
        self.view().resize(file, size).map_err(fs_error)
    }

    fn advise(&mut self, fd: Fd, _: u64, _: u64, _: Advice) -> FsResult<()> {
        self.file(&fd, DescriptorFlags::empty()).map(drop)
    }

    // There is nothing to sync, since the writes are in memory until they are applied.
    fn sync(&mut self, fd: Fd) -> FsResult<()> {
        self.handle(&fd).map(drop)
    }

    fn sync_data(&mut self, fd: Fd) -> FsResult<()> {
        self.sync(fd)
    }

    fn get_flags(&mut self, fd: Fd) -> FsResult<DescriptorFlags> {
        Ok(self.handle(&fd)?.flags)
    }

    fn get_type(&mut self, fd: Fd) -> FsResult<DescriptorType> {
        Ok(kind(self.handle(&fd)?.node))
    }

    fn stat(&mut self, fd: Fd) -> FsResult<DescriptorStat> {
        Ok(self.describe(self.handle(&fd)?.node))
    }

    fn stat_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<DescriptorStat> {
        Ok(self.describe(self.probe(&fd, flags, &path)?.0))
    }

    fn metadata_hash(&mut self, fd: Fd) -> FsResult<MetadataHashValue> {
        self.handle(&fd).map(|handle| identity(handle.node, &handle.path))
    }

    fn metadata_hash_at(&mut self, fd: Fd, flags: PathFlags, path: String) -> FsResult<MetadataHashValue> {
        self.probe(&fd, flags, &path).map(|(node, path)| identity(node, &path))
    }

    fn is_same_object(&mut self, a: Fd, b: Fd) -> wasmtime::Result<bool> {
        Ok(self.metadata_hash(a)?.lower == self.metadata_hash(b)?.lower)
    }

    fn set_times(&mut self, fd: Fd, accessed: NewTimestamp, modified: NewTimestamp) -> FsResult<()> {
        self.retime(self.handle(&fd)?.node, [accessed, modified]);
        Ok(())
    }

    fn set_times_at(
        &mut self,
        fd: Fd,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        self.retime(self.probe(&fd, flags, &path)?.0, [accessed, modified]);
        Ok(())
    }

    fn read_directory(&mut self, fd: Fd) -> FsResult<Resource<DirectoryEntryStream>> {
        let folder = self.folder(&fd)?;
        let entries = self.view().list(&folder).map_err(fs_error)?;
        let held = entries.iter().map(|entry| (size_of_val(entry) + entry.0.len()) as u64).sum();
        self.memory.take(held).map_err(FsError::trap)?;
        Ok(recast(&self.table.push(Entries { left: entries.into_iter(), held })?))
    }

    fn readlink_at(&mut self, fd: Fd, path: String) -> FsResult<String> {
        match self.probe(&fd, PathFlags::empty(), &path)?.0 {
            Node::Link(id) => {
                Ok(String::from_utf8_lossy(&self.view().read_at(id, 0, u64::MAX).map_err(fs_error)?)
                    .into_owned())
            }
            _ => Err(ErrorCode::Invalid.into()),
        }
    }

    fn create_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let path = self.resolve(&fd, &path, Right::Write)?;
        self.view().create_folder(&path).map_err(fs_error)
    }

    fn remove_directory_at(&mut self, fd: Fd, path: String) -> FsResult<()> {
        let path = self.resolve(&fd, &path, Right::Write)?;
        self.view().remove_folder(&path).map_err(fs_error)
    }

    fn unlink_file_at(&mut self, fd: Fd, text: String) -> FsResult<()> {
        let path = self.resolve(&fd, &text, Right::Write)?;
        if ends_as_folder(&text) {
            self.view().probe(&path).map_err(fs_error)?;
        }
        self.view().remove_file(&path).map_err(fs_error)
    }

    fn rename_at(&mut self, from_fd: Fd, from: String, to_fd: Fd, to_text: String) -> FsResult<()> {
        let from = self.resolve(&from_fd, &from, Right::Write)?;
        let to = self.resolve(&to_fd, &to_text, Right::Write)?;
        if ends_as_folder(&to_text) && matches!(self.view().find(&from), Some(Node::File(_))) {
            return Err(ErrorCode::NotDirectory.into());
        }
        self.view().rename(&from, &to, false).map_err(fs_error)
    }

    fn link_at(&mut self, _: Fd, _: PathFlags, _: String, _: Fd, path: String) -> FsResult<()> {
        self.refuse_link(&path)
    }

    fn symlink_at(&mut self, _: Fd, _: String, path: String) -> FsResult<()> {
        self.refuse_link(&path)
    }
}

impl types::HostDirectoryEntryStream for Guest {
    fn read_directory_entry(
        &mut self,
        stream: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        let entries: &mut Entries = self.table.get_mut(&recast(&stream))?;
        Ok(entries.left.next().map(|(name, node)| DirectoryEntry { type_: kind(node), name }))
    }

    fn drop(&mut self, stream: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.memory.give_back(self.table.delete::<Entries>(recast(&stream))?.held);
        Ok(())
    }
}
