//! The one way to start a child. Clippy bans `Command::new` everywhere else.

mod child;
pub mod confine;
mod service;
mod tail;

pub use child::{Child, Conversation, Ending, Output, Stream};
pub use service::{SERVICE_COMMAND, Service};
pub use tail::Tail;
