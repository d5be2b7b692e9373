//! Reads which programs a shell line starts, as far as its text shows. Nothing is expanded or run.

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
