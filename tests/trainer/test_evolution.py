import sys
import warnings

import numpy as np
import pytest
import torch

from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_trainer.algorithms import cma_es, trial_class
from rlsweep_trainer.algorithms.es import centered_ranks
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.nn.candidates import Candidates
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings import checker, resolve
from tests.support.legs import Leg, train
from tests.trainer.toy_envs import ECHO, TOY

every_algorithm = pytest.mark.parametrize("algorithm", ["cem", "es", "cma-es"])


def made(algorithm, **parameters):
    settings = resolve({"algorithm": algorithm, **parameters})
    return trial_class(settings)(settings, 1)


def searcher(algorithm, dimensions, **parameters):
    """A linear policy with one action has a weight for each observation, and a bias."""
    return made(algorithm, env=TOY, env_kwargs={"size": dimensions - 1}, hidden_sizes=[], num_envs=1, **parameters)


def minimize(trial, function, generations):
    trial.budget = generations
    for trial.iterations in range(generations):
        trial.boundary = trial.iterations
        candidates = trial.ask()
        trial.tell(candidates, function(candidates))
    return trial.mean


def sphere(x):
    return np.square(x - 1).sum(-1)


def rosenbrock(x):
    return (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(-1)


def test_cem_fits_the_elite_and_adds_the_scheduled_variance():
    trial = searcher("cem", 2, population_size=20_000, elite_ratio=0.5, extra_variance=18)
    trial.tell(np.array([[9.0, 9], [1, 4], [7, 7], [9, 4], [8, 8]]), np.array([5.0, 1, 3, 2, 4]))
    np.testing.assert_equal([trial.mean, trial.std], [[5, 4], [4, 0]])
    trial.boundary, trial.budget = 1, 2
    np.testing.assert_allclose([trial.ask().mean(0), trial.ask().std(0)], [[5, 4], [5, 3]], rtol=0.03)


def test_ranks_are_even_and_ties_share_one():
    np.testing.assert_equal(centered_ranks(np.array([1e9, -3, 2, 0, 7])), [0.5, -0.5, 0, -0.25, 0.25])
    np.testing.assert_equal(centered_ranks(np.array([5, 5, 5, 1, 9])), [0, 0, 0, -0.5, 0.5])


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize(("rank_transform", "length"), [(False, 1), (True, (3 / np.pi) ** 0.5)])
def test_es_estimates_the_direction_of_a_slope_over_sigma(antithetic, rank_transform, length):
    """The correlation of a Gaussian with its rank is √(3/π)."""
    shaping = {"antithetic": antithetic, "rank_transform": rank_transform}
    trial = searcher("es", 3, population_size=40_000, sigma=0.5, initial_mean=2, **shaping)
    candidates = trial.ask()
    assert np.allclose(candidates[:20_000] + candidates[20_000:], 4) == antithetic
    gradient = trial.gradient(candidates @ [30, 0, -40.0] + 1000)
    np.testing.assert_allclose(gradient, np.array([0.6, 0, -0.8]) * length / 0.5, atol=0.04)


@pytest.mark.parametrize("rank_transform", [False, True])
def test_es_stays_put_on_a_plateau(rank_transform):
    trial = searcher("es", 3, population_size=6, rank_transform=rank_transform)
    assert not minimize(trial, lambda x: np.full(len(x), 0.1), 3).any()


def test_es_follows_its_schedules():
    rates = {"lr": 0.1, "lr_schedule": "constant", "lr_decay": 0.5, "min_lr": 0.02}
    spreads = {"sigma": 1, "sigma_schedule": {"to": 0.1, "end": 0.5}, "hidden_sizes": [200], "population_size": 20}
    rows = train(Leg({"algorithm": "es", "env": TOY} | rates | spreads, 4, unit="iterations")).rows
    assert [row["learning_rate"] for row in rows] == [0.1, 0.05, 0.025, 0.02]
    assert [row["spread"] for row in rows] == pytest.approx([1, 0.55, 0.1, 0.1], rel=0.05)


@pytest.mark.parametrize(("algorithm", "generations"), [("cem", 100), ("es", 100), ("cma-es", 20)])
def test_it_finds_the_bottom_of_a_sphere(algorithm, generations):
    np.testing.assert_allclose(minimize(searcher(algorithm, 4), sphere, generations), 1, atol=0.05)


def test_cma_es_follows_rosenbrocks_valley():
    np.testing.assert_allclose(minimize(searcher("cma-es", 4, population_size=16), rosenbrock, 130), 1, atol=1e-3)


@pytest.mark.parametrize(("covariance", "dimensions"), [("full", 5), ("full", 150), ("diagonal", 5), ("auto", 501)])
def test_cma_es_is_one_unbroken_strategy_of_the_package(covariance, dimensions):
    """At 150 dimensions the package decomposes its matrix only in some generations."""
    trial = searcher("cma-es", dimensions, covariance=covariance, population_size=8)
    assert ("sm.C" in trial.learned()) == (covariance == "full")
    options = trial.options() | {"randn": lambda *shape: trial.rng("candidates").standard_normal(shape)}
    with warnings.catch_warnings(action="ignore"):
        unbroken = cma_es._package().CMAEvolutionStrategy(trial.mean, trial.settings.sigma, options)
    for trial.iterations in range(15):
        ours, theirs = trial.ask(), unbroken.ask()
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
        trial.tell(ours, rosenbrock(ours))
        unbroken.tell(theirs, rosenbrock(ours).tolist())


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_cma_es_leaves_no_trace(covariance, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    before = str(np.random.get_state()), list(warnings.filters), "matplotlib" in sys.modules
    minimize(searcher("cma-es", 400, covariance=covariance, population_size=4), lambda x: np.zeros(len(x)), 4)
    assert (str(np.random.get_state()), warnings.filters, "matplotlib" in sys.modules) == before
    assert (capfd.readouterr(), list(tmp_path.iterdir()), recwarn.list) == (("", ""), [], [])


def test_candidates_are_plain_networks():
    settings = resolve({"algorithm": "es", "env": TOY, "hidden_sizes": [4], "activation": "relu", "layer_norm": True})
    rng = np.random.default_rng(0)
    rows, x = rng.standard_normal((3, 26), np.float32), rng.standard_normal((1, 5, 3), np.float32)
    network = Candidates(settings, 3, 2, rows)
    network.keep([2])
    first, second = rows[2, :16].reshape(4, 4), rows[2, 16:].reshape(5, 2)
    hidden = torch.layer_norm(torch.from_numpy(x @ first[:3] + first[3]).relu(), [4]).numpy()
    np.testing.assert_allclose(network(x), hidden @ second[:4] + second[4], atol=1e-5)


@pytest.mark.parametrize("num_envs", [3, 8])
def test_fitness_is_each_candidates_own_mean_return_on_the_same_episodes(num_envs, monkeypatch):
    trial = made("cem", env="CartPole-v1", population_size=8, candidate_episodes=2, num_envs=num_envs, sigma=1)
    trial.iterations, told, lengths = 3, [], []
    env = Episodes(trial.settings, trial.first_seeds()[0])
    trial.envs = [Episodes(trial.settings, seed) for seed in trial.first_seeds()]
    for candidate in trial.ask():
        actor = trial.actor(trial.settings, 4, trial.action_space, trial.learned() | {"mean": candidate})
        env.begin(6)
        for _ in range(2):
            while not env.step(actor.to_env(actor.samples(np.float32([env.observation])))[0])[1]:
                pass
        lengths.append([episode["return"] for episode in env.take_ended()])
    monkeypatch.setattr(trial, "tell", lambda candidates, costs: told.extend(costs) or {})
    metrics = trial.iterate([trial], CPU)[trial]
    assert len(set(told)) > 3
    np.testing.assert_equal(told, -np.mean(lengths, 1))
    assert (metrics["best_return"], metrics["return"], metrics["episodes"]) == (-min(told), np.mean(lengths), 16)
    assert trial.steps == trial.moments.state[0, 0] == np.sum(lengths)


@every_algorithm
def test_the_defaults_learn_cartpole_and_are_scored_by_their_mean(algorithm):
    parameters = {"algorithm": algorithm, "env": "CartPole-v1"}
    metric, _ = checker.check(parameters).objective
    leg = train(Leg(parameters | {"eval_every": 10**6}, 150_000, metric=metric))
    assert leg.rows[0]["return"] < 150
    assert leg.rows[-1]["eval_return"] > 450


@pytest.mark.parametrize("actions", ["box", "multi"])
def test_it_learns_in_other_spaces(actions):
    parameters = {"algorithm": "es", "env": ECHO, "env_kwargs.actions": actions, "hidden_sizes": []}
    leg = train(Leg(parameters | {"population_size": 12, "lr": 0.1, "eval_every": 100}, 20, unit="iterations"))
    assert leg.rows[-1]["eval_return"] > -3


@every_algorithm
def test_an_environments_error_or_nan_ends_only_its_own_trial(algorithm):
    troubles = [{"raise_after": 15}, {"reward": "nan"}, {}]
    legs = [
        Leg({"algorithm": algorithm, "env": TOY, "env_kwargs": each, "population_size": 4}, 120) for each in troubles
    ]
    train(*legs)
    assert [leg.outcome for leg in legs] == ["failed", "diverged", "finished"]
    assert "the motor is on fire" in legs[0].reason


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"algorithm": "es", "population_size": 7}, "population_size: must be even"),
        ({"algorithm": "es", "sigma_schedule": {"end": 0.5}}, "sigma_schedule: needs `to` above 0"),
        ({"algorithm": "cem", "action_std": 0.1}, "action_std: needs sample_actions: true"),
        ({"algorithm": "cma-es", "covariance": "full", "env": "Humanoid-v5"}, "covariance: cannot be full"),
        ({"algorithm": "cem", "popsize": 8}, "did you mean population_size?"),
        ({"algorithm": "cma-es", "covariance": "full", "hidden_sizes": [128, 128]}, "covariance: cannot be full"),
    ],
)
def test_refused(parameters, message):
    with pytest.raises(InvalidInput, match=message):
        checker.check({"env": "CartPole-v1"} | parameters)


def test_a_full_covariance_is_refused_where_the_observations_make_it_too_large():
    with pytest.raises(SweepError, match="this policy has 10,001"):
        searcher("cma-es", 10_001, covariance="full")
