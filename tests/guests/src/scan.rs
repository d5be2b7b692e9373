//! Walks the tree with `std::fs`, and scans each file. The benchmark runs it natively and as a stage.

mod tally;

use std::path::Path;
use std::{fs, io};

use tally::Tally;

fn main() -> io::Result<()> {
    let mut tally = Tally::default();
    walk(Path::new("."), &mut tally)?;
    println!("{tally}");
    Ok(())
}

fn walk(folder: &Path, tally: &mut Tally) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()? {
            kind if kind.is_file() => tally.add(&fs::read(entry.path())?),
            kind if kind.is_dir() && entry.file_name() != ".git" => walk(&entry.path(), tally)?,
            _ => {}
        }
    }
    Ok(())
}
