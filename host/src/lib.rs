//! The `stagekeep` command. Each module uses only those declared above it; a test holds that.

use stagekeep_engine::{
    agent, conductor, config, confine, effects, evidence, forge, gate, journal, lifecycle, net, sandbox,
    store,
};
use stagekeep_tree::{base, policy, process, repo, view};

pub mod bundle;

pub mod registry;

pub mod authoring;

pub mod mcp;

pub mod cli;
