//! A request that may change something, and that a crash cut off. Only a person can know whether it arrived.

use super::Effects;
use crate::base::Result;
use crate::base::text::clip;
use crate::journal::Question;
use crate::net::Request;

/// HTTP promises that repeating any other method does no more than sending it once.
pub(super) fn is_unsafe_to_repeat(request: &Request) -> bool {
    matches!(request.method.as_str(), "POST" | "PATCH")
}

impl Effects {
    /// Whether the next effect, which is `request`, may be sent. If it was cut off before, the person is asked.
    pub(super) fn may_send(&mut self, request: &Request) -> Result<bool> {
        let key = self.next_key();
        if !is_unsafe_to_repeat(request) || self.journal.has_done(key) || !self.journal.has_intent(key) {
            return Ok(true);
        }
        let text = format!(
            "a {} to {} was cut off, and may have arrived. Send it again?",
            request.method,
            clip(&request.url, 300)
        );
        Ok(self.answer_at(key, &Question::yes_or_no(text))? == "yes")
    }
}
