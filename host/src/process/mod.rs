//! The one way to start a child. Clippy bans `Command::new` everywhere else.

mod child;

pub use child::{Child, Conversation, Ending, Output, Stream};
