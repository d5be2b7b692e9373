//! The lists of globs in grants, manifests and guards.

use std::fmt;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ProtectedPath;
use crate::base::text::clip;

/// Stands for every place that likely holds a secret.
const SECRETS: &str = "@secrets";
const MAX_GLOBS: usize = 1000;
const MAX_GLOB_BYTES: usize = 4096;
const MAX_BRACES: usize = 16;
const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A list of globs from the repository's root. One that starts with `!` excludes, wherever it stands.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
#[schemars(inline, with = "Vec<String>")]
pub struct Globs(Arc<Compiled>);

#[derive(Default)]
struct Compiled {
    written: Vec<String>,
    /// The text of each glob in `include`, in the same order.
    patterns: Vec<String>,
    include: GlobSet,
    exclude: GlobSet,
    /// The list has `**`, which is by far the most common glob and needs no regex.
    everything: bool,
    /// The list has `@secrets`.
    secrets: bool,
}

impl Globs {
    pub fn parse<S: Into<String>>(written: impl IntoIterator<Item = S>) -> Result<Self, String> {
        let written: Vec<String> = written.into_iter().map(Into::into).collect();
        if written.len() > MAX_GLOBS {
            return Err(format!("a list holds at most {MAX_GLOBS} globs"));
        }
        let mut compiled = Compiled::default();
        let (mut include, mut exclude) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for text in &written {
            let bad = |why: String| format!("bad glob `{}`: {why}", clip(text, 200));
            let build = |pattern: &str| {
                let glob = GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build();
                glob.map_err(|error| bad(error.kind().to_string()))
            };
            if let Some(excluded) = text.strip_prefix('!') {
                let pattern = normalise(excluded).map_err(bad)?;
                // Excluding a folder by its bare name has to exclude what is in it.
                exclude.add(build(&pattern)?).add(build(&format!("{pattern}/**"))?);
            } else if text == SECRETS {
                compiled.secrets = true;
            } else if text == "**" {
                compiled.everything = true;
            } else {
                let pattern = normalise(text).map_err(bad)?;
                // A bare name may be a folder's.
                let inside = (!pattern.contains(WILDCARDS)).then(|| format!("{pattern}/**"));
                for pattern in [pattern].into_iter().chain(inside) {
                    include.add(build(&pattern)?);
                    compiled.patterns.push(pattern);
                }
            }
        }
        let too_complex = |_| "these globs are too complex to match".to_owned();
        compiled.include = include.build().map_err(too_complex)?;
        compiled.exclude = exclude.build().map_err(too_complex)?;
        Ok(Self(Arc::new(Compiled { written, ..compiled })))
    }

    /// The glob that matches `path` and nothing else.
    pub fn literal(path: &str) -> String {
        let escaped = globset::escape(path).replace('\\', r"\\");
        if escaped.starts_with(['!', '@']) { format!("\\{escaped}") } else { escaped }
    }

    pub fn with<S: Into<String>>(&self, more: impl IntoIterator<Item = S>) -> Result<Self, String> {
        let mut more = more.into_iter().map(Into::into).peekable();
        if more.peek().is_none() {
            Ok(self.clone())
        } else {
            Self::parse(self.0.written.iter().cloned().chain(more))
        }
    }

    pub fn written(&self) -> &[String] {
        &self.0.written
    }

    /// Whether no path can match the list.
    pub fn is_empty(&self) -> bool {
        !self.0.everything && !self.0.secrets && self.0.patterns.is_empty()
    }

    /// Whether the list covers every file, likely secrets included.
    pub(super) fn is_unbounded(&self) -> bool {
        self.0.everything && self.0.secrets && self.0.exclude.is_empty()
    }

    pub(super) fn has_secrets(&self) -> bool {
        self.0.secrets
    }

    pub fn covers(&self, path: &str) -> bool {
        let is_secret = || self.0.secrets && ProtectedPath::all_in(path, true).next().is_some();
        (self.0.everything || self.0.include.is_match(path) || is_secret()) && !self.excludes(path)
    }

    pub fn excludes(&self, path: &str) -> bool {
        !self.0.exclude.is_empty() && self.0.exclude.is_match(path)
    }

    /// Whether a glob that matches `path` spells out `place`.
    pub(super) fn names(&self, place: &ProtectedPath, path: &str) -> bool {
        (place.is_secret && self.0.secrets) || self.matching(path).any(|glob| place.is_named_by(glob))
    }

    /// For each glob that matches `path`, as much of the path as the glob spells out.
    pub(crate) fn spelled_parts<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a str> {
        self.matching(path).map(move |glob| if glob == Self::literal(path) { path } else { fixed_part(glob) })
    }

    /// Whether a glob could match something in `folder`.
    pub fn reaches_into(&self, folder: &str) -> bool {
        let within = |inner: &str, outer: &str| {
            outer.is_empty() || format!("{inner}/").starts_with(&format!("{outer}/"))
        };
        let reaches = |glob: &String| {
            let fixed = fixed_part(glob);
            let rest = glob[fixed.len()..].trim_start_matches('/');
            within(fixed, folder) || (within(folder, fixed) && (rest.contains('/') || rest.contains("**")))
        };
        self.0.everything || self.0.secrets || self.0.patterns.iter().any(reaches)
    }

    fn matching(&self, path: &str) -> impl Iterator<Item = &str> {
        self.0.include.matches(path).into_iter().map(|index| self.0.patterns[index].as_str())
    }
}

/// The whole names before a glob's first wildcard.
fn fixed_part(glob: &str) -> &str {
    match glob.find(WILDCARDS) {
        None => glob,
        Some(wildcard) => &glob[..glob[..wildcard].rfind('/').unwrap_or(0)],
    }
}

fn normalise(text: &str) -> Result<String, String> {
    let pattern = text.strip_prefix("./").unwrap_or(text);
    let pattern = if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.to_owned() };
    let why = match text {
        "" | "." | "./" => "it matches nothing; `**` is the whole tree",
        SECRETS => "likely secrets are excluded unless they are named",
        _ if text.len() > MAX_GLOB_BYTES || text.matches('{').count() > MAX_BRACES => {
            "a glob has at most 4,096 bytes and 16 pairs of braces"
        }
        _ if text.starts_with('/') => "globs start at the repository's root, so drop the leading `/`",
        _ if pattern.split('/').any(|name| matches!(name, "" | "." | "..")) => {
            "it can't hold `.`, `..` or `//`"
        }
        _ if pattern.split('/').any(|name| name.contains("**") && name != "**" && !name.contains('{')) => {
            "`**` stands alone between slashes, as in `src/**/*.rs`"
        }
        _ if has_windows_separator(text) => "write `/` between names, on every system",
        _ => return Ok(pattern),
    };
    Err(why.to_owned())
}

fn has_windows_separator(text: &str) -> bool {
    text.replace(r"\\", "")
        .split('\\')
        .skip(1)
        .any(|after| after.starts_with(|c: char| c.is_alphanumeric() || c == '.'))
}

impl fmt::Display for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.written)
    }
}

impl fmt::Debug for Globs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Globs> for Vec<String> {
    fn from(globs: Globs) -> Self {
        globs.0.written.clone()
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        Self::parse(written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_in_its_folder_and_an_exclusion_wins_wherever_it_stands() {
        let globs = Globs::parse(["!src/gen", "*.md", "src/"]).unwrap();
        for (path, covered) in [("a.md", true), ("d/a.md", false), ("src/x/y", true), ("src/gen/y", false)] {
            assert_eq!(globs.covers(path), covered, "{path}");
        }
    }

    #[test]
    fn a_literal_glob_matches_its_path_whatever_it_holds() {
        for path in ["a[1]*?.txt", "!x", "@secrets", "{a,b}", r"a\b"] {
            let globs = Globs::parse([Globs::literal(path)]).unwrap();
            assert!(globs.covers(path), "{path}");
            assert!(!globs.covers("a"), "{path}");
        }
    }
}
