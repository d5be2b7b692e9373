//! `wasi:io` streams over a file in the view.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::filesystem::error_code;
use stagekeep_tree::base::lock;
use stagekeep_tree::view::{FileId, View, ViewError, WritePosition};

/// How much a guest is told that it may write at once. `write-zeroes` allocates up to this.
pub const WRITE_PERMIT: usize = 1 << 20;
const MAX_READ: usize = 4 << 20;

pub struct FileReader {
    pub view: Arc<Mutex<View>>,
    pub file: FileId,
    pub offset: u64,
}

pub struct FileWriter {
    pub view: Arc<Mutex<View>>,
    pub file: FileId,
    pub position: WritePosition,
}

fn stream_error(error: ViewError) -> StreamError {
    error_code(error).map_or_else(StreamError::Trap, |code| StreamError::LastOperationFailed(code.into()))
}

impl InputStream for FileReader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let bytes = lock(&self.view)
            .read_at(self.file, self.offset, size.min(MAX_READ) as u64)
            .map_err(stream_error)?;
        if bytes.is_empty() && size > 0 {
            return Err(StreamError::Closed);
        }
        self.offset += bytes.len() as u64;
        Ok(bytes.into())
    }
}

impl OutputStream for FileWriter {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        lock(&self.view).write_at(self.file, self.position, &bytes).map_err(stream_error)?;
        if let WritePosition::At(offset) = &mut self.position {
            *offset += bytes.len() as u64;
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_PERMIT)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for FileReader {
    async fn ready(&mut self) {}
}

#[wasmtime_wasi::async_trait]
impl Pollable for FileWriter {
    async fn ready(&mut self) {}
}
