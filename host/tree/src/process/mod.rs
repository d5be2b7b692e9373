//! The one way to start a child process. Clippy bans `Command::new` everywhere else.

mod child;
mod tail;
pub mod trash;

pub(crate) use child::Conversation;
pub use child::{Child, ChildEnding, Output, Stream};
pub use tail::Tail;
