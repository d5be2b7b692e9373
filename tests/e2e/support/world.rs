//! A repository and a home folder of one test's own.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::Ran;

pub struct World {
    _scratch: tempfile::TempDir,
    /// Holds `repo`, `home`, and whatever a test puts beside them.
    pub outside: PathBuf,
    pub repo: PathBuf,
    pub env: BTreeMap<String, String>,
}

pub struct Running {
    args: Vec<String>,
    child: Child,
    printed: Vec<u8>,
}

impl World {
    /// A repository with no commits.
    pub fn empty() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let outside = scratch.path().canonicalize().unwrap();
        // From a folder that is no repository, a command would climb to that one and write there.
        assert!(
            !outside.ancestors().any(|above| above.join(".git").exists()),
            "set TMPDIR outside any repository"
        );
        let repo = outside.join("repo");
        fs::create_dir_all(&repo).unwrap();
        fs::create_dir(outside.join("home")).unwrap();
        fs::write(
            outside.join("home/.gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n",
        )
        .unwrap();
        // A manager's shims find their programs through HOME, which is not the real one here.
        let real_home = std::env::home_dir().unwrap();
        let managed = |name: &str, folder: &str| {
            std::env::var(name).unwrap_or_else(|_| real_home.join(folder).to_str().unwrap().into())
        };
        let env = [
            ("RUSTUP_HOME", managed("RUSTUP_HOME", ".rustup")),
            ("PYENV_ROOT", managed("PYENV_ROOT", ".pyenv")),
            ("PATH", std::env::var("PATH").unwrap()),
            ("HOME", outside.join("home").to_str().unwrap().into()),
            // Tests share compiled code.
            ("XDG_CACHE_HOME", format!("{}/cache", env!("CARGO_TARGET_TMPDIR"))),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let world = Self {
            _scratch: scratch,
            outside,
            repo,
            env: env.map(|(name, value)| (name.into(), value)).into(),
        };
        world.git(&["init", "--quiet", "--template=", "--initial-branch=main"]);
        world
    }

    /// A small project, committed, with a decoy beside it.
    pub fn new() -> Self {
        let world = Self::empty();
        world
            .write("README.md", "hello\n")
            .write("src/main.rs", "fn main() {}\n")
            .write("private/plan.txt", "MOONSHOT\n");
        world.write(".gitignore", "/build/\n").write("../decoy.txt", "OUTSIDE\n").commit("Start");
        world
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.repo.join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
        self
    }

    pub fn script(&self, path: &str, body: &str) -> &Self {
        self.write(path, format!("#!/bin/sh\n{body}\n")).chmod(path, 0o755)
    }

    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.path(path).metadata().unwrap().permissions().mode() & 0o777
    }

    pub fn symlink(&self, path: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn commit(&self, message: &str) -> &Self {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self
    }

    /// Writes the config, in which `PLAIN` and `PROBE` stand for the guests' paths.
    pub fn untrusted_config(&self, text: &str) -> &Self {
        let text = text
            .replace("PLAIN", &format!("{:?}", super::plain()))
            .replace("PROBE", &format!("{:?}", super::probe()));
        self.write(".flow/stagekeep.toml", text)
    }

    #[track_caller]
    pub fn config(&self, text: &str) -> &Self {
        self.untrusted_config(text).sk("trust --yes").passes();
        self
    }

    /// The refs under which work was kept.
    pub fn kept(&self) -> Vec<String> {
        self.git(&["for-each-ref", "--format=%(refname)", "refs/stagekeep/kept"])
            .lines()
            .map(String::from)
            .collect()
    }

    /// Whether anything outside `.git` differs from HEAD.
    pub fn status(&self) -> String {
        self.git(&["status", "--porcelain", "--untracked-files=all"])
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.repo).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let output = self.command("git").args(args).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim_end().into()
    }

    /// Runs a shell line in the repository.
    pub fn sh(&self, line: &str) -> Ran {
        Ran::of_other_program(line, &self.command("sh").args(["-c", line]).output().unwrap())
    }

    pub fn put_stagekeep_on_path(&mut self) {
        let binaries = Path::new(env!("CARGO_BIN_EXE_stagekeep")).parent().unwrap();
        self.env.insert("PATH".into(), format!("{}:{}", binaries.display(), self.env["PATH"]));
    }

    /// Runs stagekeep with the words of `line`.
    #[track_caller]
    pub fn sk(&self, line: &str) -> Ran {
        self.sk_args(&line.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn sk_args(&self, args: &[&str]) -> Ran {
        self.start(args).finish()
    }

    #[track_caller]
    pub fn sk_with_stdin(&self, args: &[&str], stdin: &str) -> Ran {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, stdin).unwrap();
        let output =
            self.command(env!("CARGO_BIN_EXE_stagekeep")).args(args).stdin(file.reopen().unwrap()).output();
        Ran::new(args.iter().map(|&arg| arg.into()).collect(), output.unwrap())
    }

    /// Runs a guest's `script` under `flags`.
    #[track_caller]
    pub fn run(&self, guest: &str, flags: &str, script: &[&str]) -> Ran {
        self.start_guest(guest, flags, script).finish()
    }

    /// Runs a guest that has to end in error, and leave every byte as it was.
    #[track_caller]
    pub fn stopped(&self, guest: &str, flags: &str, script: &[&str]) -> Ran {
        self.unchanged_by(|| self.run(guest, flags, script)).exits(1).says("CHECK_VERDICT=ERROR")
    }

    #[track_caller]
    pub fn unchanged_by(&self, action: impl FnOnce() -> Ran) -> Ran {
        let before = self.snapshot();
        let ran = action();
        let after = self.snapshot();
        let differing: Vec<_> =
            before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)).collect();
        assert!(differing.is_empty(), "{differing:?} changed in {ran}");
        ran
    }

    pub fn start_guest(&self, guest: &str, flags: &str, script: &[&str]) -> Running {
        let args = ["run", guest]
            .into_iter()
            .chain(flags.split_whitespace())
            .chain(["--"])
            .chain(script.iter().copied());
        self.start(&args.collect::<Vec<_>>())
    }

    pub fn start(&self, args: &[&str]) -> Running {
        let mut command = self.command(env!("CARGO_BIN_EXE_stagekeep"));
        let child = command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Running { args: args.iter().map(|&arg| arg.into()).collect(), child, printed: Vec::new() }
    }

    /// Runs a shell line on a terminal, where `sk` is stagekeep, typing `keys`. Gives what the screen was sent.
    pub fn on_terminal(&self, line: &str, keys: &str) -> String {
        let mut running = self.start_on_terminal(line);
        running.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        running.screen()
    }

    pub fn start_on_terminal(&self, line: &str) -> Running {
        let line = format!("sk() {{ '{}' \"$@\"; }}; stty cols 100; {line}", env!("CARGO_BIN_EXE_stagekeep"));
        let mut python = self.command("python3");
        python
            .args(["-c", "import pty, sys; pty.spawn(['sh', '-c', sys.argv[1]])", &line])
            .env("TERM", "xterm");
        let child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Running { args: vec![line], child, printed: Vec::new() }
    }

    /// The mode and bytes of everything but the home folder, `.git` included.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
        let mut found = BTreeMap::new();
        let mut open = vec![self.outside.clone()];
        while let Some(path) = open.pop() {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() && path != self.outside.join("home") {
                open.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            found.insert(path.clone(), (metadata.permissions().mode(), contents(&path, &metadata)));
        }
        found
    }
}

fn contents(path: &Path, metadata: &fs::Metadata) -> Vec<u8> {
    match fs::read_link(path) {
        Ok(target) => target.into_os_string().into_encoded_bytes(),
        Err(_) if metadata.is_file() => fs::read(path).unwrap(),
        Err(_) => Vec::new(),
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // Children and overlays leave folders that even their owner can't list.
        let _ = stagekeep_tree::base::files::remove_tree(&self.outside);
    }
}

impl Running {
    /// Waits until stdout holds `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        let mut is_there = String::from_utf8_lossy(&self.printed).contains(text);
        while !is_there {
            // One byte at a time, since a progress line has no end and `finish` reads the rest.
            let mut byte = [0];
            if self.child.stdout.as_mut().unwrap().read(&mut byte).unwrap() == 0 {
                let mut stderr = String::new();
                if let Some(pipe) = &mut self.child.stderr {
                    pipe.read_to_string(&mut stderr).unwrap();
                }
                panic!("it ended without {text:?}: {}{stderr}", String::from_utf8_lossy(&self.printed));
            }
            self.printed.extend(byte);
            is_there = self.printed.ends_with(text.as_bytes());
        }
        self
    }

    /// Waits for the end of a line that runs on a terminal, and gives all that the screen was sent.
    pub fn screen(mut self) -> String {
        // Closing the keyboard early would end the terminal's input.
        let _keyboard = self.child.stdin.take();
        let rest = self.child.wait_with_output().unwrap().stdout;
        String::from_utf8_lossy(&[self.printed, rest].concat()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(self) -> Ran {
        let mut output = self.child.wait_with_output().unwrap();
        output.stdout = [self.printed, output.stdout].concat();
        Ran::new(self.args, output)
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
