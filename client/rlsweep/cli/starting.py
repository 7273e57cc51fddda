"""The commands that take a file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rlsweep
from rlsweep.cli.options import (
    FAILED,
    INTERRUPTED,
    Code,
    Context,
    FileArgument,
    Format,
    Namespace,
    Output,
    Wait,
    emit,
    print_lines,
    say,
)
from rlsweep_core.errors import InvalidInput, StoreError

if TYPE_CHECKING:
    from rlsweep.runs import Run
    from rlsweep.sweep import Sweep

RANKS_SHOWN = 10
REASONS_SHOWN = 3


def plan(
    file: FileArgument,
    against: Annotated[
        str | None, typer.Option(metavar="SWEEP", help="Show what the file, as an edit of this sweep, would change.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where it would run: a name under startFrom is beside this.")
    ] = None,
    code: Code = None,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Check a file and list its trials."""
    from rlsweep.display import tables
    from rlsweep.records import PLAN

    with _reading(file):
        sweeps = rlsweep.Sweep.load_all(file)
    if against and len(sweeps) > 1:
        raise InvalidInput(f"--against compares one Sweep, and {file} holds {len(sweeps)}.")
    earlier = rlsweep.open(against, namespace=namespace, context=context) if against else None
    plans = []
    for sweep in sweeps:
        start = sweep.spec.start_from
        if start and any(other.name == start.sweep for other in sweeps if other is not sweep):
            say(f"The trials of {sweep.name} will be known once {start.sweep} has run.")
            continue
        with _reading(file):
            folder = out and _folder(str(out), sweep, sweeps)
            plans.append((sweep, sweep.plan(earlier, out=folder, code=code, namespace=namespace, context=context)))
    if len(sweeps) == 1:
        emit(plans[0][1], output, lambda width: tables.plan(plans[0][1], sweeps[0].spec.unit, width))
        return

    def table(width: int) -> Iterator[str]:
        for index, (sweep, records) in enumerate(plans):
            yield "\n" * bool(index) + f"Sweep {sweep.name}"
            yield from tables.plan(records, sweep.spec.unit, width)

    named = ({"sweep": sweep.name, **record} for sweep, records in plans for record in records)
    emit(rlsweep.Records(named, ("sweep", *PLAN)), output, table)


def _folder(out: str, sweep: "Sweep", sweeps: list["Sweep"]) -> str:
    return out if len(sweeps) == 1 else f"{out}/{sweep.name}"


def run(
    file: FileArgument,
    out: Annotated[str, typer.Option(metavar="DIR", help="The sweep's folder. Several Sweeps each get DIR/NAME.")],
    code: Code = None,
) -> None:
    """Run a Sweep here. Running it again resumes it."""
    sweeps = _checked(file)
    succeeded = True
    for sweep in sweeps:
        with _reading(file), saving_on_interrupt():
            ended = sweep.run(_folder(out, sweep, sweeps), code=code)
        succeeded &= conclude(ended)
    sys.exit(0 if succeeded else FAILED)


def submit(
    file: FileArgument, code: Code = None, wait: Wait = False, namespace: Namespace = None, context: Context = None
) -> None:
    """Create a Sweep in the cluster, or edit it."""
    runs = []
    for sweep in _checked(file):
        with _reading(file):
            runs.append(sweep.submit(code=code, namespace=namespace, context=context))
        say(f"Submitted {sweep.name}.")
        status = runs[-1].status()
        if status.phase == "Suspended":
            say("It is suspended, until `rlsweep resume`.")
        elif status.trouble and not wait:
            say(status.trouble.message)
    if wait:
        outcomes = [conclude(waited_for(each)) for each in runs]
        sys.exit(0 if all(outcomes) else FAILED)


def _checked(file: Path) -> list["Sweep"]:
    """No Sweep starts unless all in the file are sound. A lone one is checked as it starts."""
    with _reading(file):
        sweeps = rlsweep.Sweep.load_all(file)
        for sweep in sweeps if len(sweeps) > 1 else ():
            sweep.check()
    return sweeps


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    """Name the file in front of each problem that lies in it."""
    try:
        yield
    except InvalidInput as error:
        if not any(problem.path or problem.line for problem in error.problems):
            raise
        raise InvalidInput("\n".join(f"{file}: {problem}" for problem in error.problems)) from None


@contextmanager
def saving_on_interrupt() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from each trial's last snapshot.")
        sys.exit(INTERRUPTED)


def waited_for(started: "Run") -> "Run":
    try:
        return started.wait()
    except KeyboardInterrupt:
        say(f"Stopped waiting. {started.name} runs on.")
        sys.exit(INTERRUPTED)


def conclude(ended: "Run") -> bool:
    """Print the ranking and what went wrong, and say whether all is well."""
    from rlsweep.display import progress, tables
    from rlsweep_core.control.status import Phase

    status = ended.status()
    try:
        ranked = ended.results()
        print_lines(lambda width: tables.results(ranked, status.metric, status.goal, width, RANKS_SHOWN))
        if status.phase == Phase.FAILED:
            say("\n".join(tables.reasons(ended.trials(), REASONS_SHOWN)))
    except StoreError as error:
        say(f"The results cannot be shown. {error}")
    if status.phase == Phase.FAILED:
        say(f"\n{progress.verdict(status)}")
    elif status.phase == Phase.SUSPENDED:
        say("Nothing ran, as the Sweep has `suspend: true`.")
    return status.phase != Phase.FAILED
