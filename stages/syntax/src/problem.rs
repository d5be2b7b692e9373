use stagekeep_sdk::text::Position;

/// The first thing that is wrong with a file.
#[derive(Debug, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub at: Position,
}

impl Problem {
    pub fn at_offset(text: &[u8], offset: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), at: Position::START.after(text.get(..offset).unwrap_or(text)) }
    }
}
