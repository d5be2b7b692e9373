//! Compiles a stage's bytes to machine code, and caches the code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use stagekeep_tree::base::{Error, IoContext, Result, files, user_dirs};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use crate::{Options, Stage, compile_helper};

/// The bytes of native stack that a stage may use.
pub const GUEST_STACK: usize = 2 << 20;

/// Keeps compiled code in `stagekeep/code` under the user's cache folder.
#[derive(Debug, Clone)]
pub struct CodeCache {
    /// The canonical root of the checkout that stages will run on. If the cache lies inside the checkout, it is not
    /// used, since the repository could replace the machine code in it.
    pub checkout: PathBuf,
    /// Whether newly compiled code is added. Otherwise the cache is only read.
    pub may_write: bool,
}

pub fn engine() -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(GUEST_STACK).relaxed_simd_deterministic(true);
    // No guest language needs these features, and each adds to what could go wrong.
    config.wasm_memory64(false).wasm_custom_page_sizes(false);
    // Registering unwind tables slows every load, and only native debuggers read them.
    config.native_unwind_info(false);
    Engine::new(&config).map_err(|error| Error::failed(format!("cannot start Wasmtime: {error:#}")))
}

pub struct Compiler {
    engine: Engine,
    /// `None` if no cache was asked for, or if there is no safe place for it.
    cache_folder: Option<PathBuf>,
    may_write_cache: bool,
    helper: Option<PathBuf>,
}

impl Compiler {
    pub fn new(engine: Engine, options: Options) -> Self {
        Self {
            cache_folder: options.code_cache.as_ref().and_then(|cache| cache_folder(&engine, cache)),
            may_write_cache: options.code_cache.is_some_and(|cache| cache.may_write),
            helper: options.compile_helper,
            engine,
        }
    }

    /// Gives the stage's code from the cache, or else calls `on_compile` and compiles the stage.
    pub fn load(&self, stage: &Stage, on_compile: impl FnOnce()) -> Result<Component> {
        if self.may_write_cache {
            stage.program.remember_file();
        }
        let name = format!("{}.cwasm", stage.program.digest.hex());
        if let Some(folder) = &self.cache_folder
            && let Ok(component) = self.map_code(&folder.join(&name))
        {
            return Ok(component);
        }
        on_compile();
        let scratch;
        let path = match self.writable_cache_folder() {
            Some(folder) => folder.join(name),
            None => {
                scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
                scratch.path().join(name)
            }
        };
        match &self.helper {
            Some(helper) if !stage.is_bundled => compile_helper::compile_with(helper, stage, &path)?,
            _ => compile(&self.engine, &stage.program.bytes()?, &path)?,
        }
        self.map_code(&path)
            .map_err(|error| Error::failed(format!("cannot load `{}`: {error:#}", path.display())))
    }

    /// In many containers the home folder can't be written. Each run there compiles afresh.
    fn writable_cache_folder(&self) -> Option<&Path> {
        let folder = self.cache_folder.as_deref()?;
        let is_writable = self.may_write_cache
            && files::create_private_dir(folder).is_ok()
            && tempfile::tempfile_in(folder).is_ok();
        is_writable.then_some(folder)
    }

    #[expect(unsafe_code)]
    fn map_code(&self, path: &Path) -> wasmtime::Result<Component> {
        // SAFETY: only `compile` writes these files, by rename, in a folder of this user's that is
        // outside the repository and that no stage or child can reach.
        unsafe { Component::deserialize_file(&self.engine, path) }
    }
}

/// Each version and configuration of Wasmtime has a folder of its own.
fn cache_folder(engine: &Engine, cache: &CodeCache) -> Option<PathBuf> {
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    let folder = user_dirs::cache().ok()?.join(format!("code/{:016x}", hasher.finish()));
    (!user_dirs::is_inside(&folder, &cache.checkout)).then_some(folder)
}

/// Compiles a component or a preview 1 module, and writes the machine code to `output`.
pub fn compile(engine: &Engine, bytes: &[u8], output: &Path) -> Result<()> {
    let code = if wasmparser::Parser::is_core_wasm(bytes) {
        engine.precompile_component(&wrap_module(bytes)?)
    } else {
        engine.precompile_component(bytes)
    };
    files::write_whole(output, &code.map_err(|error| Error::input(format!("{error:#}")))?)
}

/// Wraps a preview 1 module as a component, so that the module gets the same file system as components do.
fn wrap_module(module: &[u8]) -> Result<Vec<u8>> {
    wit_component::ComponentEncoder::default()
        .module(module)
        .and_then(|encoder| {
            encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)
        })
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| Error::input(format!("it is not a WASI preview 1 command: {error:#}")))
}
