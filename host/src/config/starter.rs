//! The config that `init` writes.

pub fn config() -> String {
    include_str!("starter.toml").to_owned()
}
