//! Puts a guest's stdout or stderr into its transcript, line by line. Lines past the `output` limit are dropped, and
//! the guest's writes still succeed.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use super::streams::WRITE_PERMIT;
use crate::Transcript;
use stagekeep_tree::base::lock;

/// A line with more bytes than this is split.
const MAX_LINE: usize = 64 * 1024;

#[derive(Clone)]
pub struct Stdio(Arc<Mutex<Lines>>);

struct Lines {
    transcript: Arc<Transcript>,
    unfinished: Vec<u8>,
}

impl Stdio {
    pub fn new(transcript: Arc<Transcript>) -> Self {
        Self(Arc::new(Mutex::new(Lines { transcript, unfinished: Vec::new() })))
    }
}

impl Lines {
    fn finish_line(&mut self) {
        self.transcript.print(&String::from_utf8_lossy(&self.unfinished));
        self.unfinished.clear();
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if !self.unfinished.is_empty() {
            self.finish_line();
        }
    }
}

impl OutputStream for Stdio {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut lines = lock(&self.0);
        for piece in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(MAX_LINE)) {
            if lines.transcript.is_full() {
                break;
            }
            lines.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || lines.unfinished.len() >= MAX_LINE {
                lines.finish_line();
            }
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
impl Pollable for Stdio {
    async fn ready(&mut self) {}
}

impl IsTerminal for Stdio {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Stdio {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 asks for this, and it is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::empty())
    }
}
