//! A [`World`] that belongs to root or to an ordinary user, and that can reach the registries.

use std::process::Command;

use crate::support::*;

pub struct Account {
    pub world: World,
    /// What a command line starts with, to run as this user.
    switch: &'static [&'static str],
    stagekeep: String,
}

impl Account {
    pub fn root() -> Self {
        assert!(rustix::process::geteuid().is_root(), "this test has to be run as root");
        Self::current()
    }

    /// `nobody`, where the tests run as root. Root's programs may be out of its reach, so it gets the system's,
    /// and a copy of each installation that one of the shell lines in `prefixes` prints.
    pub fn ordinary(prefixes: &[&str]) -> Self {
        let mut account = Self::current();
        if !rustix::process::geteuid().is_root() {
            return account;
        }
        account.sh(&format!("mkdir ~/.local ~/.local/bin && cp '{}' ~/.local/bin", account.stagekeep));
        for prefix in prefixes {
            account.sh(&format!("cd \"$({prefix})\" && cp -a bin lib ~/.local"));
        }
        account.sh("chown -hR nobody: ..");

        let env = &mut account.world.env;
        env.retain(|name, _| !["RUSTUP_HOME", "PYENV_ROOT", "XDG_CACHE_HOME"].contains(&name.as_str()));
        env.insert("PATH".into(), format!("{}/.local/bin:/usr/local/bin:/usr/bin:/bin", env["HOME"]));
        account.switch = &["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"];
        account.stagekeep = "stagekeep".into();
        assert_eq!(account.sh("id -un"), "nobody\n");
        account
    }

    /// Whoever runs the tests.
    pub fn current() -> Self {
        let mut world = World::empty();
        // The registries may be behind a mirror with a certificate authority of its own.
        let names_certificates =
            |name: &str| ["CERT", "CA_BUNDLE", "CAINFO"].iter().any(|part| name.contains(part));
        world.env.extend(std::env::vars().filter(|(name, _)| names_certificates(name)));
        Self { world, switch: &[], stagekeep: env!("CARGO_BIN_EXE_stagekeep").into() }
    }

    /// Writes a file of the repository, and the folders above it, as this user.
    #[track_caller]
    pub fn write(&self, path: &str, text: &str) -> &Self {
        self.sh(&format!("mkdir -p \"$(dirname '{path}')\" && touch '{path}'"));
        self.world.write(path, text);
        self
    }

    /// Runs a shell line that has to pass, and gives its stdout.
    #[track_caller]
    pub fn sh(&self, line: &str) -> String {
        let output = self.command("sh").args(["-c", line]).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "`{line}` failed:\n{stdout}{stderr}");
        stdout.into_owned()
    }

    /// Runs stagekeep with the words of `line`.
    #[track_caller]
    pub fn sk(&self, line: &str) -> Ran {
        let args: Vec<String> = line.split_whitespace().map(String::from).collect();
        let output = self.command(&self.stagekeep).args(&args).output().unwrap();
        Ran::new(args, output)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.world.command("env");
        command.args(self.switch).arg(program);
        command
    }
}
