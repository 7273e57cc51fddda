"""What the page says about one sweep, and about each of its tasks. Figures are drawn when the page asks for them."""

import re
import textwrap
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import yaml
from matplotlib.figure import Figure

from rlsweep import listings, text
from rlsweep.report import canvas, curves, effects, scheduling
from rlsweep.report.pictures import saved_pictures
from rlsweep.report.tables import Line, Scale, Table, colour
from rlsweep.runs import Run
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.ranking import TROUBLED, Standing, recorded_score, stand
from rlsweep_core.schedulers import asha
from rlsweep_core.schedulers.lineage import Stretch, schedule
from rlsweep_core.scores import Curve, Row
from rlsweep_core.spec.model import Asha
from rlsweep_core.statistics import Aggregate, Estimate, aggregate
from rlsweep_core.training import Goal, Parameters

# What keeps the page quick to make and to read, whatever the size of the sweep.
LINES, CURVES = 200, 6


@dataclass(frozen=True)
class Failure:
    """Trials that went wrong in the same way."""

    trials: list[Trial]
    shared: str
    """The settings that all of them have, of those that vary."""

    @property
    def message(self) -> str:
        return "\n".join(text.plain_lines(self.trials[0].message))


@dataclass(frozen=True)
class Winner:
    trial: Trial
    score: float | None
    schedule: list[Stretch]


class Chapter:
    def __init__(
        self,
        run: Run,
        name: str,
        gallery: canvas.Gallery,
        metric: str | None,
        goal: Goal | None,
        group_by: Sequence[str] | None,
    ) -> None:
        self.name, self.gallery, self.status = name, gallery, run.status()
        self._ranking = run.ranking(metric=metric, goal=goal, group_by=group_by)
        self.stored, self.state = run.stored, run.stored.state
        self.metric, self.goal = metric or self.state.metric, goal or self.state.goal
        self.unit: str = self.state.spec.get("unit", "steps")
        self.tasks = [Task(self, task, standings) for task, standings in self._ranking.items()]
        self.listed, self.detailed = self.tasks[: canvas.LISTED_TASKS], self.tasks[: gallery.tasks]
        self.panels = 9 if len(self.tasks) <= 4 else 6 if len(self.tasks) <= 7 else 3
        """How many parameters a figure shows. Drawing them is most of a report's time."""

    @property
    def counts(self) -> list[tuple[TrialState, int]]:
        """Of the states that have trials, those that have ended first."""
        return sorted(((state, n) for state, n in self.status.trials.items() if n), key=lambda each: not each[0].ended)

    @cached_property
    def across(self) -> list[tuple[str, Aggregate]]:
        """The aggregates over tasks, each with its label."""
        found = aggregate(self._ranking, self.state.variants, self.goal)
        names = text.varying(each.parameters for each in found)
        return [(_named(each.case, describe(each.parameters, names)), each) for each in found]

    @property
    def across_scale(self) -> Scale:
        return Scale.around([0, 1, *(end for _, each in self.across for end in (each.low, each.high))])

    @cached_property
    def failures(self) -> list[Failure]:
        """The most frequent first."""
        by_reason = defaultdict(list)
        for trial in self.state.trials.values():
            if trial.state in TROUBLED:
                last_words = trial.message.strip().rpartition("\n")[2]
                by_reason[trial.state, re.sub(r"\S*\d\S*", "", last_words)].append(trial)
        names = text.varying(variant.parameters for variant in self.state.variants.values())
        groups = sorted(by_reason.values(), key=len, reverse=True)
        return [Failure(trials, self._shared(trials, names)) for trials in groups]

    def _shared(self, trials: Sequence[Trial], names: Sequence[str]) -> str:
        settings = [trial.parameters(self.state.variants[trial.variant]) for trial in trials]
        differing = text.varying(settings)
        return describe(settings[0], [name for name in names if name not in differing])

    @property
    def settings(self) -> str:
        return _yaml(self.state.spec)

    @property
    def provenance(self) -> str:
        found = {"images": self.state.images, "hosts": self.state.hosts}
        return _yaml({name: each for name, each in found.items() if each}) if any(found.values()) else ""


class Task:
    def __init__(self, chapter: Chapter, name: str, standings: Sequence[Standing]) -> None:
        self._chapter, self._state, self.name, self.standings = chapter, chapter.state, name, standings
        results = listings.results(self._state, {name: standings}, chapter.goal)
        self.estimates = [Estimate(each["iqm"], each["low"], each["high"], each["tied"]) for each in results]
        self._parameters = [each["parameters"] for each in results]
        self._names = text.varying(self._parameters)
        self._drawn = len(standings) if len(standings) <= len(canvas.COLOURS) else CURVES
        self._by_objective = chapter.metric == self._state.metric

    @cached_property
    def table(self) -> Table:
        cases = [self._state.variants[standing.variant].case for standing in self.standings[:LINES]]
        lines = []
        for place, case in enumerate(cases):
            given = self._parameters[place]
            cells = [text.parameter(given[name]) if name in given else "" for name in self._names]
            cells = [text.plain(case or ""), *cells] if any(cases) else cells
            lines.append(Line(cells, self.standings[place], self.estimates[place], colour(place, self._drawn)))
        return Table([*(["case"] if any(cases) else []), *map(text.plain, self._names)], lines)

    @property
    def leader(self) -> Line:
        return self.table.lines[0]

    @property
    def leading(self) -> str:
        return self._label(0)

    def _label(self, place: int, digits: int = 4) -> str:
        if self._state.population:
            return "the winner's schedule" if self.standings[place].confirmed else "each seed's winner"
        variant = self._state.variants[self.standings[place].variant]
        settings = describe(self._parameters[place], self._names, digits)
        return _named(variant.case, settings) or f"variant {variant.id}"

    def seeds(self, standing: Standing) -> list[Curve]:
        """A population's winner has the history of its weights, whichever member held them."""
        found = []
        for trial in (self._state.trials[name] for name in standing.trials):
            stretches = schedule(self._state, trial) if self._state.population else []
            owners = [self._state.trials[name] for name in {trial.id, *(each.trial for each in stretches)}]
            rows = {owner.id: history for owner, history in self._chapter.stored.histories(owners)}
            found.append(Curve(self._chapter.metric, _inherited(rows, stretches) if stretches else rows[trial.id]))
        return found

    def _searched(self, standing: Standing) -> list[Trial]:
        """A variant's trials in the search itself, before any fresh seeds."""
        trials = [trial for trial in self._state.by_variant[standing.variant] if not trial.confirming]
        return [trial for trial in trials if not trial.left] or trials

    @cached_property
    def _outlines(self) -> list[curves.Outline]:
        """Of the objective."""
        return [curves.outline(self._searched(standing)) for standing in self.standings]

    def _scores_at(self, step: int) -> list[tuple[Parameters, list[float]]]:
        """Of each variant whose every seed has one there, also if it went further."""
        reached = [
            (parameters, self._searched(standing))
            for parameters, standing, outline in zip(self._parameters, self.standings, self._outlines, strict=True)
            if step in outline
        ]
        if self._by_objective:
            return [(parameters, [trial.scores[step] for trial in trials]) for parameters, trials in reached]
        histories = self._chapter.stored.histories([trial for _, trials in reached for trial in trials])
        scores = ((trial.id, Curve(self._chapter.metric, rows).score(step)) for trial, rows in histories)
        known = {name: score for name, score in scores if score is not None}
        return [
            (parameters, [known[trial.id] for trial in trials])
            for parameters, trials in reached
            if all(trial.id in known for trial in trials)
        ]

    def _add(self, figure: Figure | None, kind: str, caption: str) -> canvas.Picture | None:
        return self._chapter.gallery.add(figure, self._chapter.name, self.name, kind, caption) if figure else None

    def curves(self) -> canvas.Picture | None:
        bands = {
            _legend(place + 1, self._label(place, 3)): curves.band(self.seeds(standing))
            for place, standing in enumerate(self.standings[: self._drawn])
        }
        others = self._outlines[self._drawn :] if self._by_objective else []
        figure = curves.draw_curves(bands, self._chapter.metric, self._chapter.unit, others)
        caption = "The mean over seeds, and a band from the lowest seed to the highest."
        if self._state.population and not self.standings[0].confirmed:
            caption += " Each seed's winner is followed back through the members that it copied."
        return self._add(figure, "curves", caption)

    def effects(self) -> canvas.Picture | None:
        if not self._names or (step := effects.common_step(self._outlines)) is None:
            return None
        scored = self._scores_at(step)
        if not (found := effects.effects(scored)):
            return None
        caption = (
            f"Each dot is one of {len(scored):,} variants, scored at {text.brief(step)} {self._chapter.unit}; blue is "
            "the first of them in the ranking. Dark lines are medians."
        )
        if missing := len(self.standings) - len(scored):
            caption += f" Left out, for want of a score at that step: {text.counted(missing, 'variant')}."
        if len(scored) < effects.FEW and any(len(seeds) > 1 for _, seeds in scored):
            caption += " Thin lines span a variant's seeds."
        if any(effect.share is not None for effect in found):
            caption += " A percentage is the share of the scores' variance that this parameter accounts for by itself."
        if rest := found[self._chapter.panels :]:
            caption += f" Not drawn: {text.plain(', '.join(effect.name for effect in rest))}."
        return self._add(effects.draw_effects(found[: self._chapter.panels], self._chapter.metric), "effects", caption)

    def rungs(self) -> canvas.Picture | None:
        settings = (self._state.spec.get("scheduler") or {}).get("asha")
        if not self._by_objective or settings is None:
            return None
        budget = self._state.variants[self.standings[0].variant].budget
        rungs = [*asha.rungs(Asha.model_validate(settings), budget), budget]
        figure = scheduling.draw_rungs(rungs, self._outlines, self._chapter.metric, self._chapter.unit)
        return self._add(figure, "rungs", "Each variant's mean over its seeds, at every rung that it reached.")

    @cached_property
    def _members(self) -> list[Trial]:
        """Of its populations."""
        state = self._state
        task = state.variants[self.standings[0].variant].task
        trials = state.trials.values() if state.population else ()
        return [trial for trial in trials if state.variants[trial.variant].task == task and not trial.confirming]

    @cached_property
    def winners(self) -> list[Winner]:
        """Of each seed's population, the best first."""
        state = self._state
        standing = stand(state, self.name, self._members, recorded_score, self._chapter.goal)
        if standing is None or standing.score is None or not self._by_objective:
            return []
        ranked = sorted(zip(standing.scores, standing.trials, strict=True), reverse=self._chapter.goal == "maximize")
        return [Winner(state.trials[name], score, schedule(state, state.trials[name])) for score, name in ranked]

    @cached_property
    def mutated(self) -> list[str]:
        return text.varying(stretch.parameters for winner in self.winners for stretch in winner.schedule)

    def lineage(self) -> canvas.Picture | None:
        best = self.winners[0]
        members = [member for member in self._members if member.seed == best.trial.seed]
        figure = scheduling.draw_lineage(members, best.schedule, self._chapter.metric, self._chapter.unit)
        caption = "The best seed's population, scored after each round. A line that ends was replaced by a copy."
        return self._add(figure, "lineage", caption)

    def schedules(self) -> canvas.Picture | None:
        if not self.mutated:
            return None
        by_seed = {winner.trial.seed: winner.schedule for winner in self.winners[: len(canvas.COLOURS)]}
        figure = scheduling.draw_schedules(by_seed, self.mutated[: self._chapter.panels], self._chapter.unit)
        return self._add(figure, "schedule", "The parameters that the weights of each seed's winner were trained with.")

    def pictures(self) -> list[canvas.Picture]:
        """Each variant's first seed, so that pictures of different variants stand side by side."""
        trials = ((rank, self._state.trials[each.trials[0]]) for rank, each in enumerate(self.standings, 1))
        labelled = ((f"rank {rank}, seed {trial.seed}", trial) for rank, trial in trials)
        return saved_pictures(self._chapter.stored, labelled)


def _inherited(histories: dict[str, list[Row]], stretches: Sequence[Stretch]) -> list[Row]:
    """A leg's rows run up to the first one at or past its target."""
    rows: list[Row] = []
    for stretch in stretches:
        steps = [row["step"] for row in histories[stretch.trial]]
        first = bisect_left(steps, stretch.start) + 1 if stretch.start else 0
        rows += histories[stretch.trial][first : bisect_left(steps, stretch.until) + 1]
    return rows


def describe(parameters: Parameters, names: Sequence[str], digits: int = 4) -> str:
    given = (name for name in names if name in parameters)
    return ", ".join(f"{text.plain(name)}={text.parameter(parameters[name], digits)}" for name in given)


def _named(case: str | None, settings: str) -> str:
    return ": ".join(filter(None, [text.plain(case or ""), settings]))


def _legend(rank: int, label: str) -> str:
    lines = textwrap.wrap(label, 34, max_lines=3, placeholder=" …")
    return f"{rank}. " + "\n".join(lines)


def _yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
