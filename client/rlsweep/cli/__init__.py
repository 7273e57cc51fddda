"""The command line: a thin layer over the Python API. Each command imports what it needs, so that help is instant."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rlsweep.cli import converting, managing, reading, showing, starting
from rlsweep.cli.options import FAILED, INVALID, complain
from rlsweep_core.errors import InvalidInput, SweepError

COMMANDS: list[Callable[..., None]] = [
    starting.plan,
    starting.run,
    starting.submit,
    reading.status,
    reading.trials,
    reading.results,
    reading.history,
    reading.schedule,
    reading.lineage,
    reading.logs,
    reading.download,
    showing.report,
    showing.play,
    managing.retry,
    managing.suspend,
    managing.resume,
    managing.delete,
    converting.convert,
]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in COMMANDS:
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"rlsweep {version('rlsweep')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Reinforcement-learning sweeps, on Kubernetes and on a laptop.

    SWEEP is a folder if it has a /, an s3:// address, or else a Sweep's name in the cluster.
    """


def main() -> None:
    """Exit with 0 when done, 1 when a trial or an operation failed, and 2 when the input is invalid."""
    # A large sweep is millions of objects and no cycles, which the default would search again and again.
    gc.set_threshold(200_000)
    try:
        app(prog_name="kubectl sweep" if sys.argv[0].endswith("kubectl-sweep") else "rlsweep")
    except InvalidInput as error:
        complain(str(error), INVALID)
    except SweepError as error:
        complain(str(error), FAILED)
    except OSError as error:
        complain(": ".join(str(part) for part in (error.filename, error.strerror or error) if part), FAILED)
