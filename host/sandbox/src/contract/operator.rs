//! The contract's `operator` interface.

use super::bindings::stagekeep::stage::operator as wit;
use super::{Answer, invalid};
use crate::guest::Guest;

const MAX_QUESTION_BYTES: usize = 16 << 10;
/// The bytes that an option costs beyond its text, so that empty options count too.
const OPTION_COST: usize = 64;

impl wit::Host for Guest {
    fn ask(&mut self, question: String, options: Vec<String>) -> Answer<String> {
        let size = question.len() + options.iter().map(|option| option.len() + OPTION_COST).sum::<usize>();
        if question.trim().is_empty() || size > MAX_QUESTION_BYTES {
            return invalid("a question is not empty, and has at most 16 KiB with its options");
        }
        self.effect("operator.ask", &[], |host, view| host.ask_person(view, question, options))
    }
}
