//! Flags whose value is an enum of a lower crate, which knows nothing of clap.

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses the `name` of one of `all`. Help and completions list the names.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&value| name(value)))
        .try_map(move |text| all.iter().copied().find(|&value| name(value) == text).ok_or("unknown value"))
}
