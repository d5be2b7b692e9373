"""The pull request of the run's branch, and tickets, on whichever forge the project uses."""

from wit_world.imports import forge as host
from wit_world.imports.forge import (
    Check,
    CheckState,
    Mergeable,
    PullRequest,
    PullState,
    Review,
    Thread,
    Ticket,
)

from ._errors import raising

__all__ = [
    "Check",
    "CheckState",
    "Mergeable",
    "PullRequest",
    "PullState",
    "Review",
    "Thread",
    "Ticket",
    "comment",
    "current",
    "merge",
    "open",
    "push",
    "release",
    "resolve_thread",
    "ticket",
    "tickets",
]

comment = raising(host.comment)
current = raising(host.current)
merge = raising(host.merge)
open = raising(host.open)
push = raising(host.push)
release = raising(host.release)
resolve_thread = raising(host.resolve_thread)
ticket = raising(host.get_ticket)
tickets = raising(host.list_tickets)
