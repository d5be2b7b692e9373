/// Keeps the last `limit` bytes of a stream that may be endless.
pub struct Tail {
    bytes: Vec<u8>,
    limit: usize,
    is_cut: bool,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit, is_cut: false }
    }

    pub fn push(&mut self, more: &[u8]) {
        self.bytes.extend_from_slice(more);
        if self.bytes.len() > 2 * self.limit {
            self.bytes.drain(..self.bytes.len() - self.limit);
            self.is_cut = true;
        }
    }

    /// Whether earlier bytes were dropped.
    pub fn is_cut(&self) -> bool {
        self.is_cut || self.bytes.len() > self.limit
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes[self.bytes.len().saturating_sub(self.limit)..]).into_owned()
    }
}
