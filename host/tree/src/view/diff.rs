//! Shows a change as a unified diff.

use std::fmt::Write;
use std::time::Duration;

use similar::TextDiff;

use super::{Change, Content};

/// How long the search for a short diff may take. After that the diff is still right, only longer than it needs to be.
pub(super) const EFFORT: Duration = Duration::from_secs(1);

/// One file's change, in the form that `git apply` reads.
pub fn unified_diff(change: &Change) -> String {
    let name = |side: &str| quoted(&[side.as_bytes(), &change.path.to_bytes()].concat());
    let mode = |content: &Content| if content.is_executable() { "100755" } else { "100644" };
    let mut out = format!("diff --git {} {}\n", name("a/"), name("b/"));
    let _ = match (change.before.as_ref().map(mode), change.after.as_ref().map(mode)) {
        (None, Some(new)) => writeln!(out, "new file mode {new}"),
        (Some(old), None) => writeln!(out, "deleted file mode {old}"),
        (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old}\nnew mode {new}"),
        _ => Ok(()),
    };

    let [old_name, new_name] = [("a/", &change.before), ("b/", &change.after)]
        .map(|(side, content)| if content.is_some() { name(side) } else { "/dev/null".to_owned() });
    match (lines(&change.before), lines(&change.after)) {
        (Some(old), Some(new)) if old == new => {}
        (Some(old), Some(new)) => {
            let _ = writeln!(out, "--- {old_name}\n+++ {new_name}");
            for hunk in
                TextDiff::configure().timeout(EFFORT).diff_slices(&old, &new).unified_diff().iter_hunks()
            {
                let _ = writeln!(out, "{}", hunk.header());
                for line in hunk.iter_changes() {
                    let end =
                        if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
                    let _ = write!(out, "{}{}{end}", line.tag(), line.value());
                }
            }
        }
        _ => drop(writeln!(out, "Binary files {old_name} and {new_name} differ")),
    }
    out
}

/// The lines of a file, or `None` if the file is not text. As in git, only a line feed ends a line.
fn lines(content: &Option<Content>) -> Option<Vec<&str>> {
    let bytes = content.as_ref().map_or(&[][..], |content| &content.bytes);
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .map(|text| text.split_inclusive('\n').collect())
}

/// A file's name as git writes it in a diff: in quotes and with octal escapes, if it holds special characters.
fn quoted(name: &[u8]) -> String {
    let is_plain = |c: char| !c.is_control() && c != '"' && c != '\\';
    if let Some(plain) = str::from_utf8(name).ok().filter(|name| name.chars().all(is_plain)) {
        return plain.to_owned();
    }
    let spell = |&byte: &u8| match byte.is_ascii() && is_plain(byte.into()) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", name.iter().map(spell).collect::<String>())
}
