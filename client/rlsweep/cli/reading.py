"""The commands that read a sweep."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

import rlsweep
from rlsweep import text
from rlsweep.cli.options import (
    FAILED,
    Context,
    Format,
    Goal,
    GroupBy,
    Metric,
    Namespace,
    Output,
    Snapshot,
    SweepArgument,
    TrialsArgument,
    emit,
    export,
    print_lines,
    say,
    split_names,
    writing,
)
from rlsweep_core.errors import InvalidInput, NotFound, StoreError


def status(
    sweep: SweepArgument,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep it up to date until the sweep ends.")] = False,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="json adds the spec.")] = "text",
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Show progress, leaders, trouble and what ran."""
    from rlsweep import listings
    from rlsweep.display import progress, provenance

    run = rlsweep.open(sweep, namespace=namespace, context=context)
    now = (run.wait() if watch else run).status()
    what_ran = {}
    # The status has already said so if there is nothing to read.
    with suppress(NotFound, StoreError):
        what_ran = run.provenance()
    if output == "json":
        print_lines(lambda _: [json.dumps({"name": run.name, **listings.status(now), **what_ran}, indent=2)])
    else:
        print_lines(lambda width: progress.view(run.name, now, width))
        print_lines(lambda width: ["", *provenance.describe(what_ran, width)] if what_ran else [])
    sys.exit(FAILED if watch and now.phase == "Failed" else 0)


def trials(
    sweep: SweepArgument, output: Output = Format.TABLE, namespace: Namespace = None, context: Context = None
) -> None:
    """List every trial, and why any failed."""
    from rlsweep.display import tables

    run = rlsweep.open(sweep, namespace=namespace, context=context)
    records = run.trials()
    emit(records, output, lambda width: tables.trials(records, run.stored.state.variants, width))


def results(
    sweep: SweepArgument,
    metric: Metric = None,
    goal: Goal = None,
    group_by: GroupBy = None,
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the best N of each task.")] = None,
    overall: Annotated[bool, typer.Option("--overall", help="Only the ranking across tasks.")] = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Rank the variants within each task."""
    from rlsweep import listings
    from rlsweep.display import tables

    run = rlsweep.open(sweep, namespace=namespace, context=context)
    ranking = run.ranking(metric=metric, goal=goal, group_by=split_names(group_by))
    state = run.stored.state
    judged_by = goal or state.goal
    if overall:
        across = listings.overall(state, ranking, judged_by)
        emit(across.first(top), output, lambda width: tables.overall(across[:top], width))
        return
    records = listings.results(state, ranking, judged_by)

    def table(width: int) -> Iterator[str]:
        yield from tables.results(records, metric or state.metric, judged_by, width, top)
        if across := listings.overall(state, ranking, judged_by):
            yield ""
            yield from tables.overall(across[:top], width)

    emit(records.first(top), output, table)


def history(
    sweep: SweepArgument,
    trials: TrialsArgument = None,
    metric: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this metric. Repeatable.")] = None,
    tensorboard: Annotated[Path | None, typer.Option(metavar="DIR", help="Write TensorBoard runs here.")] = None,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List every metric row."""
    from rlsweep.display import tables
    from rlsweep.listings import HISTORY
    from rlsweep.records import RecordStream

    if tensorboard and output != Format.TABLE:
        raise InvalidInput("Give --tensorboard or --output, not both.")
    run = rlsweep.open(sweep, namespace=namespace, context=context)
    if tensorboard:
        run.to_tensorboard(tensorboard, *trials or (), metrics=metric or ())
        say(f"Written. View it with: tensorboard --logdir {tensorboard}")
    elif output == Format.TABLE:
        records = run.history(*trials or (), metrics=metric or ())
        print_lines(lambda width: tables.history(records, run.stored.state.metric, width))
    else:
        export(
            RecordStream(run.stream_history(*trials or (), metrics=metric or ()), (*HISTORY, *(metric or ()))), output
        )


def schedule(
    sweep: SweepArgument,
    trials: Annotated[list[str] | None, typer.Argument(metavar="[TRIAL]...", help="By default, the winners.")] = None,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List the parameters that a population's winner was trained with."""
    from rlsweep.display import tables

    records = rlsweep.open(sweep, namespace=namespace, context=context).schedule(*trials or ())
    emit(records, output, lambda width: tables.legs(records, width))


def lineage(
    sweep: SweepArgument,
    trials: TrialsArgument = None,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """List every round of a population, and who copied whom."""
    from rlsweep.display import tables

    records = rlsweep.open(sweep, namespace=namespace, context=context).lineage(*trials or ())
    emit(records, output, lambda width: tables.legs(records, width))


def logs(
    sweep: SweepArgument,
    trials: TrialsArgument = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the trials end.")] = False,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Print the output of trials."""
    run = rlsweep.open(sweep, namespace=namespace, context=context)
    labelled = len(run.select(*trials or ())) > 1
    pieces = run.stream_logs(*trials or (), follow=follow)
    silent = True
    with writing():
        for trial, output in _whole_lines(pieces) if labelled or sys.stdout.isatty() else pieces:
            if sys.stdout.isatty():
                output = text.plain_lines(output.decode(errors="replace"))[0].encode() + b"\n"
            sys.stdout.buffer.write(f"{trial}  ".encode() * labelled + output)
            silent = False
            if follow:
                sys.stdout.buffer.flush()
    if silent:
        say("There is no output. `rlsweep history` has the metrics.")


def _whole_lines(pieces: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    """Output is stored in pieces that end anywhere, even within a character."""
    unfinished: defaultdict[str, bytes] = defaultdict(bytes)
    for trial, piece in pieces:
        *lines, unfinished[trial] = (unfinished[trial] + piece).split(b"\n")
        yield from ((trial, line + b"\n") for line in lines)
    yield from ((trial, rest + b"\n") for trial, rest in unfinished.items() if rest)


def download(
    sweep: SweepArgument,
    trials: TrialsArgument = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Each trial goes to DIR/TRIAL.")],
    snapshot: Snapshot = "final",
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Fetch the files and output of trials."""
    run = rlsweep.open(sweep, namespace=namespace, context=context)
    folders = run.download(out, *trials or (), snapshot=snapshot)
    say(f"Wrote {text.counted(len(folders), 'trial')} to {out}.")
