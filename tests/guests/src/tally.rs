//! The work that the benchmark's guests do on each file.

#[derive(Default)]
pub struct Tally {
    bytes: usize,
    hits: usize,
}

impl Tally {
    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        self.hits += memchr::memmem::find_iter(bytes, b"TODO").count();
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "scanned {} bytes, {} hits", self.bytes, self.hits)
    }
}
