//! How a run reaches whoever watches it.

use std::sync::Arc;

use super::Ran;
use crate::base::Result;
use crate::journal::Question;
use crate::net::{Request, Response};
use crate::policy::Name;

type ShowProgress = Arc<dyn Fn(&Name, &str) + Send + Sync>;
type Ask = Arc<dyn Fn(&Question) -> Result<String> + Send + Sync>;

/// The callbacks through which a run shows what it does, and asks.
#[derive(Clone)]
pub struct Ui {
    /// Is given a step's name, and what that step is doing now.
    pub progress: ShowProgress,
    pub note: Arc<dyn Fn(&str) + Send + Sync>,
    /// `None` with nobody at a terminal. A question then parks the run.
    pub ask: Option<Ask>,
    pub mock_effects: Option<Arc<dyn MockEffects>>,
}

/// Gives made-up results for a stage's commands and HTTP requests, for `stage test`. Proofs never use it.
pub trait MockEffects: Send + Sync {
    fn run(&self, name: &Name, args: &[String]) -> Result<Ran>;
    fn send(&self, request: &Request) -> Result<Response>;
}
