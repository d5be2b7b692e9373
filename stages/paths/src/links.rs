//! Follows a link through the tree, as the kernel would in a fresh clone.

use crate::tree::{Kind, Tree, parent};

/// Linux gives up after this many links.
const MAX_LINKS: usize = 40;

#[derive(Debug, PartialEq)]
pub enum End {
    /// At a file or a folder, or somewhere in a submodule.
    Found,
    Outside,
    Loop,
    /// Nothing is at this path, or a file is where a folder has to be.
    Missing(String),
}

pub fn follow(tree: &Tree, link: &str) -> End {
    let mut at = String::new();
    // The next name is the last.
    let mut left: Vec<_> = link.rsplit('/').collect();
    let mut links = 0;
    while let Some(name) = left.pop() {
        match name {
            "" | "." => continue,
            ".." if at.is_empty() => return End::Outside,
            ".." => {
                at.truncate(parent(&at).len());
                continue;
            }
            _ => {}
        }
        let path = if at.is_empty() { name.into() } else { format!("{at}/{name}") };
        match tree.0.get(&path) {
            Some(Kind::Folder) => at = path,
            Some(Kind::Submodule) => return End::Found,
            Some(Kind::File) if left.is_empty() => return End::Found,
            Some(Kind::Link(target)) if target.starts_with('/') => return End::Outside,
            Some(Kind::Link(_)) if links == MAX_LINKS => return End::Loop,
            Some(Kind::Link(target)) => {
                links += 1;
                left.extend(target.rsplit('/'));
            }
            Some(Kind::File) | None => return End::Missing(path),
        }
    }
    End::Found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_ends_where_the_kernel_would_end() {
        let missing = |path: &str| End::Missing(path.into());
        for (target, end) in [
            ("../a/./b//file", End::Found),
            ("..", End::Found),
            ("../deep/file", End::Found),
            ("../deep/../link", End::Loop),
            ("../library/anything", End::Found),
            ("b/file/", missing("a/b/file")),
            ("gone/../b", missing("a/gone")),
            ("B", missing("a/B")),
            ("../../a", End::Outside),
            ("/usr/bin/env", End::Outside),
        ] {
            let names = [
                ("a", Kind::Folder),
                ("a/b", Kind::Folder),
                ("a/b/file", Kind::File),
                ("a/link", Kind::Link(target.into())),
                ("deep", Kind::Link("a/b".into())),
                ("library", Kind::Submodule),
            ];
            let tree = Tree(names.map(|(path, kind)| (path.into(), kind)).into());
            assert_eq!(follow(&tree, "a/link"), end, "{target}");
        }
    }
}
