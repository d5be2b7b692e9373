"""Write a stagekeep stage in Python: define `run(input)` in `main.py`.

Import everything at the top of a module. The interpreter is frozen once `main.py` has loaded.
"""

from . import agent, commands, forge, http, operator, repo, report, specs
from ._errors import Denied, Failed, HostError, Invalid, NotFound
from ._stage import Input, Outcome

__all__ = [
    "Denied",
    "Failed",
    "HostError",
    "Input",
    "Invalid",
    "NotFound",
    "Outcome",
    "agent",
    "commands",
    "forge",
    "http",
    "operator",
    "repo",
    "report",
    "specs",
]
