//! Which parser a file gets.

use stagekeep_sdk::text;

use crate::problem::Problem;
use crate::{json, template, yaml};

/// A `.json` file with one of these words in its name is read by a tool that allows comments.
const COMMENTED_NAMES: &[&str] = &[
    "appsettings",
    "babelrc",
    "cspell",
    "deno",
    "devcontainer",
    "eslintrc",
    "jsconfig",
    "launchSettings",
    "markdownlint",
    "mocharc",
    "oxfmtrc",
    "oxlintrc",
    "pyrightconfig",
    "renovate",
    "rush",
    "tsconfig",
    "tsdoc",
    "tslint",
    "turbo",
    "typedoc",
];

/// As above, for tools whose file names are ordinary words.
const COMMENTED_PREFIXES: &[&str] = &["api-extractor", "language-configuration"];

const COMMENTED_FOLDERS: &[&str] = &[".devcontainer", ".vscode", ".zed"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    JsonWithComments,
    Toml,
    Yaml,
}

impl Format {
    pub fn of(path: &str) -> Option<Self> {
        match text::extension(path) {
            "json" if !allows_comments(path) => Some(Self::Json),
            "json" | "jsonc" => Some(Self::JsonWithComments),
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }

    pub fn rule(self) -> &'static str {
        match self {
            Self::Json | Self::JsonWithComments => "json",
            Self::Toml => "toml",
            Self::Yaml => "yaml",
        }
    }

    /// The largest file whose parsing stays inside the stage's memory. TOML is built into a tree,
    /// and YAML keeps the keys of its open mappings.
    pub fn max_mib(self) -> u64 {
        match self {
            Self::Json | Self::JsonWithComments => 64,
            Self::Toml => 1,
            Self::Yaml => 8,
        }
    }

    pub fn check(self, contents: &[u8]) -> Result<(), Problem> {
        let contents = contents.strip_prefix(text::BOM).unwrap_or(contents);
        let source = str::from_utf8(contents)
            .map_err(|error| Problem::at_offset(contents, error.valid_up_to(), "not UTF-8"))?;
        let parsed = match self {
            Self::Json => json::check(contents),
            Self::JsonWithComments => json::check_with_comments(contents),
            Self::Toml => check_toml(source),
            Self::Yaml => yaml::check(source),
        };
        match parsed {
            Err(problem) if template::explains(source, problem.at.line) => Ok(()),
            parsed => parsed,
        }
    }
}

fn allows_comments(path: &str) -> bool {
    let name = text::file_name(path);
    name.split(['.', '-', '_']).any(|word| COMMENTED_NAMES.contains(&word))
        || COMMENTED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || path.split('/').any(|folder| COMMENTED_FOLDERS.contains(&folder))
}

fn check_toml(source: &str) -> Result<(), Problem> {
    toml::de::DeTable::parse(source).map(drop).map_err(|error| {
        Problem::at_offset(source.as_bytes(), error.span().map_or(0, |span| span.start), error.message())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line and column of the problem, if there is one.
    fn problem(path: &str, contents: impl AsRef<[u8]>) -> Option<(usize, usize)> {
        let problem = Format::of(path).unwrap().check(contents.as_ref()).err()?;
        Some((problem.at.line, problem.at.column))
    }

    #[test]
    fn valid_files_pass() {
        for (path, contents) in [
            ("a.json", "\u{FEFF}{\"a\": [1e999, null], \"//\": 1, \"//\": 2}"),
            ("tsconfig.base.json", "// é\n{\"a\": \"//\\\"\", /* * */ \"b\": [1, /**/],\n}"),
            ("x/.vscode/settings.json", "// nothing yet"),
            ("a.toml", "\u{FEFF}[a]\r\nb = 1979-05-27\r\n"),
            ("a.yml", ""),
            ("a.yml", "a: !Ref b\n---\na: !!python/name:c\n"),
            ("a.yml", "a: &a {b: 1}\nc:\n  <<: *a\n  <<: *a\n  b: b\n  1: x\n  '1': x\n  ? [b]\n  : b\n"),
        ] {
            assert_eq!(problem(path, contents), None, "{contents}");
        }
    }

    #[test]
    fn problems_are_located_in_characters() {
        for (path, contents, at) in [
            ("a.json", "{\n\"é\": 1,}", (2, 8)),
            ("a.json", "// no\n{}", (1, 1)),
            ("a.json", "{} {}", (1, 4)),
            ("a.json", "", (1, 1)),
            ("a.jsonc", "/* é\né */ {\"a\" 1}", (2, 11)),
            ("a.jsonc", "[,]", (1, 2)),
            ("a.jsonc", "{} /* open", (1, 4)),
            ("a.toml", "a = 1\na = 2\n", (2, 1)),
            ("a.toml", "'é' = ?\n", (1, 7)),
            ("a.yaml", "a: 1\n---\né: b: c\n", (3, 5)),
            ("a.yaml", "a: *missing\n", (1, 4)),
            ("a.yaml", "a:\n  b: [c]\n  'b': 2\n", (3, 3)),
        ] {
            assert_eq!(problem(path, contents), Some(at), "{contents}");
        }
        assert_eq!(problem("a.json", b"\"caf\xE9\""), Some((1, 5)));
    }

    #[test]
    fn templates_pass() {
        for (path, contents) in [
            ("a.yaml", "{{- if .Values.on }}\na: 1\n{{- end }}\n"),
            ("a.yaml", "a: \"{{ template \"name\" . }}\"\n"),
            ("a.yml", "<% 3.times do |i| %>\na: 1\n<% end %>\n"),
            ("a.toml", "{% if cli %}\n[bin]\n{% endif %}\n"),
            ("a.json", "{\"a\": {{ value }}}"),
        ] {
            assert_eq!(problem(path, contents), None, "{contents}");
        }
    }

    #[test]
    fn expressions_inside_values_excuse_nothing() {
        for line in ["a: ${{ github.sha }}", "a: \"{{ item }}\"", "a: echo {{ item }}", "# {{ item }}"] {
            assert_eq!(problem("a.yml", format!("{line}\nb: c: d\n")), Some((2, 5)), "{line}");
        }
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        const DEPTH: usize = 100_000;
        let arrays = "[".repeat(DEPTH) + &"]".repeat(DEPTH);
        assert_eq!(problem("a.json", &arrays), None);
        assert!(problem("a.yaml", &arrays).is_some());
        assert!(problem("a.yaml", "- ".repeat(DEPTH)).is_some());
        assert!(problem("a.toml", format!("a = {arrays}")).is_some());
        assert!(problem("a.toml", "a.".repeat(DEPTH) + "a = 1").is_some());
    }

    #[test]
    fn aliases_are_not_expanded() {
        let level = |n: usize| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1);
        assert_eq!(
            problem("a.yaml", format!("k0: &k0 a\n{}", (1..200).map(level).collect::<String>())),
            None
        );
    }
}
