"""Builds the release binary, installs peers, and times commands in turns."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

WORKSPACE = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", WORKSPACE / "target")).resolve()
# A child's peak counts its parent's memory up to the `exec`, so a small parent has to start it.
PEAK = (
    "import os, sys; child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ);"
    "print(os.wait4(child, 0)[2].ru_maxrss)"
)

Command = Sequence[str | Path]


@dataclass
class Row:
    work: str
    ours: float
    peer: str = ""
    theirs: float = 0

    def __str__(self) -> str:
        ours, theirs = (f"{ms:,.{0 if ms > 100 else 1 if ms > 1 else 2}f} ms" for ms in self.milliseconds())
        beside = f"{self.peer} | {theirs} | {self.theirs / self.ours:.2f}" if self.peer else " | | "
        return f"| {self.work} | {ours} | {beside} |"

    def milliseconds(self) -> tuple[float, float]:
        return self.ours * 1000, self.theirs * 1000


class Bench:
    def __init__(
        self, scratch: Path, runs: int, tree: Path | None, flow_next: Path | None, mirrors: Path | None
    ) -> None:
        # From a folder that is no repository, a command would climb to that one and write there.
        if any((above / ".git").exists() for above in scratch.resolve().parents):
            sys.exit("set TMPDIR to a folder outside any repository")
        cargo("--release")
        self.stagekeep = TARGET / "release/stagekeep"
        self.scratch, self.runs, self.tree, self.flow_next = scratch, runs, tree, flow_next
        self.mirrors = mirrors
        (scratch / "home").mkdir()
        (scratch / "home/.gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.com\n[init]\ndefaultBranch = main\n"
            "[gc]\nauto = 0\n[maintenance]\nauto = false\n"
        )
        self.env = {"PATH": os.environ["PATH"], "HOME": str(scratch / "home")}

    def from_pypi(self, requirement: str) -> Path:
        """The `bin` folder of an environment that has `requirement`."""
        venv = TARGET / "bench-peers"
        if not venv.exists():
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        pip: Command = [venv / "bin/pip", "install", "--quiet", "--disable-pip-version-check", requirement]
        subprocess.run(pip, check=True)
        return venv / "bin"

    def run(self, command: Command, cwd: Path, expect: int | None = 0) -> str:
        done = subprocess.run(command, cwd=cwd, env=self.env, capture_output=True, stdin=subprocess.DEVNULL)
        output = done.stdout.decode(errors="replace")
        if expect is not None and done.returncode != expect:
            sys.exit(f"{command} exited with {done.returncode}:\n{output}{done.stderr.decode()}")
        return output

    def time(self, command: Command, cwd: Path, expect: int | None = 0) -> float:
        """Seconds for the whole process."""
        os.chdir(cwd)
        silence = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_RDWR, 0) for stream in range(3)]
        started = time.perf_counter()
        _, status = os.waitpid(os.posix_spawnp(command[0], tuple(command), self.env, file_actions=silence), 0)
        taken = time.perf_counter() - started
        if expect is not None and os.waitstatus_to_exitcode(status) != expect:
            sys.exit(f"{command} exited with {os.waitstatus_to_exitcode(status)}")
        return taken

    def peak(self, command: Command, cwd: Path) -> str:
        kibibytes = self.run([sys.executable, "-S", "-c", PEAK, *command], cwd).split()[-1]
        return f"{int(kibibytes) * 1024 / 1e6:.0f} MB"

    def medians(self, *timers: Callable[[], float], most: int = 1000) -> list[float]:
        """They take turns, after one round that warms the caches."""
        rounds = [[timer() for timer in timers] for _ in range(min(self.runs, most) + 1)]
        return [statistics.median(taken) for taken in zip(*rounds[1:], strict=True)]

    def configure(self, root: Path, config: str) -> None:
        (root / ".flow").mkdir(exist_ok=True)
        (root / ".flow/stagekeep.toml").write_text(config)
        self.run([self.stagekeep, "trust", "--yes"], root)

    def commit(self, root: Path) -> None:
        self.run(["git", "add", "--all", "--force"], root)
        self.run(["git", "commit", "--quiet", "--allow-empty", "--message=Prepare"], root)
        # Or the timed runs would wait for these writes.
        os.sync()


def cargo(*args: str, flags: str | None = None) -> None:
    env = os.environ | ({"CARGO_ENCODED_RUSTFLAGS": flags} if flags else {})
    subprocess.run(["cargo", "build", "--quiet", *args], cwd=WORKSPACE, env=env, check=True)
