//! The `on` key of a workflow, in the syntax that GitHub, Gitea and Forgejo share.

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// A pull request, as a workflow's filters see it.
pub struct PullChange<'a> {
    pub base: &'a str,
    /// `None` for a fork, whose pushes start nothing in this repository.
    pub pushed_branch: Option<&'a str>,
    /// `None` where they are not known, as in a shallow clone. Every `paths` filter then passes.
    pub paths: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Workflow {
    on: Value,
}

/// Whether the workflow runs on the head of `change`. `None` if it can't be understood.
pub fn starts(yaml: &[u8], change: &PullChange<'_>) -> Option<bool> {
    // In YAML 1.1, a branch named `y` or `off` would be a boolean.
    let options = serde_saphyr::options! { strict_booleans: true };
    let Workflow { on } = serde_saphyr::from_slice_with_options(yaml, options).ok()?;
    let events: Vec<(&str, &Value)> = match &on {
        Value::Object(events) => events.iter().map(|(name, filters)| (name.as_str(), filters)).collect(),
        names => strings(names)?.into_iter().map(|name| (name, &Value::Null)).collect(),
    };
    for (event, filters) in events {
        if fires(event, filters, change)? {
            return Some(true);
        }
    }
    Some(false)
}

fn fires(event: &str, filters: &Value, change: &PullChange<'_>) -> Option<bool> {
    let has = |key: &str| !filters[key].is_null();
    let branch = match (event, change.pushed_branch) {
        ("pull_request" | "pull_request_target", _) => change.base,
        ("push", Some(branch)) => branch,
        _ => return Some(false),
    };
    if !filters.is_null() && !filters.is_object() {
        return None;
    }
    let is_for_tags = (has("tags") || has("tags-ignore")) && !has("branches") && !has("branches-ignore");
    // Without `synchronize`, a commit that is pushed to an open pull request gets no run.
    let skips_commits = has("types") && !strings(&filters["types"])?.contains(&"synchronize");
    let is_skipped = if event == "push" { is_for_tags } else { skips_commits };
    if is_skipped || !passes(filters, "branches", &[branch])? {
        return Some(false);
    }
    match &change.paths {
        Some(paths) => passes(filters, "paths", paths),
        None => Some(true),
    }
}

/// Whether any of `names` gets through the filter `key`, or through `key`-ignore.
fn passes(filters: &Value, key: &str, names: &[impl AsRef<str>]) -> Option<bool> {
    let (list, must_match) = match (&filters[key], &filters[format!("{key}-ignore")]) {
        (Value::Null, Value::Null) => return Some(true),
        (wanted, Value::Null) => (wanted, true),
        (Value::Null, ignored) => (ignored, false),
        _ => return None,
    };
    let mut patterns = Vec::new();
    for pattern in strings(list)? {
        let negated = pattern.strip_prefix('!');
        patterns.push((to_regex(negated.unwrap_or(pattern))?, negated.is_none()));
    }
    // The last pattern that matches decides.
    let matches = |name: &str| {
        patterns.iter().rfind(|(regex, _)| regex.is_match(name)).is_some_and(|&(_, includes)| includes)
    };
    Some(names.iter().any(|name| matches(name.as_ref()) == must_match))
}

/// These patterns are not globs: `?` and `+` repeat the character before them, and `**.js` crosses folders.
fn to_regex(pattern: &str) -> Option<Regex> {
    let (mut regex, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        let (length, piece) = match first {
            '*' if rest.starts_with("**/") => (3, "(?:.*/)?".into()),
            '*' if rest.starts_with("**") => (2, ".*".into()),
            '*' => (1, "[^/]*".into()),
            '?' | '+' => (1, first.to_string()),
            '[' => rest.find(']').map(|end| (end + 1, rest[..=end].into()))?,
            '\\' => rest[1..]
                .chars()
                .next()
                .map(|next| (1 + next.len_utf8(), regex::escape(&next.to_string())))?,
            _ => (first.len_utf8(), regex::escape(&first.to_string())),
        };
        regex += &piece;
        rest = &rest[length..];
    }
    Regex::new(&format!("(?s)^(?:{regex})$")).ok()
}

/// One string, or a list of some.
fn strings(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(only) => Some(vec![only]),
        Value::Array(items) if !items.is_empty() => items.iter().map(Value::as_str).collect(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change() -> PullChange<'static> {
        let paths = ["src/app/main.js", "README.md"].map(String::from).into();
        PullChange { base: "main", pushed_branch: Some("fn-1-greet"), paths: Some(paths) }
    }

    #[test]
    fn a_workflow_starts_if_one_event_passes_all_its_filters() {
        for yaml in [
            "on: push",
            "\u{feff}on: [schedule, pull_request]\r\n",
            "# No paths are left out.\njobs: {}\n'on':\n  pull_request:\n",
            "on: {pull_request_target: {types: [opened, synchronize], branches: [off, 'ma*']}}",
            "on: {push: {branches: main, paths: &paths ['**.js']}, pull_request: {paths: *paths}}",
            "on: {pull_request: {paths-ignore: ['**/*.md']}}",
            "on: {pull_request: {paths: ['src/**', '!src/app/**', '**/main.jsx?']}}",
            "on: {push: {tags: [v1], branches: ['fn-[0-9]+-*']}}",
            "on: {push: {branches-ignore: [main]}}",
        ] {
            assert_eq!(starts(yaml.as_bytes(), &change()), Some(true), "{yaml}");
        }
        for yaml in [
            "# Not for a pull_request.\non: {schedule: [{cron: '0 0 * * *'}], workflow_call: }",
            "on: [pull_request_review, merge_group]",
            "on: {push: {branches: [main]}}",
            "on: {push: {tags: ['**']}}",
            "on: {pull_request: {types: [closed]}}",
            "on: {pull_request: {branches: ['release/**']}}",
            "on: {pull_request: {paths: ['*.js', 'docs/**']}}",
            "on: {pull_request: {paths: ['src/**', '!**.js']}}",
            "on: {pull_request: {paths-ignore: ['**/*.md', 'src/**']}}",
        ] {
            assert_eq!(starts(yaml.as_bytes(), &change()), Some(false), "{yaml}");
        }
    }

    #[test]
    fn a_fork_pushes_nothing_here_and_unknown_paths_pass() {
        assert_eq!(starts(b"on: push", &PullChange { pushed_branch: None, ..change() }), Some(false));
        assert_eq!(starts(b"on: {push: {paths: [x]}}", &PullChange { paths: None, ..change() }), Some(true));
    }

    #[test]
    fn what_is_not_understood_gives_no_answer() {
        for yaml in [
            &b""[..],
            b"on: \xff",
            b"on: [schedule",
            b"jobs: {}",
            b"on:",
            b"on: schedule\non: push",
            b"on: schedule\n---\non: push",
            b"on: {pull_request: [main]}",
            b"on: {pull_request: {paths: ['[a']}}",
            b"on: {pull_request: {paths: [a], paths-ignore: [b]}}",
        ] {
            assert_eq!(starts(yaml, &change()), None, "{}", String::from_utf8_lossy(yaml));
        }
    }
}
