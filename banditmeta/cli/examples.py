"""The command that hands out the examples."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

app = Typer()

HEADINGS = {
    "examples": "Examples; `banditmeta example NAME` writes one into this folder:",
    "environments": "Environments; play one with `--env NAME`, or write it out in the same way:",
}


@app.command()
def example(name: Annotated[str | None, Argument(help="Without it, they are listed.")] = None) -> None:
    """List the examples and the named environments, or write one into the current folder."""
    from banditmeta._support.bundled import about, bundled, copy_out

    if name is not None:
        print(f"Wrote {' and '.join(map(str, copy_out(name, Path())))}")
        return
    for folder, heading in HEADINGS.items():
        print(heading)
        for example, path in bundled(folder).items():
            is_both = folder == "environments" and example in bundled("examples")
            print(f"  {example:24}{about(path)}" + f" To write it out, give {path.name}." * is_both)
