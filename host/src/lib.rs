//! The stagekeep host. Each module uses only those declared above it; a test holds that.

pub mod base;

pub mod net;

pub mod process;

pub mod repo;

pub mod policy;

pub mod config;

pub mod journal;

pub mod evidence;

pub mod store;

pub mod gate;

pub mod view;

pub mod forge;

pub mod agent;

pub mod effects;

pub mod sandbox;

pub mod conductor;

pub mod registry;

pub mod workbench;

pub mod mcp;

pub mod cli;
