"""MAML's mathematics against known answers, and that it learns to adapt."""

from functools import cache

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.algorithms.maml import MAML
from rlsweep_trainer.baselines import linear_features
from rlsweep_trainer.envs.trajectories import Trajectories
from rlsweep_trainer.meta.adapting import LARGEST_PENALTY, MetaActor, MetaAgent
from rlsweep_trainer.meta.agent import Batch
from rlsweep_trainer.meta.paths import Paths
from rlsweep_trainer.nn.heads import head_for
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings import checker, resolve
from rlsweep_trainer.snapshots import Snapshot
from tests.support.legs import Leg, train
from tests.trainer.toy_envs import TOY

BASE = {"algorithm": "maml", "env": "rlsweep/HiddenGoal-v0", "hidden_sizes": [3], "num_tasks": 2, "inner_lr": 0.3}
SMALL = BASE | {"hidden_sizes": [16], "num_tasks": 8, "episodes_per_task": 10, "num_envs": 40, "max_kl": 0.05}
ACTIONS = Box(-1, 1, (2,))
FORMS = {
    "plain": {},
    "two steps": {"inner_steps": 2},
    "learned rates and bias transform": {"learn_inner_lr": True, "bias_transform": True},
}


def agent_of(space=ACTIONS, **parameters):
    return MetaAgent(resolve(BASE | parameters), 2, space, np.random.default_rng(0))


def made_up(agent, rng):
    """In float64: weights away from their start, and batches for each inner step and for the outer one."""
    weights = agent.weights(CPU).double()
    weights += torch.tensor(rng.normal(0, 0.2, weights.shape))
    batches = []
    for _ in range(agent.settings.inner_steps + 1):
        rows = agent.readapt(weights.clone().requires_grad_(), batches).detach() if batches else agent.rows(weights, 2)
        columns = [rng.normal(size=(2, width, 12)) for width in (2, 2, 1)] + [rng.random((2, 1, 12)).round()]
        batches.append(Batch(agent, rows, *map(torch.tensor, columns)))
    return weights, batches[:-1], batches[-1]


@pytest.mark.parametrize("outer_step", ["trpo", "ppo"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_meta_gradient_matches_finite_differences(form, outer_step):
    agent, rng = agent_of(outer_step="ppo", entropy_coef=0.1, **form), np.random.default_rng(1)
    weights, inner, outer = made_up(agent, rng)

    def objective(weights):
        if outer_step == "ppo":
            return agent.ppo_losses(weights, inner, outer, torch.tensor([[0.5], [2]])).mean()
        return outer.mean(outer.ratios(outer.policy(agent.readapt(weights, inner))) * outer.advantages).mean()

    # Away from the weights that gathered the batches, where the ratios and the penalties would do nothing.
    at = (weights + torch.tensor(rng.normal(0, 0.02, weights.shape))).requires_grad_()
    (gradient,) = torch.autograd.grad(objective(at), at)
    for direction in torch.tensor(rng.normal(size=(6, *at.shape))):
        slope = (objective(at + 1e-6 * direction) - objective(at - 1e-6 * direction)).item() / 2e-6
        assert (gradient * direction).sum().item() == pytest.approx(slope, rel=1e-6)


def test_the_meta_gradient_is_not_the_first_order_one():
    agent = agent_of()
    weights, inner, outer = made_up(agent, np.random.default_rng(1))
    rows = agent.readapt(weights.requires_grad_(), inner)
    objective = outer.mean(outer.ratios(outer.policy(rows)) * outer.advantages).mean()
    whole, by_rows = torch.autograd.grad(objective, [weights, rows])
    assert (whole - by_rows.sum(0)).norm() > 0.1 * whole.norm()


def test_an_inner_step_follows_each_tasks_own_policy_gradient():
    """With a constant observation, the gradient by the output's bias is the mean of advantage × noise / variance."""
    agent, rng = agent_of(hidden_sizes=[], initial_std=0.5), np.random.default_rng(2)
    actions, rewards = (torch.tensor(rng.normal(size=(2, width, 1, 50)), dtype=torch.float32) for width in (2, 1))
    paths = Paths(torch.zeros_like(actions), actions, rewards, torch.ones_like(rewards), torch.zeros_like(rewards))
    [(_, biases)] = agent.network.layers(agent.adapt(lambda rows: paths, 2, 1, CPU).rows)
    advantages = (rewards - rewards.mean(3, keepdim=True)) / rewards.std(3, correction=0, keepdim=True)
    torch.testing.assert_close(biases[:, 0], 0.3 * (advantages * actions / 0.25).mean((2, 3)))


@pytest.mark.parametrize("gae_lambda", [1, 0.7])
def test_advantages_are_those_of_a_plain_loop_over_each_tasks_own_episodes(gae_lambda):
    rng, lengths = np.random.default_rng(3), np.array([[9, 4, 9, 7], [2, 9, 6, 5]])
    waves = [
        Trajectories(
            rng.normal(size=(n + 1, 4, 1)), rng.normal(size=(n, 4, 2)), rng.normal(size=(n, 4)), each, None, {}
        )
        for each, n in zip(lengths, (9, 10), strict=True)
    ]
    for wave in waves:
        wave.rewards *= wave.within()
    paths = Paths.played(waves, 2, head_for(ACTIONS), CPU)
    found = paths.advantages(paths.observations.flatten(2), 0.9, gae_lambda).view(2, -1, 4)
    for row, wave in enumerate(waves):
        places = list(zip(*wave.within().nonzero(), strict=True))
        returns = [sum(0.9**k * r for k, r in enumerate(wave.rewards[t:, e])) for t, e in places]
        states, times = torch.tensor([[wave.observations[t, e, 0], t] for t, e in places]).T[:, None, None]
        x = linear_features(states, times)[0].numpy()
        values = np.zeros((11, 4))
        values[wave.within().nonzero()] = np.linalg.solve(x @ x.T + 1e-5 * np.eye(len(x)), x @ returns) @ x
        expected = np.zeros((11, 4))
        for t, e in reversed(places):
            error = wave.rewards[t, e] + 0.9 * values[t + 1, e] - values[t, e]
            expected[t, e] = error + 0.9 * gae_lambda * expected[t + 1, e]
        expected = expected[wave.within().nonzero()]
        np.testing.assert_allclose(
            found[row].numpy()[wave.within().nonzero()], (expected - expected.mean()) / expected.std(), atol=1e-4
        )
        assert found[row].count_nonzero() == len(places)


def test_the_bias_transform_is_a_wider_input_in_training_and_in_acting():
    agent, rng = agent_of(hidden_sizes=[], bias_transform=True, normalize_obs=False), np.random.default_rng(4)
    extension = agent.policy.weights[agent.network.size :]
    assert extension[0] == 0 and extension[1:].all()
    extension[0], inputs = 3, rng.standard_normal((5, 2), np.float32)
    [(weight, _)] = agent.network.layers(agent.policy.weights[None])
    expected = np.hstack([inputs, np.full((5, 1), 3)]) @ np.vstack([weight[0], extension[1:]])
    trained = agent.distribution(agent.weights(CPU), torch.tensor(inputs.T)[None]).mean[0].T
    np.testing.assert_allclose(trained, expected, rtol=1e-5)
    np.testing.assert_allclose(
        MetaActor(agent.settings, 2, ACTIONS, agent.arrays()).samples(inputs), expected, rtol=1e-5
    )


def test_each_tasks_penalty_follows_its_own_kl_within_bounds():
    agent = agent_of(outer_step="ppo", num_tasks=3, kl_coef=0.5, kl_target=0.01)
    agent.kl_factors[:] = 4
    agent.adapt_penalties(np.array([0.016, 0.014, 0.006]))
    assert agent.kl_factors.tolist() == [8, 4, 2]
    for _ in range(50):
        agent.adapt_penalties(np.array([1, 0.007, 0]))
    assert (0.5 * agent.kl_factors).tolist() == [LARGEST_PENALTY, 2, 0.5]


def test_a_row_keeps_its_task_before_and_after_adapting_and_iterations_draw_new_ones(monkeypatch):
    trial, tasks = MAML(resolve(BASE | {"episodes_per_task": 3, "num_envs": 4}), seed=1), []
    begin = trial.begin
    monkeypatch.setattr(trial, "begin", lambda env, number, task: (tasks.append(task), begin(env, number, task)))
    for trial.iterations in range(2):
        trial.advance(CPU)
    first, second, third, fourth = dict.fromkeys(tasks)
    assert tasks == 2 * (3 * [first] + 3 * [second]) + 2 * (3 * [third] + 3 * [fourth])
    assert trial.steps == 24 * 20


@cache
def taught():
    return train(Leg(SMALL, until=12, unit="iterations"))


def test_it_learns_to_find_a_hidden_goal_in_one_step():
    rows = taught().rows
    assert all(0 < row["kl"] <= 0.05 for row in rows)
    before, after = (np.mean([row[name] for row in rows[-3:]]) for name in ("return_before", "return_after"))
    assert after > before + 6
    assert after > rows[0]["return_after"] + 2


def test_evaluation_logs_the_return_without_adaptation_and_after_each_step(tmp_path):
    donor = taught().write(tmp_path / "donor")
    parameters = SMALL | {"adapt_only": True, "env_kwargs.task_seed": 5, "episodes_per_task": 40}
    adapting, still = (Leg(parameters | c, until=3, unit="iterations", donor=donor) for c in ({}, {"inner_lr": 0}))
    train(adapting, still)
    assert checker.check(parameters).objective == ("return", "maximize")
    assert adapting.rows[0]["return"] == still.rows[0]["return"]
    assert adapting.rows[1]["return"] > still.rows[1]["return"] + 6
    np.testing.assert_equal(*(Snapshot.read(each).parts["learned"] for each in (still.write(tmp_path), donor)))


def test_evaluating_trpo_starts_with_the_return_without_adaptation_too(tmp_path):
    parameters = {"algorithm": "trpo", "env": BASE["env"], "hidden_sizes": [16], "num_envs": 20}
    parameters |= {"value_function": "linear", "gae_lambda": 1, "rollout_episodes": 60}
    donor = train(Leg(parameters, until=1)).write(tmp_path)
    parameters |= {"env_kwargs.task_seed": 5}
    adapting, still = (Leg(parameters | {"max_kl": kl}, until=2, unit="iterations", donor=donor) for kl in (0.1, 1e-9))
    train(adapting, still)
    assert adapting.rows[0]["return"] == still.rows[0]["return"]
    assert adapting.rows[1]["return"] > still.rows[1]["return"] + 1


def test_it_adapts_with_discrete_actions():
    leg = train(Leg(SMALL | {"wrappers": [{"DiscretizeAction": {"bins": 2}}], "inner_lr": 3}, 2, unit="iterations"))
    assert leg.outcome == "finished"
    assert min(row["return_after"] - row["return_before"] for row in leg.rows) > 1


REFUSED = {
    "a rate that TRPO ignores": ({"lr": 0.01}, "lr: needs outer_step: ppo"),
    "a bound that PPO ignores": ({"outer_step": "ppo", "max_kl": 0.1}, "max_kl: needs outer_step: trpo"),
    "meta-learning on one task": ({"env_kwargs.task_seed": 0}, "adapt_only: must be true with env_kwargs.task_seed"),
}


@pytest.mark.parametrize(("change", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(change, message):
    with pytest.raises(InvalidInput, match=message):
        checker.check(BASE | change)


def test_an_environment_without_tasks_is_refused():
    with pytest.raises(InvalidInput, match=r"env: Hopper-v5 is no family of tasks.*rlsweep/RandomHopper-v0"):
        checker.check(BASE | {"env": "Hopper-v5"})
    leg = train(Leg(BASE | {"env": TOY}, until=1))
    assert (leg.outcome, "give it a set_task(seed) method" in leg.reason) == ("failed", True)
