"""The command line: options in, one library call, output. The library loads only once a command runs."""

import errno
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

from banditmeta._support.files import INPUTS
from banditmeta._support.progress import COMMAND
from banditmeta._version import __version__
from banditmeta.cli import data, examples, studies

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(studies.app)
app.add_typer(data.app)
app.add_typer(examples.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"banditmeta {__version__}")
        raise typer.Exit


@app.callback()
def banditmeta(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    """Learn what past users share, serve new ones well, and measure the regret."""


def _stop(message: str, status: int) -> NoReturn:
    print(f"banditmeta: {' '.join(message.split())}", file=sys.stderr)
    raise SystemExit(status)


@contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """So that SIGTERM, as a scheduler sends it, leaves no worker and no draft behind."""
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main else None
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)


def main(arguments: list[str] | None = None) -> None:
    """Every error is one line. Set `BANDITMETA_DEBUG` to see its traceback."""
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    kept = "; finished pieces are kept, so run the same command to go on" * (
        arguments[0] in ("compare", "run", "survey")
    )
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack some letters of the user's names.
        sys.stdout.reconfigure(errors="replace")
    INPUTS.clear()
    token = COMMAND.set(["banditmeta", *arguments])
    try:
        with _ending_as_on_ctrl_c(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(f"Note: {message}", file=sys.stderr)
            status = typer.main.get_command(app).main(arguments, "banditmeta", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    except Exception as error:
        if os.environ.get("BANDITMETA_DEBUG"):
            raise
        if hasattr(error, "format_message"):  # A usage error.
            _stop(error.format_message(), 2)
        if isinstance(error, OSError) and error.strerror:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            _stop(f"{error.filename or 'error'}: {error.strerror}{kept * full}", 1)
        _stop(str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}", 1)
    finally:
        COMMAND.reset(token)
    if status == 130:
        _stop(f"interrupted{kept}", 130)
