"""Each listing as a person reads it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from rlsweep import text
from rlsweep.display.table import INDENT, Column, fits, lines, parameter_columns, wrapped
from rlsweep.records import PlanRecords, Record
from rlsweep_core.plan import Variant

MAX_REASONS = 10
MAX_TASKS = 20


def _words(key: str, records: Sequence[Record]) -> Column:
    return Column(key.upper(), [record[key] for record in records])


def _counts(key: str, records: Sequence[Record], title: str | None = None) -> Column:
    return Column(title or key.upper(), [f"{record[key]:,}" for record in records], right=True)


def _cases(cases: Sequence[str | None]) -> list[Column]:
    return [Column("case", [text.plain(case or "") for case in cases], folds=True)] if any(cases) else []


def _score_format(values: Sequence[float | None]) -> Callable[[float], str]:
    """The decimals that suit the typical score, so that points line up. A score that they would blur gets its own."""
    sizes = sorted(abs(value) for value in values if value)
    decimals = max(0, 3 - math.floor(math.log10(sizes[len(sizes) // 2]))) if sizes else 0
    least = 10.0 ** (2 - decimals)
    return lambda x: f"{x:,.{decimals}f}" if decimals <= 7 and (not x or least <= abs(x) < 1e10) else f"{x:.3g}"


def scores(title: str, values: Sequence[float | None], form: Callable[[float], str] | None = None) -> Column:
    form = form or _score_format(values)
    return Column(title, ["-" if value is None else form(value) for value in values], right=True)


def _constants(parameters: Sequence[Mapping[str, Any]], width: int) -> Iterator[str]:
    varying = text.varying(parameters)
    fixed = {name: value for name, value in (parameters[0] if parameters else {}).items() if name not in varying}
    items = [f"{text.plain(name)}={text.parameter(value, 8)}" for name, value in fixed.items()]
    return wrapped(items, width, INDENT, "In all: ")


def plan(records: PlanRecords, unit: str, width: int) -> Iterator[str]:
    planned = records.plan
    variants = {trial.variant.id: trial.variant for trial in planned.trials}
    parameters = [record["parameters"] for record in records]
    cases = [variants[record["variant"]].case if record["variant"] in variants else None for record in records]
    changes = [_words("change", records)] if records and "change" in records[0] else []
    seeds = Column("SEED", [str(record["seed"]) for record in records], right=True)
    yield from lines([_words("trial", records), *changes, seeds, *_cases(cases), *parameter_columns(parameters)], width)
    yield ""
    yield from _constants(parameters, width)
    steps = sum(trial.variant.budget for trial in planned.trials)
    size = f"{text.counted(len(planned.trials), 'trial')} of {text.counted(len(variants), 'variant')}"
    yield f"{size}, with a budget of {steps:,} {unit} in all."
    tasks = Counter(variant.task for variant in variants.values())
    yield (
        f"{text.counted(len(tasks), 'task')}, in which to {planned.goal} {text.plain(planned.metric)}"
        + ".:"[any(tasks)]
    )
    for task, count in sorted(tasks.items())[: MAX_TASKS * any(tasks)]:
        yield f"{INDENT}{_task(task)}: {text.counted(count, 'variant')}"
    if len(tasks) > MAX_TASKS:
        yield f"{INDENT}and {len(tasks) - MAX_TASKS:,} more"
    if changes:
        counts = Counter(record["change"] for record in records)
        resumed = f", resumes {counts['resume']:,}" if counts["resume"] else ""
        yield f"The edit keeps {counts['keep']:,}, adds {counts['add']:,}{resumed} and stops {counts['stop']:,}."


def _task(task: str) -> str:
    return text.plain(task) or "(defaults)"


def trials(records: Sequence[Record], variants: Mapping[str, Variant], width: int) -> Iterator[str]:
    retried = any(record["attempts"] > 1 for record in records)
    columns = [
        _words("trial", records),
        _words("state", records),
        _counts("steps", records),
        scores("SCORE", [record["score"] for record in records]),
        *([_counts("attempts", records)] if retried else []),
        *_cases([variants[record["variant"]].case for record in records]),
        *parameter_columns([record["parameters"] for record in records]),
    ]
    yield from lines(columns, width)
    yield from reasons(records)


def reasons(records: Sequence[Record], limit: int = MAX_REASONS) -> Iterator[str]:
    """Why trials failed or diverged, with their last output. Those with the same words share an entry."""
    groups = defaultdict(list)
    for record in records:
        if record["message"] and record["state"] not in ("Succeeded", "Stopped"):
            groups[record["state"], record["message"]].append(record["trial"])
    ordered = sorted(groups.items(), key=lambda group: (group[0][0] != "Failed", -len(group[1])))
    for (state, message), names in ordered[:limit]:
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        yield ""
        yield f"{names[0]}{others} {state.lower() if state in ('Failed', 'Diverged') else 'failed an attempt'}:"
        yield from (f"{INDENT}{line}".rstrip() for line in text.plain_lines(message))
    if rest := sum(len(names) for _, names in ordered[limit:]):
        yield ""
        yield f"The reasons of {text.counted(rest, 'more trial')} are in `rlsweep trials -o json`."


def results(records: Sequence[Record], metric: str, goal: str, width: int, top: int | None = None) -> Iterator[str]:
    if not records:
        yield "There are no trials yet."
    for index, (task, group) in enumerate(groupby(records, lambda record: record["task"])):
        ranked = list(group)
        if index:
            yield ""
        better = f"{text.plain(metric)}, {'higher' if goal == 'maximize' else 'lower'} is better"
        yield f"{text.plain(task)} ({better})" if task else better
        yield from _ranking(ranked[:top], text.varying(record["parameters"] for record in ranked), width)
        if top and len(ranked) > top:
            yield f"and {len(ranked) - top:,} more"
    if any(record.get("tied") for record in records):
        yield ""
        yield "= cannot be told apart from the leader with these seeds"


def _ranking(records: Sequence[Record], names: Sequence[str], width: int) -> Iterator[str]:
    form = _score_format([record["score"] for record in records[:10]])
    states = ["Confirmed" if record["confirmed"] else record["state"] for record in records]
    # Below four seeds, the interquartile mean is the mean.
    trimmed = any(record["seed_count"] >= 4 for record in records)
    columns = [
        Column("RANK", [f"{'=' if r.get('tied') else ''}{r['rank']}" for r in records], right=True),
        _words("variant", records),
        scores("SCORE", [record["score"] for record in records], form),
        *([scores("IQM", [record["iqm"] for record in records], form)] if trimmed else []),
        *_intervals(records, form),
        _counts("seed_count", records, "SEEDS"),
        _counts("steps", records),
        *([Column("STATE", states)] if set(states) != {"Succeeded"} else []),
        *_cases([record["case"] for record in records]),
        *parameter_columns([record["parameters"] for record in records], names),
    ]
    return lines(columns, width)


def overall(records: Sequence[Record], width: int) -> Iterator[str]:
    if not records:
        yield "There is no ranking across tasks: it needs two tasks that share two choices of parameters."
        return
    yield "Across tasks (each task's scores scaled from 0, its worst, to 1, its best)"
    columns = [
        _counts("rank", records),
        scores("IQM", [record["iqm"] for record in records], "{:.2f}".format),
        *_intervals(records, "{:.2f}".format),
        scores("P(1ST IS BETTER)", [record["improvement"] for record in records], "{:.0%}".format),
        *_cases([record["case"] for record in records]),
        *parameter_columns([record["parameters"] for record in records]),
    ]
    yield from lines(columns, width)


def _intervals(records: Sequence[Record], form: Callable[[float], str]) -> list[Column]:
    bounds = ["" if r["low"] is None else f"{form(r['low'])} to {form(r['high'])}" for r in records]
    return [Column("95% INTERVAL", bounds, right=True)] if any(bounds) else []


def legs(records: Sequence[Record], width: int) -> Iterator[str]:
    """A schedule or a lineage."""
    keys = records[0] if records else {}
    columns = [
        _words("trial", records),
        _counts("start", records),
        _counts("until", records),
        *(Column(key.upper(), [record[key] or "" for record in records]) for key in ("member", "donor") if key in keys),
        *([scores("SCORE", [record["score"] for record in records])] if "score" in keys else []),
        *parameter_columns([record["parameters"] for record in records]),
    ]
    return lines(columns, width)


def history(records: Sequence[Record], objective: str, width: int) -> Iterator[str]:
    """As many metrics as fit, the objective first."""
    reported = dict.fromkeys(name for shape in dict.fromkeys(map(tuple, records)) for name in shape)
    metrics = sorted((name for name in reported if name not in ("trial", "step", "seconds")), key=objective.__ne__)
    columns = [
        _words("trial", records),
        _counts("step", records),
        scores("SECONDS", [r["seconds"] for r in records], "{:,.1f}".format),
    ]
    for index, name in enumerate(metrics):
        columns.append(Column(text.plain(name), [text.number(record.get(name)) for record in records], right=True))
        if index and not fits(columns, width):
            yield from lines(columns[:-1], width)
            yield ""
            yield from wrapped([text.plain(name) for name in metrics[index:]], width, INDENT, "Also, with --metric: ")
            return
    yield from lines(columns, width)
