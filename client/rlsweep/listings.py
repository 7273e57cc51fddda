"""The records of each command. Their keys are a public interface."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from rlsweep.records import PLAN, PlanRecords, Record, Records
from rlsweep_core.control.state import State
from rlsweep_core.control.status import Status
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import InvalidInput
from rlsweep_core.plan import Plan
from rlsweep_core.ranking import Standing
from rlsweep_core.reading import StoredSweep
from rlsweep_core.training import Goal, Parameters

TRIALS = (*PLAN, "state", "steps", "score", "attempts", "message")
RESULTS = ("task", "rank", "variant", "parameters", "seed_count", "steps", "state", "score", "low", "high")
RESULTS_ADDED = ("iqm", "tied", "case", "confirmed")
OVERALL = ("rank", "variants", "parameters", "case", "iqm", "low", "high", "improvement")
SCHEDULE = ("trial", "seed", "start", "until", "member", "parameters")
LINEAGE = ("trial", "seed", "start", "until", "donor", "score", "parameters")
HISTORY = ("trial", "step", "seconds")


def edited(plan: Plan, state: State, *, dropped: Sequence[str]) -> PlanRecords:
    """The plan, and then the `dropped` trials, each with what the edit does to it."""
    records = PlanRecords(plan)
    records.columns = (*PLAN, "change")
    for record in records:
        known = state.trials.get(record["trial"])
        record["change"] = "add" if known is None else "resume" if known.left else "keep"
    records.extend({**_identity(state, state.trials[name]), "change": "stop"} for name in dropped)
    return records


def trials(stored: StoredSweep) -> Records:
    return Records((trial(stored, each) for each in stored.state.trials.values()), TRIALS)


def trial(stored: StoredSweep, trial: Trial) -> Record:
    steps, score = stored.position(trial)
    return {
        **_identity(stored.state, trial),
        "state": trial.state.value,
        "steps": steps,
        "score": score,
        "attempts": trial.attempts,
        "message": trial.message or None,
    }


def _identity(state: State, trial: Trial) -> Record:
    parameters = trial.parameters(state.variants[trial.variant])
    return {"trial": trial.id, "variant": trial.variant, "seed": trial.seed, "parameters": parameters}


def results(state: State, ranking: Mapping[str, Sequence[Standing]], goal: Goal) -> Records:
    from rlsweep_core.statistics import estimate

    records = Records(columns=(*RESULTS, *RESULTS_ADDED))
    for task, standings in ranking.items():
        for rank, (standing, spread) in enumerate(zip(standings, estimate(standings, goal), strict=True), 1):
            records.append(
                {
                    "task": task,
                    "rank": rank,
                    "variant": standing.variant,
                    "parameters": _shared_parameters(state, standing),
                    "seed_count": len(standing.trials),
                    "steps": standing.steps,
                    "state": standing.state.value,
                    "score": standing.score,
                    "low": spread.low,
                    "high": spread.high,
                    "iqm": spread.iqm,
                    "tied": spread.tied,
                    "case": state.variants[standing.variant].case,
                    "confirmed": standing.confirmed,
                }
            )
    return records


def overall(state: State, ranking: Mapping[str, Sequence[Standing]], goal: Goal) -> Records:
    from rlsweep_core.statistics import aggregate

    ranked = enumerate(aggregate(ranking, state.variants, goal), 1)
    rows = ({**asdict(each), "rank": rank, "variants": list(each.variants)} for rank, each in ranked)
    return Records(({key: row[key] for key in OVERALL} for row in rows), OVERALL)


def status(status: Status) -> Record:
    leaders = [
        {"task": task, "variant": each.standing.variant, "parameters": each.parameters}
        | {"steps": each.standing.steps, "score": each.standing.score}
        for task, leading in status.leaders.items()
        for each in leading
    ]
    return asdict(replace(status, leaders={})) | {"leaders": leaders}


def _shared_parameters(state: State, standing: Standing) -> Parameters:
    """A population's winners end with different values, and the score belongs to none of those."""
    if not state.population:
        return state.variants[standing.variant].parameters
    first, *others = (_identity(state, state.trials[name])["parameters"] for name in standing.trials)
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def schedule(state: State, chosen: Sequence[Trial]) -> Records:
    from rlsweep_core.schedulers import lineage

    rows = (
        (trial.id, trial.seed, stretch.start, stretch.until, stretch.trial, stretch.parameters)
        for trial in chosen
        for stretch in lineage.schedule(state, trial)
    )
    return Records((dict(zip(SCHEDULE, row, strict=True)) for row in rows), SCHEDULE)


def lineage(state: State, chosen: Sequence[Trial]) -> Records:
    def rows(trial: Trial) -> Iterator[tuple[object, ...]]:
        start, own = 0, state.variants[trial.variant].parameters
        for grant in trial.grants:
            parameters = own if grant.parameters is None else grant.parameters
            yield trial.id, trial.seed, start, grant.until, grant.donor, trial.scores.get(grant.until), parameters
            start = grant.until

    return Records((dict(zip(LINEAGE, row, strict=True)) for trial in chosen for row in rows(trial)), LINEAGE)


def history(stored: StoredSweep, chosen: Sequence[Trial], metrics: Sequence[str]) -> Iterator[Record]:
    """With `metrics`, only those, and only the rows that have one of them."""
    reported: set[str] = set()
    for trial, rows in stored.histories(chosen):
        for row in rows:
            reported.update(row)
            if kept := {name: row[name] for name in metrics if name in row} if metrics else row:
                record = {"trial": trial.id, "step": row["step"], "seconds": row["seconds"], **kept}
                record["trial"] = trial.id  # even if a program has a metric of that name
                yield record
    if reported and (unknown := [name for name in metrics if name not in reported]):
        known = ", ".join(sorted(reported - set(HISTORY)))
        raise InvalidInput(f"No trial has reported {unknown[0]!r}. The metrics are: {known}.")
