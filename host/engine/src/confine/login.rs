//! Gives an agent's client the few files of the user's that it needs, in a home folder that is otherwise private.

use std::path::{Path, PathBuf};

use crate::base::{Result, files};

/// The files and variables with which an agent's client finds its login and its settings.
#[derive(Debug, Clone, Default)]
pub struct Login {
    /// Paths in the private home folder that are removed before and after the client runs, since other children use the
    /// same home folder.
    fresh: Vec<&'static str>,
    pub(super) files: Vec<LoginFile>,
    /// Files that are written into the private home folder, each with its path there and its text.
    copies: Vec<(PathBuf, String)>,
    /// Folders and JSON files, from the tree's root, that the client would load code from. The client sees them as
    /// empty.
    pub hidden: &'static [&'static str],
    /// The variables that say where the client's files are. They are passed on only to a client that is not confined.
    pub(super) variables: Vec<&'static str>,
}

#[derive(Debug, Clone)]
pub(super) struct LoginFile {
    pub real: PathBuf,
    pub in_home: PathBuf,
    /// Set only for tokens, which the client renews. Writable settings could make the client run something later,
    /// unconfined.
    pub is_writable: bool,
}

impl Login {
    /// Adds the files `tokens` and `settings` from the client's folder, which is `$<variable>/<below>` if that variable
    /// is set, and otherwise `~/<usual>`.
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

            if let Some(real) = real {
                let in_home = Path::new(usual).join(name);
                self.files.push(LoginFile { real, in_home, is_writable: tokens.contains(name) });
            }
        }
        self.variables.push(variable);
        self.fresh(usual)
    }

    /// Removes `path` from the private home folder before and after the client runs.
    pub fn fresh(mut self, path: &'static str) -> Self {
        self.fresh.push(path);
        self
    }

    /// The user's own files that the client may rewrite.
    pub(crate) fn token_files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter(|file| file.is_writable).map(|file| file.real.as_path())
    }

    /// Gives the client a copy of each settings file in place of the file. `read` gives the text of the copy.
    pub(crate) fn copy_settings(&mut self, read: impl Fn(&Path) -> Result<String>) -> Result<()> {
        for file in self.files.extract_if(.., |file| !file.is_writable && file.real.is_file()) {
            self.copies.push((file.in_home, read(&file.real)?));
        }
        Ok(())
    }

    pub(super) fn set_up_home(&self, private_home: &Path) -> Result<()> {
        self.clear(private_home)?;
        for (path, text) in &self.copies {
            files::write_cache(&private_home.join(path), text.as_bytes())?;
        }
        Ok(())
    }

    pub(super) fn clear(&self, private_home: &Path) -> Result<()> {
        for path in &self.fresh {
            remove_links(private_home, Path::new(path))?;
            let path = private_home.join(path);
            if path.exists() {
                files::remove_tree(&path)?;
            }
        }
        Ok(())
    }
}

/// Removes the first symlink on the way to `path`. An earlier child may have left it, and the host would follow it with
/// the user's rights.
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
