//! Sets up Wasmtime, and makes stages ready to run.

use std::path::PathBuf;
use std::sync::Arc;

use stagekeep_tree::base::{Error, Result, interrupt};
use stagekeep_tree::policy::Shape;
use wasmtime::Engine;
use wasmtime::component::{HasSelf, InstancePre, Linker};

use crate::compile::{self, Compiler};
use crate::contract::bindings;
use crate::guest::Guest;
use crate::{CodeCache, Live, Stage, wasi};

/// How a [`Sandbox`] compiles stages. By default it compiles in this process, and keeps nothing.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Keeps compiled code for later processes.
    pub code_cache: Option<CodeCache>,
    /// A program that calls [`serve_as_compile_helper`](crate::serve_as_compile_helper), and was built with this
    /// version of this crate. Each stage is then compiled in a child process, within its `compile_time` limit and
    /// 4 GiB.
    ///
    /// Without a helper, nothing can limit or cancel a compile, and a small hostile component can take minutes.
    pub compile_helper: Option<PathBuf>,
}

/// Loads stages. One sandbox can load any number of them.
pub struct Sandbox {
    linker: Linker<Guest>,
    compiler: Compiler,
}

/// A stage that is compiled and linked. It is cheap to clone, and can be run many times, also at once.
#[derive(Clone)]
pub struct LoadedStage {
    pub(crate) stage: Arc<Stage>,
    pub(crate) linked: InstancePre<Guest>,
}

impl Sandbox {
    /// Starts Wasmtime, and a thread that makes running stages check their time. The thread ends once the sandbox and
    /// all of its loaded stages are dropped.
    pub fn new(options: Options) -> Result<Self> {
        let engine = compile::engine()?;
        let linker =
            link(&engine).map_err(|error| Error::failed(format!("cannot set up the sandbox: {error:#}")))?;
        start_epoch_thread(&engine);
        Ok(Self { compiler: Compiler::new(engine, options), linker })
    }

    /// Compiles the stage, unless its code is in the cache, and checks that this host has all that it imports.
    pub fn load(&self, stage: Stage) -> Result<LoadedStage> {
        self.load_reporting(stage, |_| ())
    }

    /// As [`load`](Self::load), and tells `report` of [`Live::Compiling`] and [`Live::Compiled`].
    pub fn load_reporting(&self, stage: Stage, report: impl Fn(Live<'_>)) -> Result<LoadedStage> {
        let component = self.compiler.load(&stage, || report(Live::Compiling(stage.program.size)))?;
        let mismatch = |error: wasmtime::Error| {
            Error::input(format!("stage `{}` doesn't fit this host: {error:#}", stage.name))
                .hint("stagekeep provides its own interfaces and WASI 0.2 without `wasi:http`")
                .hint("rebuild the stage for those with the current SDK or, if the stage is the newer, upgrade stagekeep")
        };
        let linked = self.linker.instantiate_pre(&component).map_err(mismatch)?;
        if stage.program.shape == Shape::Stage {
            bindings::StageIndices::new(&linked).map_err(mismatch)?;
        }
        report(Live::Compiled);
        Ok(LoadedStage { stage: Arc::new(stage), linked })
    }
}

impl LoadedStage {
    /// The stage that was loaded.
    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// The same compiled code under another name, grant, limits or arguments. `stage` has to have the same program.
    pub fn with_stage(&self, stage: Stage) -> Result<Self> {
        if stage.program.digest != self.stage.program.digest {
            let message = format!("stage `{}` has another program than `{}`", stage.name, self.stage.name);
            return Err(Error::input(message));
        }
        Ok(Self { stage: Arc::new(stage), linked: self.linked.clone() })
    }
}

fn link(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    linker.allow_shadowing(true);
    wasi::filesystem::add_to_linker(&mut linker)?;
    wasi::clock::add_to_linker(&mut linker)?;
    bindings::Stage::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}

/// Each new epoch makes every running instance check its timeout and its cancel token.
fn start_epoch_thread(engine: &Engine) {
    let weak = engine.weak();
    std::thread::spawn(move || {
        while let Some(engine) = weak.upgrade() {
            engine.increment_epoch();
            drop(engine);
            std::thread::sleep(interrupt::POLL);
        }
    });
}
