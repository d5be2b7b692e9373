//! Which of a pull request's open threads may go to an agent.

use super::{PullRequest, Review, Thread};

/// What starts each comment that we post.
pub const SIGNATURE: &str = "From stagekeep's ";

pub struct Comment {
    pub author: String,
    /// The author is a member or collaborator, or a bot that the project trusts.
    pub is_trusted: bool,
    pub body: String,
}

impl PullRequest {
    /// Adds a thread with only its trusted comments. On a public repository anyone can comment, and a stranger's
    /// words must not steer code that merges unattended. A thread with nothing for the agent to answer holds the
    /// review as pending, until a person closes the thread.
    pub(super) fn add_open_thread(
        &mut self,
        id: String,
        path: Option<String>,
        line: Option<u32>,
        comments: Vec<Comment>,
    ) {
        let trusted: Vec<_> = comments.iter().filter(|comment| comment.is_trusted).collect();
        if trusted.last().is_none_or(|last| last.body.starts_with(SIGNATURE)) {
            if self.review == Review::Satisfied {
                self.review = Review::Pending;
            }
            return;
        }
        let text =
            trusted.iter().map(|comment| format!("{}: {}", comment.author, comment.body)).collect::<Vec<_>>();
        self.threads.push(Thread { id, path, line, text: text.join("\n\n") });
    }
}
