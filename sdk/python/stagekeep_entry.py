"""What the host calls. It is loaded as the stage is built, while the sources can still be read."""

import encodings.ascii
import encodings.cp1252
import encodings.latin_1
import encodings.utf_8_sig
import encodings.utf_16  # noqa: F401 - nothing can be imported later
import json
import random
import sys
import traceback
from pathlib import Path

import main
import wit_world
from componentize_py_types import Err
from stagekeep import Input, Outcome
from wit_world.imports import types

ROOT = f"{Path(main.__file__).parent}/"
FILES = [getattr(module, "__file__", None) or "" for module in sys.modules.values()]
SOURCES = {
    file: Path(file).read_text(errors="replace").split("\n")
    for file in FILES
    if file.startswith(ROOT) and file.endswith(".py")
}


def describe(error: BaseException) -> str:
    """Python's own traceback would look for the sources in the repository that the stage runs on."""
    lines = ["Traceback (most recent call last):"]
    for frame, number in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file != __file__ and "/stagekeep/" not in file:
            lines.append(f'  File "{file.removeprefix(ROOT)}", line {number}, in {frame.f_code.co_name}')
            lines.extend(f"    {line.strip()}" for line in SOURCES.get(file, [])[number - 1 : number])
    return "\n".join([*lines, f"{type(error).__name__}: {error}"])


class WitWorld(wit_world.WitWorld):
    def run(self, input: types.Input) -> types.Outcome:
        # Otherwise every run would go on from the state at the build.
        random.seed()
        fix = input.mode == types.Mode.FIX
        try:
            given = Input(
                json.loads(input.config),
                json.loads(input.variables),
                input.args,
                fix,
                input.files,
                input.base,
                input.head,
                input.spec,
            )
            outcome = main.run(given)
            if not isinstance(outcome, Outcome | None):
                raise TypeError(f"run() returned {outcome!r}, and has to return an Outcome or None")
            outcome = outcome or Outcome.passed()
            results = [(name, json.dumps(value)) for name, value in outcome.results.items()]
            return types.Outcome(
                types.Status[outcome.status.upper().replace("-", "_")], str(outcome.reason), results
            )
        except BaseException as error:
            print(describe(error), file=sys.stderr)
            raise Err(types.Failure(f"{type(error).__name__}: {error}")) from None
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
