//! Writes out the SDKs and the project templates, which are embedded in this binary.

use std::path::Path;

use include_dir::{Dir, include_dir};

use super::Language;
use crate::base::{IoContext, Result, files};
use crate::policy::Name;

/// The folder in a stage's project that holds the SDK and the WIT. Git ignores it, and each build brings it up to date.
pub const GENERATED: &str = ".stagekeep";

// Cargo notices an edit to any of these files, but not a new file. After adding one, touch this file.
static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../sdk/templates");
static WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../wit");
static RUST: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../sdk/rust");
static PYTHON: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../sdk/python");
static JS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../sdk/js");

pub fn write_template(folder: &Path, name: &Name, language: Language) -> Result<()> {
    for (path, text) in texts(&TEMPLATES) {
        let own = [language.as_str(), "all"]
            .into_iter()
            .find_map(|part| path.strip_prefix(part)?.strip_prefix('/'));
        if let Some(own) = own {
            put(&folder.join(own.trim_end_matches(".in")), &text.replace("STAGE_NAME", name.as_str()))?;
        }
    }
    Ok(())
}

pub fn template_text(path: &str) -> &'static str {
    TEMPLATES.get_file(path).and_then(include_dir::File::contents_utf8).unwrap_or_default()
}

pub fn write_sdk(folder: &Path, language: Language) -> Result<()> {
    let root = folder.join(GENERATED);
    for (path, text) in texts(&WIT) {
        if put(&root.join("wit").join(path), text)? {
            files::remove_tree(&root.join("types"))?;
        }
    }
    let sdk = root.join("sdk").join(language.as_str());
    let embedded = match language {
        Language::Rust => &RUST,
        Language::Python => &PYTHON,
        Language::Js => &JS,
    };
    for (path, text) in texts(embedded) {
        put(&sdk.join(path), text)?;
    }
    put(&root.join(".gitignore"), "*\n").map(drop)
}

fn texts(folder: &'static Dir<'_>) -> Vec<(&'static str, &'static str)> {
    let own = folder.files().filter_map(|file| file.path().to_str().zip(file.contents_utf8()));
    own.chain(folder.dirs().flat_map(texts)).collect()
}

/// Writes `text` to `path` unless the file has that text already, and says whether it wrote. A new modification time
/// would make Cargo build the file again.
pub fn put(path: &Path, text: &str) -> Result<bool> {
    let is_new = std::fs::read(path).ok().as_deref() != Some(text.as_bytes());
    if is_new {
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(path, text))
            .or_cannot("write", path)?;
    }
    Ok(is_new)
}
