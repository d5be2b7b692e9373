//! When a confined command fails, guesses from its output which permission it lacked.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::agent::PROXIES;
use crate::base::files;
use crate::config::ChildPermissions;
use crate::confine;
use crate::policy::{CONFIG_PATH, Name};
use crate::repo::{Listing, RepoPath};

const NO_NETWORK: [&str; 10] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "eai_again",
    // Without the space, this would also match Python's `FileNotFoundError`.
    " enotfound",
    "enetunreach",
    "network is unreachable",
    "dns error",
    "dial tcp: lookup",
];
const REFUSED: [&str; 3] = ["connection refused", "econnrefused", "couldn't connect"];
/// What bubblewrap, `unshare`, Podman, Chromium and `sandbox-exec` say when they may not make a sandbox.
const NO_NESTED_SANDBOX: [&str; 9] = [
    "bwrap: creating new namespace failed",
    "bwrap: no permissions to create",
    "bwrap: setting up uid map",
    "bwrap: failed to make / slave",
    "unshare failed",
    "cannot clone: ",
    "no usable sandbox",
    "failed to move to new namespace",
    "sandbox_apply: operation not permitted",
];
const CROSS_DEVICE: [&str; 2] = ["cross-device link", "exdev"];
/// Folders that no hint names. A command that read what the checkout has built or installed would test old code.
const NEVER_SUGGESTED: [&str; 6] = [".git", "node_modules", ".venv", "target", "dist", "build"];
const MOST_OF_A_KIND: usize = 3;
const LARGEST_SETTINGS_FILE: u64 = 64 * 1024;

/// Where a user tells a package manager of a mirror or a private registry. These may hold tokens, so they
/// are hidden from commands unless the config names them.
struct RegistrySettings {
    /// What the manager says when it can't get a package.
    signs: &'static [&'static str],
    files: &'static [&'static str],
    variables: &'static [&'static str],
}

const REGISTRY_SETTINGS: [RegistrySettings; 4] = [
    RegistrySettings {
        signs: &["no matching package", "registry index was not found", "as a dependency of package"],
        files: &[".cargo/config.toml"],
        variables: &[],
    },
    RegistrySettings {
        signs: &[
            "code e40",
            "npm error network",
            "err_pnpm_fetch",
            "err_pnpm_meta_fetch",
            "request failed \\\"40",
        ],
        files: &[".npmrc", ".yarnrc"],
        variables: &["NPM_CONFIG_REGISTRY", "npm_config_registry", "NPM_TOKEN"],
    },
    RegistrySettings {
        signs: &["no matching distribution"],
        files: &[".config/pip/pip.conf", ".pip/pip.conf"],
        variables: &["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"],
    },
    RegistrySettings {
        signs: &["not found in the package registry"],
        files: &[".config/uv/uv.toml"],
        variables: &["UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL"],
    },
];

struct Failure<'a> {
    permissions: &'a ChildPermissions,
    output: &'a str,
    lowercase: String,
    checkout: &'a Path,
    tree: &'a Listing,
}

/// At most one hint for each key, with its whole new value, so that all of them can be pasted.
pub fn hints(
    name: &Name,
    permissions: &ChildPermissions,
    output: &str,
    checkout: &Path,
    tree: &Listing,
) -> Vec<String> {
    let failure = Failure { permissions, output, lowercase: output.to_lowercase(), checkout, tree };
    let extended = |key: &str, held: &[String], wanted: Vec<String>| {
        (!wanted.is_empty()).then(|| format!("{key} = {:?}", [held, &wanted].concat()))
    };
    let needs = [
        (
            "the network",
            (!permissions.network && failure.mentions(&NO_NETWORK)).then(|| "network = true".into()),
        ),
        ("a server on this machine", failure.host_ports().map(|ports| format!("host_ports = [{ports}]"))),
        ("a variable of yours", extended("env", &permissions.env, failure.variables())),
        ("a file that is not in git", extended("files", &permissions.files, failure.files())),
    ];
    let hint = |(what, setting): (&str, Option<String>)| {
        Some(format!(
            "if it needs {what}, set `{}` for `{name}` under [commands] in {CONFIG_PATH}, then run `stagekeep trust`",
            setting?
        ))
    };
    let nested = failure.mentions(&NO_NESTED_SANDBOX).then(|| {
        "a confined command can't start a sandbox of its own; turn that one off, as with Chromium's `--no-sandbox`, \
         or skip those tests, or else run `stagekeep trust --unconfined`"
            .into()
    });
    let rename = failure.mentions(&CROSS_DEVICE).then(|| {
        "its copy of the tree is a mount of its own, and may be an overlay, where a folder that was there before it \
         started can't be renamed; `mv` and `shutil.move` work, since they copy where a rename fails"
            .into()
    });
    let install = failure.wrote_to_a_toolchain().then(|| {
        "your toolchains are read-only to it; if it was adding a version or a component, install that yourself first".into()
    });
    needs.into_iter().filter_map(hint).chain([install, nested, rename].into_iter().flatten()).collect()
}

impl Failure<'_> {
    fn mentions(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.lowercase.contains(sign))
    }

    fn registry_settings(&self) -> impl Iterator<Item = &'static RegistrySettings> {
        REGISTRY_SETTINGS.iter().filter(|settings| self.mentions(settings.signs))
    }

    /// The paths on the lines that hold one of `complaints`.
    fn paths_near(&self, complaints: &[&str]) -> impl Iterator<Item = &str> {
        let lines = self.output.lines().filter(|line| complaints.iter().any(|sign| line.contains(sign)));
        lines.flat_map(|line| line.split([' ', '\'', '"', ':', '`', ','])).filter(|word| word.contains('/'))
    }

    fn missing_paths(&self) -> impl Iterator<Item = &str> {
        self.paths_near(&["No such file", "no such file", "ENOENT"])
    }

    fn wrote_to_a_toolchain(&self) -> bool {
        let toolchains = confine::toolchain_paths(self.checkout);
        self.paths_near(&["Read-only file system", "EROFS"])
            .any(|path| toolchains.iter().any(|toolchain| Path::new(path).starts_with(toolchain)))
    }

    fn host_ports(&self) -> Option<String> {
        if self.permissions.network || !self.mentions(&REFUSED) {
            return None;
        }
        let held = &self.permissions.host_ports;
        // Python and Rust don't say which port refused them, but the command's settings may.
        let mut wanted = [self.output, &self.given_settings()]
            .into_iter()
            .map(|text| {
                let new =
                    ports_in(text).into_iter().filter(|port| !held.contains(port) && is_served_here(*port));
                new.take(MOST_OF_A_KIND).map(|port| port.to_string()).collect::<Vec<_>>()
            })
            .find(|ports| !ports.is_empty())
            .unwrap_or_else(|| vec!["PORT".into()]);
        wanted.splice(..0, held.iter().map(u16::to_string));
        Some(wanted.join(", "))
    }

    /// The variables and files that the command was given, as text. It has nothing else, so that a hint tells a
    /// stage nothing that the stage could not read.
    fn given_settings(&self) -> String {
        let ChildPermissions { env, files, .. } = self.permissions;
        let value =
            |entry: &String| std::env::var(entry).map_or(entry.clone(), |value| format!("{entry}={value}"));
        let text = |file: &String| {
            let bytes = files::read_within(&self.checkout.join(file), LARGEST_SETTINGS_FILE).ok()??;
            String::from_utf8(bytes).ok()
        };
        env.iter().map(value).chain(files.iter().filter_map(text)).collect::<Vec<_>>().join("\n")
    }

    fn variables(&self) -> Vec<String> {
        let passed_on = confine::base_environment(self.checkout);
        let is_withheld = |variable: &&str| {
            let is_named = |entry: &String| entry.split('=').next() == Some(variable);
            std::env::var_os(variable).is_some()
                && !passed_on.contains_key(*variable)
                && !self.permissions.env.iter().any(is_named)
        };
        let is_the_projects = |word: &&str| {
            word.contains('_')
                && !["_", "RUST", "CARGO", "PYENV", "XDG"].iter().any(|tool| word.starts_with(tool))
        };
        let words: BTreeSet<_> = self.output.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let named = words.into_iter().filter(is_the_projects).filter(is_withheld).take(MOST_OF_A_KIND);
        let needs_proxy = self.permissions.network && self.mentions(&NO_NETWORK);
        let proxies = if needs_proxy { &PROXIES[..] } else { &[] };
        let implied = self.registry_settings().flat_map(|settings| settings.variables).chain(proxies);
        let wanted: BTreeSet<_> = named.chain(implied.copied().filter(is_withheld)).collect();
        wanted.into_iter().map(String::from).collect()
    }

    fn files(&self) -> Vec<String> {
        let is_new = |file: &String| !self.permissions.files.contains(file);
        let named: BTreeSet<_> =
            self.named_in_checkout().chain(self.named_in_home()).filter(is_new).collect();
        let wanted: Vec<_> = if named.is_empty() {
            self.dotenv_files().into_iter().filter(is_new).collect()
        } else {
            named.into_iter().collect()
        };
        wanted.into_iter().take(MOST_OF_A_KIND).collect()
    }

    fn is_ignored_file(&self, file: &str) -> bool {
        RepoPath::parse(file).is_ok_and(|path| self.tree.find(&path).is_none())
            && !file.split('/').any(|name| NEVER_SUGGESTED.contains(&name))
            && self.checkout.join(file).is_file()
    }

    fn named_in_checkout(&self) -> impl Iterator<Item = String> {
        let at_the_root = files::names_in(self.checkout).unwrap_or_default().into_iter();
        let at_the_root = at_the_root
            .filter(|file| file.contains('.') && self.output.contains(file) && self.is_ignored_file(file));
        // An absolute path leads into the copy, so only its end is found in the checkout.
        let deeper = self.missing_paths().filter_map(|path| {
            let ends = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
            [path].into_iter().chain(ends).find(|file| self.is_ignored_file(file))
        });
        at_the_root.chain(deeper.map(String::from))
    }

    fn named_in_home(&self) -> Vec<String> {
        let Some(home) = std::env::home_dir() else { return Vec::new() };
        let prefix = format!("{}/", home.display());
        let named = self.missing_paths().filter_map(|path| path.strip_prefix(&prefix));
        let implied = self.registry_settings().flat_map(|settings| settings.files).copied();
        let is_there = |file: &&str| {
            !file.is_empty() && !file.contains("stagekeep/worktrees") && home.join(file).exists()
        };
        named.filter(is_there).chain(implied.filter(is_there)).map(|file| format!("~/{file}")).collect()
    }

    /// The ignored `.env` files of the checkout and of each package in it. Output never names these, since their
    /// loaders pass over a missing file in silence.
    fn dotenv_files(&self) -> BTreeSet<String> {
        let manifests = ["package.json", "pyproject.toml", "Cargo.toml", "go.mod"];
        let packages =
            self.tree.iter().map(|entry| &entry.path).filter(|path| manifests.contains(&path.name()));
        let folders = packages.filter_map(|path| path.as_str().strip_suffix(path.name())).chain([""]);
        folders
            .flat_map(|folder| [".env", ".env.test"].map(|name| format!("{folder}{name}")))
            .filter(|file| self.is_ignored_file(file))
            .collect()
    }
}

/// The port numbers in `text`, as in `host:5432`, `/dev/tcp/host/5432`, `('host', 5432)` and `DB_PORT="5432"`.
fn ports_in(text: &str) -> BTreeSet<u16> {
    static PORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i)(?:[:/]|', |port[ =:"']+)([0-9]{4,5})\b"#).expect("the pattern is valid")
    });
    PORT.captures_iter(text).filter_map(|found| found[1].parse().ok()).filter(|port| *port >= 1024).collect()
}

/// Whether a server listens at `port`. This tries to bind the port, which unlike connecting tells that server nothing.
fn is_served_here(port: u16) -> bool {
    std::net::TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).is_err()
}
