//! A small web app on the gated route.

use super::{Ran, World};

pub const APP: &str = "[commands]\ntest = 'sh test.sh'\nbuild = 'mkdir -p build && cp page build/index.html'\n\
    dev = 'sleep 0.3; python3 -m http.server --directory build --bind 127.0.0.1 $PORT'\nhealth = 'curl -fs $URL'\n";
/// An agent that changes the page and raises the version.
pub const RELEASING_WORK: &str = r#"echo new >> page; echo 1.1.0 > VERSION; printf '## 1.1.0\n- A new page\n' > CHANGELOG.md; echo '{"status": "done"}'"#;

impl World {
    /// At version 1.0.0, with `config` committed.
    pub fn gated(config: &str) -> Self {
        let world = Self::new();
        world
            .write("test.sh", "! grep -r BA[D] --exclude-dir=.flow .\n")
            .write("page", "old\n")
            .write("VERSION", "1.0.0\n");
        world
            .write("CHANGELOG.md", "## 1.0.0\n- First\n")
            .config(config)
            .commit("App")
            .git(&["tag", "v1.0.0"]);
        world
    }

    /// Has `gate` ask, and says yes.
    #[track_caller]
    pub fn pass(&self, gate: &str, spec: &str) -> Ran {
        self.sk(&self.sk(&format!("{gate} {spec}")).exits(3).ends("NEEDS-OPERATOR ").next())
            .passes()
            .ends("PASSED ")
    }

    /// Starts a patch, approves it, and gives its worktree.
    #[track_caller]
    pub fn approved(&self, slug: &str) -> String {
        self.sk(&format!("start {slug} --patch")).passes();
        self.pass("approve", slug).last_line().split(" is in ").nth(1).unwrap().into()
    }

    pub fn commit_in(&self, worktree: &str, files: &[(&str, &str)]) -> &Self {
        files.iter().for_each(|(path, text)| _ = self.write(&format!("{worktree}/{path}"), text));
        self.git(&["-C", worktree, "add", "--all"]);
        self.git(&["-C", worktree, "commit", "--quiet", "--message=By hand"]);
        self
    }

    pub fn commit_release(&self, worktree: &str, version: &str) -> &Self {
        self.commit_in(
            worktree,
            &[("VERSION", version), ("CHANGELOG.md", &format!("## {version}\n- News\n"))],
        )
    }

    /// `None` if nothing answers there.
    pub fn fetch(&self, url: &str) -> Option<String> {
        let output = self.command("curl").args(["-fs", url]).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }
}

impl Ran {
    /// The app's URL, from a `Verified?` line.
    #[track_caller]
    pub fn url(&self) -> String {
        self.last_line()
            .split(' ')
            .find(|word| word.starts_with("http://"))
            .unwrap_or_else(|| panic!("no URL in {self}"))
            .into()
    }
}
