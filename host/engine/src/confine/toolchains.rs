//! Finds the files and variables that the programs on the user's PATH need, so that a child can use those programs
//! without seeing the rest of the home folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The folders of the system's own software. A child may read all that is in them.
pub const SYSTEM: [&str; 14] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    // On openSUSE, the certificates in /etc/ssl are links to here.
    "/var/lib/ca-certificates",
    "/opt",
    "/nix/store",
    "/snap",
    "/home/linuxbrew",
    "/run/current-system",
    "/sys/devices/system/cpu",
];

/// The folders of version managers, which are opened whole, since their shims need all of them. Each pair is the
/// variable that names the folder, and the folder's default path from the home folder.
const MANAGERS: [(&str, &str); 9] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("GOROOT", ""),
    ("JAVA_HOME", ""),
];

/// The names beside a `bin` folder that belong to an installation. The folder above `bin` is not opened whole, since it
/// may hold logins, as `~/.cargo` does.
const BESIDE_BIN: [&str; 12] = [
    "lib",
    "lib64",
    "libexec",
    "include",
    "pyvenv.cfg",
    "conda-meta",
    "ssl",
    "go",
    "src",
    "pkg",
    "go.env",
    "VERSION",
];

/// Download caches. A child sees each through an overlay of its own, so that it can't change what the user's builds
/// read.
const CACHES: [&str; 13] = [
    ".cargo/registry",
    ".cargo/git",
    ".npm/_cacache",
    ".cache/node/corepack",
    ".cache/pip",
    ".cache/yarn",
    ".cache/ms-playwright",
    "go/pkg/mod",
    ".m2/repository",
    PNPM_STORE,
    ".cache/pnpm",
    ".cache/uv",
    ".yarn/berry/cache",
];

/// Where pnpm has its store by default, from the home folder.
pub const PNPM_STORE: &str = ".local/share/pnpm/store";

/// The variables that every child gets. They say who and where the user is, and which certificates to trust. None is a
/// secret.
const PASSED_ON: [&str; 16] = [
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "LC_ALL",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "PYENV_VERSION",
    "ASDF_DIR",
];

pub fn home() -> Option<PathBuf> {
    env::home_dir().filter(|home| home.is_absolute() && home.parent().is_some())
}

/// The download caches that the user has, each with its number among all that are known.
pub fn users_caches() -> Vec<(usize, PathBuf)> {
    let caches = home().into_iter().flat_map(|home| CACHES.map(|cache| home.join(cache)));
    caches.enumerate().filter(|(_, cache)| cache.is_dir()).collect()
}

/// The environment that every child starts from.
pub fn environment(checkout: &Path) -> BTreeMap<String, String> {
    let mut vars: BTreeMap<String, String> =
        PASSED_ON.into_iter().filter_map(|name| Some((name.into(), env::var(name).ok()?))).collect();
    vars.extend(managers().map(|(name, folder)| (name.into(), folder.to_string_lossy().into_owned())));
    let path = env::join_paths(search_path(checkout)).unwrap_or_default();
    let fixed = [
        ("PATH", &*path.to_string_lossy()),
        ("CI", "true"),
        ("TERM", "dumb"),
        ("NO_COLOR", "1"),
        ("STAGEKEEP_RUN", "1"),
    ];
    vars.extend(fixed.map(|(name, value)| (name.into(), value.into())));
    vars
}

/// The files and folders that a child may read, beyond `SYSTEM`. None of them lies inside another.
pub fn readable(checkout: &Path) -> Vec<PathBuf> {
    let mut found: BTreeSet<PathBuf> = managers().map(|(_, folder)| folder).collect();
    for folder in
        search_path(checkout).filter(|folder| !is_system(folder) || folder.starts_with("/usr/local"))
    {
        found.extend(installation(&folder));
        // Installers such as pipx and npm put only links on PATH, so the links' targets are needed too.
        let links = fs::read_dir(&folder).into_iter().flatten().flatten();
        let links = links.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        found.extend(links.flat_map(|link| behind_link(link.path())));
    }
    found.extend(
        home()
            .into_iter()
            .flat_map(|home| [".tool-versions", ".local/share/uv/python"].map(|path| home.join(path))),
    );
    found.extend(
        PASSED_ON
            .into_iter()
            .filter(|name| name.contains("CERT") || name.contains("_CA"))
            .filter_map(env::var_os)
            .map(PathBuf::from),
    );

    let mut outermost: Vec<PathBuf> = Vec::new();
    for path in found.into_iter().filter(|path| path.exists() && !is_system(path) && may_open(path, checkout))
    {
        if outermost.last().is_none_or(|last| !path.starts_with(last)) {
            outermost.push(path);
        }
    }
    outermost
}

fn managers() -> impl Iterator<Item = (&'static str, PathBuf)> {
    MANAGERS.into_iter().filter_map(|(name, default)| {
        let folder = match env::var_os(name) {
            Some(folder) => PathBuf::from(folder),
            None if default.is_empty() => return None,
            None => home()?.join(default),
        };
        folder.is_dir().then_some((name, folder))
    })
}

/// The folders of PATH that a child gets. Those in the checkout, such as `.venv/bin`, are left out, since they would
/// test the checkout's code and not the worktree's.
fn search_path(checkout: &Path) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter(move |folder| may_open(folder, checkout))
}

/// Whether `path` can be opened to a child without exposing the checkout, the whole home folder or stagekeep's state.
fn may_open(path: &Path, checkout: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let holds = |inner: &Path| crate::base::user_dirs::is_inside(inner, &real);
    let is_in_checkout = real.starts_with(checkout) && home().is_none_or(|home| !home.starts_with(checkout));
    let ours = crate::base::user_dirs::state().ok();
    path.is_absolute()
        && !is_in_checkout
        && !holds(checkout)
        && !home().into_iter().chain(ours).any(|folder| holds(&folder))
}

fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|system| path.starts_with(system))
}

/// The paths that the programs in `folder` need.
fn installation(folder: &Path) -> Vec<PathBuf> {
    if let Some(modules) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return vec![modules.to_owned()];
    }
    // `~/src` and `~/go` hold the user's own work, although they lie beside `~/bin`.
    let prefix =
        folder.parent().filter(|&prefix| folder.ends_with("bin") && Some(prefix) != home().as_deref());
    let belongs = |prefix: &Path, name: &str| name != "src" || prefix.join("go.env").exists();
    let beside = prefix.into_iter().flat_map(|prefix| {
        BESIDE_BIN.into_iter().filter(move |name| belongs(prefix, name)).map(|name| prefix.join(name))
    });
    beside.chain([folder.to_owned()]).collect()
}

/// The paths that the program behind `link` needs.
fn behind_link(link: PathBuf) -> Vec<PathBuf> {
    let Ok(target) = link.canonicalize() else { return Vec::new() };
    // A link may lead into a virtual environment, and from there on to an interpreter. Both are needed.
    let first_target = fs::read_link(&link).ok().filter(|target| target.is_absolute());
    let needs = |program: PathBuf| match program.parent() {
        Some(folder) if folder.ends_with("bin") || folder.iter().any(|name| name == "node_modules") => {
            installation(folder)
        }
        _ if program.is_file() => vec![program],
        _ => Vec::new(),
    };
    first_target.into_iter().chain([target]).flat_map(needs).collect()
}
