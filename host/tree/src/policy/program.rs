//! What can be learned about a stage from its bytes, without running or compiling it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::{Deserialize, Serialize};
use wasmparser::{BinaryReaderError, Chunk, Encoding, Parser, Payload};

use super::Manifest;
use super::program_file::{CachedInspection, FileVersion};
use crate::base::{Digest, Error, Result, files};

/// The version of `stagekeep:stage` that this host implements.
pub const CONTRACT: &str = "0.1.2";

/// About ten times a Python stage, interpreter included.
pub const MAX_PROGRAM_BYTES: u64 = 256 * bytesize::MIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shape {
    /// Exports the contract's `run`.
    Stage,
    /// A plain WASI 0.2 command.
    Command,
    /// A plain WASI preview 1 module.
    Module,
}

#[derive(Debug)]
pub struct Program {
    contents: Contents,
    pub size: u64,
    pub digest: Digest,
    pub shape: Shape,
    pub manifest: Option<Manifest>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// What [`Self::remember_file`] stores, so that the next process need not read the file at this path.
    cached: Option<(PathBuf, CachedInspection)>,
}

#[derive(Debug)]
enum Contents {
    Held(Cow<'static, [u8]>),
    Unread(PathBuf),
}

/// What a program's top-level sections say.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Sections {
    is_module: bool,
    imports: Vec<String>,
    exports: Vec<String>,
    manifests: Vec<Vec<u8>>,
}

impl Program {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let version = FileVersion::of(path);
        if let Some(CachedInspection { version, digest, sections }) =
            version.as_ref().and_then(|version| CachedInspection::find(path, version))
        {
            return Self::of(Contents::Unread(path.into()), version.size, digest, sections).map(Some);
        }
        let Some(bytes) = files::read_within(path, MAX_PROGRAM_BYTES)? else { return Ok(None) };
        let digest = Digest::of(&bytes);
        let sections = Sections::of(&bytes)?;
        let size = bytes.len() as u64;
        let cached = version
            .map(|version| (path.into(), CachedInspection { version, digest, sections: sections.clone() }));
        Ok(Some(Self { cached, ..Self::of(Contents::Held(bytes.into()), size, digest, sections)? }))
    }

    pub fn inspect(bytes: Cow<'static, [u8]>) -> Result<Self> {
        Self::with_digest(Digest::of(&bytes), bytes)
    }

    pub fn with_digest(digest: Digest, bytes: Cow<'static, [u8]>) -> Result<Self> {
        let size = bytes.len() as u64;
        let sections = Sections::of(&bytes)?;
        Self::of(Contents::Held(bytes), size, digest, sections)
    }

    /// The program's bytes. If they are read from its file again, they are checked against the digest.
    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        match &self.contents {
            Contents::Held(bytes) => Ok(Cow::Borrowed(bytes)),
            Contents::Unread(path) => {
                let bytes = files::read_within(path, MAX_PROGRAM_BYTES)?
                    .filter(|bytes| Digest::of(bytes) == self.digest);
                bytes.map(Cow::Owned).ok_or_else(|| {
                    Error::failed(format!("`{}` changed while it was being loaded", path.display()))
                        .hint("try again")
                })
            }
        }
    }

    pub fn remember_file(&self) {
        if let Some((path, cached)) = &self.cached {
            cached.keep(path);
        }
    }

    fn of(contents: Contents, size: u64, digest: Digest, sections: Sections) -> Result<Self> {
        sections.imports.iter().try_for_each(|import| check_version(import))?;
        let exports =
            |wanted: &str| sections.exports.iter().any(|name| name.split('@').next() == Some(wanted));
        let shape = match sections.is_module {
            true if exports("_start") => Shape::Module,
            false if exports("run") => Shape::Stage,
            false if exports("wasi:cli/run") => Shape::Command,
            _ => {
                return Err(Error::input("it has nothing to run").hint(
                    "a stage exports `run` (see `stagekeep_sdk::stage!`), or is a WASI command with a `main`",
                ));
            }
        };
        let manifest = match &sections.manifests[..] {
            [] => None,
            [only] => Some(Manifest::parse(only).map_err(|error| {
                error.hint("its author has to fix that; if the stage is newer than this stagekeep, upgrade stagekeep")
            })?),
            _ => return Err(Error::input("it has more than one manifest").hint("build it with one `stage.toml`")),
        };
        Ok(Self {
            contents,
            size,
            digest,
            shape,
            manifest,
            imports: sections.imports,
            exports: sections.exports,
            cached: None,
        })
    }

    pub fn is_per_file(&self) -> bool {
        self.shape == Shape::Stage && self.manifest.as_ref().is_some_and(|manifest| manifest.per_file)
    }
}

impl Sections {
    fn of(bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(b"\0asm") {
            let hint = match bytes.starts_with(b"version https://git-lfs") {
                true => "it is a Git LFS pointer: run `git lfs pull`",
                false => "a stage is a `.wasm` file, such as `cargo build --target wasm32-wasip2` makes",
            };
            return Err(Error::input("it is not WebAssembly").hint(hint));
        }
        read_sections(bytes).map_err(|error| {
            Error::input(format!("it is damaged or cut short: {error}")).hint("build or download it again")
        })
    }
}

fn read_sections(bytes: &[u8]) -> Result<Sections, BinaryReaderError> {
    let mut sections = Sections::default();
    let mut parser = Parser::new(0);
    let mut outer = Vec::new();
    let mut rest = bytes;
    while let Chunk::Parsed { consumed, payload } = parser.parse(rest, true)? {
        rest = &rest[consumed..];
        match payload {
            Payload::Version { encoding, .. } if outer.is_empty() => {
                sections.is_module = encoding == Encoding::Module
            }
            Payload::ModuleSection { parser: inner, .. }
            | Payload::ComponentSection { parser: inner, .. } => {
                outer.push(std::mem::replace(&mut parser, inner));
            }
            Payload::CodeSectionStart { size, .. } if size as usize <= rest.len() => {
                parser.skip_section();
                rest = &rest[size as usize..];
            }
            Payload::CustomSection(section) if section.name() == Manifest::SECTION => {
                sections.manifests.push(section.data().into())
            }
            Payload::ComponentImportSection(section) if outer.is_empty() => {
                for import in section {
                    sections.imports.push(import?.name.name.to_owned());
                }
            }
            Payload::ComponentExportSection(section) if outer.is_empty() => {
                for export in section {
                    sections.exports.push(export?.name.name.into());
                }
            }
            Payload::ExportSection(section) if outer.is_empty() => {
                for export in section {
                    sections.exports.push(export?.name.into());
                }
            }
            Payload::End(_) => match outer.pop() {
                Some(resumed) => parser = resumed,
                None => break,
            },
            _ => {}
        }
    }
    Ok(sections)
}

/// Refuses an import of a version that we don't implement, and says which side to upgrade. The linker would only
/// say that something is missing.
fn check_version(import: &str) -> Result<()> {
    let Some((interface, version)) = import.split_once('@') else { return Ok(()) };
    // A malformed version is reported when the component is compiled.
    let Ok(theirs) = Version::parse(version) else { return Ok(()) };
    if interface.starts_with("stagekeep:stage/") {
        let ours = Version::parse(CONTRACT).expect("it is a constant");
        let built_for =
            format!("it was built for contract {version}, and this stagekeep implements {CONTRACT}");
        if theirs.cmp_precedence(&ours).is_gt() {
            return Err(Error::input(built_for).hint("upgrade stagekeep"));
        }
        if (theirs.major, theirs.minor) != (ours.major, ours.minor) {
            return Err(Error::input(built_for).hint("upgrade the stage, or rebuild it with the current SDK"));
        }
    } else if interface.starts_with("wasi:") && (theirs.major, theirs.minor) != (0, 2) {
        return Err(Error::input(format!("it imports `{import}`, and stagekeep implements WASI 0.2"))
            .hint("rebuild the stage for `wasm32-wasip2`"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(import: &str) -> String {
        check_version(import).err().map(|error| error.hints.concat()).unwrap_or_default()
    }

    #[test]
    fn every_contract_of_this_minor_version_up_to_ours_is_accepted() {
        for version in ["0.1.0", CONTRACT, &format!("{CONTRACT}+local")] {
            assert_eq!(advice(&format!("stagekeep:stage/repo@{version}")), "", "{version}");
        }
    }

    #[test]
    fn the_older_side_is_told_to_upgrade() {
        assert_eq!(advice("stagekeep:stage/repo@0.1.100"), "upgrade stagekeep");
        assert_eq!(advice("stagekeep:stage/repo@1.0.0"), "upgrade stagekeep");
        assert!(advice("stagekeep:stage/repo@0.0.9").starts_with("upgrade the stage"));
    }

    #[test]
    fn any_wasi_0_2_is_accepted_and_no_other() {
        assert_eq!(advice("wasi:cli/stdout@0.2.12"), "");
        assert!(advice("wasi:cli/stdout@0.3.0-rc-2025-09-16").starts_with("rebuild the stage"));
    }
}
