//! Reads and writes the bytes and metadata of an open file. The grant was checked when the file was opened.

use super::{FileId, Result, View, ViewError, reader};
use crate::policy::{Breach, Limit};
use crate::repo::RepoPath;

/// How the stage has changed a file. For a new file, this is the whole file.
#[derive(Default)]
pub(super) struct Staged {
    /// `None` while the bytes are still the listed file's.
    pub bytes: Option<Vec<u8>>,
    pub executable: Option<bool>,
    /// Set while a file that was created without truncating has only been appended to. If a file that the stage can't
    /// see is at this path, its bytes are kept in front.
    pub appends_to: Option<RepoPath>,
    /// The access and modification times that the stage has set. The stage reads them back, but they are never applied,
    /// as git keeps no times.
    times: [Option<i64>; 2],
}

impl Staged {
    pub fn empty(appends_to: Option<RepoPath>) -> Self {
        Self { bytes: Some(Vec::new()), appends_to, ..Self::default() }
    }
}

/// Where in a file a write goes.
#[derive(Debug, Clone, Copy)]
pub enum WritePosition {
    At(u64),
    End,
}

/// The metadata of a file, as a stage sees it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Info {
    pub size: u64,
    pub executable: bool,
    /// The access and modification times, in nanoseconds since 1970.
    pub times: [i64; 2],
}

impl View {
    pub fn info(&self, id: FileId) -> Info {
        let listed = self.base.get(id.0).map_or_else(Info::default, |entry| Info {
            size: entry.stat.size,
            executable: entry.stat.is_executable(),
            times: [entry.stat.stamp.modified_ns; 2],
        });
        self.staged.get(&id).map_or(listed, |staged| Info {
            size: staged.bytes.as_ref().map_or(listed.size, |bytes| bytes.len() as u64),
            executable: staged.executable.unwrap_or(listed.executable),
            times: [0, 1].map(|which| match staged.times[which] {
                Some(set) => set,
                None if staged.bytes.is_some() => self.tree.made_ns,
                None => listed.times[which],
            }),
        })
    }

    /// Up to `length` bytes from `offset`. Fewer means that the file ends there.
    pub fn read_at(&mut self, id: FileId, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.require_current(id)?;
        self.note_seen(id);
        // Bytes past the stage's `memory` limit would not fit in the stage, so the host doesn't load them.
        let most = self.meter.limits.get(Limit::Memory);
        if length.min(self.info(id).size.saturating_sub(offset)) > most {
            return Err(Breach(Limit::Memory).into());
        }
        let length = usize::try_from(length.min(most)).unwrap_or(usize::MAX);
        match self.staged.get(&id).and_then(|staged| staged.bytes.as_ref()) {
            Some(bytes) => Ok(reader::slice(bytes, offset, length).to_vec()),
            None => Ok(self.reader.read_at(&self.base[id.0], offset, length)?),
        }
    }

    pub fn write_at(&mut self, id: FileId, position: WritePosition, data: &[u8]) -> Result<()> {
        self.require_current(id)?;
        if data.is_empty() {
            return Ok(());
        }
        let size = self.load(id, u64::MAX)?.len() as u64;
        let offset = match position {
            WritePosition::End => size,
            WritePosition::At(offset) => {
                self.stop_appending(id);
                offset
            }
        };
        let end = offset.checked_add(data.len() as u64).ok_or(Breach(Limit::Written))?;
        self.grow(id, end)?[offset as usize..end as usize].copy_from_slice(data);
        Ok(())
    }

    pub fn resize(&mut self, id: FileId, size: u64) -> Result<()> {
        if size == 0 {
            self.staged.entry(id).or_default().appends_to = None;
        }
        self.stop_appending(id);
        self.load(id, size)?;
        self.grow(id, size)?.truncate(size as usize);
        Ok(())
    }

    pub fn set_times(&mut self, id: FileId, times: [Option<i64>; 2]) {
        let staged = self.staged.entry(id).or_default();
        staged.times = [0, 1].map(|which| times[which].or(staged.times[which]));
    }

    fn require_current(&self, id: FileId) -> Result<()> {
        if self.is_current(id) {
            Ok(())
        } else {
            Err(ViewError::Invalid("the tree has changed since the file was opened".into()))
        }
    }

    /// Notes that the stage has done something other than append to the file, and so takes it that no other file was at
    /// its path.
    pub(super) fn stop_appending(&mut self, id: FileId) {
        if let Some(path) = self.staged.get_mut(&id).and_then(|staged| staged.appends_to.take()) {
            self.assumed_free.insert(path);
        }
    }

    /// The file's bytes, which are copied into memory at the first write. Only the first `needed` bytes are copied.
    fn load(&mut self, id: FileId, needed: u64) -> Result<&mut Vec<u8>> {
        let staged = self.staged.entry(id).or_default();
        if staged.bytes.is_none()
            && let Some(entry) = self.base.get(id.0)
        {
            let length = needed.min(entry.stat.size);
            self.meter.charge(Limit::Written, length)?;
            staged.bytes = Some(self.reader.read_at(entry, 0, length as usize)?);
        }
        Ok(staged.bytes.get_or_insert_default())
    }

    /// Pads the file with zeros to at least `size`. The zeros count against the `written` limit as data does.
    fn grow(&mut self, id: FileId, size: u64) -> Result<&mut Vec<u8>> {
        let bytes = self.staged.entry(id).or_default().bytes.get_or_insert_default();
        if let Some(more) = size.checked_sub(bytes.len() as u64) {
            self.meter.charge(Limit::Written, more)?;
            bytes.try_reserve(more as usize).map_err(|_| ViewError::Breach(Breach(Limit::Written)))?;
            bytes.resize(size as usize, 0);
        }
        Ok(bytes)
    }
}
