//! Recognizes the commands and file edits that give a person's consent. An agent has to ask before it uses them.

/// The first words, after `stagekeep`, of commands that can give consent. The clients' permission rules match on these.
pub const PREFIXES: [&str; 20] = [
    "trust",
    "init",
    "setup",
    "land",
    "confirm",
    "sign",
    "spec ready",
    "stage add",
    "stage update",
    "stage push",
    "run",
    "approve",
    "verify",
    "release",
    "finish",
    "resume",
    "flow --goal",
    "flow --until=merge",
    "flow --auto --until=merge",
    "agent submit --until=merge",
];

/// The commands that give consent whatever their flags are.
const COMMANDS: &[&str] = PREFIXES.split_at(11).0;
/// The flags that make any command give consent.
const FLAGS: [&str; 6] = ["--confirmed", "--until", "--yolo", "--goal", "--answer", "--config-ref"];

/// The command or flag by which a shell line gives consent, as far as its text shows. A subcommand that the shell
/// computes counts as consent, since it could be any.
pub fn in_line(line: &str) -> Option<String> {
    let bare = line.replace("\\\n", " ").replace(['\'', '"', '\\'], "");
    let redirection = regex::Regex::new(r"[\d&]*[<>]+&? ?[^\s;|&()`$]+").expect("it is a constant");
    let bare = redirection.replace_all(&bare, " ");
    bare.split([';', '|', '&', '\n', '(', ')']).find_map(|command| {
        let mut words = command
            .split_whitespace()
            .skip_while(|word| word.trim_start_matches('`').rsplit('/').next() != Some("stagekeep"));
        words.next()?;
        let words: Vec<_> = words.collect();
        let is_global = |at: usize| words[at].starts_with('-') || (at > 0 && words[at - 1] == "-C");
        let named: Vec<_> = (0..words.len())
            .filter(|&at| !is_global(at))
            .map(|at| words[at].trim_end_matches('`'))
            .take(2)
            .collect();
        let is_computed = named.first().is_some_and(|first| first.contains(['$', '`']))
            || matches!(named[..], ["spec" | "stage", second] if second.contains(['$', '`']));
        let command = COMMANDS
            .iter()
            .copied()
            .find(|command| format!("{} ", named.join(" ")).starts_with(&format!("{command} ")));
        let is_given =
            |flag: &&str| words.iter().any(|word| word.trim_end_matches('`').split('=').next() == Some(flag));
        // `agent get` only repeats `--until` in the command that it prints.
        let flag = if named == ["agent", "get"] { None } else { FLAGS.into_iter().find(is_given) };
        flag.or(command).or(is_computed.then_some("a computed command")).map(String::from)
    })
}

/// Whether a client's rule for one of [`PREFIXES`] is sure to match `line`.
pub fn matches_prefix(line: &str) -> bool {
    let rest = line
        .trim()
        .strip_prefix("stagekeep ")
        .filter(|rest| !rest.contains(|c| ";|&\n()<>$`*?{}\\".contains(c)));
    rest.is_some_and(|rest| {
        PREFIXES.iter().any(|prefix| format!("{rest} ").starts_with(&format!("{prefix} ")))
    })
}

/// Whether an edit to `path` could ready a spec, loosen a rule or turn the hook off.
pub fn in_path(path: &str) -> bool {
    let path = path.to_lowercase();
    let is_state = path.starts_with(".flow/")
        && [".json", "/stagekeep.toml", "/stagekeep.lock"].iter().any(|end| path.ends_with(end));
    let settings = [
        ".git/",
        ".claude/settings",
        ".mcp.json",
        ".codex/",
        ".opencode/plugins/",
        "opencode.json",
        ".pi/extensions/",
    ];
    is_state || settings.iter().any(|start| path.starts_with(start))
}
