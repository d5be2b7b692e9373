"""Reading the store of Flow-Next's own repository, beside its flowctl."""

import sys
import time
from collections.abc import Iterator
from functools import partial

from timing import Bench, Command, Row

PAIRS = {
    "status": "specs",
    "spec list": "specs",
    "flow --auto --explain": "specs",
    "task list": "tasks",
    "spec validate": "validate --all",
}


def measure(bench: Bench) -> Iterator[Row]:
    root = bench.scratch / "store"
    bench.run(["git", "clone", "--quiet", "--shared", str(bench.flow_next), root], bench.scratch)
    # Git reads every file of a clone that is under a second old, until its index is written again.
    time.sleep(1.1)
    bench.run(["git", "status"], root)
    flowctl = root / "plugins/flow-next/scripts/flowctl.py"
    for ours, theirs in PAIRS.items():
        commands: list[Command] = [
            [bench.stagekeep, *ours.split()],
            [sys.executable, flowctl, *theirs.split()],
        ]
        times = bench.medians(*(partial(bench.time, command, root, None) for command in commands))
        yield Row(f"`{ours}` ({bench.peak(commands[0], root)})", times[0], f"`flowctl {theirs}`", times[1])
