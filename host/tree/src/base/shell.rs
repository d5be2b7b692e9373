//! Reads which programs a shell line starts, as far as its text shows. Nothing is expanded or run.

use std::ops::Range;

const SEPARATORS: [char; 4] = ['&', '|', ';', '\n'];

/// The words of each command in `line`, with their quotes removed. A quoted separator doesn't end a command.
pub fn commands(line: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut start = 0;
    for (end, _) in line.match_indices(SEPARATORS) {
        // `split` fails where the text ends inside quotes or after a backslash.
        if let Some(words) = shlex::split(&line[start..end]) {
            commands.push(words);
            start = end + 1;
        }
    }
    commands.push(shlex::Shlex::new(&line[start..]).collect());
    commands.retain(|words| !words.is_empty());
    commands
}

/// As [`commands`], and also the commands in each word that looks like a script, as in `sh -c 'make test'`.
pub fn commands_with_nested(line: &str) -> Vec<Vec<String>> {
    let mut all = commands(line);
    let mut nested = Vec::new();
    for words in &all {
        for (word, before) in words.iter().skip(1).zip(words) {
            if before == "-c" || word.contains(SEPARATORS) {
                nested.extend(commands_with_nested(word));
            }
        }
    }
    all.append(&mut nested);
    all
}

/// Where a line expands all its parameters. What is in single quotes or a comment doesn't count.
#[derive(Debug, Default, PartialEq)]
pub struct ParameterUses {
    /// Each `"$@"`, which gives one word for each parameter.
    pub intact: Vec<Range<usize>>,
    /// Whether there is also a form that splits or joins them, such as `$@`, `$*` or `"lint $@"`.
    pub has_mangled: bool,
}

pub fn parameter_uses(line: &str) -> ParameterUses {
    let bytes = line.as_bytes();
    let mut uses = ParameterUses::default();
    // The characters that will end the quotes and brackets that are open, innermost last.
    let mut open = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let rest = &bytes[at..];
        let starting =
            |forms: &[&'static str]| forms.iter().copied().find(|it| rest.starts_with(it.as_bytes()));
        let distance_to = |end: u8| memchr::memchr(end, &rest[1..]).map_or(rest.len(), |found| found + 1);
        let is_quoted = open.last() == Some(&b'"');
        if !is_quoted && let Some(form) = starting(&[r#""$@""#, r#""${@}""#]) {
            uses.intact.push(at..at + form.len());
            at += form.len();
            continue;
        }
        uses.has_mangled |= starting(&["$@", "${@", "$*", "${*"]).is_some();
        let starts_word = at == 0 || b" \t\n;&|(".contains(&bytes[at - 1]);
        match rest {
            [b'\\', ..] | [b'$', b'$', ..] => at += 1,
            [byte, ..] if open.last() == Some(byte) => drop(open.pop()),
            [b'$', b'(', ..] => {
                open.push(b')');
                at += 1;
            }
            [b'`', ..] => open.push(b'`'),
            _ if is_quoted => {}
            [b'"', ..] => open.push(b'"'),
            [b'(', ..] => open.push(b')'),
            [b'\'', ..] => at += distance_to(b'\''),
            [b'#', ..] if starts_word => at += distance_to(b'\n'),
            _ => {}
        }
        at += 1;
    }
    uses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_separator_ends_a_command() {
        assert_eq!(commands("a 1 && b|c; d\ne &"), [&["a", "1"][..], &["b"], &["c"], &["d"], &["e"]]);
    }

    #[test]
    fn quotes_are_removed_and_hide_separators() {
        assert_eq!(commands(r#"sh "my test.sh" 'a;b' c\;d"#), [["sh", "my test.sh", "a;b", "c;d"]]);
    }

    #[test]
    fn only_a_double_quoted_list_of_parameters_is_intact() {
        for (line, intact, has_mangled) in [
            (r#"a "$@" && b "${@}""#, 2, false),
            (r#"test -z "$(gofmt -l "$@")""#, 1, false),
            ("# it's $@\necho \"it's\" $# \"$@\"", 1, false),
            (r#"sh -c 'a "$@" $@' -- \$@ # "$@""#, 0, false),
            ("a $@", 0, true),
            ("a $*", 0, true),
            (r#"sh -c "a \"$@\"""#, 0, true),
            (r#"echo "$(a $@)""#, 0, true),
        ] {
            let uses = parameter_uses(line);
            assert_eq!((uses.intact.len(), uses.has_mangled), (intact, has_mangled), "{line}");
        }
    }

    #[test]
    fn a_continued_line_is_one_command() {
        assert_eq!(commands("sh\\\n test.sh"), [["sh", "test.sh"]]);
    }

    #[test]
    fn a_quote_that_never_ends_leaves_the_words_before_it() {
        assert_eq!(commands("make; echo 'a; b"), [["make"], ["echo"]]);
    }

    #[test]
    fn a_script_in_a_word_is_read_too_and_a_sentence_is_not() {
        assert_eq!(commands_with_nested("sh -c 'make test'")[1], ["make", "test"]);
        assert_eq!(commands_with_nested("nix-shell --run 'cd a && make'")[2], ["make"]);
        assert_eq!(commands_with_nested("echo 'make sure'").len(), 1);
    }
}
