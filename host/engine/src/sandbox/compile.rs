//! Turns a stage's bytes into machine code, once, and keeps it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, setrlimit};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

use crate::base::text::clip;
use crate::base::{Error, IoContext, Result, files, user_dirs};
use crate::config::Stage;
use crate::policy::{Breach, Limit};
use crate::process::{Child, Ending};

/// The hidden subcommand that [`compile_stdin`] answers.
pub const COMPILE_COMMAND: &str = "compile-stage";

/// The native stack that a guest may use.
pub(super) const STACK: usize = 2 << 20;
const COMPILER_MEMORY: u64 = 4 << 30;

pub(super) fn engine() -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(STACK).relaxed_simd_deterministic(true);
    // No guest language needs these, and each is more to get wrong.
    config.wasm_memory64(false).wasm_custom_page_sizes(false);
    // Registering unwind tables slows every load, and only native debuggers read them.
    config.native_unwind_info(false);
    Engine::new(&config).map_err(|error| Error::failed(format!("cannot start Wasmtime: {error:#}")))
}

pub(super) struct Compiler {
    engine: Engine,
    /// `None` where there is no safe place for one.
    cache: Option<PathBuf>,
    may_write: bool,
}

impl Compiler {
    pub fn new(engine: Engine, repo_root: &Path, may_write: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let cache = user_dirs::cache().ok().map(|cache| cache.join(format!("code/{:016x}", hasher.finish())));
        Self { engine, may_write, cache: cache.filter(|cache| !user_dirs::is_inside(cache, repo_root)) }
    }

    pub fn load(&self, stage: &Stage, on_compile: impl FnOnce()) -> Result<Component> {
        if self.may_write {
            stage.program.remember_file();
        }
        let name = format!("{}.cwasm", stage.program.digest.hex());
        if let Some(component) = self.cache.as_ref().and_then(|cache| self.map(&cache.join(&name)).ok()) {
            return Ok(component);
        }
        on_compile();
        // With a home folder that can't be written, as in many containers, each run compiles afresh.
        let is_writable = |cache: &&PathBuf| {
            self.may_write && files::create_private_dir(cache).is_ok() && tempfile::tempfile_in(cache).is_ok()
        };
        let scratch;
        let path = match self.cache.as_ref().filter(is_writable) {
            Some(cache) => cache.join(name),
            None => {
                scratch = tempfile::tempdir().or_cannot("write to", std::env::temp_dir())?;
                scratch.path().join(name)
            }
        };
        if stage.source.is_none() {
            compile(&self.engine, &stage.program.bytes()?, &path)?;
        } else {
            compile_in_child(stage, &path)?;
        }
        self.map(&path).map_err(|error| Error::failed(format!("cannot load `{}`: {error:#}", path.display())))
    }

    #[expect(unsafe_code)]
    fn map(&self, path: &Path) -> wasmtime::Result<Component> {
        // SAFETY: only `compile` writes these files, by rename, in a folder of this user's that is
        // outside the repository and that no stage or child can reach.
        unsafe { Component::deserialize_file(&self.engine, path) }
    }
}

/// A compile can't be interrupted or given a memory cap, but a process can.
fn compile_in_child(stage: &Stage, output: &Path) -> Result<()> {
    let timeout = stage.limits.time(Limit::CompileTime);
    let this = std::env::current_exe().or_cannot("find", "stagekeep")?;
    let child = Child::new(this).args([COMPILE_COMMAND, &(timeout.as_secs() + 1).to_string()]).args([output]);
    let ended = child.env_clear().stdin(stage.program.bytes()?).timeout(timeout).output()?;
    let name = &stage.name;
    match (ended.ending, ended.ending.code()) {
        (_, Some(0)) => Ok(()),
        (Ending::TimedOut, _) => Err(Breach(Limit::CompileTime).to_error(name, &stage.limits, stage.origin)),
        (_, Some(2)) => Err(Error::input(format!("cannot compile stage `{name}`: {}", clip(ended.stderr.trim(), 1000)))
            .hint("if that names a feature: GC, exceptions, threads, memory64 and async are off, so rebuild the stage without it")),
        (_, Some(1)) => Err(Error::failed(clip(ended.stderr.trim(), 1000))),
        _ => Err(Error::failed(format!(
            "compiling stage `{name}` crashed, or needed more than the fixed limit of {}",
            Limit::Memory.show(COMPILER_MEMORY)
        ))),
    }
}

/// The child's side. It ends by itself after `seconds`, in case its parent was killed.
pub fn compile_stdin(seconds: u64, output: &Path) -> Result<()> {
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(seconds));
        std::process::exit(3);
    });
    // This fails where the limit is already lower, and macOS ignores it.
    for (resource, most) in [(Resource::Data, COMPILER_MEMORY), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).or_cannot("read", "stdin")?;
    compile(&engine()?, &bytes, output)
}

fn compile(engine: &Engine, bytes: &[u8], output: &Path) -> Result<()> {
    let adapted = wasmparser::Parser::is_core_wasm(bytes).then(|| adapt(bytes)).transpose()?;
    let code = engine.precompile_component(adapted.as_deref().unwrap_or(bytes));
    files::write_whole(output, &code.map_err(|error| Error::input(format!("{error:#}")))?)
}

/// Wraps a preview 1 module as a component, so that it gets the same file system as the rest.
fn adapt(module: &[u8]) -> Result<Vec<u8>> {
    wit_component::ComponentEncoder::default()
        .module(module)
        .and_then(|encoder| {
            encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)
        })
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| Error::input(format!("it is not a WASI preview 1 command: {error:#}")))
}
