//! One `.flow/` folder's files, read and written as Flow-Next does.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{SpecId, TaskId};
use crate::base::files::{self, if_present};
use crate::base::{Error, IoContext, Result};
use crate::repo::{Folder, RepoPath};

/// Where specs are. The first folder that has a spec wins. Before Flow-Next 1.0, a spec's JSON was in `epics/`.
pub(super) const SPEC_FOLDERS: [&str; 2] = ["specs", "epics"];

/// The largest real file is a spec of 190 KB.
pub const MAX_FILE_BYTES: u64 = 2 * bytesize::MIB;

/// The `.flow/` of one checkout or worktree. No symlink is followed, or a commit could have any of the user's files
/// read as a spec.
#[derive(Clone)]
pub struct FlowDir {
    pub root: PathBuf,
    folder: Folder,
}

pub fn in_store(rest: &str) -> RepoPath {
    RepoPath::root().join(&format!(".flow/{rest}"))
}

/// Where a spec's file with this extension may be, the usual place first.
pub fn spec_paths(spec: &SpecId, extension: &str) -> [RepoPath; 2] {
    SPEC_FOLDERS.map(|folder| in_store(&format!("{folder}/{spec}.{extension}")))
}

impl FlowDir {
    pub fn open(root: &Path) -> Result<Self> {
        Ok(Self { root: root.to_owned(), folder: Folder::open(root)? })
    }

    pub fn bytes(&mut self, path: &RepoPath) -> Result<Option<Vec<u8>>> {
        // Most files fit, and are then read in one call.
        let mut bytes = Vec::with_capacity(8192);
        let read = self
            .folder
            .open_file(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        let found = if_present(read)
            .or_cannot("read", self.label(path))
            .map_err(|error| Error::input(&error.message))?;
        files::check_size(path.as_str(), bytes.len() as u64, MAX_FILE_BYTES)?;
        Ok(found.map(|_| bytes))
    }

    pub fn text(&mut self, path: &RepoPath) -> Result<Option<String>> {
        self.bytes(path)?.map(|bytes| decode(&self.label(path).display().to_string(), bytes)).transpose()
    }

    pub fn json<T: DeserializeOwned>(&mut self, path: &RepoPath) -> Result<Option<T>> {
        self.bytes(path)?.map(|bytes| parse(&bytes, || self.label(path))).transpose()
    }

    /// Writes a file, or with `None` removes it. A file that already has these bytes is left alone.
    pub fn put(&mut self, path: &RepoPath, bytes: Option<&[u8]>) -> Result<()> {
        if self.bytes(path)?.as_deref() == bytes {
            return Ok(());
        }
        // A folder that becomes empty stays, since Flow-Next needs its folders.
        let result = match bytes {
            Some(bytes) => self.folder.replace(path, bytes, None),
            None => self.folder.remove_tree(path),
        };
        result.or_cannot("write", self.label(path))
    }

    /// Writes JSON as Flow-Next does: indented, with every character outside ASCII escaped.
    pub(crate) fn put_json(&mut self, path: &RepoPath, value: &Value) -> Result<()> {
        let mut text = String::new();
        for c in format!("{value:#}\n").chars() {
            if c.is_ascii() && c != '\x7f' {
                text.push(c);
            } else {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    let _ = write!(text, "\\u{unit:04x}");
                }
            }
        }
        self.put(path, Some(text.as_bytes()))
    }

    pub(crate) fn create_folder(&mut self, path: &RepoPath) -> Result<()> {
        self.folder.create_folder(path).or_cannot("create", self.label(path))
    }

    pub fn names(&mut self, folder: &str) -> Result<Vec<String>> {
        let folder = in_store(folder);
        let mut parts = folder.folders().chain([folder.clone()]);
        // To read a linked folder as empty would report "no work" where there is some.
        if let Some(link) = parts
            .find(|part| self.folder.stat(part).is_ok_and(|stat| stat.is_some_and(|stat| stat.is_link())))
        {
            return Err(Error::input(format!("`{link}` is a symlink, which stagekeep doesn't follow"))
                .hint("make it a real folder"));
        }
        self.folder.names(&folder).or_cannot("list", self.label(&folder))
    }

    /// The path of each spec's JSON file.
    pub(crate) fn spec_files(&mut self) -> Result<std::collections::BTreeMap<SpecId, RepoPath>> {
        let mut found = std::collections::BTreeMap::new();
        for folder in SPEC_FOLDERS.into_iter().rev() {
            let spec = |name: String| {
                Some((SpecId::parse(name.strip_suffix(".json")?)?, in_store(&format!("{folder}/{name}"))))
            };
            found.extend(self.names(folder)?.into_iter().filter_map(spec));
        }
        Ok(found)
    }

    pub(crate) fn task_ids(&mut self) -> Result<Vec<TaskId>> {
        let mut ids: Vec<_> = self
            .names("tasks")?
            .iter()
            .filter_map(|name| TaskId::parse(name.strip_suffix(".json")?))
            .collect();
        ids.sort();
        Ok(ids)
    }

    /// Every file that belongs to one spec, with its bytes.
    pub(crate) fn files_of(&mut self, spec: &SpecId) -> Result<Vec<(RepoPath, Vec<u8>)>> {
        let mut found = Vec::new();
        let evidence = format!("evidence/{spec}");
        for folder in SPEC_FOLDERS.into_iter().chain(["tasks", &evidence]) {
            let paths = self.names(folder)?.into_iter().map(|name| in_store(&format!("{folder}/{name}")));
            for path in paths.filter(|path| belongs_to(path, spec)) {
                found.extend(self.bytes(&path)?.map(|bytes| (path, bytes)));
            }
        }
        found.sort();
        Ok(found)
    }

    fn label(&self, path: &RepoPath) -> PathBuf {
        self.root.join(path.to_path())
    }
}

pub fn belongs_to(path: &RepoPath, spec: &SpecId) -> bool {
    let stem = path.name().strip_suffix(".json").or(path.name().strip_suffix(".md"));
    let Some(folder) = path.split().0.strip_prefix(".flow/") else { return false };
    match folder {
        _ if SPEC_FOLDERS.contains(&folder) => stem == Some(spec.as_str()),
        "tasks" => stem.and_then(TaskId::parse).is_some_and(|task| task.spec == *spec),
        _ => folder.strip_prefix("evidence/") == Some(spec.as_str()),
    }
}

/// Reads UTF-8, drops a byte order mark and turns every line end into LF, so that the text is the same whichever
/// editor saved it.
pub fn decode(name: &str, bytes: Vec<u8>) -> Result<String> {
    let text = String::from_utf8(bytes)
        .map_err(|error| Error::input(format!("`{name}` is not UTF-8: {error}")).hint("save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8], path: impl FnOnce() -> PathBuf) -> Result<T> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).map_err(|error| {
        Error::input(format!("cannot parse `{}`: {error}", path().display()))
            .hint("mend it, as UTF-8, or restore it from git")
    })
}
