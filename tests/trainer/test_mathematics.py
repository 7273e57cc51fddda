"""Known answers, and the gradients written by hand against autograd and `torch.distributions`."""

import math

import numpy as np
import pytest
import torch
from torch import distributions

from rlsweep_trainer.algorithms.ppo import PPO, optimize
from rlsweep_trainer.minibatches import shuffle, stretches
from rlsweep_trainer.nn.adam import Adam, Trainable
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.nn.layers import CPU, HostNetwork, Perceptron
from rlsweep_trainer.normalizers import Moments
from rlsweep_trainer.rollouts import Rollout
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.common import Ramp, scheduled
from tests.trainer.lessons import first_lesson
from tests.trainer.toy_envs import ECHO, TOY


def three_steps(terminated=(), cut_off=()):
    """One environment that pays 1, 2 and 3."""
    flags = np.zeros((2, 3, 1), bool)
    flags[0, list(terminated)] = flags[1, [*terminated, *cut_off]] = True
    rewards = np.array([[1.0], [2.0], [3.0]])
    return Rollout(np.zeros((4, 1, 1)), np.zeros((3, 1, 1)), rewards, *flags, {(t, 0): np.zeros(1) for t in cut_off})


# The values along the way are 10, 20, 30 and 40, that of a cut-off state is 100, and γ = λ = 0.5.
# With no ending, the errors are 1, −3 and −7.
ADVANTAGES = {
    "no ending": (three_steps(), [1 - 4.75 / 4, -3 - 7 / 4, -7]),
    "terminated": (three_steps(terminated=[1]), [1 - 18 / 4, 2 - 20, -7]),
    "cut off": (three_steps(cut_off=[1]), [1 + 32 / 4, 2 + 50 - 20, -7]),
    "cut off at the rollout's end": (three_steps(cut_off=[2]), [1 + 2.75 / 4, -3 + 23 / 4, 3 + 50 - 30]),
    "terminated at the rollout's end": (three_steps(terminated=[2]), [1 - 9.75 / 4, -3 - 27 / 4, 3 - 30]),
}


@pytest.mark.parametrize(("rollout", "expected"), ADVANTAGES.values(), ids=ADVANTAGES)
def test_advantages(rollout, expected):
    values = np.array([10.0, 20, 30, 40, 100])[: len(rollout.states())]
    assert rollout.advantages(rollout.rewards, values, 0.5, 0.5).ravel().tolist() == expected


def test_running_returns_carry_over_but_not_past_an_ending():
    carried = np.array([8.0])
    assert three_steps(cut_off=[1]).running_returns(0.5, carried).ravel().tolist() == [5, 4.5, 3]
    assert carried == 3
    three_steps(terminated=[2]).running_returns(0.5, carried)
    assert carried == 0


VALUES = {
    "a time limit is no end": ({}, 1 / (1 - 0.5)),
    "a termination is": ({"terminate_at": 1}, 1),
}


@pytest.mark.parametrize(("env_kwargs", "expected"), VALUES.values(), ids=VALUES)
def test_the_value_learned_from_one_step_episodes(env_kwargs, expected):
    settings = {"env": TOY, "env_kwargs": env_kwargs, "max_episode_steps": 1, "gamma": 0.5, "normalize_reward": False}
    trial, *_ = first_lesson(**settings, rollout_steps=64, epochs=20, lr=1e-2, normalize_obs=False, hidden_sizes=[])
    for _ in range(20):
        PPO.iterate([trial], CPU)
    value = HostNetwork(trial.network, [trial.value.weights])(np.ones((1, 1, 1), np.float32))
    assert value.item() == pytest.approx(expected, abs=0.03)


def test_a_cut_off_episode_keeps_its_real_last_observation():
    _, rollout, _ = first_lesson(env="Pendulum-v1", max_episode_steps=5, num_envs=2, rollout_steps=64)
    assert list(rollout.cut_off)[:3] == [(4, 0), (4, 1), (9, 0)]
    for (time, env), last in rollout.cut_off.items():
        # A pendulum moves little in one step, and starts anywhere.
        assert np.abs(last[:2] - rollout.observations[time, env, :2]).max() < 0.3
        assert not np.array_equal(last, rollout.observations[time + 1, env])


def variance(settings, free):
    if settings.std_style == "sigmoidal":
        low, high = settings.std_range
        return low**2 + (high**2 - low**2) / (1 + settings.std_beta * torch.exp(-free))
    return 1e-4 + (free.exp() if settings.std_style == "exp" else torch.nn.functional.softplus(free))


STYLES = {
    "exp": {},
    "softplus": {"std_style": "softplus"},
    "sigmoidal": {"std_style": "sigmoidal", "std_range": [0.1, 2], "std_beta": 3},
}


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_each_style_starts_at_initial_std(style):
    settings = resolve({"algorithm": "ppo", "env": "Pendulum-v1", "initial_std": 0.7} | style)
    free = torch.full((1, 1, 1), Spread.initial(settings))
    assert variance(settings, free).item() == pytest.approx(0.49)
    assert Spread([settings], CPU)(free)[0].item() == pytest.approx(0.49)


def outputs(network, flat, inputs):
    """The network in plain torch."""
    *hidden, last = network.layers(flat[None])
    for weight, bias in hidden:
        inputs = getattr(torch, network.activation)(inputs @ weight[0] + bias[0])
    return inputs @ last[0][0] + last[1][0]


def joint(first, second):
    """Two independent choices as one choice among their pairs."""
    return distributions.OneHotCategorical(logits=(first[:, :, None] + second[:, None]).flatten(1))


def loss_of_the_paper(lesson, old_weights, weights, value_weights):
    trial, settings, network = lesson.trial, lesson.trial.settings, lesson.trial.network
    batch = {name: torch.from_numpy(array[lesson.order[0]]).float() for name, array in lesson.table.items()}

    def policy(flat):
        if settings.env == ECHO:
            return joint(*outputs(network, flat, batch["inputs"]).split([3, 5], 1))
        if not network.free:
            return distributions.OneHotCategorical(logits=outputs(network, flat, batch["inputs"]))
        std = variance(settings, flat[: network.free]).sqrt()
        return distributions.Independent(distributions.Normal(outputs(network, flat, batch["inputs"]), std), 1)

    if settings.env == ECHO:
        first, second = batch["actions"].split([3, 5], 1)
        batch["actions"] = (first[:, :, None] * second[:, None]).flatten(1)
    old, new, clip = policy(old_weights), policy(weights), settings.clip_range
    assert torch.allclose(old.log_prob(batch["actions"]), batch["old_log_probs"][:, 0], atol=1e-5)
    ratio, advantages = (
        (new.log_prob(batch["actions"]) - old.log_prob(batch["actions"])).exp(),
        batch["advantages"][:, 0],
    )
    assert 0 < ((ratio - 1).abs() > clip).sum() < len(ratio)
    surrogate = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    values = outputs(trial.network, value_weights, batch["inputs"])[:, :1]
    errors = (values - batch["targets"]) ** 2
    if settings.clip_value:
        clipped = batch["old_values"] + (values - batch["old_values"]).clamp(-clip, clip)
        errors = torch.maximum(errors, (clipped - batch["targets"]) ** 2)
    penalty = settings.kl_coef * distributions.kl_divergence(old, new) - settings.entropy_coef * new.entropy()
    return (penalty - surrogate).mean() + settings.value_coef * errors.mean()


EVERY_TERM = {"kl_coef": 0.7, "entropy_coef": 0.3, "clip_value": True, "value_coef": 0.2}
LOSSES = {
    "discrete": {"env": "Acrobot-v1"},
    "discrete, every term": {"env": "Acrobot-v1", "activation": "relu"} | EVERY_TERM,
    "several choices, every term": {"env": ECHO, "env_kwargs.actions": "multi"} | EVERY_TERM,
    "continuous": {"env": "Hopper-v5"},
    **{f"{name}, every term": {"env": "Hopper-v5"} | EVERY_TERM | style for name, style in STYLES.items()},
}


@pytest.mark.parametrize("settings", LOSSES.values(), ids=LOSSES)
def test_the_gradient_is_that_of_the_paper(settings):
    trial, _, lesson = first_lesson(**settings, rollout_steps=100, minibatch_size=50, max_grad_norm=0)
    old_weights = torch.tensor(trial.policy.weights)
    for network in (trial.policy, trial.value):
        network.weights += np.random.default_rng(0).normal(0, 0.04, trial.network.size)
    weights = [torch.tensor(network.weights, requires_grad=True) for network in (trial.policy, trial.value)]
    expected = torch.autograd.grad(loss_of_the_paper(lesson, old_weights, *weights), weights)

    optimize([lesson], slice(0, 1), CPU)
    # After one step, Adam's mean is a tenth of the gradient.
    for network, gradient in zip((trial.policy, trial.value), expected, strict=True):
        np.testing.assert_allclose(10 * network.moments[0], gradient, atol=2e-6, rtol=1e-3)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_the_layers_agree_with_plain_torch_to_second_order(activation):
    network, rng = Perceptron((3, 5, 4, 2), activation), np.random.default_rng(0)
    flat = torch.tensor(rng.standard_normal((2, network.size), np.float32), requires_grad=True)
    inputs = torch.from_numpy(rng.standard_normal((2, 7, 3), np.float32))
    ours = network(flat, inputs.mT).mT
    plain = torch.stack([outputs(network, *row) for row in zip(flat, inputs, strict=True)])
    np.testing.assert_allclose(HostNetwork(network, flat.detach().numpy())(inputs.numpy()), plain.detach(), atol=1e-5)
    for _ in range(3):
        torch.testing.assert_close(ours, plain, rtol=1e-3, atol=1e-4 * plain.abs().max().item())
        ours, plain = (torch.autograd.grad(y.square().sum(), flat, create_graph=True)[0] for y in (ours, plain))


def test_adam_follows_the_paper_with_each_rows_own_rate_and_clipping():
    rng, rates, limits = np.random.default_rng(0), [0.1, 0.01], [3.0, 0]
    gradients = torch.from_numpy(rng.standard_normal((6, 2, 32), np.float32))
    rows = [Trainable.starting_at(np.zeros(32, np.float32)) for _ in rates]
    for half in gradients.clone().chunk(2):
        adam = Adam(rows, rates=rates, max_norms=limits, steps=3, device=CPU)
        for gradient in half:
            adam.step(gradient)
        adam.write_back()

    for row, rate, limit, own in zip(rows, rates, limits, gradients.unbind(1), strict=True):
        weights, mean, square = torch.zeros(3, 32)
        for t, gradient in enumerate(own, 1):
            gradient = gradient * min(1, (limit or math.inf) / gradient.norm())
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            weights = weights - rate * mean / (1 - 0.9**t) / ((square.sqrt() + 1e-5) / (1 - 0.999**t) ** 0.5)
        np.testing.assert_allclose(row.weights, weights, atol=1e-6)


def test_moments_merge_exactly():
    samples, moments = np.random.default_rng(0).normal(1e4, 3, (100, 2)), Moments.empty(2)
    for part in np.split(samples, [1, 30]):
        moments.add(part)
    np.testing.assert_allclose(moments.state, [[100, 100], samples.mean(0), samples.var(0)])


def test_every_epoch_sees_every_sample():
    order = shuffle(np.random.default_rng(0), count=10, size=4, epochs=2)
    assert order.shape == (6, 4)
    assert set(order[:3].flat) == set(order[3:].flat) == set(range(10))


def test_stretches():
    assert list(stretches([5, 2, 5])) == [([0, 1, 2], slice(0, 2)), ([0, 2], slice(2, 5))]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("constant", [8, 8, 8, 8]), ("linear", [8, 6, 4, 0]), (Ramp(to=0.5, start=0.25, end=0.75), [8, 8, 6, 4])],
)
def test_schedules(schedule, expected):
    assert [scheduled(8, schedule, progress) for progress in (0, 0.25, 0.5, 1)] == expected
