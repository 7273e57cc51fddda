"""The command that reads other tools' files."""

from pathlib import Path
from typing import Annotated

import typer

from rlsweep.cli.options import print_lines, say


def convert(file: Annotated[Path, typer.Argument(metavar="FILE", help="A W&B sweep or a Katib Experiment.")]) -> None:
    """Print a W&B sweep file or a Katib Experiment as a Sweep.

    What could not be carried over goes to standard error.
    """
    from rlsweep import convert

    text, notes = convert.convert(file)
    print_lines(lambda _: [text.removesuffix("\n")])
    for note in notes:
        say(f"Note: {note}")
