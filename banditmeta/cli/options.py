"""The options that several commands share."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import banditmeta as bm
from banditmeta.io.layout import COLUMNS, FLAG, KEY, NUMBER, OPTIONS

if TYPE_CHECKING:
    from banditmeta._support.outputs import Outputs

Size = Annotated[int | None, Option(help="Sets the environment.", metavar="N")]
Seed = Annotated[int, Option(help="All randomness derives from it.")]
Jobs = Annotated[int, Option(help="Processes to run; -1 for one on each core.")]
Scheduler = Annotated[str | None, Option(help="Run on this Dask scheduler.", metavar="ADDRESS")]
Out = Annotated[Path | None, Option(help="The folder for results; by default one in results/.", metavar="DIR")]
Column = Annotated[str | None, Option(help="The column's name, if it is not as in the logs.", metavar="COL")]
Policies = Annotated[
    list[str] | None, Option(help="Add a policy, built in or yours. May be repeated.", metavar="FILE.py:Class")
]
Learner = Annotated[
    str | None, Option(help="The learner for --policy (default: EmpiricalBayes); alone, it is added with LinUCB.")
]
Fresh = Annotated[bool, Option("--fresh", help="Run every piece again, even if it is stored.")]


def names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def given(**settings: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in settings.items() if value is not None}


def pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    wrong = [text for text in texts or () if "=" not in text]
    if wrong:
        raise ValueError(f"{flag} takes KEY=VALUE, not {wrong[0]!r}")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or ())}


def inches(text: str | None) -> tuple[float, float] | float | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d+\.?\d*)(?: ?[xX×,] ?(\d+\.?\d*))?", text.strip())
    if not found:
        raise ValueError(f"--figure-size takes inches, such as 3.25 or 5.5x3, not {text!r}")
    return (float(found[1]), float(found[2])) if found[2] else float(found[1])


def added_methods(learner: str | None, policies: list[str] | None) -> list["bm.Method"]:
    """The methods that --learner and --policy describe."""
    from banditmeta.studies.files import build_method

    added = [build_method(given(learner=learner, policy=given_policy), Path()) for given_policy in policies or ()]
    alone = [build_method({"learner": learner}, Path())] if learner and not added else []
    return [bm.Method(type(method.policy).__name__, method.learner, method.policy) for method in added] + alone


def protect_tables(options: dict[str, Any], **sources: Path | list[Path] | None) -> None:
    """Find a command's tables before it reads them, so that its output can be checked against them."""
    from banditmeta.io.containers import files_of

    for role, source in (sources | {side: options.get(side) for side in ("items", "profiles")}).items():
        if source:
            files_of(source, role)


def check_out(out: Path, kind: str, is_earlier: Callable[[Path], bool] = lambda _: False) -> "Outputs":
    """Refuse a file that the command may not write. Returns what writes it."""
    from banditmeta._support.outputs import Outputs

    outputs = Outputs(out.parent, kind, is_earlier)
    outputs.check(out.name)
    return outputs


def reads_a_table(*required: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command a flag for each table option. It gets those that were set as its first argument."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**arguments: Any) -> None:
            table = {}
            for name, option in OPTIONS.items():
                value = arguments.pop(name)
                if value is not None and value is not False:
                    holds = option.metadata["holds"]
                    table[name] = (
                        not option.default if holds == FLAG else names(value) if holds in (COLUMNS, KEY) else value
                    )
            command(table, **arguments)

        parameters_of_command = list(inspect.signature(command).parameters.values())[1:]
        flags = [_flag(name, name in required) for name in OPTIONS]
        vars(run)["__signature__"] = inspect.Signature([*parameters_of_command, *flags])
        return run

    return decorate


def _flag(name: str, required: bool) -> inspect.Parameter:
    option = OPTIONS[name]
    kind = inspect.Parameter.KEYWORD_ONLY
    holds, meaning = option.metadata["holds"], option.metadata["help"]
    if required:
        meaning = meaning.partition(" Without it")[0]
    if holds == FLAG:
        flag = f"--{'no-' * bool(option.default)}{name.replace('_', '-')}"
        return inspect.Parameter(name, kind, default=False, annotation=Annotated[bool, Option(flag, help=meaning)])
    annotation: Any = Annotated[(float if holds == NUMBER else str) | None, Option(help=meaning, metavar=holds)]
    return inspect.Parameter(name, kind, default=inspect.Parameter.empty if required else None, annotation=annotation)
