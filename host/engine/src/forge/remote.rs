//! `origin`: where it is on the web, and the git calls that every hosted forge shares.

use std::collections::HashMap;
use std::time::Duration;

use super::PullRequest;
use crate::base::{Error, Result};
use crate::config::ForgeSettings;
use crate::net::HttpOrigin;
use crate::repo::{Git, ObjectId, Repo, branches, commit, filters, history};

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct Remote {
    pub repo: Repo,
    /// The forge's own address, with any folder that it is served from.
    pub site: String,
    pub owner: String,
    pub name: String,
    /// Git settings that sign us in. They are passed in the environment, since `ps` would show arguments.
    pub sign_in: Vec<(String, String)>,
    pub expects_ci: Option<bool>,
}

/// `origin` as a web address, with no credentials in it.
pub fn web_address(repo: &Repo) -> Result<Option<String>> {
    Ok(repo.git("config").args(["--get", "remote.origin.url"]).optional_line()?.as_deref().and_then(to_web))
}

fn to_web(remote: &str) -> Option<String> {
    let (scheme, authority, path) = match remote.split_once("://") {
        Some((scheme, rest)) => rest.split_once('/').map(|(authority, path)| (scheme, authority, path))?,
        None => remote.split_once(':').map(|(authority, path)| ("ssh", authority, path))?,
    };
    let host = authority.rsplit('@').next().filter(|host| !host.is_empty() && !host.contains('/'))?;
    let site = match scheme {
        "http" | "https" => format!("{scheme}://{host}"),
        _ if is_alias(host.split(':').next()?) => return None,
        _ => format!("https://{}", host.split(':').next()?.replace("ssh.github.com", "github.com")),
    };
    Some(format!("{site}/{}", path.trim_matches('/').trim_end_matches(".git")))
}

/// Whether `host` is an alias from the user's SSH or git config, such as `work` or `github.com-work`. A token must
/// not be sent to a server of that name.
fn is_alias(host: &str) -> bool {
    let Some((_, ending)) = host.rsplit_once('.') else { return true };
    let is_domain = ending.starts_with("xn--") || ending.bytes().all(|byte| byte.is_ascii_alphabetic());
    host.starts_with("github.com.") || !(is_domain || host.parse::<std::net::Ipv4Addr>().is_ok())
}

impl Remote {
    pub fn of(repo: &Repo, settings: &ForgeSettings) -> Result<Self> {
        let address = settings.url.as_deref().map_or_else(|| web_address(repo), |url| Ok(to_web(url)))?;
        let parts = address.as_deref().and_then(|address| {
            let (rest, name) = address.rsplit_once('/')?;
            let (site, owner) = rest.rsplit_once('/')?;
            HttpOrigin::of(address).is_ok().then_some((site, owner, name))
        });
        let (site, owner, name) =
            parts.filter(|(site, ..)| HttpOrigin::of(site).is_ok()).ok_or_else(|| {
                Error::input("cannot tell where the repository is on the forge")
                    .hint("add the remote `origin`, or set `url = \"https://HOST/OWNER/NAME\"` under [forge]")
                    .hint("an `origin` that names an SSH alias needs `url`")
            })?;
        Ok(Self {
            repo: repo.clone(),
            site: site.into(),
            owner: owner.into(),
            name: name.into(),
            sign_in: Vec::new(),
            expects_ci: settings.expects_ci,
        })
    }

    /// The number in `12`, `#12` or a URL of this repository. Naming a pull request is consent to merge it, so
    /// another repository's URL is refused.
    pub(crate) fn number_in(&self, text: &str) -> Result<u64> {
        let ours = format!("{}/{}/{}/", self.site, self.owner, self.name);
        if !text.contains('/') {
            return super::number_in(text);
        }
        let rest = text
            .get(..ours.len())
            .filter(|start| start.eq_ignore_ascii_case(&ours))
            .map(|_| &text[ours.len()..]);
        let rest =
            rest.ok_or_else(|| Error::input(format!("`{text}` is not in this repository, which is {ours}")))?;
        super::number_in(rest.split(['/', '#', '?']).nth(1).unwrap_or(text))
    }

    fn git(&self, subcommand: &'static str) -> Git {
        let git = self.repo.git(subcommand).timeout(TRANSFER_TIMEOUT);
        let first: usize =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        let git = git.env("GIT_CONFIG_COUNT", (first + self.sign_in.len()).to_string());
        (first..).zip(&self.sign_in).fold(git, |git, (at, (key, value))| {
            git.env(&format!("GIT_CONFIG_KEY_{at}"), key).env(&format!("GIT_CONFIG_VALUE_{at}"), value)
        })
    }

    pub(super) fn fetch_refs(&self, refspecs: &[&str]) -> Result<()> {
        let _lock = self.repo.take_turn()?;
        let flags = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance"];
        // The user's config could otherwise have this delete or overwrite refs of theirs, such as tags.
        let only_these = ["--no-prune", "--no-prune-tags", "--refmap=", "--recurse-submodules=no"];
        self.git("fetch").args(flags).args(only_these).args(["origin"]).args(refspecs).bytes().map(drop)
    }

    /// The objects that the server has under exactly these ref names, in the server's order.
    fn listed(&self, names: &[&str]) -> Result<Vec<ObjectId>> {
        let lines = self.git("ls-remote").args(["origin"]).args(names).line()?;
        let exact =
            lines.lines().filter_map(|line| line.split_once('\t')).filter(|(_, name)| names.contains(name));
        exact.map(|(id, _)| ObjectId::parse(id)).collect()
    }

    pub fn fetch(&self, branch: &str) -> Result<Option<ObjectId>> {
        branches::check_name(branch)?;
        let name = format!("refs/heads/{branch}");
        match self.fetch_refs(&[&format!("+{name}:refs/remotes/origin/{branch}")]) {
            Ok(()) => branches::last_seen(&self.repo, branch, true),
            Err(_) if self.listed(&[&name]).is_ok_and(|found| found.is_empty()) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Adds the forge's tags to ours. A tag that differs from ours of that name is an error, and ours stays.
    pub fn fetch_tags(&self) -> Result<()> {
        let Err(error) = self.fetch_refs(&["refs/tags/*:refs/tags/*"]) else { return Ok(()) };
        // A quiet fetch doesn't say which refs it refused.
        let moved = self.moved_tags().unwrap_or_default();
        if moved.is_empty() {
            return Err(error);
        }
        Err(Error::needs_person(format!(
            "these tags differ between the forge and this clone: {}",
            moved.join(", ")
        ))
        .hint("to take the forge's, run `git fetch --force origin tag NAME` for each"))
    }

    fn moved_tags(&self) -> Result<Vec<String>> {
        let theirs = self.git("ls-remote").args(["--tags", "--refs", "origin"]).line()?;
        let format = "--format=%(refname) %(objectname)";
        let ours = self.repo.git("for-each-ref").args([format, "refs/tags"]).line()?;
        let ours: HashMap<_, _> = ours.lines().filter_map(|line| line.split_once(' ')).collect();
        let mut moved = Vec::new();
        for (id, name) in theirs.lines().filter_map(|line| line.split_once('\t')) {
            if ours.get(name).is_some_and(|&own| own != id) {
                moved.extend(name.strip_prefix("refs/tags/").map(String::from));
            }
        }
        Ok(moved)
    }

    pub(crate) fn fetch_head(&self, pull: &PullRequest) -> Result<()> {
        let is_here = || history::find_commit(&self.repo, pull.head.as_str()).map(|found| found.is_some());
        if !is_here()? {
            self.fetch_refs(&[&format!("refs/pull/{}/head", pull.number)])?;
        }
        // `refs/pull/N/head` follows a push only after a moment.
        if !is_here()? && !pull.is_from_fork {
            self.fetch(&pull.branch)?;
        }
        if !is_here()? {
            return Err(Error::failed(format!("the head of {} is moving; try again", pull.url)));
        }
        Ok(())
    }

    pub fn push(&self, branch: &str, head: &ObjectId) -> Result<()> {
        branches::check_name(branch)?;
        self.push_large_files(head)?;
        self.push_ref(&[&format!("{head}:refs/heads/{branch}")])
    }

    /// Pushes the LFS files of `head`. Git LFS does this in a pre-push hook, and we run no hooks.
    pub(super) fn push_large_files(&self, head: &ObjectId) -> Result<()> {
        if filters::lfs_objects(&self.repo)?.exists() || self.repo.common_dir.join("lfs/objects").exists() {
            self.git("lfs").args(["push", "origin", head.as_str()]).bytes()?;
        }
        Ok(())
    }

    /// Moves a ref on the server from `old` to `new`, where `None` means no ref. `false` if the ref was not at
    /// `old`. This is not for branches.
    pub(super) fn swap(&self, name: &str, old: Option<&ObjectId>, new: Option<&ObjectId>) -> Result<bool> {
        let [from, to] = [old, new].map(|id| id.map_or("", ObjectId::as_str));
        // After a failure, look at the ref. Servers word a lost race differently, and the reply to a push that won
        // can be lost.
        self.push_ref(&[&format!("--force-with-lease={name}:{from}"), &format!("{to}:{name}")])
            .map(|()| true)
            .or_else(|error| {
                let now = self.listed(&[name])?.pop();
                if now.as_ref() == old { Err(error) } else { Ok(now.as_ref() == new) }
            })
    }

    fn push_ref(&self, args: &[&str]) -> Result<()> {
        let flags = ["--quiet", "--no-follow-tags", "--recurse-submodules=no", "origin"];
        self.git("push").args(flags).args(args).bytes().map(drop)
    }

    /// Makes and pushes a tag, unless the forge has it on `target` already. A tag on another commit is never moved.
    pub(crate) fn push_tag(&self, tag: &str, target: &ObjectId, message: &str) -> Result<()> {
        let name = format!("refs/tags/{tag}");
        match self.listed(&[&name, &format!("{name}^{{}}")])?.pop() {
            Some(found) if found == *target => Ok(()),
            Some(found) => {
                Err(Error::failed(format!("the forge has the tag `{tag}` already, on {}", found.short())))
            }
            None => commit::tag(&self.repo, tag, target, message).and_then(|()| self.push_ref(&[&name])),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::to_web;

    #[test]
    fn every_spelling_of_a_remote_gives_its_web_address_and_no_password() {
        for remote in [
            "git@github.com:acme/shop.git",
            "ssh://git@ssh.github.com:443/acme/shop",
            "https://me:hunter2@github.com/acme/shop.git/",
        ] {
            assert_eq!(to_web(remote).as_deref(), Some("https://github.com/acme/shop"), "{remote}");
        }
        assert_eq!(
            to_web("http://host:3000/git/acme/shop").as_deref(),
            Some("http://host:3000/git/acme/shop")
        );
        assert_eq!(["../shop.git", "file:///srv/shop", "git@work:acme/shop"].map(to_web), [None, None, None]);
    }

    #[test]
    fn an_ssh_alias_is_not_taken_for_a_host() {
        for alias in ["github.com-work", "github.com_2", "github.com.work", "git.example.com-me"] {
            assert_eq!(to_web(&format!("git@{alias}:acme/shop")), None, "{alias}");
            assert_eq!(to_web(&format!("ssh://git@{alias}:22/acme/shop")), None, "{alias}");
        }
        for host in ["git.my-firm.example", "192.0.2.7", "git.xn--p1ai"] {
            assert_eq!(
                to_web(&format!("ssh://git@{host}:22/acme/shop")),
                Some(format!("https://{host}/acme/shop"))
            );
        }
    }
}
