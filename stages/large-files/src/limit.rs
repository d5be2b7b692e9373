//! How large a file may be.

use stagekeep_sdk::text;

/// Lock files and translation catalogues have to be committed and cannot be split. They still have a
/// limit, so that a name cannot excuse just anything.
const ROOMY_FACTOR: u64 = 20;

#[derive(serde::Deserialize)]
#[serde(default)]
pub struct Limit {
    max_kib: u64,
}

impl Default for Limit {
    fn default() -> Self {
        Self { max_kib: 500 }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Excess {
    pub kib: u64,
    pub max_kib: u64,
}

impl Limit {
    pub fn excess(&self, path: &str, bytes: u64) -> Option<Excess> {
        let kib = bytes.div_ceil(1024);
        let is_roomy = is_lock_file(path) || matches!(text::extension(path), "po" | "pot");
        let max_kib = self.max_kib.saturating_mul(if is_roomy { ROOMY_FACTOR } else { 1 });
        (kib > max_kib).then_some(Excess { kib, max_kib })
    }
}

fn is_lock_file(path: &str) -> bool {
    let name = text::file_name(path);
    matches!(name, "go.sum" | "go.work.sum" | "npm-shrinkwrap.json" | "Package.resolved" | "Manifest.toml")
        || matches!(text::extension(name), "lock" | "lockb" | "lockfile")
        || matches!(name.rsplit(['.', '-']).nth(1), Some("lock" | "pylock"))
            && matches!(text::extension(name), "json" | "toml" | "yaml" | "yml")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_passes() {
        let limit = Limit::default();
        assert_eq!(limit.excess("a.png", 500 * 1024), None);
        assert_eq!(limit.excess("a.png", 500 * 1024 + 1), Some(Excess { kib: 501, max_kib: 500 }));
    }

    #[test]
    fn lock_files_and_catalogues_get_more_room_but_not_all() {
        let limit = Limit { max_kib: 1 };
        for path in
            ["Cargo.lock", "web/package-lock.json", "pnpm-lock.yaml", "packages.lock.json", "de.po", "go.sum"]
        {
            assert_eq!(limit.excess(path, 20 * 1024), None, "{path}");
            assert_eq!(limit.excess(path, 21 * 1024), Some(Excess { kib: 21, max_kib: 20 }), "{path}");
        }
        for path in ["clock.json", "screen-lock.png", "a.lock/data"] {
            assert_eq!(limit.excess(path, 2048), Some(Excess { kib: 2, max_kib: 1 }), "{path}");
        }
    }

    #[test]
    fn a_huge_limit_does_not_overflow() {
        assert_eq!(Limit { max_kib: u64::MAX }.excess("yarn.lock", u64::MAX), None);
    }
}
