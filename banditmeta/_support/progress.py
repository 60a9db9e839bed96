"""Long work says what it is doing. Whoever wants to show that listens."""

from collections.abc import Callable
from contextvars import ContextVar

#: Takes a stage's name, its steps so far, and its number of steps if that is known.
LISTENER: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("listener", default=None)
#: The words of the command that is running, for its report.
COMMAND: ContextVar[list[str] | None] = ContextVar("command", default=None)


def progress(stage: str, done: int = 0, total: int | None = None) -> None:
    listener = LISTENER.get()
    if listener:
        listener(stage, done, total)
