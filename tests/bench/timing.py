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

Command = Sequence[str | Path]


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float


class Bench:
    def __init__(self, scratch: Path, runs: int, tree: Path | None) -> None:
        subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=WORKSPACE, check=True)
        self.stagekeep = TARGET / "release/stagekeep"
        self.scratch = scratch
        self.runs = runs
        self.tree = tree
        (scratch / "home").mkdir()
        (scratch / "home/.gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n[maintenance]\nauto = false\n"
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
        if done.returncode not in ((0, 1) if expect is None else (expect,)):
            sys.exit(f"{command} exited with {done.returncode}:\n{output}{done.stderr.decode()}")
        return output

    def medians(self, *actions: Callable[[], object]) -> list[float]:
        """Seconds for each action. They take turns, after one round that warms the caches."""
        times: list[list[float]] = [[] for _ in actions]
        for _ in range(self.runs + 1):
            for action, taken in zip(actions, times, strict=True):
                started = time.perf_counter()
                action()
                taken.append(time.perf_counter() - started)
        return [statistics.median(taken[1:]) for taken in times]


def print_table(rows: list[Row]) -> None:
    print("| Work | stagekeep | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
    for row in rows:
        ours, theirs = (f"{seconds * 1000:,.1f} ms" for seconds in (row.ours, row.theirs))
        print(f"| {row.work} | {ours} | {row.peer} | {theirs} | {row.theirs / row.ours:.1f}× |")
