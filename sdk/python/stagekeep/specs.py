"""The project's specs."""

from wit_world.imports import specs as host
from wit_world.imports.specs import NewTask, Question, Spec, Task

from ._errors import raising

__all__ = [
    "NewTask",
    "Question",
    "Spec",
    "Task",
    "add_question",
    "draft",
    "get",
    "ids",
    "open_questions",
    "set_plan",
    "settle_question",
]

add_question = raising(host.add_question)
draft = raising(host.draft)
ids = raising(host.ids)
open_questions = raising(host.open_questions)
set_plan = raising(host.set_plan)
settle_question = raising(host.settle_question)


@raising
def get(id: str | None = None) -> Spec | None:
    """With no `id`, the run's own spec, if it has one."""
    return host.get(id)
