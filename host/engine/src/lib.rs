//! Runs routes of stages durably, and takes specs to their merge. This crate prints nothing and reads no
//! arguments. Each module uses only those declared above it; a test holds that.

use stagekeep_tree::{base, policy, process, repo, view};

pub mod net;

pub mod confine;

pub mod config;

pub mod sandbox;

pub mod journal;

pub mod evidence;

pub mod store;

pub mod gate;

pub mod forge;

pub mod agent;

pub mod effects;

pub mod conductor;

pub mod lifecycle;
