//! Runs one stage from start to report, in one call.

use std::sync::Arc;
use std::thread;

use stagekeep_tree::base::{CancelToken, Error, Result, interrupt};
use stagekeep_tree::view::Tree;

use crate::{Capabilities, Input, Listener, LoadedStage, Report, StageRun, THREAD_STACK, run_together};

/// The settings of one [`LoadedStage::run`].
#[derive(Clone, Default)]
pub struct RunOptions {
    /// What the stage is told.
    pub input: Input,
    /// Stops the run when it is cancelled. Keep a clone to cancel it with.
    pub cancel: CancelToken,
    /// Is told of the stage's progress and printed lines as they come.
    pub listener: Option<Listener>,
}

impl LoadedStage {
    /// Runs the stage on `tree` and waits for its end. It writes no file of the checkout. A `per-file` stage runs on
    /// all cores, and may call no capability.
    ///
    /// A stage that fails, crashes, is denied or breaks a limit still gives a report.
    ///
    /// # Errors
    ///
    /// - The run was cancelled. The error's kind is then [`Interrupted`](crate::ErrorKind::Interrupted).
    /// - A capability answered with [`Refused::Stop`](crate::Refused::Stop).
    /// - The tree could not be listed, or a `per-file` stage was granted nothing to read.
    pub fn run(
        &self,
        tree: &Arc<Tree>,
        capabilities: impl Capabilities,
        options: RunOptions,
    ) -> Result<Report> {
        // The caller's stack may be too small, and WASI's blocking calls panic on a thread of an async runtime.
        thread::scope(|scope| {
            let thread = thread::Builder::new()
                .stack_size(THREAD_STACK)
                .spawn_scoped(scope, || self.run_on_this_thread(tree, capabilities, options))
                .map_err(|error| Error::failed(format!("cannot start a thread: {error}")))?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn run_on_this_thread(
        &self,
        tree: &Arc<Tree>,
        capabilities: impl Capabilities,
        options: RunOptions,
    ) -> Result<Report> {
        let _entered = options.cancel.enter();
        let listener = options.listener.unwrap_or_else(|| Arc::new(|_, _| ()));
        let mut stage_run = StageRun::new(self, &self.stage.name, listener);
        stage_run.prepare(tree, options.input)?;
        let results = if self.stage.program.is_per_file() {
            run_together(std::slice::from_ref(&stage_run), tree)?.into_iter().flatten().collect()
        } else {
            let (result, _, _) = stage_run.run_with(stage_run.view_of(tree)?, capabilities);
            interrupt::check()?;
            vec![result]
        };
        let combined = stage_run.combine(results, Some(tree))?;
        Ok(stage_run.finish(combined))
    }
}
