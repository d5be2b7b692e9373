//! What whitespace means in each kind of file.

use stagekeep_sdk::text;

/// Patches, recorded output, mail, tab-separated data, and formats that count bytes.
const EXACT_EXTENSIONS: &[&str] = &[
    "ambr", "diff", "eml", "eps", "expect", "expected", "golden", "mbox", "output", "patch", "pdf", "rej",
    "snap", "snapshot", "stderr", "stdout", "tsv",
];

const EXACT_FOLDERS: &[&str] = &["__snapshots__", "snapshots"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Plain,
    /// Two spaces at the end of a line break it.
    Markdown,
}

impl Style {
    /// `None` for a file in which every byte counts.
    pub fn of(path: &str) -> Option<Self> {
        let extension = text::extension(path).to_ascii_lowercase();
        let mut folders = path.rsplit('/').skip(1);
        if EXACT_EXTENSIONS.contains(&&*extension) || folders.any(|name| EXACT_FOLDERS.contains(&name)) {
            None
        } else if matches!(&*extension, "markdown" | "md" | "mdx" | "qmd" | "rmd") {
            Some(Self::Markdown)
        } else {
            Some(Self::Plain)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_decides() {
        assert_eq!(Style::of("src/snapshots"), Some(Style::Plain));
        assert_eq!(Style::of("README.MD"), Some(Style::Markdown));
        for path in ["fix.patch", "a/b.snap", "ui/__snapshots__/a.md", "data.tsv"] {
            assert_eq!(Style::of(path), None, "{path}");
        }
    }
}
