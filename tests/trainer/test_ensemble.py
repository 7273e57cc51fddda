"""The dynamics ensemble and its rollouts, against known answers."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from rlsweep_trainer.algorithms.mpc import plan
from rlsweep_trainer.models.ensemble import EarlyStopping, Ensemble, WeightNorm
from rlsweep_trainer.models.imagination import LIMIT, Imagination
from rlsweep_trainer.nn.heads import head_for
from rlsweep_trainer.nn.layers import CPU, Perceptron
from rlsweep_trainer.settings import resolve

BASE = {"algorithm": "mpc", "env": "Pendulum-v1", "ensemble_size": 3, "model_hidden_sizes": [32]}
HEAD = head_for(Box(10, 14, (1,)))


def ensemble_of(**parameters):
    ensemble = Ensemble(resolve(BASE | parameters), observations=2, actions=1)
    ensemble.initialize(np.random.default_rng(0))
    return ensemble


def linear_table(rng, count):
    """Scales far from 1, and a coordinate that never changes."""
    position, action = rng.normal(500, 100, count), rng.uniform(-1, 1, count)
    change = 0.01 * action - 1e-4 * (position - 500)
    return np.stack([position, np.full(count, 7), action, change, np.zeros(count)], 1, dtype=np.float32)


def pays_the_action(observations, actions, following):
    return actions[:, 0], None


def drifting(judge=pays_the_action, device=CPU, **parameters):
    """The members predict nothing but their biases: 0, 1 and 2, in units of 0.5 and of 2."""
    ensemble = ensemble_of(**{"model_bias_range": [0, 2], "confine": False} | parameters)
    for member in ensemble.members:
        member.weights[:] = 0
    ensemble.moments.state[2, 3:] = 0.25, 4
    ensemble.range[:] = [-1, -8], [1, 2]
    return Imagination(ensemble, np.array([0, 0.5, 1]), judge, HEAD, device)


def roll(imagination, prediction, count=6, steps=4, sample=0.0):
    starts, samples = (torch.full((size, count), v, device=imagination.device) for size, v in ((2, 0.0), (1, sample)))
    return imagination.roll(starts, lambda *_: samples, steps, prediction, np.random.default_rng(0))


@pytest.mark.parametrize("change", [{}, {"weight_norm": True}, {"precision": "bfloat16"}], ids=str)
def test_it_learns_known_dynamics_at_any_scale(change):
    rng, ensemble = np.random.default_rng(1), ensemble_of(model_lr=0.01, model_batch_size=50, **change)
    metrics, fresh = ensemble.fit(linear_table(rng, 300), rng, CPU), linear_table(rng, 6)
    assert metrics["validation_loss"] < 0.005
    assert ensemble.error(fresh, CPU) < 0.005
    imagination, columns = Imagination(ensemble, np.zeros(3), pays_the_action, HEAD, CPU), torch.tensor(fresh.T)
    before, after = imagination.roll(columns[:2], lambda *_: columns[2:3], 1, "random", rng).observations
    np.testing.assert_allclose(after - before, columns[3:], atol=1.5e-3)


def test_a_member_stops_when_its_loss_exceeds_its_running_average():
    stopping = EarlyStopping(3, persistence=0.5)
    stopping.note(np.array([1.0, 1.0, 2.0]))
    # The averages are now 1.25, 1.25 and 2.5.
    stopping.note(np.array([1.24, 1.26, 1.5]))
    assert stopping.active.tolist() == [0, 2]
    stopping.note(np.array([1.25, 1.9]))
    assert (stopping.active.tolist(), stopping.epochs.tolist()) == ([2], [3, 2, 3])
    stopping.note(np.array([np.nan]))
    assert not len(stopping.active)


def test_members_stop_by_themselves_and_later_fits_have_their_own_cap():
    rng = np.random.default_rng(2)
    ensemble = ensemble_of(model_lr=0.01, first_model_epochs=500, model_epochs=1, ensemble_size=5)
    noise = rng.standard_normal((40, 5), np.float32)
    metrics, clocks = ensemble.fit(noise, rng, CPU), np.array([member.clock[0] for member in ensemble.members])
    assert len(set(clocks)) > 1
    assert metrics["model_epochs"] == clocks.mean() < 100
    ensemble.fit(noise + 3, rng, CPU)
    assert [member.clock[0] for member in ensemble.members] == (clocks + 1).tolist()
    np.testing.assert_allclose(ensemble.moments.mean, noise.mean(0) + 3, rtol=1e-5)


@pytest.mark.parametrize(("steps", "buffer_size", "kept"), [(20, 1000, True), (300, 1000, False), (20, 20, False)])
def test_models_keep_their_units_and_range_until_there_are_as_many_steps_again(steps, buffer_size, kept):
    rng, ensemble = np.random.default_rng(3), ensemble_of(first_model_epochs=1, model_epochs=1, buffer_size=buffer_size)
    ensemble.fit(first := linear_table(rng, 300), rng, CPU)
    ensemble.fit(later := linear_table(rng, steps) + np.float32([5000, 0, 0, 0, 0]), rng, CPU)
    source = first if kept else later
    assert ensemble.moments.mean[0] == pytest.approx(source[:, 0].mean())
    assert ensemble.range[:, 0] == pytest.approx([source[:, 0].min(), later[:, 0].max()], abs=0.1)


def test_weight_normalisation_has_autograds_gradient():
    network, generator = Perceptron((3, 4, 2), "relu"), torch.Generator().manual_seed(0)
    rows, on_plain = (torch.randn(2, network.size + more, generator=generator) for more in (6, 0))
    norm, leaf, total = WeightNorm(network, rows), rows.clone().requires_grad_(), 0
    lengths = leaf[:, None, network.size :].split([4, 2], 2)
    parts = zip(network.layers(leaf), lengths, network.layers(norm.refresh()), network.layers(on_plain), strict=True)
    for (direction, bias), length, (plain, _), (on_weight, on_bias) in parts:
        weight = length * direction / direction.norm(dim=1, keepdim=True)
        torch.testing.assert_close(plain, weight)
        total += (weight * on_weight).sum() + (bias * on_bias).sum()
    torch.testing.assert_close(norm.gradient(on_plain), torch.autograd.grad(total, leaf)[0])


def test_a_bias_is_in_units_of_each_coordinates_deviation():
    changes = roll(drifting(), "fixed").observations.diff(dim=0)
    expected = torch.tensor([[0.5], [2]]) * torch.tensor([0, 0, 1, 1, 2, 2])
    torch.testing.assert_close(changes, expected.expand_as(changes))
    changes = roll(drifting(), "mean").observations.diff(dim=0)
    torch.testing.assert_close(changes, torch.tensor([[0.5], [2]]).expand_as(changes))


def test_each_rollout_meets_a_random_member_at_each_step():
    changes = roll(drifting(), "random", count=300, steps=60).observations.diff(dim=0)
    members = (changes[:, 1] / 2).round()
    torch.testing.assert_close(changes[:, 0], members / 2)
    assert all(set(rollout) == {0, 1, 2} for rollout in members.T.tolist())
    assert (members[1:] == members[:-1]).float().mean() == pytest.approx(1 / 3, abs=0.02)
    assert len(members.T.unique(dim=0)) == 300


def test_noise_is_in_the_same_units():
    changes = roll(drifting(model_noise_std=0.1), "mean", count=3000).observations.diff(dim=0)
    assert changes.std((0, 2)).tolist() == pytest.approx([0.05, 0.2], rel=0.03)


def test_the_reward_sees_actions_as_the_environment_does():
    assert [roll(drifting(), "mean", sample=sample).rewards.unique().item() for sample in (-9.0, 0.5)] == [10, 13]


def test_a_rollout_is_paid_for_its_last_step_but_not_for_one_that_is_not_finite():
    def judge(observations, actions, following):
        height = following[:, 0]
        return torch.where(height == 3, torch.nan, 1.0), (height - 1).abs().lt(0.1) & (observations[:, 0] > 0)

    imagined = roll(drifting(judge), "fixed", count=3)
    assert imagined.rewards.T.tolist() == imagined.real.T.tolist() == [[1, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0]]


def test_diverging_predictions_and_rewards_are_clipped():
    imagined = roll(drifting(lambda *parts: (parts[2][:, 1] ** 2, None)), "fixed", steps=260)
    assert imagined.observations.max() == imagined.rewards.max() == LIMIT


def test_confined_rollouts_keep_rewards_of_any_size():
    imagined = roll(drifting(lambda *parts: (-1000 * parts[1][:, 0], None), confine=True), "fixed")
    assert imagined.rewards.unique().tolist() == [-12_000]


def test_confined_observations_stay_near_the_range_of_real_ones():
    assert roll(drifting(confine=True), "fixed").observations.amax((0, 2)).tolist() == pytest.approx([1.2, 3])
    ensemble = ensemble_of(first_model_epochs=1)
    ensemble.fit(np.array([[0, 5, 1, -2, 0], [1, 6, 1, 0, 3]], np.float32), np.random.default_rng(0), CPU)
    assert ensemble.range.tolist() == [[-2, 5], [1, 9]]


@pytest.mark.parametrize("prediction", ["random", "mean", "all"])
def test_the_planner_takes_the_first_action_of_each_environments_best_sequence(prediction):
    def judge(observations, actions, following):
        """Only the first action counts, and is best where it equals the observation."""
        return -(actions[:, 0] - observations[:, 0]).abs(), None

    settings = resolve(BASE | {"gamma": 0, "horizon": 2, "candidates": 200, "prediction": prediction})
    actions = plan(drifting(judge), settings, np.random.default_rng(0), np.array([[10.5, 0], [13, 0]]))
    np.testing.assert_allclose(HEAD.to_env(actions), [[10.5], [13]], atol=0.05)
