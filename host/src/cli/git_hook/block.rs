//! Our marked lines in a file that may have other people's lines too.

const START: &str = "# >>> stagekeep: `stagekeep setup git --remove` takes these lines out\n";
const END: &str = "# <<< stagekeep\n";

pub fn marked(lines: &str) -> String {
    format!("{START}{lines}{END}")
}

/// The text before our lines and the text after them. `None` if they are not there.
pub fn around(text: &str) -> Option<(&str, &str)> {
    let (before, rest) = text.split_once(START)?;
    Some((before, rest.split_once(END)?.1))
}

/// `text` with `lines` in place of our lines. `None` if it has none.
pub fn replaced(text: &str, lines: &str) -> Option<String> {
    around(text).map(|(before, after)| format!("{before}{}{after}", marked(lines)))
}

/// `text` without our lines. `None` if it has none.
pub fn removed(text: &str) -> Option<String> {
    around(text).map(|(before, after)| format!("{before}{after}"))
}
