import numpy as np
import pytest
import scipy.stats

from rlsweep_core.control.trial import TrialState
from rlsweep_core.plan import Variant
from rlsweep_core.ranking import Standing
from rlsweep_core.statistics import Estimate, aggregate, estimate, iqm, stratified_interval
from tests.support.coverage import KINDS, coverage, standing


def test_a_lone_variant_gets_students_interval_and_the_trimmed_mean():
    scores = [3.0, 9.0, 4.0, 20.0, 5.0]
    (found,) = estimate([standing(scores)], "maximize")
    assert (found.low, found.high) == pytest.approx(scipy.stats.ttest_1samp(scores, 0).confidence_interval())
    assert found.iqm == scipy.stats.trim_mean(scores, 0.25) == 6


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        pytest.param([7.0], Estimate(7.0), id="one seed has no interval"),
        pytest.param([7.0, None], Estimate(), id="a seed without a score"),
        pytest.param([7.0, 7.0], Estimate(7.0, 7.0, 7.0), id="no noise"),
        pytest.param([1e308, -1e308], Estimate(0.0), id="an interval beyond the floats"),
    ],
)
def test_edge_cases(scores, expected):
    assert estimate([standing(scores)], "maximize") == [expected]


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_the_true_mean(kind, seeds):
    assert 0.94 < coverage(kind, variants=12, seeds=seeds, intervals=1200) < 0.999


def test_a_collapse_in_a_like_variant_widens_an_interval_on_that_side_only():
    steady, _ = estimate([standing([500.0, 500.0, 500.0]), standing([500.0, 500.0, 20.0])], "maximize")
    assert 20 < steady.low < 400
    assert steady.high == 500


def test_a_wild_variant_that_never_scored_alike_widens_nothing():
    good = standing([0.010, 0.011, 0.012])
    assert estimate([good, standing([1e3, 1e6, 1e9])], "minimize")[0] == estimate([good], "minimize")[0]


@pytest.mark.parametrize(("goal", "sign"), [("maximize", 1), ("minimize", -1)])
def test_only_fair_comparisons_get_a_verdict(goal, sign):
    def signed(*scores, **more):
        return standing([sign * score for score in scores], **more)

    task = [
        signed(100, 102, 104),
        signed(99, 101, 104),
        signed(10, 11, 12),
        signed(101),
        signed(100, 101, 102, steps=5),
        signed(100, 101, 102, state=TrialState.DIVERGED),
    ]
    assert [each.tied for each in estimate(task, goal)] == [None, True, False, None, None, None]


def test_among_many_variants_one_far_behind_is_still_told_apart():
    task = [standing([0.8 * level, level, 1.2 * level]) for level in np.geomspace(0.001, 1, 100).tolist()]
    verdicts = [each.tied for each in estimate(task, "minimize")]
    assert verdicts[1]
    assert not any(verdicts[-30:])


@pytest.mark.parametrize(("variants", "seeds"), [(2, 3), (20, 3), (20, 10)])
def test_the_truly_best_is_seldom_called_worse_than_a_lucky_leader(variants, seeds):
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(400):
        task = [standing(scores) for scores in rng.normal(size=(variants, seeds)).tolist()]
        ranked = sorted(task, key=lambda each: -each.score)
        wrong += estimate(ranked, "maximize")[ranked.index(task[0])].tied is False
    assert wrong / 400 < 0.065


@pytest.mark.parametrize(("tasks", "seeds"), [(2, 3), (5, 3), (3, 10)])
def test_the_stratified_interval_covers(tasks, seeds):
    rng = np.random.default_rng(0)
    means = np.linspace(-0.5, 0.5, tasks)[:, None]
    intervals = [stratified_interval(list(means + rng.normal(size=(tasks, seeds)))) for _ in range(800)]
    assert np.mean([low <= 0 <= high for low, high in intervals]) > 0.93


def across(rows, goal="maximize"):
    ranking, variants = {}, {}
    for number, (parameters, scores, steps) in enumerate(rows):
        task, name = parameters["env"], f"v{number}"
        variants[name] = Variant(name, parameters, 10, task)
        mean = sum(scores) / len(scores)
        ranking.setdefault(task, []).append(Standing(task, name, (), steps, scores, mean, TrialState.SUCCEEDED, False))
    return aggregate(ranking, variants, goal)


TWO_TASKS = [
    ({"env": "a", "warmup": 1, "lr": 1}, (8.0, 10.0), 10),
    ({"env": "a", "warmup": 1, "lr": 2}, (0.0, 9.0), 10),
    ({"env": "a", "warmup": 1, "lr": 3}, (99.0, 99.0), 5),
    ({"env": "b", "warmup": 5, "env_kwargs": {"g": 1}, "lr": 1}, (-1000.0, 0.0), 10),
    ({"env": "b", "warmup": 5, "env_kwargs": {"g": 1}, "lr": 2}, (-2000.0, -1000.0), 10),
    ({"env": "b", "warmup": 5, "env_kwargs": {"g": 1}, "lr": 3}, (5.0, 5.0), 10),
]


def test_variants_are_matched_across_tasks_at_equal_steps():
    first, second = across(TWO_TASKS)
    assert (first.parameters, first.variants, first.improvement) == ({"lr": 1}, ("v0", "v3"), None)
    assert first.iqm == pytest.approx(iqm([0.8, 1, 0.5, 1]))
    assert first.low < first.iqm < first.high
    assert second.iqm == pytest.approx(iqm([0, 0.9, 0, 0.5]))
    assert second.improvement == (3 / 4 + 3.5 / 4) / 2


def test_the_aggregate_follows_the_goal():
    assert [each.parameters for each in across(TWO_TASKS, "minimize")] == [{"lr": 2}, {"lr": 1}]


@pytest.mark.parametrize("rows", [[], TWO_TASKS[:3], TWO_TASKS[:4]], ids=["nothing", "one task", "one choice"])
def test_nothing_to_aggregate(rows):
    assert across(rows) == []
