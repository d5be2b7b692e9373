"""Times stagekeep beside its peers. Run `python3 tests/bench` from the repository's root."""

import argparse
import tempfile
from pathlib import Path

import build_rows
import check_rows
import hook_rows
import scale_rows
import stage_rows
import store_rows
from timing import Bench

GROUPS = {
    "check": check_rows.measure,
    "commit": hook_rows.one_staged_file,
    "hooks": hook_rows.own_config,
    "scan": stage_rows.scanning,
    "start": stage_rows.starting,
    "steps": stage_rows.stepping,
    "store": store_rows.measure,
    "build": build_rows.measure,
    "installs": build_rows.installs,
    "commands": build_rows.other_commands,
    "scale": scale_rows.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--tree", type=Path, help="a git repository to clone, in place of the generated one")
    parser.add_argument("--flow-next", type=Path, help="a clone of gmickel/flow-next, which `store` needs")
    parser.add_argument("--mirrors", type=Path, help="clones at OWNER/NAME, which `hooks` uses for GitHub's")
    parser.add_argument("--runs", type=int, default=15, help="timed runs of each command")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    names = args.groups or list(GROUPS)
    if "store" in names and not args.flow_next:
        parser.error("`store` needs --flow-next; give it, or name the other groups")

    with tempfile.TemporaryDirectory() as scratch:
        paths = (path and path.resolve() for path in (args.tree, args.flow_next, args.mirrors))
        bench = Bench(Path(scratch), args.runs, *paths)
        print("| Work | stagekeep | Beside | Its time | Its time ÷ ours |\n|---|---|---|---|---|")
        for name in names:
            for row in GROUPS[name](bench):
                print(row, flush=True)


main()
