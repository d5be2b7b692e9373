//! The one way to start a child process. Clippy bans `Command::new` everywhere else.

mod child;
mod tail;

pub use child::{Child, ChildEnding, Conversation, Output, Stream};
pub use tail::Tail;
