"""The host's own share of a build, and of each other command."""

import json
import os
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import trees
from timing import Bench, Command, Row

AGENT = """#!/bin/sh
case $(cat) in
*'"stage":"review"'*) echo '{"verdict": "SHIP"}' ;;
*) echo $$ >> greeting; echo '{"status": "done"}' ;;
esac
"""
BARE_GIT = (
    'git worktree add -q -b "$1" "$2" && cd "$2" && echo x > greeting && git add -A && git commit -qm x'
)
COMMANDS = ["status", "runs --all", "routes", "stage list", "doctor", "flow", "flow --explain fn-1", "pr 1"]
TOOLS = ["status", "agent_list"]


def project(bench: Bench, root: Path) -> Path:
    agent = bench.scratch / "agent"
    agent.write_text(AGENT)
    agent.chmod(0o755)
    # The benchmark's trees hold faults on purpose.
    checks = '[stages.secrets]\nexclude = ["*/**"]\n' if bench.tree else ""
    bench.configure(
        root, f'[commands]\ntest = "true"\n[agent]\nbackend = "command"\ncommand = ["{agent}"]\n{checks}'
    )
    bench.commit(root)
    return root


def ready_spec(bench: Bench, root: Path) -> str:
    body = bench.scratch / "body.md"
    body.write_text("## Acceptance Criteria\n- **R1:** It greets.\n")
    made = json.loads(
        bench.run([bench.stagekeep, "spec", "new", "Greet", f"--body-file={body}", "--json"], root)
    )
    bench.run([bench.stagekeep, *made["next"].split()[1:]], root)
    return str(made["next"].split()[-1])


def measure(bench: Bench) -> Iterator[Row]:
    for root in (trees.generated(bench, "small", 400), trees.large(bench, "built")):
        yield from building(bench, project(bench, root))


def building(bench: Bench, root: Path) -> Iterator[Row]:
    numbers, hops = count(), defaultdict(list)

    def first() -> float:
        """With no finished spec's files to start from. It leaves its own for the next."""
        for spare in bench.scratch.glob("home/.local/state/stagekeep/worktrees/*/spare-?"):
            shutil.rmtree(spare)
        os.sync()
        spec = ready_spec(bench, root)
        taken = bench.time([bench.stagekeep, "flow", "--auto", spec], root)
        bench.run([bench.stagekeep, "abort", spec], root)
        return taken

    def ours() -> float:
        os.sync()
        taken = bench.time([bench.stagekeep, "flow", "--auto", ready_spec(bench, root)], root)
        before = 0.0
        for run in json.loads(bench.run([bench.stagekeep, "runs", "--all", "--json"], root))["runs"][:2]:
            records = json.loads(bench.run([bench.stagekeep, "log", run["run"], "--json"], root))["records"]
            hops[run["title"].split()[0]].append(seconds := (records[-1]["time"] - records[0]["time"]) / 1000)
            before += seconds
        hops["making the worktree, and looking between hops"].append(taken - before)
        return taken

    def bare() -> float:
        name = f"{root.name}-{next(numbers)}"
        os.sync()
        return bench.time(["sh", "-c", BARE_GIT, "sh", name, bench.scratch / name], root)

    files = bench.run(["git", "ls-files", "-z"], root).count("\0")
    cold, whole, theirs = bench.medians(first, ours, bare, most=5 if files > 5000 else 9)
    yield Row(f"A spec to a pull request, {files:,} files", whole, "git: worktree, add, commit", theirs)
    yield Row("The same, before any spec has finished", cold, "the same", theirs)
    yield from (Row(f"… {hop}", median(times)) for hop, times in reversed(hops.items()))


def installs(bench: Bench) -> Iterator[Row]:
    """A check and two builds, with a `setup` that takes a second and marks what it makes."""
    root = project(bench, trees.large(bench, "installed"))
    setup = 'setup = "sleep 1; mkdir -p node_modules; date +%N > node_modules/marked"\n'
    config = (root / ".flow/stagekeep.toml").read_text()
    bench.configure(root, config.replace('test = "true"\n', setup + 'test = "cat node_modules/marked"\n'))
    bench.commit(root)
    started, seen = time.perf_counter(), set()
    for line in ("check --only=test", "flow --auto", "flow --auto"):
        spec = [ready_spec(bench, root)] if "flow" in line else []
        steps = json.loads(bench.run([bench.stagekeep, *line.split(), *spec, "--json"], root))["steps"]
        seen |= {mark for step in steps if step["step"] == "test" for mark in step["output"]}
    taken = time.perf_counter() - started
    on_disk = len(list(bench.scratch.glob("home/.local/state/stagekeep/**/node_modules/marked")))
    yield Row(f"A check and two builds (runs of `setup`: {len(seen)}; installs on disk: {on_disk})", taken)


def other_commands(bench: Bench) -> Iterator[Row]:
    root = project(bench, trees.generated(bench, "commands", 400))
    run = json.loads(bench.run([bench.stagekeep, "flow", "--auto", ready_spec(bench, root), "--json"], root))[
        "run"
    ]
    for line in [*COMMANDS, "log RUN", "report RUN", "spec new Title"]:
        command: Command = [bench.stagekeep, *line.replace("RUN", run).split()]
        yield Row(f"`{line}`", bench.medians(partial(bench.time, command, root, None))[0])

    pipe = subprocess.PIPE
    with subprocess.Popen(
        [bench.stagekeep, "mcp"], cwd=root, env=bench.env, stdin=pipe, stdout=pipe
    ) as server:
        assert server.stdin and server.stdout
        requests, answers, ids = server.stdin, server.stdout, count()

        def ask(method: str, params: object) -> float:
            started = time.perf_counter()
            message = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
            requests.write(json.dumps(message).encode() + b"\n")
            requests.flush()
            assert not json.loads(answers.readline())["result"].get("isError")
            return time.perf_counter() - started

        client = {"name": "bench", "version": "1"}
        ask("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        requests.write(b'{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        for name in TOOLS:
            call = partial(ask, "tools/call", {"name": name, "arguments": {}})
            yield Row(f"MCP tool `{name}`", bench.medians(call)[0])
