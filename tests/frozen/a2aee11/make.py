"""Has an old stagekeep stop at each point that a later one must go on from, and archives what it stored.

Usage: make.py BINARY [CASE...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import archive

CHECKS = "[commands]\ntest = 'sh test.sh'\n"
# Each stage that a parked run could reach is stored with it, so a short `check` keeps the archives small.
SHORT_CHECK = "[routes.check]\nsteps = [{ prove = 'checks' }]\n"
COMMAND_AGENT = "[agent]\nbackend = 'command'\ncommand = ['../agent']\n"
AGENT = """#!/bin/sh
case $(cat) in
*'"stage":"review"'*) echo '{"verdict": "SHIP"}' ;;
*) if grep -qs first greeting; then echo '{"status": "blocked", "summary": "Which language?"}'
   else echo first >> greeting; echo '{"status": "done", "summary": "Added a greeting."}'; fi ;;
esac
"""
# (module (memory (export "memory") 1) (func (export "_start")))
IDLE_MODULE = bytes.fromhex(
    "0061736d01000000 010401600000 03020100 0503010001"
    " 071302 066d656d6f72790200 065f73746172740000 0a040102000b"
)
MANIFEST = "name = 'idle'\nversion = '1.2.0'\n[requests]\nread = ['*.md']\nwrite = ['NOTICE']\n"


class Project:
    def __init__(self, root: Path, binary: str) -> None:
        self.root = root
        self.binary = binary
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root / "home"),
            "XDG_CACHE_HOME": str(root.parent / "cache"),
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.write("../agent", AGENT).chmod(0o755)
        self.write("test.sh", "! grep -r BA[D] --exclude-dir=.flow .\n")
        self.write("VERSION", "1.0.0\n")
        self.write("CHANGELOG.md", "## 1.0.0\n- First\n")
        self.git("init", "--quiet", "--template=", "--initial-branch=main")

    def write(self, name: str, text: str) -> Path:
        path = Path(os.path.normpath(self.root / "repo" / name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def git(self, *args: str) -> None:
        subprocess.run(["git", *args], cwd=self.root / "repo", env=self.env, check=True)

    def commit(self, folder: str = ".") -> None:
        self.git("-C", folder, "add", "--all")
        self.git("-C", folder, "commit", "--quiet", "--message=By hand")

    def sk(self, *args: str, exits: int = 0) -> Any:
        command = [self.binary, "--json", *args]
        ran = subprocess.run(
            command, cwd=self.root / "repo", env=self.env, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert ran.returncode == exits, ran
        return json.loads(ran.stdout)

    def configure(self, config: str) -> None:
        self.write(".flow/stagekeep.toml", config)
        self.sk("trust", "--yes")
        self.commit()

    def ready_spec(self, *tasks: str) -> None:
        self.write("../body.md", "## Acceptance Criteria\n- **R1:** It greets.\n")
        self.sk("spec", "new", "Greet", "--body-file=../body.md")
        for title in tasks:
            self.sk("task", "new", "fn-1", title)
        self.sk("spec", "ready", "fn-1")

    def answer(self, step: str, result: str, greeting: str = "") -> None:
        """Answers the step that waits for the driver, after which the run parks again."""
        run = self.sk("status")["runs"][0]["run"]
        if greeting:
            self.write(self.sk("agent", "get", run, step)["folder"] + "/greeting", greeting)
        self.sk("agent", "submit", run, step, "--result", result, exits=4)

    def pass_gate(self, gate: str) -> None:
        self.sk(gate, "greet", exits=3)
        self.sk(gate, "greet", "--confirmed")

    def commit_release(self) -> None:
        worktree = self.sk("status")["features"][0]["worktree"]
        self.write(f"{worktree}/greeting", "hello\n")
        self.write(f"{worktree}/VERSION", "1.1.0\n")
        self.write(f"{worktree}/CHANGELOG.md", "## 1.1.0\n- A greeting\n")
        self.commit(worktree)


def parked_auto(project: Project) -> None:
    project.configure(CHECKS + SHORT_CHECK)
    project.ready_spec()
    project.sk("flow", "--auto", "--agent=driver", exits=4)
    project.answer("implement", '{"status": "done"}', greeting="hello\n")


def parked_attended(project: Project) -> None:
    project.configure(CHECKS + SHORT_CHECK)
    project.ready_spec()
    project.sk("flow", "fn-1", exits=4)


def parked_tiny(project: Project) -> None:
    project.configure(CHECKS + SHORT_CHECK)
    project.sk("flow", "--route=tiny", "--fix", "Say hello", exits=4)
    project.answer("implement", '{"status": "done"}', greeting="hello\n")


def parked_route(project: Project) -> None:
    steps = "[{ prove = 'checks' }, { gate = 'legal', ask = 'May it go?' }, { prove = { passes = 'after' } }]"
    project.configure(f"{CHECKS}after = 'true'\n[routes.publish-notes]\nsteps = {steps}\n")
    project.sk("flow", "--route=publish-notes", exits=3)


def parked_gate(project: Project) -> None:
    project.configure(f"{CHECKS}{SHORT_CHECK}[agent]\nbackend = 'driver'\n")
    project.sk("start", "greet", "--patch")
    project.sk("approve", "greet", exits=3)
    project.sk("approve", "greet", "--confirmed", exits=4)


def mid_build(project: Project) -> None:
    project.configure(CHECKS + COMMAND_AGENT)
    project.ready_spec("First", "Second")
    project.sk("flow", "--auto", exits=3)


def open_pull(project: Project) -> None:
    project.configure(CHECKS + COMMAND_AGENT)
    project.ready_spec()
    project.sk("flow", "--auto")


def gate_asked(project: Project) -> None:
    project.configure(CHECKS)
    project.sk("start", "greet", "--patch")
    project.pass_gate("approve")
    project.commit_release()
    project.sk("verify", "greet", exits=3)


def gate_passed(project: Project) -> None:
    gate_asked(project)
    project.sk("verify", "greet", "--confirmed")


def locked_stage(project: Project) -> None:
    project.configure(CHECKS)
    section = b"\x12stagekeep:manifest" + MANIFEST.encode()
    (project.root / "idle.wasm").write_bytes(IDLE_MODULE + bytes([0, len(section)]) + section)
    project.sk("stage", "add", "../idle.wasm", "--to=check", "--yes")


CASES = [
    parked_auto,
    parked_attended,
    parked_tiny,
    parked_route,
    parked_gate,
    mid_build,
    open_pull,
    gate_asked,
    gate_passed,
    locked_stage,
]


def drop_unused_stages(root: Path) -> None:
    """Removes the stage bytes that only ended runs used, which pruning does only after an hour."""
    state = root / "repo/.git/stagekeep"
    journals = [path for path in state.glob("runs/*/journal") if not path.with_name("ended").exists()]
    headers = "".join(path.read_text().split("\n")[0] for path in journals)
    for stage in state.glob("stages/*"):
        if stage.name not in headers:
            stage.unlink()


def main() -> None:
    binary, wanted = str(Path(sys.argv[1]).resolve()), sys.argv[2:]
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            name = case.__name__.replace("_", "-")
            if not wanted or name in wanted:
                root = Path(scratch).resolve() / name
                project = Project(root, binary)
                case(project)
                if case is not mid_build:
                    project.sk("runs", "--prune=0s")
                drop_unused_stages(root)
                archive.pack(root, name)


if __name__ == "__main__":
    main()
