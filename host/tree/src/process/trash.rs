//! Deletes large folders without making the user wait.

use std::fs;
use std::path::Path;

use super::Child;
use crate::base::{Result, files, user_dirs};

/// A folder with no more entries than this is deleted sooner than a process is started.
const FEW_ENTRIES: usize = 200;

/// Also takes what an earlier process was killed before deleting. Tools leave folders that have to be made writable.
const EMPTY_TRASH: &str = r#"rm -rf -- "$1"/* || { chmod -R u+rwx "$1"; rm -rf -- "$1"/*; }"#;

/// Takes `path` away at once, if it exists. A large folder is deleted by a process that outlives this one.
pub fn discard(path: &Path) -> Result<()> {
    let mut room = FEW_ENTRIES;
    if fits_in(path, &mut room) {
        return files::remove_tree(path);
    }
    let trash = user_dirs::state()?.join("trash");
    files::create_private_dir(&trash)?;
    if fs::rename(path, trash.join(format!("{:016x}", rand::random::<u64>()))).is_err() {
        // The folder is on another file system.
        return files::remove_tree(path);
    }
    let shell = Child::new("/bin/sh").args(["-c", EMPTY_TRASH, "sh"]).args([&trash]);
    shell.current_dir(Path::new("/")).detach()
}

/// Whether `path` has at most `room` entries at all depths. Lowers `room` by the entries that it has counted.
fn fits_in(path: &Path, room: &mut usize) -> bool {
    if !path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return true;
    }
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        let Some(left) = room.checked_sub(1) else { return false };
        *room = left;
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !fits_in(&entry.path(), room) {
            return false;
        }
    }
    true
}
