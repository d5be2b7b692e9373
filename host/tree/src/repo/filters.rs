//! Which files have a filter, such as git-crypt or Git LFS, and what the filter makes of a file.
//!
//! Filters run on the host, so it is always the user's checkout that names them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::listing::{self, Entry};
use super::{Repo, RepoPath};
use crate::base::{IoContext, Result, files};

pub(crate) const LFS: &str = "lfs";
pub(super) const ATTRIBUTE_FILE: &str = ".gitattributes";

/// How the output of git-crypt, transcrypt, age and Ansible Vault begins.
const ENCRYPTED: [&[u8]; 5] = [
    b"\0GITCRYPT\0",
    b"U2FsdGVkX1",
    b"age-encryption.org/v1\n",
    b"-----BEGIN AGE ENCRYPTED FILE-----",
    b"$ANSIBLE_VAULT;",
];

/// As deep as git follows `include.path`.
const MAX_INCLUDE_DEPTH: usize = 10;

/// The name of each file's filter.
pub(super) type Names = HashMap<RepoPath, String>;

/// Each of git-crypt's keys has a filter of its own: `git-crypt` or `git-crypt-KEY`.
pub(super) fn is_git_crypt(filter: &str) -> bool {
    filter.starts_with("git-crypt")
}

pub(crate) fn is_encrypted(stored: &[u8]) -> bool {
    ENCRYPTED.iter().any(|start| stored.starts_with(start))
}

/// The filters that the attributes in `repo` name for the regular files among `entries`.
pub(super) fn ask_git(repo: &Repo, entries: &[Entry]) -> Result<Names> {
    let files: Vec<_> = entries.iter().filter(|entry| entry.stat.is_file()).cloned().collect();
    let mut names = listing::attributes(repo, &["filter"], &files)?;
    names.retain(|_, name| !matches!(name.as_str(), "set" | "unset"));
    Ok(names)
}

/// As [`ask_git`], but starts no git where no attribute file mentions a filter.
pub(crate) fn named(repo: &Repo, entries: &[Entry]) -> Result<Names> {
    if may_be_named(repo, &folders_of(entries)) { ask_git(repo, entries) } else { Ok(Names::new()) }
}

/// The bytes of a tree's attribute files, by their paths.
pub(super) type Rules = HashMap<RepoPath, Vec<u8>>;

pub(super) fn is_attribute_file(entry: &Entry) -> bool {
    entry.stat.is_file() && entry.path.name() == ATTRIBUTE_FILE
}

/// The bytes of the attribute file at `path` under `root`. Empty for a file that git could not read either.
pub(super) fn rules_on_disk(root: &Path, path: &RepoPath) -> Vec<u8> {
    bytes_of(&root.join(path.to_path()))
}

/// The files of a snapshot whose bytes have to stay out of git's objects: those for which the checkout, a submodule or
/// the snapshot's own `rules` name a filter.
pub(super) fn in_snapshot(repo: &Repo, entries: &[Entry], rules: &Rules) -> Result<HashSet<RepoPath>> {
    let folders = folders_of(entries);
    // Git reads an attribute file from the index if a sparse checkout keeps it off the disk.
    let is_off_disk =
        |entry: &Entry| entry.path.name() == ATTRIBUTE_FILE && !repo.root.join(entry.path.to_path()).exists();
    let mut paths = HashSet::new();
    if may_be_named(repo, &folders) || entries.iter().any(is_off_disk) {
        paths.extend(ask_git(repo, entries)?.into_keys());
    }
    let differs_from_checkout = |folder: &RepoPath| {
        let path = folder.join(ATTRIBUTE_FILE);
        rules.get(&path).map_or(&[][..], Vec::as_slice) != rules_on_disk(&repo.root, &path)
    };
    if rules.values().any(|bytes| mentions_filter(bytes)) && folders.iter().any(differs_from_checkout) {
        paths.extend(ask_git_with(repo, rules, entries)?.into_keys());
    }
    if repo.root.join(".gitmodules").exists() {
        for folder in folders.iter().filter(|folder| !folder.is_root()) {
            paths.extend(in_submodule(repo, folder, entries)?);
        }
    }
    // Git itself has to be able to read a snapshot's attribute files.
    paths.retain(|path| path.name() != ATTRIBUTE_FILE);
    Ok(paths)
}

/// As [`ask_git`], with `rules` in place of the checkout's attribute files.
fn ask_git_with(repo: &Repo, rules: &Rules, entries: &[Entry]) -> Result<Names> {
    let scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
    let root = scratch.path().join("tree");
    for (path, bytes) in rules {
        files::create_private_dir(&root.join(path.parent().to_path()))?;
        let file = root.join(path.to_path());
        std::fs::write(&file, bytes).or_cannot("write", &file)?;
    }
    ask_git(&Repo { root, index: Some(scratch.path().join("index")), ..repo.clone() }, entries)
}

fn mentions_filter(rules: &[u8]) -> bool {
    memchr::memmem::find(rules, b"filter=").is_some()
}

/// Those of `entries` that have a filter in the submodule at `folder`, if there is one.
fn in_submodule(repo: &Repo, folder: &RepoPath, entries: &[Entry]) -> Result<Vec<RepoPath>> {
    let root = repo.root.join(folder.to_path());
    if !root.join(".git").exists() {
        return Ok(Vec::new());
    }
    let Ok(inner) = Repo::discover(&root) else { return Ok(Vec::new()) };
    let prefix = folder.prefix();
    let from_inner_root = |entry: &Entry| {
        let rest = entry.path.as_str().strip_prefix(&prefix)?;
        Some(Entry { path: RepoPath::root().join(rest), ..entry.clone() })
    };
    let files: Vec<_> = entries.iter().filter_map(from_inner_root).collect();
    Ok(named(&inner, &files)?.keys().map(|path| folder.join(path.as_str())).collect())
}

/// The root, and every folder above one of `entries`.
fn folders_of(entries: &[Entry]) -> Vec<RepoPath> {
    let mut folders = HashSet::new();
    for entry in entries {
        let mut path = entry.path.as_str();
        while let Some((folder, _)) = path.rsplit_once('/')
            && folders.insert(folder)
        {
            path = folder;
        }
    }
    folders.into_iter().map(|folder| RepoPath::root().join(folder)).chain([RepoPath::root()]).collect()
}

/// Whether an attribute file that applies in `folders` mentions a filter. It may be wrong where it says yes.
fn may_be_named(repo: &Repo, folders: &[RepoPath]) -> bool {
    let in_tree = folders.iter().map(|folder| repo.root.join(folder.to_path()).join(ATTRIBUTE_FILE));
    let sets_attribute_file = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.as_encoded_bytes().starts_with(b"GIT_CONFIG_")
            && value.to_string_lossy().to_lowercase().contains("attributesfile")
    };
    std::env::vars_os().any(sets_attribute_file)
        || in_tree.chain(attribute_files_outside_tree(repo)).any(|file| mentions_filter(&bytes_of(&file)))
}

/// Git's usual attribute files, and those that any `core.attributesFile` names.
fn attribute_files_outside_tree(repo: &Repo) -> Vec<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
    let systems = ["/etc", "/usr/local/etc", "/opt/homebrew/etc"].map(Path::new);

    let mut found = vec![repo.common_dir.join("info/attributes"), users.join("attributes")];
    found.extend(systems.map(|folder| folder.join("gitattributes")));
    let mut configs = vec![
        repo.common_dir.join("config"),
        repo.git_dir.join("config.worktree"),
        home.join(".gitconfig"),
        users.join("config"),
    ];
    configs.extend(systems.map(|folder| folder.join("gitconfig")));
    configs.extend(["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().filter_map(variable));
    for _ in 0..=MAX_INCLUDE_DEPTH {
        for config in std::mem::take(&mut configs) {
            for (key, value) in String::from_utf8_lossy(&bytes_of(&config)).lines().filter_map(key_and_value)
            {
                let in_home = value.strip_prefix("~/").map(|rest| home.join(rest));
                if key.eq_ignore_ascii_case("attributesFile") {
                    found.push(in_home.unwrap_or_else(|| repo.root.join(value)));
                } else if key.eq_ignore_ascii_case("path") {
                    configs.push(in_home.unwrap_or_else(|| config.with_file_name("").join(value)));
                }
            }
        }
    }
    found
}

/// Reads a line of a git config whose value is a path.
fn key_and_value(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line.split_once('=')?;
    let value = match value.trim().strip_prefix('"') {
        Some(quoted) => quoted.split('"').next()?,
        None => value.split(['#', ';']).next()?.trim(),
    };
    Some((key.rsplit(']').next()?.trim(), value))
}

/// Empty for a file that git could not read either. It takes no attribute file over 100 MiB.
fn bytes_of(file: &Path) -> Vec<u8> {
    files::read_within(file, 100 * bytesize::MIB).ok().flatten().unwrap_or_default()
}

/// The commands that the user has set up, for checking files out or for adding them.
pub(super) struct Commands(Vec<(String, String)>);

impl Commands {
    pub fn read(repo: &Repo) -> Result<Self> {
        repo.settings(&[], r"^filter\..*\.(clean|smudge|process)$").map(Self)
    }

    pub fn clean(&self, filter: &str) -> Option<&str> {
        self.get(filter, "process").or(self.get(filter, "clean"))
    }

    pub fn smudge(&self, filter: &str) -> Option<&str> {
        self.get(filter, "process").or(self.get(filter, "smudge"))
    }

    fn get(&self, filter: &str, kind: &str) -> Option<&str> {
        let key = format!("filter.{filter}.{kind}");
        let (_, command) = self.0.iter().rfind(|(name, _)| *name == key)?;
        (!command.is_empty()).then_some(command)
    }

    /// Settings that make each filter start in the folder `$STAGEKEEP_CHECKOUT`. A command may name a script by a
    /// relative path, which has to be the checkout's and not a branch's. Git LFS stays beside the file, because it cuts
    /// its input short if the file at that path is smaller.
    pub fn starting_in_checkout(&self) -> Vec<String> {
        const IN_CHECKOUT: &str =
            r#"cd "$STAGEKEEP_CHECKOUT" || exit; export GIT_WORK_TREE="$PWD"; unset GIT_INDEX_FILE; "#;
        let setting = |(key, command): &(String, String)| {
            format!("{key}={}{command}", if command.is_empty() { "" } else { IN_CHECKOUT })
        };
        self.0.iter().filter(|(key, _)| !key.starts_with("filter.lfs.")).map(setting).collect()
    }
}

/// What `git add` in the checkout would store for `bytes` at `path`. Nothing is written to the repository.
pub(crate) fn cleaned(repo: &Repo, path: &RepoPath, bytes: Vec<u8>) -> Result<Vec<u8>> {
    let objects = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
    let git = |subcommand| {
        repo.git_with(&["core.safecrlf=false".into()], subcommand).env("GIT_OBJECT_DIRECTORY", objects.path())
    };
    let id =
        git("hash-object").args(["-w", "--stdin", "--path"]).args([path.to_path()]).stdin(bytes).line()?;
    git("cat-file").args(["blob", &id]).bytes()
}

/// The folder in which Git LFS keeps the files that it has downloaded. It may not exist.
pub fn lfs_objects(repo: &Repo) -> Result<PathBuf> {
    let storage = repo.git("config").args(["--get", "lfs.storage"]).optional_line()?;
    // A relative `lfs.storage` starts at the git folder.
    Ok(repo.common_dir.join(storage.as_deref().unwrap_or("lfs")).join("objects"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_in_a_config_is_read_without_quotes_and_comments() {
        assert_eq!(key_and_value("\tattributesFile = ~/a b ; mine"), Some(("attributesFile", "~/a b")));
        assert_eq!(key_and_value("[include] path=\"a#b\" # work"), Some(("path", "a#b")));
        assert_eq!(key_and_value("[core]"), None);
    }
}
