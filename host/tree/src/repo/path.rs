//! Paths inside the repository, checked once when they are parsed.

use std::borrow::{Borrow, Cow};
use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_validate::path::component;
use serde::{Deserialize, Serialize};

const MAX_PATH: usize = 4096;
const MAX_NAME: usize = 255;
/// We hold a descriptor for each level of a path that we write.
const MAX_DEPTH: usize = 100;

/// Guests see paths as Unicode. So that a file whose name is not UTF-8 is still checked, each stray
/// byte stands as one of the 128 private-use characters from here, and maps back on the way to disk.
const STRAY_BYTES: u32 = 0x10_fe80;

/// A path from the repository's root: names joined by `/`, with no `.`, `..` or alias of `.git`.
/// The root is the empty path.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RepoPath(Arc<str>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadPath {
    Absolute,
    Escapes,
    GitDir,
    Malformed,
    TooLong,
}

impl fmt::Display for BadPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Absolute => "a path starts at the repository's root, not at `/`",
            Self::Escapes => "`..` can't be used to leave a folder",
            Self::GitDir => "nothing reaches `.git`, under any spelling",
            Self::Malformed => "a path is names joined by single slashes, with none at the end",
            Self::TooLong => "a path has at most 4,096 bytes and 100 levels, and a name 255 bytes",
        })
    }
}

impl RepoPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn parse(text: &str) -> Result<Self, BadPath> {
        check_whole(text)?;
        text.split('/').try_for_each(check_name)?;
        Self(text.into()).within_limits()
    }

    /// Resolves a path from the folder `self`, as a POSIX program would write it. The path may hold `.` and `..`,
    /// but not leave `self`.
    pub fn resolve(&self, text: &str) -> Result<Self, BadPath> {
        check_whole(text)?;
        let mut names = Vec::new();
        for name in text.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop().ok_or(BadPath::Escapes)?),
                _ => names.push(check_name(name).map(|()| name)?),
            }
        }
        let joined = if names.is_empty() { self.clone() } else { self.join(&names.join("/")) };
        joined.within_limits()
    }

    fn within_limits(self) -> Result<Self, BadPath> {
        let is_too_long = self.0.len() > MAX_PATH || self.0.split('/').count() > MAX_DEPTH;
        if is_too_long { Err(BadPath::TooLong) } else { Ok(self) }
    }

    /// Reads a path as git or the OS gives it. `None` for a path that no stage may see, such as one inside `.git`.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let text = match str::from_utf8(bytes) {
            Ok(text) if !text.contains(is_stray) => Cow::Borrowed(text),
            _ => Cow::Owned(with_stray_bytes(bytes)),
        };
        let is_hidden = |name: &str| matches!(name, "" | "." | "..") || is_git_alias(name);
        (!text.split('/').any(is_hidden)).then(|| Self(text.into()))
    }

    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        to_bytes(&self.0)
    }

    pub fn with_prefix(&self, prefix: &str) -> Self {
        let (folder, name) = self.split();
        let name = format!("{prefix}{name}");
        Self::root().join(&if folder.is_empty() { name } else { format!("{folder}/{name}") })
    }

    pub fn to_path(&self) -> PathBuf {
        to_path(&self.0).into_owned()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn name(&self) -> &str {
        self.split().1
    }

    pub fn parent(&self) -> Self {
        Self(self.split().0.into())
    }

    /// The folder and the name.
    pub fn split(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }

    /// The folders above this path, outermost first, without the root.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = Self> {
        self.0.match_indices('/').map(|(end, _)| Self(self.0[..end].into()))
    }

    /// Appends `rest` unchecked, so `rest` must be a part of another `RepoPath`, or a constant.
    pub fn join(&self, rest: &str) -> Self {
        Self(format!("{}{rest}", self.prefix()).into())
    }

    /// What every path in this folder starts with.
    pub fn prefix(&self) -> String {
        if self.is_root() { String::new() } else { format!("{}/", self.0) }
    }

    /// Whether this is `folder` or lies in it.
    pub fn is_within(&self, folder: &Self) -> bool {
        folder.is_root()
            || self.0.strip_prefix(&*folder.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

fn check_whole(text: &str) -> Result<(), BadPath> {
    match text {
        _ if text.len() > MAX_PATH => Err(BadPath::TooLong),
        _ if text.starts_with('/') => Err(BadPath::Absolute),
        _ if text.is_empty() || text.contains('\0') => Err(BadPath::Malformed),
        _ => Ok(()),
    }
}

fn check_name(name: &str) -> Result<(), BadPath> {
    let bytes = to_bytes(name);
    match name {
        "" | "." => Err(BadPath::Malformed),
        ".." => Err(BadPath::Escapes),
        _ if bytes.len() > MAX_NAME => Err(BadPath::TooLong),
        // Placeholders for bytes that together are valid UTF-8 would be a second spelling of a name, which no glob
        // would match.
        _ if matches!(bytes, Cow::Owned(_)) && with_stray_bytes(&bytes) != name => Err(BadPath::Malformed),
        _ if is_git_alias(name) => Err(BadPath::GitDir),
        _ => Ok(()),
    }
}

/// Whether any file system takes `name` for `.git`. Windows also splits at a backslash.
fn is_git_alias(name: &str) -> bool {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let might_be = |part: &&str| !part.is_ascii() || part.starts_with(['.', 'g', 'G']);
    name.split('\\').filter(might_be).any(|part| {
        matches!(gix_validate::path::component(part.into(), None, options), Err(component::Error::DotGitDir))
    })
}

fn is_stray(c: char) -> bool {
    (STRAY_BYTES..STRAY_BYTES + 128).contains(&c.into())
}

fn with_stray_bytes(bytes: &[u8]) -> String {
    let placeholder = |byte: &u8| char::from_u32(STRAY_BYTES + u32::from(byte & 0x7f));
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_stray(c) {
                text.extend(c.to_string().as_bytes().iter().filter_map(placeholder));
            } else {
                text.push(c);
            }
        }
        text.extend(chunk.invalid().iter().filter_map(placeholder));
    }
    text
}

fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() || !text.contains(is_stray) {
        return text.as_bytes().into();
    }
    let bytes = |c: char| match is_stray(c) {
        true => vec![0x80 | (u32::from(c) - STRAY_BYTES) as u8],
        false => c.to_string().into_bytes(),
    };
    text.chars().flat_map(bytes).collect()
}

/// What the OS calls a part of a `RepoPath`.
pub(super) fn to_path(text: &str) -> Cow<'_, Path> {
    match to_bytes(text) {
        Cow::Borrowed(_) => Path::new(text).into(),
        Cow::Owned(bytes) => PathBuf::from(OsString::from_vec(bytes)).into(),
    }
}

impl Borrow<str> for RepoPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_root() { "." } else { &self.0 })
    }
}

impl fmt::Debug for RepoPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<RepoPath> for String {
    fn from(path: RepoPath) -> Self {
        path.to_string()
    }
}

impl TryFrom<String> for RepoPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::root().resolve(&text).map_err(|why| format!("bad path `{text}`: {why}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_git_folder_is_refused() {
        for name in
            [".git", ".GIT", ".git.", ".git ", "GIT~1", ".git::$INDEX_ALLOCATION", ".g\u{200c}it", "a\\.git"]
        {
            assert_eq!(RepoPath::parse(&format!("a/{name}/b")), Err(BadPath::GitDir), "{name}");
        }
        assert!(RepoPath::parse(".github/git/.gitignore").is_ok());
    }

    #[test]
    fn a_program_may_wander_but_not_leave() {
        let src = RepoPath::parse("src").unwrap();
        assert_eq!(src.resolve("a/.//../b/").unwrap().as_str(), "src/b");
        assert_eq!(src.resolve("a/../../b"), Err(BadPath::Escapes));
        assert_eq!(src.resolve("/b"), Err(BadPath::Absolute));
        assert_eq!(RepoPath::parse("a/../b"), Err(BadPath::Escapes));
    }

    #[test]
    fn a_name_has_one_spelling_whatever_its_bytes() {
        for bytes in [b"caf\xe9".as_slice(), "\u{10fe99}".as_bytes(), "café".as_bytes()] {
            let path = RepoPath::from_bytes(bytes).unwrap();
            assert_eq!(&*path.to_bytes(), bytes);
            assert_eq!(RepoPath::parse(path.as_str()), Ok(path));
        }
        assert_eq!(RepoPath::parse("caf\u{10fec3}\u{10fea9}"), Err(BadPath::Malformed));
    }
}
