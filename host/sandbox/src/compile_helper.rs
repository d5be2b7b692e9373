//! Compiles a stage in a child process. A compile can't be interrupted or given a memory cap, but a process can.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use stagekeep_tree::base::text::clip;
use stagekeep_tree::base::{Error, ErrorKind, IoContext, Result};
use stagekeep_tree::policy::{Breach, Limit};
use stagekeep_tree::process::{Child, ChildEnding};

use crate::{Stage, compile};

/// The helper is started as `HELPER compile-stage SECONDS OUTPUT`, with the stage's bytes on stdin.
const SUBCOMMAND: &str = "compile-stage";
const MAX_MEMORY: u64 = 4 << 30;

const EXIT_FAILED: u8 = 1;
const EXIT_BAD_PROGRAM: u8 = 2;
const EXIT_OUT_OF_TIME: u8 = 3;

/// Has `helper` compile the stage to the file `output`.
pub fn compile_with(helper: &Path, stage: &Stage, output: &Path) -> Result<()> {
    let timeout = stage.limits.time(Limit::CompileTime);
    let child = Child::new(helper).args([SUBCOMMAND, &(timeout.as_secs() + 1).to_string()]).args([output]);
    let ended = child.env_clear().stdin(stage.program.bytes()?).timeout(timeout).output()?;
    let name = &stage.name;
    if ended.ending == ChildEnding::TimedOut {
        return Err(Breach(Limit::CompileTime).to_error(name, &stage.limits, stage.origin));
    }
    let complaint = clip(ended.stderr.trim(), 1000);
    match ended.ending.code().and_then(|code| u8::try_from(code).ok()) {
        Some(0) => Ok(()),
        Some(EXIT_BAD_PROGRAM) => Err(Error::input(format!("cannot compile stage `{name}`: {complaint}"))
            .hint("if that names a feature: GC, exceptions, threads, memory64 and async are off, so rebuild the stage without it")),
        Some(EXIT_FAILED) => Err(Error::failed(complaint)),
        _ => Err(Error::failed(format!(
            "compiling stage `{name}` crashed, or needed more than the fixed limit of {}",
            Limit::Memory.show(MAX_MEMORY)
        ))),
    }
}

/// Lets a program be its own [compile helper](crate::Options::compile_helper). Call this first in `main`, with the
/// arguments that follow the program's name. If they are a sandbox's request, it compiles the stage and gives the code
/// to exit with. For any other arguments it does nothing.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     let args: Vec<_> = std::env::args_os().skip(1).collect();
///     if let Some(code) = stagekeep_sandbox::serve_as_compile_helper(&args) {
///         return code;
///     }
///     // The rest of your program.
///     std::process::ExitCode::SUCCESS
/// }
/// ```
pub fn serve_as_compile_helper(args: &[OsString]) -> Option<ExitCode> {
    let [subcommand, seconds, output] = args else { return None };
    if subcommand != SUBCOMMAND {
        return None;
    }
    limit_this_process(Duration::from_secs(seconds.to_str()?.parse().ok()?));
    let Err(error) = compile_stdin(Path::new(output)) else { return Some(ExitCode::SUCCESS) };
    eprintln!("{error}");
    Some(ExitCode::from(if error.kind == ErrorKind::Input { EXIT_BAD_PROGRAM } else { EXIT_FAILED }))
}

/// The parent kills the helper at the timeout. The helper has a timer too, in case the parent was killed first.
fn limit_this_process(time: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(time);
        std::process::exit(EXIT_OUT_OF_TIME.into());
    });
    // Setting a limit fails where the limit is already lower, and macOS ignores the limit on data.
    for (resource, most) in [(Resource::Data, MAX_MEMORY), (Resource::Core, 0)] {
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
}

fn compile_stdin(output: &Path) -> Result<()> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).or_cannot("read", "stdin")?;
    compile::compile(&compile::engine()?, &bytes, output)
}
