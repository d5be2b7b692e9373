//! The few files of the user's that an agent's program needs, in a home folder that is otherwise its own.

use std::path::{Path, PathBuf};

use crate::base::{Result, files};

#[derive(Debug, Clone, Default)]
pub struct Login {
    /// From the home folder. Other children share that, so these are emptied before and after.
    fresh: Vec<&'static str>,
    pub(super) files: Vec<LoginFile>,
    /// Each path in the home folder, and its text.
    copies: Vec<(PathBuf, String)>,
    /// From the tree's root: folders and JSON files that it would load code from, and so sees as empty.
    pub hidden: &'static [&'static str],
    /// What tells a program that is not confined where its files are.
    pub(super) variables: Vec<&'static str>,
}

#[derive(Debug, Clone)]
pub(super) struct LoginFile {
    pub real: PathBuf,
    pub in_home: PathBuf,
    /// Only tokens, which the program renews. Settings could make it run something later, unconfined.
    pub is_writable: bool,
}

impl Login {
    /// The program keeps its files in `~/<usual>`, or in `$<variable>/<below>` if that is set.
    pub fn folder(
        mut self,
        usual: &'static str,
        variable: &'static str,
        below: &str,
        tokens: &[&str],
        settings: &[&str],
    ) -> Self {
        let moved = std::env::var_os(variable)
            .map(|folder| Path::new(&folder).join(below))
            .filter(|folder| folder.is_absolute());
        let folder = moved.or_else(|| Some(super::toolchains::home()?.join(usual)));
        for name in tokens.iter().chain(settings) {
            let real = folder.as_ref().and_then(|folder| folder.join(name).canonicalize().ok());
            let (in_home, is_writable) = (Path::new(usual).join(name), tokens.contains(name));
            self.files.extend(real.map(|real| LoginFile { real, in_home, is_writable }));
        }
        self.variables.push(variable);
        self.fresh(usual)
    }

    pub fn fresh(mut self, path: &'static str) -> Self {
        self.fresh.push(path);
        self
    }

    /// The user's own files that the program may rewrite.
    pub fn token_files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter(|file| file.is_writable).map(|file| file.real.as_path())
    }

    /// The program gets what `read` gives for each settings file, in place of the file.
    pub fn copy_settings(&mut self, read: impl Fn(&Path) -> Result<String>) -> Result<()> {
        for file in self.files.extract_if(.., |file| !file.is_writable && file.real.is_file()) {
            self.copies.push((file.in_home, read(&file.real)?));
        }
        Ok(())
    }

    pub(super) fn set_up_home(&self, private_home: &Path) -> Result<()> {
        self.clear(private_home)?;
        self.copies
            .iter()
            .try_for_each(|(path, text)| files::write_cache(&private_home.join(path), text.as_bytes()))
    }

    pub(super) fn clear(&self, private_home: &Path) -> Result<()> {
        self.fresh.iter().try_for_each(|path| {
            remove_links(private_home, Path::new(path))?;
            let path = private_home.join(path);
            if path.exists() { files::remove_tree(&path) } else { Ok(()) }
        })
    }
}

/// Whatever we do at `path` with our own rights would follow a link that an earlier child left on the way.
pub(super) fn remove_links(private_home: &Path, path: &Path) -> Result<()> {
    let mut so_far = private_home.to_owned();
    for name in path {
        so_far.push(name);
        if so_far.is_symlink() {
            return files::remove_tree(&so_far);
        }
    }
    Ok(())
}
