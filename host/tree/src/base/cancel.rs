//! Stops one piece of work, and leaves the rest of the process running.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

thread_local! {
    static CURRENT: RefCell<Option<CancelToken>> = const { RefCell::new(None) };
}

/// Stops a piece of work from another thread. Clones share their state.
///
/// The thread that does the work [enters](Self::enter) the token. Once the token is cancelled, the stage, child
/// process or wait that this thread is in ends with an error of kind [`Interrupted`](super::ErrorKind::Interrupted).
#[derive(Debug, Clone, Default)]
pub struct CancelToken(Arc<AtomicBool>);

/// Keeps a token current on one thread. Dropping it brings back the token that was current before.
#[must_use = "the token is current only until this is dropped"]
pub struct EnteredToken {
    previous: Option<CancelToken>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks the work to stop, and returns at once. A token stays cancelled.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether this token or a clone of it has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Makes this the token that [`interrupt::check`](super::interrupt::check) looks at on this thread. A thread that
    /// is started meanwhile doesn't inherit the token, and has to enter it too.
    pub fn enter(&self) -> EnteredToken {
        EnteredToken { previous: CURRENT.replace(Some(self.clone())), _stays_on_its_thread: PhantomData }
    }

    /// The token that this thread has entered, if any.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub(super) fn is_current_cancelled() -> bool {
        CURRENT.with_borrow(|token| token.as_ref().is_some_and(Self::is_cancelled))
    }
}

impl Drop for EnteredToken {
    fn drop(&mut self) {
        CURRENT.set(self.previous.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{ErrorKind, interrupt};

    #[test]
    fn a_token_interrupts_only_the_thread_that_entered_it_and_only_meanwhile() {
        let token = CancelToken::new();
        let entered = token.enter();
        assert!(interrupt::check().is_ok());
        token.clone().cancel();
        assert_eq!(interrupt::check().unwrap_err().kind, ErrorKind::Interrupted);
        assert!(std::thread::spawn(interrupt::check).join().unwrap().is_ok());
        drop(entered);
        assert!(interrupt::check().is_ok());
    }

    #[test]
    fn leaving_a_token_brings_back_the_one_before() {
        let outer = CancelToken::new();
        outer.cancel();
        let _outer = outer.enter();
        let inner = CancelToken::new().enter();
        assert!(!interrupt::is_requested());
        drop(inner);
        assert!(interrupt::is_requested());
    }
}
