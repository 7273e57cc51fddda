"""What the commands share: their arguments, their output and their exit codes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from rlsweep import text

if TYPE_CHECKING:
    from rlsweep.records import Records, RecordStream

FAILED, INVALID, INTERRUPTED = 1, 2, 130


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


SweepArgument = Annotated[
    str, typer.Argument(metavar="SWEEP", help="A folder (with a /), an s3:// address, or a Sweep's name.")
]
TrialsArgument = Annotated[
    list[str] | None,
    typer.Argument(metavar="[TRIAL]...", help="The id of a trial or a variant, or its start. By default, all."),
]
FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A YAML or JSON file with one or more Sweeps.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace. By default, the context's.")
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context to use.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="The format.")]
Code = Annotated[Path | None, typer.Option("--code", metavar="DIR", help="A source folder for the trials to run in.")]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress until it ends, then the ranking.")]
Metric = Annotated[str | None, typer.Option(metavar="NAME", help="Rank by this metric. It needs --goal.")]
Goal = Annotated[Literal["maximize", "minimize"] | None, typer.Option(help="Whether more or less is better.")]
GroupBy = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="The parameters that set tasks apart; '' for none.")
]
Snapshot = Annotated[Literal["final", "best"], typer.Option(help="Which of a trial's snapshots.")]


def split_names(options: list[str] | None) -> list[str] | None:
    if options is None:
        return None
    return [name.strip() for option in options for name in option.split(",") if name.strip()]


def say(message: str) -> None:
    """To standard error, so that it never mixes with data."""
    print(text.plain(message, keep="\n"), file=sys.stderr)


def complain(message: str, code: int) -> NoReturn:
    say(message if "\n" in message else f"Error: {message}")
    sys.exit(code)


@contextmanager
def writing() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, is no error."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_lines(render: Callable[[int], Iterable[str]]) -> None:
    """`render` is given the width to keep within."""
    from rlsweep.display.table import room

    with writing():
        sys.stdout.writelines(f"{line}\n" for line in render(room(sys.stdout)))


def emit(records: "Records", output: Format, table: Callable[[int], Iterable[str]]) -> None:
    if output == Format.TABLE:
        print_lines(table)
    else:
        export(records, output)


def export(records: "Records | RecordStream", output: Format) -> None:
    with writing():
        (records.write_json if output == Format.JSON else records.write_csv)(sys.stdout)
