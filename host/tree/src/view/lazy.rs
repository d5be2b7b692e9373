//! A value that is computed once, when it is first needed.

use std::sync::{Mutex, OnceLock};

use crate::base::{Error, ErrorKind, Result, lock};

/// Keeps the first result, even an error, so that all users of a tree see the same. An interrupt is not kept, since
/// it concerns only the run that was cancelled.
pub(super) struct Lazy<T> {
    result: OnceLock<Result<T>>,
    /// Held while the value is computed, so that other threads wait for it.
    computing: Mutex<()>,
}

impl<T> Lazy<T> {
    pub fn new() -> Self {
        Self { result: OnceLock::new(), computing: Mutex::new(()) }
    }

    pub fn get_or_compute(&self, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(result) = self.result.get() {
            return result.as_ref().map_err(Error::clone);
        }
        let _computing = lock(&self.computing);
        let result = match self.result.get() {
            Some(result) => result,
            None => match compute() {
                Err(error) if error.kind == ErrorKind::Interrupted => return Err(error),
                result => self.result.get_or_init(|| result),
            },
        };
        result.as_ref().map_err(Error::clone)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_result_but_an_interrupt_is_kept() {
        let interrupted = Error::new(ErrorKind::Interrupted, "cancelled");
        let failed = Error::failed("broken");
        for (first, second) in [(Ok(1), Ok(1)), (Err(failed.clone()), Err(failed)), (Err(interrupted), Ok(2))]
        {
            let lazy = Lazy::new();
            assert_eq!(lazy.get_or_compute(|| first.clone()).copied(), first);
            assert_eq!(lazy.get_or_compute(|| Ok(2)).copied(), second);
        }
    }
}
