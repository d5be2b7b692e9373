//! Asking the person. With nobody at a terminal, the run parks until they answer.

use crate::Result;
use crate::bindings::stagekeep::stage::operator as host;

pub fn ask(question: &str) -> Result<String> {
    pick(question, &[])
}

/// The answer is one of `options`.
pub fn pick(question: &str, options: &[&str]) -> Result<String> {
    host::ask(question, &options.iter().map(|&option| option.to_owned()).collect::<Vec<_>>())
        .map_err(crate::plain)
}

pub fn confirm(question: &str) -> Result<bool> {
    Ok(pick(question, &["yes", "no"])? == "yes")
}
