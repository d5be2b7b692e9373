"""Running the project's own commands, confined, on the tree as this stage has left it."""

from dataclasses import dataclass

from wit_world.imports import commands as host
from wit_world.imports.commands import names

from ._errors import raising

__all__ = ["Ran", "names", "run"]


@dataclass(frozen=True)
class Ran:
    exit_code: int | None
    """`None` if it was killed at its timeout."""
    output: str

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


@raising
def run(name: str, *args: str) -> Ran:
    """A command that fails raises nothing."""
    ran = host.run(name, list(args))
    return Ran(ran.exit_code, ran.output)
