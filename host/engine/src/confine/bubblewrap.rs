//! Turns a policy into bubblewrap's arguments. The child's root folder starts empty, since a read-only `/` would still
//! let the child connect to every Unix socket on the machine.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::login::remove_links;
use super::{INIT_COMMAND, InitLaunch, Policy, toolchains};
use crate::base::{Error, Result, files};
use crate::process::Child;
use crate::repo::copies::Overlay;

/// Without `--disable-userns` and `--cap-drop ALL`, a child running as root could mount a read-only path writable
/// again.
const ISOLATION_FLAGS: &str =
    "--unshare-all --unshare-user --disable-userns --cap-drop ALL --die-with-parent --new-session --as-pid-1";
const INIT: &str = "/run/stagekeep/init";
const HOME_IF_NONE: &str = "/home/stagekeep";

#[derive(Default)]
struct Arguments(Vec<OsString>);

impl Arguments {
    fn add<'a>(&mut self, flag: &str, paths: impl IntoIterator<Item = &'a Path>) {
        self.0.push(flag.into());
        self.0.extend(paths.into_iter().map(Into::into));
    }

    /// Mounts `upper` at `target`, on top of those of `lower` that exist, topmost first. `work` is for the
    /// kernel's use.
    fn add_layers(&mut self, lower: &[PathBuf], upper: &Path, work: &Path, target: &Path) -> Result<()> {
        files::create_private_dir(upper)?;
        let lower: Vec<_> = lower.iter().filter(|folder| folder.is_dir()).collect();
        if lower.is_empty() {
            self.add("--bind", [upper, target]);
            return Ok(());
        }
        files::create_private_dir(work)?;
        for folder in lower.into_iter().rev() {
            self.add("--overlay-src", [&**folder]);
        }
        self.add("--overlay", [upper, work, target]);
        Ok(())
    }
}

pub fn launch(policy: &Policy, stagekeep: &Path, has_overlays: bool) -> Result<InitLaunch> {
    let mut args = Arguments(
        ISOLATION_FLAGS.split(' ').chain(policy.network.then_some("--share-net")).map(Into::into).collect(),
    );
    let home = toolchains::home().unwrap_or_else(|| HOME_IF_NONE.into());
    let private_home = policy.private.join("home");
    let [proc, dev, temp] = ["/proc", "/dev", "/tmp"].map(Path::new);

    mount_system(&mut args, policy, &home);
    args.add("--proc", [proc]);
    args.add("--ro-bind", [Path::new("/proc/sys"); 2]);
    args.add("--dev", [dev]);
    args.add("--bind", [&*policy.private.join("tmp"), temp]);
    let in_layers = |part: &str| policy.layers().iter().map(|layer| layer.join(part)).collect::<Vec<_>>();
    let lower_homes = in_layers("home");
    args.add_layers(&lower_homes, &private_home, &policy.private.join("work/home"), &home)?;

    let tools = toolchains::readable(&policy.checkout);
    let caches = if has_overlays { toolchains::users_caches() } else { Vec::new() };
    let mount_points = tools.iter().chain(caches.iter().map(|(_, cache)| cache)).chain(&policy.writable);
    let mount_points =
        mount_points.chain(policy.read_only.iter().map(|(_, seen)| seen)).chain([&policy.tree]);
    for path in mount_points.filter_map(|path| path.strip_prefix(&home).ok()) {
        for layer in lower_homes.iter().chain([&private_home]) {
            remove_links(layer, path)?;
        }
    }

    for path in &tools {
        args.add("--ro-bind", [&**path; 2]);
    }
    for (index, cache) in caches {
        let [upper, work] = ["upper", "work"].map(|part| format!("layers/{index}/{part}"));
        let lower = [in_layers(&upper), vec![cache.clone()]].concat();
        args.add_layers(&lower, &policy.private.join(upper), &policy.private.join(work), &cache)?;
    }
    for file in &policy.login.files {
        args.add(
            if file.is_writable { "--bind" } else { "--ro-bind" },
            [&*file.real, &home.join(&file.in_home)],
        );
    }
    mount_tree(&mut args, policy)?;
    args.add("--ro-bind", [stagekeep, Path::new(INIT)]);
    args.add("--remount-ro", [Path::new("/")]);

    let mut env = toolchains::environment(&policy.checkout);
    env.insert("HOME".into(), home.to_string_lossy().into_owned());
    let writable = [home, dev.into(), temp.into(), proc.into()].into_iter().chain(policy.writable.clone());
    Ok(InitLaunch {
        child: Child::new(find()?).args(args.0).args(["--", INIT, INIT_COMMAND]),
        env,
        writable: Some(
            writable.chain(policy.tree_is_writable.then(|| policy.as_seen(&policy.tree))).collect(),
        ),
        has_own_loopback: !policy.network,
    })
}

/// Mounts the tree with all that is opened in it or beside it, and covers what the agent must not see there.
fn mount_tree(args: &mut Arguments, policy: &Policy) -> Result<()> {
    // The folders that the tree is made of, topmost first.
    let mut folders = vec![policy.tree.clone()];
    if let Some(Overlay { upper, layers }) = &policy.overlay {
        folders.retain(|folder| folder != upper);
        folders.extend(layers.iter().map(|layer| Overlay::tree_in(layer)));
        args.add_layers(&folders, upper, &policy.private.join("work/tree"), &policy.as_seen(&policy.tree))?;
        folders.insert(0, upper.clone());
    } else {
        args.add(if policy.tree_is_writable { "--bind" } else { "--ro-bind" }, [&*policy.tree; 2]);
    }
    for path in &policy.writable {
        args.add("--bind", [&**path; 2]);
    }
    for (ours, seen) in &policy.read_only {
        args.add("--ro-bind", [&**ours, &policy.as_seen(seen)]);
    }
    for name in policy.login.hidden {
        let path = policy.as_seen(&policy.tree.join(name));
        let empty = policy.private.join("empty.json");
        match folders.iter().find_map(|folder| folder.join(name).symlink_metadata().ok()) {
            Some(found) if found.is_dir() => args.add("--tmpfs", [&*path]),
            Some(found) if found.is_file() => {
                files::write_cache(&empty, b"{}")?;
                args.add("--ro-bind", [&*empty, &path]);
            }
            // In an upper layer, a device stands for a file that was removed.
            Some(found) if !found.file_type().is_char_device() => return Err(Error::input(format!(
                "`{name}` is a symlink, so it can't be hidden from the agent, which would run what it names"
            ))
            .hint("make it a real file or folder, or choose another back end")),
            _ => {}
        }
    }
    Ok(())
}

/// Whether the next child may start while this one's overlays are still being unmounted. Unmounting one writes all that is
/// pending on the disk, which can take many seconds. A kernel that indexes overlays refuses a second mount meanwhile.
pub fn may_unmount_later() -> bool {
    fs::read("/sys/module/overlay/parameters/index").is_ok_and(|value| value.starts_with(b"N"))
}

/// The full path of `bwrap`, which is needed because it is started with no PATH.
pub fn find() -> Result<PathBuf> {
    Child::find("bwrap").ok_or_else(|| Error::input("bubblewrap is not installed"))
}

/// Mounts the system's folders read-only, and hides the private files among them.
fn mount_system(args: &mut Arguments, policy: &Policy, home: &Path) {
    for path in toolchains::SYSTEM.map(Path::new) {
        match fs::read_link(path) {
            Ok(target) => args.add("--symlink", [&*target, path]),
            Err(_) => args.add("--ro-bind-try", [path; 2]),
        }
    }
    // With systemd-resolved, `/etc/resolv.conf` is a link to a file under `/run`.
    if policy.network
        && let Ok(resolver) = fs::canonicalize("/etc/resolv.conf")
        && !resolver.starts_with("/etc")
    {
        args.add("--ro-bind", [&*resolver; 2]);
    }
    let mut hidden = Vec::new();
    if rustix::process::geteuid().is_root() {
        find_private_files(Path::new("/etc"), 3, &mut hidden);
    }
    // A project under `/opt` or `/usr/src` would otherwise be mounted along with the system's folders.
    let users = [Some(policy.checkout.clone()), crate::base::user_dirs::state().ok()].into_iter().flatten();
    let is_exposed = |path: &PathBuf| {
        toolchains::SYSTEM.iter().any(|system| path.starts_with(system)) && !path.starts_with(home)
    };
    hidden.extend(users.filter(|path| is_exposed(path) && path.exists()));
    for path in hidden {
        if path.is_dir() {
            args.add("--tmpfs", [&*path])
        } else {
            args.add("--ro-bind", [Path::new("/dev/null"), &path])
        }
    }
}

/// Adds the files under `folder` that not everyone may read to `found`. A child running as root owns the password
/// hashes and the host's keys, so it could read them even with no capabilities.
fn find_private_files(folder: &Path, depth: u32, found: &mut Vec<PathBuf>) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
        match entry.metadata() {
            Ok(metadata) if metadata.permissions().mode() & 0o004 == 0 => found.push(entry.path()),
            Ok(metadata) if metadata.is_dir() && depth > 1 => {
                find_private_files(&entry.path(), depth - 1, found)
            }
            _ => {}
        }
    }
}
