//! Random operations go through the overlay and to a real folder. Each has to give the same answer,
//! and applying the overlay has to give the same files.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::policy::{Globs, Grant, Limits};
use crate::process::Child;
use crate::repo::Repo;

const NAMES: [&str; 4] = ["a", "a.b", "b", "c"];
const START: [(&str, &str); 5] =
    [("a/a", "one"), ("a/b/c", "two"), ("a.b", "three"), ("b/a.b", ""), ("b/c/a", "five")];

type Answer = std::result::Result<Vec<u8>, ErrorKind>;

struct Pair {
    view: View,
    real: tempfile::TempDir,
    /// Handles stay open through renames and removals.
    open: Vec<(FileId, fs::File)>,
    random: StdRng,
}

fn ours<T>(result: Result<T>, show: impl FnOnce(T) -> Vec<u8>) -> Answer {
    result.map(show).map_err(|error| match error {
        ViewError::NotFound => ErrorKind::NotFound,
        ViewError::Exists => ErrorKind::AlreadyExists,
        ViewError::IsFolder => ErrorKind::IsADirectory,
        ViewError::NotFolder => ErrorKind::NotADirectory,
        ViewError::NotEmpty => ErrorKind::DirectoryNotEmpty,
        ViewError::Invalid(_) => ErrorKind::InvalidInput,
        other => panic!("{other:?}"),
    })
}

fn theirs<T>(result: std::io::Result<T>, show: impl FnOnce(T) -> Vec<u8>) -> Answer {
    result.map(show).map_err(|error| error.kind())
}

fn nothing<T>(_: T) -> Vec<u8> {
    Vec::new()
}

impl Pair {
    fn path(&mut self) -> (RepoPath, std::path::PathBuf) {
        let depth = [1, 1, 2, 2, 2, 3][self.random.random_range(0..6)];
        let text =
            (0..depth).map(|_| NAMES[self.random.random_range(0..NAMES.len())]).collect::<Vec<_>>().join("/");
        (RepoPath::parse(&text).unwrap(), self.real.path().join(text))
    }

    /// What was done, and both answers.
    fn step(&mut self) -> (String, Answer, Answer) {
        let (path, real) = self.path();
        match self.random.random_range(0..12) {
            0 => (
                "mkdir".into(),
                ours(self.view.create_folder(&path), nothing),
                theirs(fs::create_dir(real), nothing),
            ),
            1 => (
                "rmdir".into(),
                ours(self.view.remove_folder(&path), nothing),
                theirs(fs::remove_dir(real), nothing),
            ),
            2 => {
                // macOS has another error for a folder.
                let is_folder = real.is_dir();
                let removed = theirs(fs::remove_file(real), nothing)
                    .map_err(|kind| if is_folder { ErrorKind::IsADirectory } else { kind });
                ("unlink".into(), ours(self.view.remove_file(&path), nothing), removed)
            }
            3 | 4 => {
                // Where two errors apply, POSIX lets either come first.
                let (to, real_to) = self.path();
                let moved = ours(self.view.rename(&path, &to, false), nothing).map_err(|_| ErrorKind::Other);
                (
                    format!("rename {path} {to}"),
                    moved,
                    theirs(fs::rename(real, real_to), nothing).map_err(|_| ErrorKind::Other),
                )
            }
            5 => {
                let listed = self
                    .view
                    .open(&path, Open { folder: true, ..Open::default() })
                    .and_then(|_| self.view.list(&path));
                let our_names = |entries: Vec<(String, Node)>| {
                    format!(
                        "{:?}",
                        entries
                            .into_iter()
                            .map(|(name, node)| (name, node == Node::Folder))
                            .collect::<BTreeMap<_, _>>()
                    )
                    .into()
                };
                let their_names = |entries: fs::ReadDir| {
                    let entry = |entry: fs::DirEntry| (entry.file_name(), entry.path().is_dir());
                    format!("{:?}", entries.flatten().map(entry).collect::<BTreeMap<_, _>>()).into()
                };
                (format!("list {path}"), ours(listed, our_names), theirs(fs::read_dir(real), their_names))
            }
            6 => {
                let read = self.view.find_file(&path).and_then(|id| self.view.read_at(id, 0, u64::MAX));
                (format!("read {path}"), ours(read, |bytes| bytes), theirs(fs::read(real), |bytes| bytes))
            }
            7 | 8 => self.open(&path, &real),
            _ if self.open.is_empty() => self.open(&path, &real),
            _ => self.use_handle(),
        }
    }

    fn open(&mut self, path: &RepoPath, real: &Path) -> (String, Answer, Answer) {
        let (create, truncate) = (self.random.random_bool(0.7), self.random.random_bool(0.3));
        let how = Open {
            write: true,
            create,
            truncate,
            exclusive: create && self.random.random_bool(0.2),
            folder: false,
        };
        let node = self.view.open(path, how);
        let file = fs::File::options()
            .read(true)
            .write(true)
            .create(create)
            .truncate(truncate)
            .create_new(how.exclusive)
            .open(real);
        if let (Ok(Node::File(id)), Ok(file)) = (&node, &file) {
            self.open.push((*id, file.try_clone().unwrap()));
        }
        (format!("open {path} {how:?}"), ours(node, nothing), theirs(file, nothing))
    }

    fn use_handle(&mut self) -> (String, Answer, Answer) {
        let (id, file) = &self.open[self.random.random_range(0..self.open.len())];
        let at = self.random.random_range(0..12);
        let data: Vec<u8> = (0..self.random.random_range(0..6)).map(|_| self.random.random()).collect();
        let (ours, theirs) = match self.random.random_range(0..3) {
            0 => (self.view.write_at(*id, WritePosition::At(at), &data), file.write_all_at(&data, at)),
            1 => (
                self.view.write_at(*id, WritePosition::End, &data),
                file.write_all_at(&data, file.metadata().unwrap().len()),
            ),
            _ => (self.view.resize(*id, at), file.set_len(at)),
        };
        ours.unwrap();
        theirs.unwrap();
        assert_eq!(self.view.info(*id).size, file.metadata().unwrap().len());
        let mut rest = vec![0; 200];
        let length = file.read_at(&mut rest, at / 2).unwrap();
        ("write".into(), Ok(self.view.read_at(*id, at / 2, 200).unwrap()), Ok(rest[..length].to_vec()))
    }
}

fn fill(root: &Path) {
    for (path, text) in START {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
        fs::set_permissions(root.join(path), fs::Permissions::from_mode(0o644)).unwrap();
    }
}

fn files_in(root: &Path, folder: &Path) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with(".git"))
    {
        if path.is_dir() {
            found.extend(files_in(root, &path));
        } else {
            found.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(path).unwrap());
        }
    }
    found
}

#[test]
fn the_overlay_agrees_with_a_real_folder() {
    let everything = Globs::parse(["**"]).unwrap();
    let granted = Grant { read: everything.clone(), write: everything, ..Grant::default() };
    let access = Arc::new(Access { granted, requested: None });
    let (mut succeeded, mut applied) = (0, 0);
    for seed in 0..200 {
        let (checkout, real) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let root = checkout.path().canonicalize().unwrap();
        fill(&root);
        fill(real.path());
        Child::new("git")
            .args(["init", "--quiet", "--template="])
            .env_remove("GIT_DIR")
            .current_dir(&root)
            .output()
            .unwrap();
        let tree = Tree::new(&Repo::discover(&root).unwrap(), Source::Checkout, Scope::default()).unwrap();
        let view =
            View::whole(tree.clone(), access.clone(), Arc::new(Meter::new(Limits::default()))).unwrap();
        let mut pair = Pair { view, real, open: Vec::new(), random: StdRng::seed_from_u64(seed) };
        let untouched = files_in(&root, &root);

        for step in 0..10 + seed {
            let (action, ours, theirs) = pair.step();
            assert_eq!(ours, theirs, "seed {seed}, step {step}: {action}");
            succeeded += usize::from(ours.is_ok());
        }
        assert_eq!(files_in(&root, &root), untouched, "seed {seed}: the overlay wrote through");

        let changes = pair.view.take_changes().unwrap();
        assert_eq!(validate_changes(&tree, &access, &changes).unwrap(), None, "seed {seed}");
        apply(&tree.repo, &changes).unwrap();
        assert_eq!(files_in(&root, &root), files_in(pair.real.path(), pair.real.path()), "seed {seed}");
        applied += changes.len();
    }
    assert!(succeeded > 5000 && applied > 500, "too few operations did anything: {succeeded}, {applied}");
}
