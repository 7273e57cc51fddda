import numpy as np
import pytest

from rlsweep_core.schedulers.bandit import Bandit, Rows
from rlsweep_core.schedulers.pb2 import Outcome, outcomes, tabulate
from rlsweep_core.schedulers.population import Round
from rlsweep_core.spec.domains import Domain
from tests.support.searches import PB2, run

RATE = {"x": Domain("logUniform", 1e-6, 1)}


def outcome(x, gain, round=1):
    return Outcome(round, {"x": x}, 0, gain, 10)


def choices(found, count=1):
    bandit, generator = Bandit(tabulate(found, RATE)), np.random.default_rng(0)
    return [next(bandit.choose(np.array([0.5]), generator))[0] for _ in range(count)]


def peak(at, round=1):
    return [outcome(10.0 ** (x / 2), -abs(x / 2 - at), round) for x in range(-12, 1)]


SCANT = {
    "no rows": [],
    "one row": [outcome(1e-3, 1)],
    "two rows": [outcome(1e-3, 1), outcome(1e-2, 2)],
    "identical rows": [outcome(1e-3, 0.1)] * 50,
    "one place, different gains": [outcome(1e-3, gain) for gain in range(50)],
    "only divergence": [outcome(1e-3, None)] * 3,
    "huge scores": [outcome(1e-3, 1e308), outcome(1e-2, -1e308)],
}


@pytest.mark.parametrize("found", SCANT.values(), ids=SCANT)
@pytest.mark.filterwarnings("error")
def test_scant_evidence_gives_a_choice_in_range(found):
    assert all(0 <= position <= 1 for position in choices(found, 3))


def test_it_finds_a_peak_on_the_log_scale():
    assert 3e-6 < RATE["x"].from_unit(choices(peak(-4.7))[0]) < 1e-4


def test_recent_rounds_count_for_more():
    assert choices([*peak(-1, 9), *peak(-5, 1), *peak(-5, 2)])[0] > 0.7


def test_divergence_repels():
    assert choices([outcome(10.0**-x, None if x < 3 else 1) for x in range(7)])[0] < 0.5


def test_choices_of_one_round_are_pushed_apart():
    first, second = choices([], 2)
    assert abs(first - second) > 0.3


def test_noise_is_not_taken_for_signal():
    generator = np.random.default_rng(0)
    positions, zeros = generator.random((100, 1)), np.zeros(100)
    mean, _ = Bandit(Rows(positions, zeros, zeros, generator.standard_normal(100))).predict(positions)
    assert np.abs(mean).max() < 0.5


def test_a_copy_is_not_credited_to_the_new_parameters():
    state = run(lambda p, seed, step, weight: (weight + p["x"],) * 2, samples=4, steps=100, scheduler=PB2)

    def values(trial, grant):
        return grant.parameters or state.variants[trial.variant].parameters

    found = outcomes(Round(list(state.trials.values()), 100, 1, values, ""))
    assert len(found) == 20
    assert [row.after - (row.before or 0) for row in found] == pytest.approx([2 * row.values["x"] for row in found])
