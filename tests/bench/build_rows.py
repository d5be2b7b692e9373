"""The host's own share of a build, and of each other command."""

import json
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

    def ours() -> float:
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
        return bench.time(["sh", "-c", BARE_GIT, "sh", name, bench.scratch / name], root)

    files = bench.run(["git", "ls-files", "-z"], root).count("\0")
    whole, theirs = bench.medians(ours, bare, most=3 if files > 5000 else 9)
    yield Row(f"A spec to a pull request, {files:,} files", whole, "git: worktree, add, commit", theirs)
    yield from (Row(f"… {hop}", median(times)) for hop, times in reversed(hops.items()))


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
