//! The product's central decision, as pure functions. Nothing here reads or writes anything.

mod facts;
mod judge;
mod next;
#[cfg(test)]
mod tests;

pub use facts::{Build, Progress};
pub(crate) use facts::{EvidenceFacts, Facts, ForgeFacts, Tasks};
pub(crate) use judge::HopResult;
pub use judge::judge;
pub use next::next;
pub(crate) use next::{deferred, wrong_route};

use super::hop::Hop;
use super::stop::Stop;
use crate::gate::Gate;
use crate::journal::RunId;

/// What to do with a spec now.
#[derive(Debug)]
pub enum Action {
    /// Run this hop, for this reason.
    Run(Hop, &'static str),
    /// Go on with a hop that parked or was cut off.
    Resume(Hop, RunId),
    /// Put the question of `Approve?` or `Finish?`. The other two gates are steps in their hop's route.
    Ask(Gate),
    /// Pass on the question that a gate in this hop's route has put.
    Relay(Hop),
    /// Have the person choose what to do about these tools, which changed on the way.
    ChooseTools(Vec<String>),
    /// Every gate up to this one is open.
    Pass(Gate),
    /// Count a hop that moved nothing, for this reason, and stop.
    Strike(String),
    Stop(Stop),
}
