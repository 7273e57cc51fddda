"""A trial's history and snapshots are the same to the bit, whoever shares its batch and however often it resumes."""

import pytest

from tests.support.legs import Leg, train
from tests.trainer.toy_envs import ECHO, TOY

SMALL = {"algorithm": "ppo", "rollout_steps": 96, "minibatch_size": 32, "epochs": 2}
STEPS = 3 * 96

ENVIRONMENTS = {
    "CartPole": {"env": "CartPole-v1"},
    "BipedalWalker": {"env": "BipedalWalker-v3", "max_episode_steps": 70},
    "Hopper": {"env": "Hopper-v5"},
}
ODD_SETTINGS = {
    "odd sizes": {"env": "Pendulum-v1", "hidden_sizes": [7, 1, 5], "minibatch_size": 13, "num_envs": 3},
    "no hidden layer": {"env": "Acrobot-v1", "hidden_sizes": [], "minibatch_size": 50, "kl_coef": 1},
    "softplus": {"env": "Hopper-v5", "std_style": "softplus", "activation": "relu", "kl_coef": 1, "clip_value": True},
    "sigmoidal": {"env": "Pendulum-v1", "std_style": "sigmoidal", "std_range": [0.1, 1], "normalize_obs": False},
    "lander in wind": {"env": "LunarLanderContinuous-v3", "env_kwargs": {"enable_wind": True}},
    "wrappers": {
        "env": "CartPole-v1",
        "wrappers": [{"FrameStackObservation": {"stack_size": 2}}, "FlattenObservation"],
    },
    "several choices": {"env": ECHO, "env_kwargs.actions": "multi", "kl_coef": 1},
    "writes into its action": {"env": TOY, "env_kwargs": {"scribbles": True}},
}


def subject(settings, **leg):
    return Leg(SMALL | settings, **{"until": STEPS, "budget": STEPS, "seed": 7} | leg)


def companions(settings, count):
    """Trials that differ from the subject in all that a batch allows."""
    return [
        Leg(
            SMALL
            | settings
            | {
                "lr": 1e-3 * (index + 1),
                "entropy_coef": 0.01 * ((index + 1) % 2),
                "gamma": 0.9,
                "rollout_steps": 64 if index % 4 == 1 else 96,
                "epochs": 1 + index % 3,
            },
            until=STEPS if index < 2 else 96,
            seed=index,
        )
        for index in range(count)
    ]


def assert_same_in_batch(settings, alone, size, position):
    legs = companions(settings, size - 1)
    legs.insert(position, subject(settings))
    train(*legs)
    assert [leg.outcome for leg in legs] == ["finished"] * size
    assert (legs[position].rows, legs[position].files) == (alone.rows, alone.files), (size, position)


@pytest.mark.parametrize("settings", ENVIRONMENTS.values(), ids=ENVIRONMENTS)
def test_the_batch_changes_nothing(settings):
    alone = train(subject(settings))
    assert any("return" in row for row in alone.rows)
    for size, position in [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2), (17, 0), (17, 9), (17, 16)]:
        assert_same_in_batch(settings, alone, size, position)


@pytest.mark.parametrize("settings", ODD_SETTINGS.values(), ids=ODD_SETTINGS)
def test_the_batch_changes_nothing_under_odd_settings(settings):
    alone = train(subject(settings))
    for size, position in [(2, 1), (6, 3)]:
        assert_same_in_batch(settings, alone, size, position)


@pytest.mark.parametrize("settings", (ENVIRONMENTS | ODD_SETTINGS).values(), ids=ENVIRONMENTS | ODD_SETTINGS)
def test_resuming_changes_nothing(settings, tmp_path):
    whole = train(subject(settings, save_every=96))
    for step in (96, 192):
        resumed = subject(settings, start=step, snapshot=whole.write(tmp_path / str(step), step))
        train(*companions(settings, 1), resumed)
        assert resumed.output == b""
        assert (resumed.rows, resumed.files) == ([row for row in whole.rows if row["step"] > step], whole.files)


def test_seeds_differ():
    one, two = (train(subject(ENVIRONMENTS["CartPole"], seed=seed)) for seed in (1, 2))
    assert one.rows != two.rows


MISHAPS = {
    "huge rate": ({"lr": 1e38}, "diverged", "is not finite"),
    "NaN reward": ({"env_kwargs.reward": "nan"}, "diverged", "return is not finite"),
    "exception": ({"env_kwargs.raise_after": 130}, "failed", "raised RuntimeError: the motor is on fire"),
    "bad argument": ({"env_kwargs.colour": "red"}, "failed", "unexpected keyword argument 'colour'"),
    "wrong observation": ({"env_kwargs.declared": 2}, "failed", "observation of shape (1,), but declares (2,)"),
    "other spaces": ({"env_kwargs.size": 3}, "finished", ""),
}


@pytest.mark.parametrize(("change", "outcome", "reason"), MISHAPS.values(), ids=MISHAPS)
def test_one_trial_never_harms_another(change, outcome, reason):
    settings = ODD_SETTINGS["writes into its action"]
    alone, other, beside = train(subject(settings)), subject(settings | change), subject(settings)
    train(other, beside)
    assert other.outcome == outcome
    assert reason in other.reason
    assert (beside.rows, beside.files) == (alone.rows, alone.files)
