"""The commands that show what a sweep found: a report, and a policy at work."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rlsweep
from rlsweep import text
from rlsweep.cli.options import (
    Context,
    Format,
    Goal,
    GroupBy,
    Metric,
    Namespace,
    Output,
    Snapshot,
    SweepArgument,
    emit,
    say,
    split_names,
)
from rlsweep_core.errors import InvalidInput

if TYPE_CHECKING:
    from rlsweep.records import Records
    from rlsweep.report import Log

Columns = list[str] | None


def report(
    sweeps: Annotated[list[str], typer.Argument(metavar="SWEEP...", help="One sweep, or several to compare.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Where to write it.")] = Path("report.html"),
    figures: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write each figure as PNG and PDF.")] = None,
    metric: Metric = None,
    goal: Goal = None,
    group_by: GroupBy = None,
    log: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FILES", help="Compare with CSV logs, one file a seed: 'sb3=logs/*.csv'. Repeatable."
        ),
    ] = None,
    x: Annotated[
        Columns,
        typer.Option(metavar="COLUMN", help="The logs' steps, or sum:COLUMN of lengths. Once, or for each --log."),
    ] = None,
    y: Annotated[Columns, typer.Option(metavar="COLUMN", help="The logs' score. Once, or for each --log.")] = None,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Write one HTML file with the ranking, curves and failures."""
    runs = [rlsweep.open(sweep, namespace=namespace, context=context) for sweep in sweeps]
    logs = _logs(log or [], x or [], y or [])
    names = split_names(group_by)
    page = rlsweep.write_report(*runs, out=out, figures=figures, logs=logs, metric=metric, goal=goal, group_by=names)
    say(f"Wrote {page}" + (f", and its figures into {figures}" if figures else ""))


def _logs(sources: Sequence[str], xs: Sequence[str], ys: Sequence[str]) -> "list[Log]":
    if (xs or ys) and not sources:
        raise InvalidInput("--x and --y name the columns of a --log.")
    if sources and not {len(xs), len(ys)} <= {1, len(sources)}:
        raise InvalidInput("Name the logs' columns with --x and --y: each once, or once for every --log.")
    logs = []
    for number, source in enumerate(sources):
        name, _, files = source.partition("=")
        if not name or not files:
            raise InvalidInput(f"--log takes NAME=FILES, such as 'sb3=logs/*/progress.csv', not {source!r}.")
        logs.append(rlsweep.Log(name, files, xs[number % len(xs)], ys[number % len(ys)]))
    return logs


def play(
    sweep: SweepArgument,
    trial: Annotated[str | None, typer.Argument(help="A trial's id or its start. By default, the best.")] = None,
    episodes: Annotated[int | None, typer.Option(min=1, metavar="N", help="By default 5, or 1 to record.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, metavar="N", help="The first episode's seed.")] = 0,
    explore: Annotated[bool, typer.Option("--explore", help="Draw actions as in training.")] = False,
    snapshot: Snapshot = "final",
    max_steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cut each episode short.")] = None,
    window: Annotated[bool, typer.Option("--window", help="Show the episodes.")] = False,
    record: Annotated[
        Path | None, typer.Option(metavar="PATH", help="An .mp4 file for all episodes, or a folder for one each.")
    ] = None,
    trajectories: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save every step to this .npz file.")
    ] = None,
    target: Annotated[bool, typer.Option("--target", help="Act with the target actor.")] = False,
    zero_goal: Annotated[bool, typer.Option("--zero-goal", help="Show the policy a goal of zeros.")] = False,
    skill: Annotated[
        list[int] | None, typer.Option(min=0, metavar="N", help="A skill to play. By default, each in turn.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A task to play. By default, each in turn.")
    ] = None,
    touch: Annotated[
        bool, typer.Option("--touch", help="Chart touch sensors in the recording, and save them with trajectories.")
    ] = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    context: Context = None,
) -> None:
    """Run a trial's policy, and watch or record it."""
    from rlsweep import play as playing
    from rlsweep.records import Records

    if trajectories and trajectories.suffix != ".npz":
        raise InvalidInput(
            f"Trajectories are NumPy arrays, so the file's name must end in .npz, unlike {trajectories}."
        )
    if touch and not (record or trajectories):
        raise InvalidInput("Touch readings go into a recording or into trajectories: add --record or --trajectories.")
    run = rlsweep.open(sweep, namespace=namespace, context=context)
    name = run.stored.trial(trial or run.best_trial()).id
    policy = playing.load_policy(run, name, snapshot=snapshot).varied(target=target, zero_goal=zero_goal)
    say(f"Trial {name} on {policy.settings.env}, after {text.counted(policy.steps, 'step')}.")
    # As in a run, an environment of the user's own is imported from the current folder.
    sys.path.append(str(Path.cwd()))
    episodes = episodes or (1 if record else 5)
    played = list(
        playing.play(
            policy,
            episodes,
            seed=seed,
            explore=explore,
            max_steps=max_steps,
            window=window,
            record=record,
            skills=skill or None,
            tasks=task or None,
            touch=touch,
        )
    )
    if trajectories:
        playing.save_trajectories(played, trajectories)
    records = Records({"trial": name, **summary} for summary in playing.summaries(played))
    emit(records, output, lambda width: _episodes(records, width))
    for path in filter(None, (record, trajectories)):
        say(f"Wrote {path}")


def _episodes(records: "Records", width: int) -> Iterator[str]:
    from statistics import fmean

    from rlsweep.display.table import Column, lines

    keys = "skill", "task", "seed", "steps", "return", "success", "value"
    found: dict[str, Any] = {key: [record.get(key) for record in records] for key in keys}
    found = {key: values for key, values in found.items() if None not in values}
    cells = {
        key: [text.parameter(x) if key in ("task", "success") else text.number(x) for x in found[key]] for key in found
    }
    yield from lines([Column(key.upper(), cells[key], right=True) for key in cells], width)
    yield ""
    returns = found["return"]
    spread = f" (from {text.number(min(returns))} to {text.number(max(returns))})" if len(returns) > 1 else ""
    yield f"Mean return over {text.counted(len(returns), 'episode')}: {text.number(fmean(returns))}{spread}"
    if "success" in found:
        yield f"Success rate: {fmean(found['success']):.0%}"
    if "value" in found:
        yield f"The critic's mean value: {text.number(fmean(found['value'], found['steps']))}"
