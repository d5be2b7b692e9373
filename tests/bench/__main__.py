"""Times stagekeep beside its peers. Run `python3 tests/bench` from the repository's root."""

import argparse
import tempfile
from pathlib import Path

import check_rows
import store_rows
from timing import Bench, print_table

GROUPS = {"check": check_rows.measure, "store": store_rows.measure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; check by default")
    parser.add_argument("--tree", type=Path, help="a git repository to clone, in place of the generated one")
    parser.add_argument("--runs", type=int, default=15, help="timed runs of each command")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), args.runs, args.tree)
        print_table([row for name in args.groups or ["check"] for row in GROUPS[name](bench)])


main()
