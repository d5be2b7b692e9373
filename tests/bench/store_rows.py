"""Reading the store, beside Flow-Next's flowctl."""

import sys
from functools import partial

import trees
from timing import Bench, Command, Row

PAIRS = {"spec list": "specs", "task list": "tasks", "status": "status", "spec validate": "validate --all"}


def measure(bench: Bench) -> list[Row]:
    root = trees.make(bench)
    flowctl = root / "plugins/flow-next/scripts/flowctl.py"
    if not flowctl.exists():
        sys.exit(
            "`store` needs `--tree` with a clone of gmickel/flow-next, which has a store and its flowctl"
        )
    rows = []
    for ours, theirs in PAIRS.items():
        commands: list[Command] = [
            [bench.stagekeep, *ours.split(), "--json"],
            [sys.executable, flowctl, *theirs.split(), "--json"],
        ]
        times = bench.medians(*(partial(bench.run, command, root, None) for command in commands))
        rows.append(Row(f"`{ours} --json`", times[0], f"flowctl {theirs}", times[1]))
    return rows
