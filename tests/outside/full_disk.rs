//! A disk that fills up at one point of a job after another.

use crate::support::*;

/// A world on a small file system of its own.
struct Cramped(World);

impl Cramped {
    fn new(world: World) -> Self {
        let script = r#"saved=$(mktemp) && tar -cf "$saved" -C "$1" . && mount -t tmpfs -o size=16m tmpfs "$1" && tar -xf "$saved" -C "$1" && rm "$saved""#;
        assert!(
            world.command("sh").args(["-c", script, "sh"]).arg(&world.outside).status().unwrap().success()
        );
        Self(world)
    }

    /// Runs `line` with this many pages to spare.
    fn squeezed(&self, pages: u64, line: &str) -> Ran {
        let free = rustix::fs::statvfs(&self.0.outside).unwrap();
        self.0.write("../filler", vec![0; ((free.f_bavail - pages) * free.f_frsize) as usize]);
        let ran = self.0.sk(line);
        std::fs::remove_file(self.0.path("../filler")).unwrap();
        ran
    }
}

impl Drop for Cramped {
    fn drop(&mut self) {
        let _ = self.0.command("umount").current_dir("/").arg("--lazy").arg(&self.0.outside).status();
    }
}

#[test]
fn a_fix_reaches_every_file_or_none() {
    let disk = Cramped::new(World::new());
    let paths: Vec<_> = (0..5).map(|number| format!("{number}.txt")).collect();
    let (old, new) = ("a  \n".to_owned() + &"b\n".repeat(5000), "a\n".to_owned() + &"b\n".repeat(5000));
    let fits = |pages: &u64| {
        paths.iter().for_each(|path| _ = disk.0.write(path, &old));
        let ran = disk.squeezed(*pages, "check --fix --only whitespace");
        disk.0.sk("check README.md").passes();
        let expected = if ran.code == Some(0) { &new } else { &old };
        assert!(
            paths.iter().all(|path| disk.0.read(path) == *expected) && disk.0.status().lines().count() == 5,
            "{ran}"
        );
        ran.code == Some(0) || ran.says("No space left").code.is_none()
    };
    assert!((0..500).find(fits).unwrap() > 0);
}

#[test]
fn a_build_stops_and_then_goes_on_to_one_merge() {
    let fits = |pages: &u64| {
        let disk = Cramped::new(World::project(""));
        let ran = disk.squeezed(*pages, "flow --auto --until=merge");
        let after = disk.0.sk("flow --auto --until=merge");
        assert!(after.code == Some(0) && disk.0.exists("greeting"), "with {pages} pages: {ran}\n{after}");
        assert_eq!(disk.0.git(&["diff", "HEAD", "--stat"]), "", "with {pages} pages: {ran}");
        assert_eq!(disk.0.read("greeting").lines().count(), 1, "with {pages} pages: {ran}\n{after}");
        disk.0.sk("pr 2").exits(2);
        disk.0.git(&["fsck", "--no-dangling"]);
        ran.code == Some(0)
    };
    let step = (24 / rounds(1)).max(1) as usize;
    assert!((0..2000).step_by(step).find(fits).unwrap() > 0);
}
