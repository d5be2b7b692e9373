//! Asking a forge again after trouble that may pass.

use std::time::Duration;

use crate::base::{Result, interrupt, now_s};
use crate::net::Response;

/// What GitHub asks for when a rate limit names no time.
const AFTER_RATE_LIMIT: Duration = Duration::from_secs(60);
/// A run that would have to wait longer stops, and says why.
const MAX_WAIT: Duration = Duration::from_secs(120);

pub enum Retry {
    Never,
    Soon,
    After(Duration),
}

impl Retry {
    /// How long to wait after a response that reports a rate limit. Asking again too early can get an account
    /// banned.
    pub fn after_rate_limit(response: &Response) -> Self {
        let reset = response.header("x-ratelimit-reset").and_then(|time| time.parse::<i64>().ok());
        let wait = match (response.asked_wait(), response.header("x-ratelimit-remaining"), reset) {
            (Some(asked), ..) => asked,
            (None, Some("0"), Some(reset)) => {
                Duration::from_secs(reset.saturating_sub(now_s()).max(1) as u64)
            }
            _ => AFTER_RATE_LIMIT,
        };
        Self::After(wait)
    }
}

/// Calls `read` up to three times. Never use this for a write, since a write that seemed to fail may have been made.
pub fn with_retries<T>(mut read: impl FnMut() -> (Result<T>, Retry)) -> Result<T> {
    for seconds in [1, 3] {
        let wait = match read() {
            (answer, Retry::Never) => return answer,
            (_, Retry::Soon) => Duration::from_secs(seconds),
            (_, Retry::After(wait)) if wait <= MAX_WAIT => wait,
            (answer, Retry::After(wait)) => {
                let minutes = wait.as_secs().div_ceil(60);
                return answer
                    .map_err(|error| error.hint(format!("the rate limit ends in {minutes} minutes")));
            }
        };
        interrupt::sleep(wait)?;
    }
    read().0
}
