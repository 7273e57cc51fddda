"""Known answers for what VPG, TRPO and IMPALA add to PPO's parts, and a quick look at whether each learns."""

import numpy as np
import pytest
import torch

from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.algorithms.impala import v_trace
from rlsweep_trainer.algorithms.trpo import Policies
from rlsweep_trainer.baselines import LinearBaseline, ValueLesson, fit_values, value_network
from rlsweep_trainer.minibatches import WholeBatch, shuffle
from rlsweep_trainer.nn.adam import Trainable
from rlsweep_trainer.nn.layers import CPU, Perceptron
from rlsweep_trainer.rollouts import Rollout, collect, collect_episodes
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.trpo import TrustRegionSettings
from rlsweep_trainer.trust_region import conjugate_gradients, slopes_by_autograd, trust_region_step
from tests.support.legs import Leg, train
from tests.trainer.toy_envs import ECHO, RECALL, TOY


def begun(**parameters):
    settings = resolve(parameters)
    trial = trial_class(settings)(settings, 1)
    for env in trial.envs:
        env.begin(0)
    return trial


def gather(trial):
    rollout = trial.new_rollout(trial.settings.rollout_steps)
    collect([trial], [rollout])
    return rollout


def test_reinforce_weighs_each_step_by_its_discounted_return():
    settings = {"value_function": "none", "normalize_reward": False, "normalize_advantage": False, "gamma": 0.5}
    trial = begun(algorithm="vpg", env=TOY, max_episode_steps=3, rollout_episodes=2, **settings)
    [rollout] = collect_episodes([trial], [2])
    assert trial.experience(rollout).table["advantages"].ravel().tolist() == [1.75, 1.5, 1] * 2


def test_a_rollout_in_episodes_holds_whole_ones_in_multiples_of_the_copies():
    leg = train(Leg({"algorithm": "trpo", "env": "CartPole-v1", "rollout_episodes": 3, "num_envs": 2}, until=1))
    [row] = leg.rows
    assert (row["episodes"], row["step"]) == (4, 4 * row["episode_length"])


def test_the_estimate_of_memory_counts_an_episode_for_each_copy():
    parameters = {"algorithm": "vpg", "env": "CartPole-v1", "num_envs": 64}
    assert len({resolve(parameters | {"rollout_episodes": count}).memory() for count in (1, 64)}) == 1


def test_vpg_moves_each_weight_along_the_policy_gradient():
    trial = begun(algorithm="vpg", env="CartPole-v1", rollout_steps=50, hidden_sizes=[], lr=1e-3, max_grad_norm=0)
    experience = trial.experience(gather(trial))
    before = torch.tensor(trial.policy.weights[None], requires_grad=True)
    table = {name: torch.tensor(array, dtype=torch.float32) for name, array in experience.table.items()}
    policy = torch.distributions.Categorical(logits=trial.network(before, table["inputs"].T[None])[0].T)
    (policy.log_prob(table["actions"].argmax(1)) * table["advantages"][:, 0]).mean().backward()
    type(trial).learn([experience], CPU)
    # Adam's first moment is a tenth of the first gradient, which is that of the loss.
    np.testing.assert_allclose(-10 * trial.policy.moments[0], before.grad[0], atol=1e-6)
    assert np.array_equal(np.sign(trial.policy.weights - before[0].detach().numpy()), np.sign(-trial.policy.moments[0]))


def segment(rng, terminated_at=None):
    ended = np.arange(6)[:, None] == terminated_at
    return Rollout(np.zeros((7, 1, 1)), np.zeros((6, 1, 1)), rng.normal(size=(6, 1)), ended, ended)


def test_v_trace_is_equation_1():
    rng, gamma = np.random.default_rng(0), 0.9
    rollout, values, ratios = segment(rng), rng.normal(size=7), rng.uniform(0.2, 3, 6)
    given = {"gamma": gamma, "gae_lambda": 1, "clip_rho": 2, "clip_pg_rho": 1.5}
    settings = resolve({"algorithm": "impala", "env": "CartPole-v1"} | given)
    rewards = rollout.rewards[:, 0]
    deltas = np.minimum(ratios, 2) * (rewards + gamma * values[1:] - values[:-1])
    targets = [
        values[s] + sum(gamma ** (t - s) * np.minimum(ratios[s:t], 1).prod() * deltas[t] for t in range(s, 6))
        for s in range(7)
    ]
    advantages = np.minimum(ratios, 1.5) * (rewards + gamma * np.array(targets[1:]) - values[:-1])
    found = v_trace(rollout, rollout.rewards, values, ratios[:, None], settings)
    np.testing.assert_allclose(np.hstack(found), np.transpose([advantages, targets[:-1]]))


def test_on_policy_v_trace_gives_the_returns_up_to_an_ending():
    rng = np.random.default_rng(1)
    rollout, values = segment(rng, terminated_at=2), rng.normal(size=7)
    settings = resolve({"algorithm": "impala", "env": "CartPole-v1", "gamma": 1, "gae_lambda": 1})
    _, targets = v_trace(rollout, rollout.rewards, values, np.ones((6, 1)), settings)
    expected = [rollout.rewards[t:3].sum() if t < 3 else rollout.rewards[t:].sum() + values[6] for t in range(6)]
    np.testing.assert_allclose(targets[:, 0], expected)


@pytest.mark.parametrize("lag", [0, 2])
def test_impalas_actors_are_so_many_updates_behind(lag):
    trial = begun(algorithm="impala", env="CartPole-v1", rollout_steps=64, policy_lag=lag)
    versions = [trial.policy.weights.copy()]
    for _ in range(4):
        assert np.array_equal(trial.acting_weights, versions[max(0, len(versions) - 1 - lag)])
        metrics = type(trial).iterate([trial], CPU)[trial]
        trial.iterations += 1
        versions.append(trial.policy.weights.copy())
    assert (metrics["policy_lag"], metrics["log_ratio"] > 1e-4) == (lag, lag > 0)


def test_impalas_actors_lag_from_the_start_under_a_donor(tmp_path):
    parameters = {"algorithm": "impala", "env": "CartPole-v1", "rollout_steps": 16}
    donor = train(Leg(parameters, until=32))
    heir = train(Leg(parameters, until=32, donor=donor.write(tmp_path)))
    assert [row["policy_lag"] for row in donor.rows + heir.rows] == [0, 1, 1, 1]


def quadratics():
    """Two rows, each with a positive definite matrix and a vector."""
    generator = torch.Generator().manual_seed(0)
    roots, vectors = torch.randn(2, 5, 5, generator=generator), torch.randn(2, 5, generator=generator)
    matrices = roots @ roots.mT + torch.eye(5)
    return matrices, vectors, lambda x: (matrices @ x[..., None])[..., 0]


def test_conjugate_gradients_solve_each_row():
    matrices, vectors, times = quadratics()
    vectors[1] = 0
    torch.testing.assert_close(conjugate_gradients(times, vectors, 20), torch.linalg.solve(matrices, vectors))


def step_from(start, measure, settings):
    return trust_region_step(start, slopes_by_autograd(start, measure, lambda x: measure(x)[1]), measure, settings)


def test_the_step_is_the_natural_gradient_out_to_each_rows_own_bound():
    matrices, vectors, times = quadratics()
    settings = [TrustRegionSettings(max_kl=bound, cg_damping=0, kl_slack=1.001) for bound in (0.01, 0.5)]

    def measure(weights):
        return (weights * vectors).sum(1, keepdim=True), (weights * times(weights)).sum(1, keepdim=True) / 2

    step, natural = step_from(torch.zeros(2, 5), measure, settings), torch.linalg.solve(matrices, vectors)
    assert step.kl.ravel().tolist() == pytest.approx([0.01, 0.5], rel=1e-4)
    assert torch.cosine_similarity(step.weights, natural).tolist() == pytest.approx([1, 1])


def test_each_row_backtracks_by_itself_and_one_that_never_gains_stays():
    cliffs = torch.tensor([[2.0], [0.3], [0.0]])
    settings = [TrustRegionSettings(max_kl=0.5, cg_damping=0, backtrack_ratio=0.5, kl_slack=1.001)] * 3
    step = step_from(torch.zeros(3, 1), lambda x: (x - 10 * (x > cliffs), x * x / 2), settings)
    assert step.length.ravel().tolist() == [1, 0.25, 0]
    assert step.weights.ravel().tolist() == pytest.approx([1, 0.25, 0])


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"env": "CartPole-v1", "hidden_sizes": [8, 6, 7]},
        {"env": "Pendulum-v1", "hidden_sizes": [], "std_style": "softplus"},
        {"env": "Hopper-v5", "hidden_sizes": [8, 6], "initial_std": 0.5},
        {"env": ECHO, "env_kwargs": {"actions": "multi"}, "hidden_sizes": [8]},
    ],
    ids=lambda parameters: parameters["env"],
)
def test_trpos_fisher_matrix_is_the_hessian_of_the_kl(parameters, activation):
    trial, generator = begun(algorithm="trpo", activation=activation, **parameters), torch.Generator().manual_seed(0)
    start, vector = torch.randn(2, 1, trial.network.size, generator=generator) / 3
    batch = WholeBatch([{"inputs": torch.randn(50, trial.observation_size, generator=generator).numpy()}], CPU)

    def policy(weights):
        outputs = trial.network(weights, batch["inputs"])
        return trial.head.distribution(outputs, trial.network.free_parameters(weights), trial.spread)

    _, wanted = torch.autograd.functional.vhp(lambda x: batch.mean(policy(x).kl_from(policy(start))), start, vector)
    torch.testing.assert_close(Policies([trial], start, batch).fisher()(vector), wanted, rtol=1e-4, atol=1e-5)


def test_trpo_keeps_within_its_bound():
    leg = train(Leg({"algorithm": "trpo", "env": "Pendulum-v1", "rollout_steps": 200, "max_kl": 0.02}, until=1000))
    assert all(0.005 < row["kl"] <= 0.02 and row["surrogate_gain"] > 0 for row in leg.rows)


def test_times_restart_with_each_episode():
    trial = begun(algorithm="vpg", env=TOY, max_episode_steps=3, rollout_steps=4)
    assert [gather(trial).times().tolist() for _ in range(2)] == [[0, 1, 2, 0, 1, 3], [1, 2, 0, 1, 2, 3]]


def test_the_linear_baseline_fits_what_its_features_span():
    rng = np.random.default_rng(0)
    inputs, times = rng.normal(size=(200, 2)).astype(np.float32), np.arange(200)
    returns = 3 * inputs[:, 0] - inputs[:, 1] ** 2 + (times / 100) ** 3 + 5
    baseline = LinearBaseline.empty(2)
    assert not baseline.predict(inputs, times).any()
    baseline.fit(inputs, times, returns)
    np.testing.assert_allclose(baseline.predict(inputs, times), returns, atol=1e-3)


def test_the_linear_baseline_stays_bounded_on_short_stretches_of_long_episodes():
    parameters = {"algorithm": "impala", "env": "Pendulum-v1", "max_episode_steps": 1000, "value_function": "linear"}
    assert max(row["value_loss"] for row in train(Leg(parameters, until=8192)).rows) < 10


def test_the_gaussian_value_function_learns_the_mean_and_the_spread():
    rng, network = np.random.default_rng(0), value_network(Perceptron((2, 2), "tanh"), "gaussian")
    inputs = rng.normal(size=(2048, 2)).astype(np.float32)
    table = {"inputs": inputs, "targets": 2 * inputs[:, :1] + 1 + 0.5 * rng.normal(size=(2048, 1))}
    value = Trainable.starting_at(network.initial(rng, 1, outputs=1)[0])
    fit_values(network, [ValueLesson(value, table, shuffle(rng, 2048, 512, 150), 0.02, 0)], True, CPU)
    [(weight, bias)] = network.layers(value.weights[None])
    learned = [*weight[0, :, 0], bias[0, 0, 0], np.exp(value.weights[0] / 2)]
    assert learned == pytest.approx([2, 0, 1, 0.5], abs=0.06)


def test_the_lstm_learns_from_the_very_outputs_that_it_acted_on():
    """Over endings, and from the midst of an episode."""
    trial = begun(algorithm="vpg", env="CartPole-v1", lstm_size=32, num_envs=2, rollout_steps=24, max_episode_steps=5)
    trial.experience(gather(trial))
    noise = trial.noise(trial.rng("actions"), 12)
    rollout = gather(trial)
    table = trial.experience(rollout).table
    outputs, _ = trial.forward([trial], torch.from_numpy(trial.policy.weights[None]), WholeBatch([table], CPU))
    acted = (rollout.samples - noise).reshape(24, -1)
    np.testing.assert_allclose(table["old_outputs"], acted, atol=1e-6)
    np.testing.assert_allclose(outputs[0, :, :24].T, acted, atol=1e-6)
    assert np.abs(acted).max() > 1e-3


def test_the_lstm_learns_what_only_memory_can():
    """Guessing earns 0, and remembering 1."""
    parameters = {"algorithm": "vpg", "env": RECALL, "lstm_size": 32, "hidden_sizes": [], "lr": 0.01, "num_envs": 16}
    leg = train(Leg(parameters | {"rollout_steps": 128, "eval_every": 10**6}, until=4096))
    assert leg.rows[-1]["eval_return"] == 1


LEARNERS = {
    "reinforce": {"algorithm": "vpg", "value_function": "none", "lr": 0.005},
    "actor-critic": {"algorithm": "vpg"},
    "impala": {"algorithm": "impala"},
    "trpo": {"algorithm": "trpo"},
    "trpo-linear": {"algorithm": "trpo", "value_function": "linear"},
    "trpo-gaussian": {"algorithm": "trpo", "value_function": "gaussian"},
}


@pytest.mark.parametrize("parameters", LEARNERS.values(), ids=LEARNERS)
def test_it_learns_cartpole(parameters):
    assert train(Leg(parameters | {"env": "CartPole-v1"}, until=40_000, budget=500_000)).score() > 150
