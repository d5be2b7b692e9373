//! From a command's or an agent's settings to a confined child.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::base::{Error, IoContext, Result, user_dirs};
use crate::config::{ChildPermissions, trust};
use crate::confine::{self, Batches, ConfinedCommand, Enforced, Login, Policy};
use crate::process::{ChildEnding, Stream};
use crate::repo::copies::{ChildFolders, ChildGit};
use crate::repo::{Folder, Repo, RepoPath, Stat};
use crate::view::Tree;

/// Shorter values are not redacted, since they are too likely to be ordinary words.
const SHORTEST_REDACTED: usize = 8;
/// These variables are not redacted. Agents get them by default, and an answer may need the words in their values.
const NO_SECRETS: [&str; 3] = ["NO_PROXY", "no_proxy", "ANTHROPIC_MODEL"];

/// Where a child works.
pub(super) struct Place<'a> {
    pub folders: ChildFolders,
    /// The tree that the folders hold, and its git. With `None`, the child gets the files read-only, and no git history.
    pub editable: Option<(&'a Tree, ChildGit)>,
}

/// A program to run in a copy of the tree or in a worktree.
pub(super) struct ChildCommand<'a> {
    pub place: &'a Place<'a>,
    pub permissions: &'a ChildPermissions,
    pub argv: Vec<String>,
    pub batches: Option<Batches>,
    pub stdin: String,
    pub login: Login,
}

/// How children are confined here.
pub(super) fn confinement(repo: &Repo) -> Result<Enforced> {
    if trust::is_unconfined(repo) { Ok(Enforced::Nothing) } else { confine::probe() }
}

/// Whether children can be given a tree that is made of layers.
pub(super) fn has_overlays(repo: &Repo) -> Result<bool> {
    Ok(confinement(repo)? == Enforced::Bubblewrap { has_overlays: true })
}

/// Runs `command` to its end, and gives its output to `sink` as that comes.
pub(super) fn run(
    repo: &Repo,
    command: ChildCommand<'_>,
    sink: impl FnMut(Stream, &[u8]),
) -> Result<ChildEnding> {
    let written = command.place.folders.written();
    let (policy, job, mount_points) = prepare(repo, command)?;
    let ending = confine::run(&confinement(repo)?, &policy, job, sink);
    for path in mount_points {
        Folder::open(written)?.remove_tree(&path).or_cannot("remove", path.as_str())?;
    }
    ending
}

/// The confinement and the job for `command`, and the mount points that this has made in its tree.
pub(super) fn prepare(
    repo: &Repo,
    command: ChildCommand<'_>,
) -> Result<(Policy, ConfinedCommand, Vec<RepoPath>)> {
    let ChildCommand { place, permissions, argv, batches, stdin, login } = command;
    let (folders, tree) = (&place.folders, place.editable.as_ref().map(|(tree, _)| *tree));
    let enforced = confinement(repo)?;
    let mut policy = Policy {
        tree: folders.root.clone(),
        tree_is_writable: tree.is_some(),
        private: folders.private.clone(),
        overlay: folders.overlay.clone(),
        checkout: repo.root.clone(),
        network: permissions.network,
        host_ports: permissions.host_ports.clone(),
        ports: permissions.ports.clone(),
        login,
        ..Policy::default()
    };
    let mut env = tool_settings(&policy, enforced);
    if let Some((_, git)) = &place.editable {
        policy.read_only.clone_from(&git.read_only);
        policy.writable.push(git.folder.clone());
        if enforced != Enforced::Nothing {
            env.insert("GIT_CONFIG_SYSTEM".into(), git.system_config.to_string_lossy().into_owned());
        }
    }
    let mut folder = Folder::open(folders.written())?;
    let mut mount_points = Vec::new();
    for file in &permissions.files {
        let (real, inside) = locate(file, &repo.root)?;
        match inside {
            _ if !real.exists() => {}
            None => policy.read_only.push((real.clone(), real)),
            Some(path)
                if tree
                    .map(Tree::whole)
                    .transpose()?
                    .is_some_and(|files| files.find(&path).is_some() || !files.under(&path).is_empty()) => {}
            Some(path) => {
                make_mount_point(&mut folder, &path, &real, enforced).or_cannot("write", path.as_str())?;
                policy.read_only.push((real, folders.root.join(path.to_path())));
                mount_points.push(path);
            }
        }
    }

    env.extend(variables(permissions).map(|(name, value, _)| (name, value)));
    Ok((policy, ConfinedCommand { argv, batches, env, stdin, timeout: permissions.timeout }, mount_points))
}

/// The real path of an entry of `files`, and its path in the tree if the entry starts at the checkout's root.
fn locate(file: &str, checkout: &Path) -> Result<(PathBuf, Option<RepoPath>)> {
    if let Some(rest) = file.strip_prefix("~/") {
        return Ok((std::env::home_dir().unwrap_or_default().join(rest), None));
    }
    if file.starts_with('/') {
        return Ok((file.into(), None));
    }
    let path = RepoPath::parse(file.trim_start_matches("./").trim_end_matches('/'))
        .map_err(|why| Error::input(format!("bad entry `{file}` in `files`: {why}")))?;
    let real = user_dirs::resolve(&checkout.join(path.to_path()));
    // The person agreed to a file in the checkout, and a commit could have made it a link to anywhere.
    if !real.starts_with(checkout) {
        return Err(Error::input(format!("`{file}` in `files` is a link out of the repository"))
            .hint("put a copy of the file there"));
    }
    Ok((real, Some(path)))
}

/// Makes an empty file or folder at `path` for `real` to be mounted over, or a link to `real` where there are no
/// mounts. A copy would do as well, but a copy of a secret could outlive a crash.
fn make_mount_point(
    folder: &mut Folder,
    path: &RepoPath,
    real: &Path,
    enforced: Enforced,
) -> std::io::Result<()> {
    let with_mode = |mode| Stat { mode, size: 0, stamp: Default::default() };
    match enforced {
        Enforced::Bubblewrap { .. } if real.is_dir() => {
            folder.remove_tree(path).and_then(|()| folder.create_folder(path))
        }
        Enforced::Bubblewrap { .. } => folder.overwrite(path, b"", with_mode(0o100_644)),
        _ => folder.overwrite(path, real.as_os_str().as_encoded_bytes(), with_mode(0o120_000)),
    }
}

/// The variables that make common tools work in a confined copy of the tree.
fn tool_settings(policy: &Policy, enforced: Enforced) -> BTreeMap<String, String> {
    // Python tells a stale `.pyc` by the second and the size, which a quick rerun can leave the same.
    let mut settings = vec![("PYTHONDONTWRITEBYTECODE", "1".to_owned()), ("UV_LINK_MODE", "copy".into())];
    if let (Enforced::Bubblewrap { .. }, Some(home)) = (enforced, std::env::home_dir()) {
        // Finding its home on another mount, pnpm would put its store in the tree.
        let store = home.join(confine::PNPM_STORE).to_string_lossy().into_owned();
        if policy.tree.join("package.json").exists() {
            settings.push(("pnpm_config_store_dir", store.clone()));
        }
        if policy.tree.join("pnpm-lock.yaml").exists() {
            settings.push(("npm_config_store_dir", store));
        }
    }
    settings.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// The name and value of each entry of `env`, and whether the value comes from the user's environment.
fn variables(permissions: &ChildPermissions) -> impl Iterator<Item = (String, String, bool)> {
    permissions.env.iter().filter_map(|entry| match entry.split_once('=') {
        Some((name, value)) => Some((name.into(), value.into(), false)),
        None => Some((entry.clone(), std::env::var(entry).ok()?, true)),
    })
}

/// Replaces the values from the user's environment that a child has printed, so that they reach neither the journal,
/// the screen nor the stage.
pub(super) fn redact(text: String, permissions: &ChildPermissions) -> String {
    secrets(permissions).fold(text, |text, (name, value)| text.replace(&value, &format!("[{name}]")))
}

pub(super) fn secret_values(permissions: &ChildPermissions) -> Vec<String> {
    secrets(permissions).map(|(_, value)| value).collect()
}

fn secrets(permissions: &ChildPermissions) -> impl Iterator<Item = (String, String)> {
    variables(permissions)
        .filter(|(name, value, is_the_users)| {
            *is_the_users && value.len() >= SHORTEST_REDACTED && !NO_SECRETS.contains(&name.as_str())
        })
        .map(|(name, value, _)| (name, value))
}
