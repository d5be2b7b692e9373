//! Turns a policy into a profile for macOS's `sandbox-exec`. That has no mounts and no private network, so a child sees
//! each path where it really is, and shares the host's loopback.

use std::path::{Path, PathBuf};

use super::{INIT_COMMAND, InitLaunch, Policy, toolchains};
use crate::base::{IoContext, Result, files, user_dirs};
use crate::process::Child;

const SYSTEM: [&str; 7] = [
    "/System",
    "/Library",
    "/Applications/Xcode.app",
    "/private/etc",
    "/private/var/db/timezone",
    "/private/var/select",
    "/dev",
];

const ALWAYS: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/"))
(allow file-write* file-ioctl (literal "/dev/null") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

pub fn launch(policy: &Policy, stagekeep: &Path) -> Result<InitLaunch> {
    let mut env = toolchains::environment(&policy.checkout);
    for (name, folder) in [("HOME", "home"), ("TMPDIR", "tmp")] {
        env.insert(name.into(), policy.private.join(folder).to_string_lossy().into_owned());
    }
    for file in &policy.login.files {
        let link = policy.private.join("home").join(&file.in_home);
        if let Some(folder) = link.parent() {
            files::create_private_dir(folder)?;
        }
        std::os::unix::fs::symlink(&file.real, &link).or_cannot("write", link.as_path())?;
    }
    let (profile, paths) = profile(policy, stagekeep);
    // Paths are passed as parameters, so that no path can be read as a part of the profile.
    let parameters = paths
        .iter()
        .enumerate()
        .map(|(index, path)| format!("-DP{index}={}", user_dirs::resolve(path).display()));
    let child = Child::new("/usr/bin/sandbox-exec")
        .args(["-p", &profile])
        .args(parameters)
        .args([stagekeep])
        .args([INIT_COMMAND]);
    Ok(InitLaunch { child, env, writable: None, has_own_loopback: false })
}

/// Gives the profile, and the paths that its parameters stand for. In a profile, the last rule that matches wins.
fn profile(policy: &Policy, stagekeep: &Path) -> (String, Vec<PathBuf>) {
    let mut text = ALWAYS.to_owned();
    let mut paths = Vec::new();
    let mut rule = |action: &str, path: PathBuf| {
        text += &format!("({action} (subpath (param \"P{}\")))\n", paths.len());
        paths.push(path);
    };
    let system = SYSTEM.into_iter().chain(toolchains::SYSTEM).map(PathBuf::from);
    let opened = policy
        .read_only
        .iter()
        .map(|(ours, _)| ours.clone())
        .chain([stagekeep.to_owned(), policy.tree.clone()]);
    let readable = system
        .chain(toolchains::readable(&policy.checkout))
        .chain(opened)
        .chain(policy.login.files.iter().map(|file| file.real.clone()));
    for path in readable {
        rule("allow file-read*", path);
    }
    let own = ["home", "tmp"].map(|folder| policy.private.join(folder));
    let writable = own
        .into_iter()
        .chain(policy.login.files.iter().filter(|file| file.is_writable).map(|file| file.real.clone()))
        .chain(policy.writable.clone())
        .chain(policy.tree_is_writable.then(|| policy.tree.clone()));
    for path in writable {
        rule("allow file-read* file-write* network-bind network-outbound", path);
    }
    for (_, seen) in &policy.read_only {
        rule("deny file-write*", seen.clone());
    }
    for name in policy.login.hidden {
        rule("deny file-read* file-write*", policy.tree.join(name));
    }

    if policy.network {
        text += NETWORK;
    }
    text += "(allow network-bind network-inbound (local ip \"localhost:*\"))\n";
    for port in policy.host_ports.iter().chain(&policy.ports) {
        text += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    (text, paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_denies_by_default_and_holds_no_path_as_text() {
        let tree = PathBuf::from("/w/a\"))(allow default)");
        let read_only = vec![(tree.join(".git"), tree.join(".git"))];
        let policy = Policy {
            tree: tree.clone(),
            tree_is_writable: true,
            read_only,
            host_ports: vec![5432],
            ..Policy::default()
        };
        let (text, paths) = profile(&policy, Path::new("/bin/stagekeep"));
        let last_rule_for = |path: &Path| {
            let parameter = format!("\"P{}\"", paths.iter().rposition(|known| known == path).unwrap());
            text.lines().enumerate().find(|(_, line)| line.contains(&parameter)).unwrap()
        };
        let (allow, deny) = (last_rule_for(&tree), last_rule_for(&tree.join(".git")));
        assert!(
            allow.1.contains("file-write*") && deny.1.starts_with("(deny file-write*") && deny.0 > allow.0
        );
        assert!(text.contains("(deny default)") && !text.contains("allow default"));
        assert!(text.contains("localhost:5432") && !text.contains("(remote ip)"));
    }
}
