//! A program, together with what it may do.

use std::path::Path;
use std::sync::Arc;

use stagekeep_tree::base::{Error, Result};
use stagekeep_tree::policy::{Access, Denial, Grant, Limits, Name, Origin, Program};

/// A program, with its grant, its limits and its arguments.
#[derive(Debug, Clone)]
pub struct Stage {
    /// What errors call the stage.
    pub name: Name,
    /// A component that exports the contract's `run`, or a plain WASI command.
    pub program: Arc<Program>,
    /// What the stage holds: the part of the grant that its manifest also requests.
    pub access: Arc<Access>,
    /// Bounds on its time, memory, output and writes.
    pub limits: Limits,
    /// Its command-line arguments.
    pub args: Vec<String>,
    /// Whether the paths of the files in scope follow `args`.
    pub pass_files: bool,
    /// Decides whether the hint of a denial names a flag of `stagekeep run` or a key of the config.
    pub origin: Origin,
    /// Whether the program ships with the host, and so is compiled in this process even if there is a
    /// [compile helper](crate::Options::compile_helper). The stage is sandboxed either way.
    pub is_bundled: bool,
}

impl Stage {
    /// A stage with the default limits and no arguments.
    pub fn new(name: Name, program: Program, granted: Grant) -> Self {
        let requested = program.manifest.as_ref().map(|manifest| manifest.requests.clone());
        Self {
            name,
            program: Arc::new(program),
            access: Arc::new(Access { granted, requested }),
            limits: Limits::default(),
            args: Vec::new(),
            pass_files: false,
            origin: Origin::Flags,
            is_bundled: false,
        }
    }

    /// Reads a `.wasm` file. The stage is named after the file, since the name in its manifest could be any other
    /// stage's.
    pub fn open(path: &Path, granted: Grant) -> Result<Self> {
        let label = path.display();
        let program = Program::open(path).map_err(|error| error.about(format!("cannot load `{label}`")))?;
        let program = program.ok_or_else(|| Error::input(format!("`{label}` does not exist")))?;
        let name = Name::from_any(&path.file_stem().unwrap_or_default().to_string_lossy());
        Ok(Self::new(name, program, granted))
    }

    /// Whether the stage holds a capability other than files. A `per-file` stage never does.
    pub fn has_effects(&self) -> bool {
        self.access.has_effects() && !self.program.is_per_file()
    }

    /// Words the denial of a path, with the change to the grant that would allow the path.
    pub(crate) fn explain(&self, denial: &Denial) -> Error {
        denial.to_error(&self.name, &self.access, self.origin)
    }
}
