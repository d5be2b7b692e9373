//! A view whose files are not quite its tree's, for a reviewer.

use super::View;
use crate::repo::Listing;

impl View {
    /// Shows `files`, which the stage must be able to read. Diffs are still those of the tree.
    pub fn showing(self, files: Listing) -> Self {
        Self { base: files.clone(), all_batches: files, ..self }
    }
}
