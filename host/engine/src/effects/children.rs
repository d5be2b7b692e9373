//! From a command's or an agent's settings to a confined child.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Effects;
use crate::base::{Error, IoContext, Result, user_dirs};
use crate::config::{ChildPermissions, trust};
use crate::confine::{self, ConfinedCommand, Enforced, Login, Policy};
use crate::process::{ChildEnding, Stream};
use crate::repo::{Folder, RepoPath, Stat, Worktree};
use crate::view::Tree;

/// Shorter values are too likely to be ordinary words.
const SHORTEST_REDACTED: usize = 8;
/// Agents are given these unasked, and their values are words that an answer may need.
const NO_SECRETS: [&str; 3] = ["NO_PROXY", "no_proxy", "ANTHROPIC_MODEL"];

pub struct Launch<'a> {
    pub worktree: &'a Worktree,
    /// What the worktree holds. `None` is a copy to look at: read-only, and with no history.
    pub tree: Option<&'a Tree>,
    pub permissions: &'a ChildPermissions,
    pub argv: Vec<String>,
    pub stdin: String,
    pub login: Login,
}

impl Effects {
    pub fn confinement(&self) -> Result<Enforced> {
        if trust::is_unconfined(self.repo()) { Ok(Enforced::Nothing) } else { confine::probe() }
    }

    pub(super) fn launch(&self, launch: Launch<'_>, sink: impl FnMut(Stream, &[u8])) -> Result<ChildEnding> {
        let (policy, job, stand_ins) = self.prepare(launch)?;
        let ending = confine::run(&self.confinement()?, &policy, job, sink);
        let mut folder = Folder::open(&policy.tree)?;
        stand_ins.iter().try_for_each(|path| folder.remove_tree(path).or_cannot("remove", path.as_str()))?;
        ending
    }

    /// Also gives the mount points that it made in the tree.
    pub(super) fn prepare(&self, launch: Launch<'_>) -> Result<(Policy, ConfinedCommand, Vec<RepoPath>)> {
        let Launch { worktree, tree, permissions, argv, stdin, login } = launch;
        let enforced = self.confinement()?;
        let mut policy = Policy {
            tree: worktree.root.clone(),
            tree_is_writable: tree.is_some(),
            private: worktree.private.join("child"),
            checkout: self.repo().root.clone(),
            network: permissions.network,
            host_ports: permissions.host_ports.clone(),
            ports: permissions.ports.clone(),
            login,
            ..Policy::default()
        };
        if let Some(tree) = tree {
            worktree.lend()?;
            policy.read_only = worktree.git_for_children(tree.head()?, tree.snapshot()?)?;
        }
        let mut folder = Folder::open(&worktree.root)?;
        let mut stand_ins = Vec::new();
        for file in &permissions.files {
            let (real, inside) = locate(file, &self.repo().root)?;
            match inside {
                _ if !real.exists() => {}
                None => policy.read_only.push((real.clone(), real)),
                Some(path)
                    if tree.map(Tree::whole).transpose()?.is_some_and(|files| {
                        files.find(&path).is_some() || !files.under(&path).is_empty()
                    }) => {}
                Some(path) => {
                    stand_in(&mut folder, &path, &real, enforced).or_cannot("write", path.as_str())?;
                    policy.read_only.push((real, worktree.root.join(path.to_path())));
                    stand_ins.push(path);
                }
            }
        }

        let mut env = tool_settings(&policy, enforced);
        env.extend(variables(permissions).map(|(name, value, _)| (name, value)));
        Ok((policy, ConfinedCommand { argv, env, stdin, timeout: permissions.timeout }, stand_ins))
    }
}

/// A file that `files` names, and its place in the tree if it is named from the checkout's root.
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

/// Something to mount over, so that no copy of a secret outlives a crash. With no mounts, a link.
fn stand_in(folder: &mut Folder, path: &RepoPath, real: &Path, enforced: Enforced) -> std::io::Result<()> {
    let with_mode = |mode| Stat { mode, size: 0, stamp: Default::default() };
    match enforced {
        Enforced::Bubblewrap { .. } if real.is_dir() => {
            folder.remove_tree(path).and_then(|()| folder.create_folder(path))
        }
        Enforced::Bubblewrap { .. } => folder.overwrite(path, b"", with_mode(0o100_644)),
        _ => folder.overwrite(path, real.as_os_str().as_encoded_bytes(), with_mode(0o120_000)),
    }
}

fn tool_settings(policy: &Policy, enforced: Enforced) -> BTreeMap<String, String> {
    // Python tells a stale `.pyc` by the second and the size, which a quick rerun can leave the same.
    let mut settings = vec![("PYTHONDONTWRITEBYTECODE", "1".to_owned()), ("UV_LINK_MODE", "copy".into())];
    if let (Enforced::Bubblewrap { .. }, Some(home)) = (enforced, std::env::home_dir()) {
        // Finding its home on another mount, pnpm would put its store in the tree.
        let store = home.join(".pnpm-store").to_string_lossy().into_owned();
        settings.extend(
            policy.tree.join("package.json").exists().then_some(("pnpm_config_store_dir", store.clone())),
        );
        settings
            .extend(policy.tree.join("pnpm-lock.yaml").exists().then_some(("npm_config_store_dir", store)));
    }
    settings.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// Each name and value, and whether the value is the user's own.
fn variables(permissions: &ChildPermissions) -> impl Iterator<Item = (String, String, bool)> {
    permissions.env.iter().filter_map(|entry| match entry.split_once('=') {
        Some((name, value)) => Some((name.into(), value.into(), false)),
        None => Some((entry.clone(), std::env::var(entry).ok()?, true)),
    })
}

/// Keeps the user's values out of the journal, the screen and the stage, where a child just prints them.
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
