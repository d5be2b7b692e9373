//! Sensitive paths, which a grant has to name: likely secrets, and files that run later outside the sandbox. A broad
//! glob such as `**` doesn't cover them.

use unicode_normalization::UnicodeNormalization;

/// One kind of sensitive path.
#[derive(Debug, PartialEq, Eq)]
pub struct ProtectedPath {
    pattern: Pattern,
    /// A grant has to name the path for reading too, not only for writing.
    pub is_secret: bool,
    ci: Option<CiFile>,
}

/// A file that makes a CI service run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CiFile {
    /// A file in the syntax of GitHub Actions, which says when the workflow runs.
    Workflow,
    /// The file of a service whose own settings say when it runs.
    Other,
}

#[derive(Debug, PartialEq, Eq)]
enum Pattern {
    File(&'static str),
    FilePrefix(&'static str),
    FileSuffix(&'static str),
    /// One or more names in a row, at any depth.
    Folder(&'static str),
}

const fn secret(pattern: Pattern) -> ProtectedPath {
    ProtectedPath { pattern, is_secret: true, ci: None }
}

const fn runs_later(pattern: Pattern) -> ProtectedPath {
    ProtectedPath { pattern, is_secret: false, ci: None }
}

const fn ci(kind: CiFile, pattern: Pattern) -> ProtectedPath {
    ProtectedPath { pattern, is_secret: false, ci: Some(kind) }
}

use Pattern::{File, FilePrefix, FileSuffix, Folder};

pub(super) const SECRETS: &[ProtectedPath] = &[
    secret(FilePrefix(".env")),
    secret(FileSuffix(".env")),
    secret(FileSuffix(".pem")),
    secret(FileSuffix(".key")),
    secret(FileSuffix(".p8")),
    secret(FileSuffix(".p12")),
    secret(FileSuffix(".pfx")),
    secret(FileSuffix(".ppk")),
    secret(FileSuffix(".jks")),
    secret(FileSuffix(".keystore")),
    secret(FileSuffix(".tfstate")),
    secret(File("id_rsa")),
    secret(File("id_dsa")),
    secret(File("id_ecdsa")),
    secret(File("id_ed25519")),
    secret(File(".netrc")),
    secret(File(".npmrc")),
    secret(File(".pypirc")),
    secret(File(".git-credentials")),
    secret(Folder(".ssh")),
    secret(Folder(".aws")),
    secret(Folder(".gnupg")),
];

const RUN_LATER: &[ProtectedPath] = &[
    // CI
    ci(CiFile::Workflow, Folder(".github/workflows")),
    ci(CiFile::Workflow, Folder(".gitea/workflows")),
    ci(CiFile::Workflow, Folder(".forgejo/workflows")),
    runs_later(Folder(".github/actions")),
    ci(CiFile::Other, Folder(".circleci")),
    ci(CiFile::Other, Folder(".buildkite")),
    ci(CiFile::Other, Folder(".semaphore")),
    ci(CiFile::Other, Folder(".woodpecker")),
    ci(CiFile::Other, File(".woodpecker.yml")),
    ci(CiFile::Other, File(".woodpecker.yaml")),
    ci(CiFile::Other, File(".gitlab-ci.yml")),
    ci(CiFile::Other, File(".travis.yml")),
    ci(CiFile::Other, File(".drone.yml")),
    ci(CiFile::Other, File(".cirrus.yml")),
    ci(CiFile::Other, File(".appveyor.yml")),
    ci(CiFile::Other, File("appveyor.yml")),
    ci(CiFile::Other, File("azure-pipelines.yml")),
    ci(CiFile::Other, File("bitbucket-pipelines.yml")),
    ci(CiFile::Other, File("jenkinsfile")),
    // Git and its hooks
    runs_later(File(".gitattributes")),
    runs_later(File(".gitignore")),
    runs_later(File(".gitmodules")),
    runs_later(File(".lfsconfig")),
    runs_later(Folder(".githooks")),
    runs_later(Folder(".git-hooks")),
    runs_later(Folder(".hooks")),
    runs_later(Folder(".husky")),
    runs_later(FilePrefix(".pre-commit-config.")),
    runs_later(File("prek.toml")),
    runs_later(FilePrefix("lefthook.")),
    runs_later(FilePrefix(".lefthook.")),
    // Agents, editors and build tools
    runs_later(Folder(".cargo")),
    runs_later(Folder(".claude")),
    runs_later(Folder(".codex")),
    runs_later(Folder(".cursor")),
    runs_later(Folder(".gemini")),
    runs_later(Folder(".opencode")),
    runs_later(Folder(".pi")),
    runs_later(File(".mcp.json")),
    runs_later(FilePrefix("opencode.json")),
    runs_later(Folder(".devcontainer")),
    runs_later(Folder(".idea")),
    runs_later(Folder(".vscode")),
    runs_later(Folder(".zed")),
];

impl ProtectedPath {
    /// The sensitive places that `path` lies in, in any letter case. With `secrets_only`, only the likely secrets.
    pub(super) fn all_in(path: &str, secrets_only: bool) -> impl Iterator<Item = &'static Self> {
        let folded = Self::fold(path);
        let run_later = if secrets_only { &[] } else { RUN_LATER };
        let name_at = folded.rfind('/').map_or(0, |slash| slash + 1);
        let has_dot_folder = folded[..name_at].contains('.') || folded[name_at..].starts_with('.');
        SECRETS.iter().chain(run_later).filter(move |place| {
            (has_dot_folder || !matches!(place.pattern, Folder(_)))
                && place.is_in(&folded, &folded[name_at..])
        })
    }

    /// A glob names a place when its own text, read as a path, lies in that place: `**/.env*` and
    /// `certs/*.pem` do, `**` and `certs/**` don't.
    pub(super) fn is_named_by(&self, glob: &str) -> bool {
        let folded = Self::fold(glob);
        self.is_in(&folded, folded.rsplit('/').next().unwrap_or_default())
    }

    /// What kind of CI file `path` is. Services look for their files only from the repository's root.
    pub fn ci_file(path: &str) -> Option<CiFile> {
        let folded = path.to_ascii_lowercase();
        let inside = |folder: &str| folded.strip_prefix(folder)?.strip_prefix('/');
        let is_workflow =
            |name: &str| !name.contains('/') && (name.ends_with(".yml") || name.ends_with(".yaml"));
        let place = RUN_LATER.iter().find(|place| match (place.ci, &place.pattern) {
            (Some(CiFile::Workflow), Folder(folder)) => inside(folder).is_some_and(is_workflow),
            (Some(CiFile::Other), Folder(folder)) => inside(folder).is_some(),
            (Some(_), File(file)) => folded == *file,
            _ => false,
        });
        place?.ci
    }

    /// The form under which file systems that ignore case and normalisation compare names.
    pub fn fold(path: &str) -> String {
        if path.is_ascii() {
            return path.to_ascii_lowercase();
        }
        // HFS+ ignores these characters in names.
        let counts = |c: &char| !matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
        path.nfd().filter(counts).flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
    }

    fn is_in(&self, path: &str, name: &str) -> bool {
        match self.pattern {
            File(file) => name == file,
            FilePrefix(prefix) => name.starts_with(prefix),
            FileSuffix(suffix) => name.ends_with(suffix),
            Folder(folder) => path.match_indices(folder).any(|(at, _)| {
                let (before, after) = (&path[..at], &path[at + folder.len()..]);
                (before.is_empty() || before.ends_with('/')) && (after.is_empty() || after.starts_with('/'))
            }),
        }
    }
}
