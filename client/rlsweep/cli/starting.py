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
from rlsweep_core.errors import InvalidInput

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
    code: Code = None,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Check a file and list its trials."""
    from rlsweep.display import tables

    with _reading(file):
        sweeps = rlsweep.Sweep.load_all(file)
    if against and len(sweeps) > 1:
        raise InvalidInput(f"--against compares one Sweep, and {file} holds {len(sweeps)}.")
    earlier = rlsweep.open(against, namespace=namespace, context=context) if against else None
    with _reading(file):
        previews = [sweep.preview(earlier, code=code) for sweep in sweeps]

    def table(width: int) -> Iterator[str]:
        for index, (sweep, (records, planned)) in enumerate(zip(sweeps, previews, strict=True)):
            if len(sweeps) > 1:
                yield "\n" * bool(index) + f"Sweep {sweep.name}"
            yield from tables.plan(records, planned, sweep.spec.unit, width)

    listed = previews[0][0]
    if len(sweeps) > 1:
        named = (
            {"sweep": s.name, **each} for s, (records, _) in zip(sweeps, previews, strict=True) for each in records
        )
        listed = rlsweep.Records(named, ("sweep", *listed.columns))
    emit(listed, output, table)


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
            ended = sweep.run(out if len(sweeps) == 1 else f"{out}/{sweep.name}", code=code)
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
    from rlsweep.display import tables
    from rlsweep_core.control.status import Phase

    status, ranked = ended.status(), ended.results()
    print_lines(lambda width: tables.results(ranked, status.metric, status.goal, width, RANKS_SHOWN))
    if status.phase == Phase.FAILED:
        say("\n".join(tables.reasons(ended.trials(), REASONS_SHOWN)))
        say(f"\n{tables.verdict(status)}")
    elif status.phase == Phase.SUSPENDED:
        say("Nothing ran, as the Sweep has `suspend: true`.")
    return status.phase != Phase.FAILED
