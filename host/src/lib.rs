//! The `stagekeep` command. Each module uses only those declared above it; a test holds that.

use stagekeep_engine::{
    agent, conductor, config, confine, effects, evidence, forge, gate, journal, lifecycle, net, sandbox,
    store,
};
use stagekeep_tree::{base, policy, process, repo, view};

pub mod bundle;

mod registry;

mod authoring;

mod mcp;

pub mod cli;
