"""A protocol says who acts when, and what a learner learns from."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

#: Tasks that play in step, and before those of the next group.
Groups: TypeAlias = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Protocol:
    """
    Attributes
    ----------
    order
        All tasks act in every step; or one plays after another; or a few act in each step, as they arrive.
    refits_by
        What a learner's schedule counts, as it learns from the method's own play. With None it fits the past tasks'
        logs once, and no new task learns from another.
    meaning
        For the report, with the data's own word for a {task}.
    """

    order: Literal["in step", "in turn", "mixed"]
    refits_by: Literal["rounds", "tasks", "rows"] | None
    meaning: str

    @property
    def has_past(self) -> bool:
        return self.refits_by is None

    @property
    def is_sequential(self) -> bool:
        """Whether a task learns from those before it, so that regret depends on its place in their order."""
        return self.refits_by == "tasks"

    @property
    def learns_from_ended_tasks(self) -> bool:
        """Whether a task's rows can still be of use after its last round."""
        return not self.has_past and self.order != "in step"

    def groups(self, n_tasks: int) -> Groups | None:
        """None if the tasks play as they arrive."""
        if self.order == "mixed":
            return None
        return in_step(n_tasks) if self.order == "in step" else tuple((task,) for task in range(n_tasks))

    def rows_in_a_unit(self, n_tasks: int, rounds: int) -> int:
        """Of those that the schedule counts."""
        return {"rounds": n_tasks, "tasks": rounds}.get(self.refits_by or "", 1)


def in_step(n_tasks: int) -> Groups:
    return (tuple(range(n_tasks)),)


PROTOCOLS = {
    "transfer": Protocol(
        "in turn", None, "Each method learns from past logs. No new {task} learns from another new one."
    ),
    "concurrent": Protocol(
        "in step", "rounds", "No past logs: all play in step, and rows count both in the prior and in their own agent."
    ),
    "lifelong": Protocol(
        "in turn",
        "tasks",
        "No past logs: one {task} comes after another, and starts from what the earlier ones taught.",
    ),
    "interleaved": Protocol(
        "mixed", "rows", "No past logs: a few act in each step, and each starts from what all rows so far taught."
    ),
}
#: That of a study that names none, and of an evaluation on logs.
USUAL_PROTOCOL = "transfer"
