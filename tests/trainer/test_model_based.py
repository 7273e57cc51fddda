"""MPC, ME-TRPO and MB-MPO as trials."""

from pathlib import Path

import numpy as np
import pytest
import torch

import rlsweep
from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.models.dreaming import Dreamer
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.policy import load_policy
from rlsweep_trainer.settings import checker, resolve
from tests.support.commands import save
from tests.support.legs import Leg, train
from tests.support.simulation import Simulation
from tests.trainer.contract.model_based import DREAMING, MODELS
from tests.trainer.toy_envs import TOY

ROOT = Path(__file__).parents[2]
ME_TRPO = DREAMING | {"algorithm": "me-trpo", "imagined_episodes": 8}
GOAL = 0.7695, -0.6387
"""Of task 0."""
POINT = {
    "env": "rlsweep/HiddenGoal-v0",
    "env_kwargs.task_seed": 0,
    "reward_function": f"{__name__}:nearness",
    "warmup_steps": 200,
    "rollout_steps": 100,
    "num_envs": 5,
    "ensemble_size": 2,
    "model_hidden_sizes": [32],
    "model_lr": 0.01,
    "model_batch_size": 64,
    "first_model_epochs": 15,
    "model_epochs": 3,
    "horizon": 10,
}
POLICY = {"hidden_sizes": [8], "policy_updates": 5}
TRPO = {"max_kl": 0.05, "cg_iterations": 5}
MB_MPO = POLICY | {"algorithm": "mb-mpo", "num_tasks": 2, "episodes_per_task": 40}
LEARNERS = {
    "mpc": {"algorithm": "mpc", "candidates": 50, "horizon": 2},
    "me-trpo": POLICY | TRPO | {"algorithm": "me-trpo", "imagined_episodes": 80},
    "mb-mpo with ppo": MB_MPO | {"outer_step": "ppo", "epochs": 3, "lr": 0.01, "kl_target": 0.05},
    "mb-mpo with trpo": MB_MPO | TRPO,
}


def nearness(observations, actions, following):
    return -(following - following.new_tensor(GOAL)).norm(dim=-1)


def broken(observations, actions, following):
    raise ZeroDivisionError("no reward today")


def started(parameters, iterations=1):
    settings = resolve(parameters)
    trial = trial_class(settings)(settings, seed=1)
    for env in trial.envs:
        env.begin(0)
    for _ in range(iterations):
        advance(trial)
    return trial


def advance(trial):
    metrics = trial.advance(CPU)
    trial.iterations += 1
    return metrics


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_it_learns_from_a_users_reward_in_a_few_real_steps(learner):
    leg = train(Leg(POINT | learner | {"eval_every": 10**6}, until=500))
    assert [row["step"] for row in leg.rows] == [200, 300, 400, 500]
    first, *_, last = leg.rows
    # Standing still pays −20, and the straight way about −4.
    assert first["return"] < -18 and last["return"] > -9 and last["eval_return"] > -9
    assert last["model_error"] < 0.1
    assert last.get("imagined_return", last["return"]) == pytest.approx(last["return"], abs=2)


def test_the_replay_holds_real_transitions_and_none_across_a_reset():
    trial = started(ME_TRPO | {"num_envs": 2, "initial_std": 3, "buffer_size": 30}, iterations=2)
    rows = trial.latest(1000)
    assert (trial.steps, len(rows)) == (24 + 12, 30)
    sine, action, change = rows[:, [1, 3, 6]].T
    assert np.abs(action).max() == 1
    np.testing.assert_allclose(change, 0.05 * (15 * sine + 3 * 2 * action), atol=1e-5)
    assert rows[-12:, -1].tolist() == np.arange(6).repeat(2).tolist()


@pytest.mark.parametrize("starts", ["resets", "visited"])
def test_rollouts_start_from_real_states_and_end_where_their_episode_would(starts):
    trial, resets = started(ME_TRPO | {"imagined_starts": starts, "horizon": 9}), np.full((1, 3), 9, np.float32)
    paths = Dreamer(trial, resets, "test", CPU).paths(trial.agent.weights(CPU), 1000, "random")
    lengths = {tuple(row[:3]): 6 - row[-1] for row in trial.latest(100).tolist()} | {(9, 9, 9): 6}
    firsts = [tuple(first) for first in paths.observations[0, :, 0].T.tolist()]
    assert paths.real.sum(2).ravel().tolist() == [lengths[first] for first in firsts]
    assert paths.times[0, 0, 0].tolist() == [6 - lengths[first] for first in firsts]
    assert firsts.count((9, 9, 9)) == (1000 if starts == "resets" else pytest.approx(100, abs=30))


def test_each_task_keeps_its_own_policy_and_one_member():
    parameters = {"algorithm": "mb-mpo", "num_tasks": 4, "episodes_per_task": 8, "model_bias_range": [0, 100]}
    trial = started(DREAMING | parameters | {"initial_std": 0.02, "horizon": 2, "confine": False})
    trial.bias_draws[:] = 0, 1
    rows = trial.agent.weights(CPU).repeat(4, 1)
    weight, bias = trial.agent.network.layers(rows)[-1]
    weight[:], bias[:, 0, 0] = 0, torch.arange(4)
    paths = Dreamer(trial, np.zeros((1, 3), np.float32), "test", CPU).paths(rows, 8, "fixed")
    assert (paths.actions.round() == torch.arange(4).view(4, 1, 1, 1)).all()
    assert (paths.observations[:, 2].diff(dim=1)[:, 0] > 10).tolist() == [[False] * 8] * 2 + [[True] * 8] * 2


@pytest.mark.parametrize("prediction", ["random", "mean", "fixed"])
def test_imagining_never_waits_for_the_device(prediction):
    """A tensor on the meta device has no values, so asking for one raises."""
    trial, device = started(ME_TRPO | {"model_noise_std": 0.1}, iterations=0), torch.device("meta")
    dreamer = Dreamer(trial, np.zeros((1, 3), np.float32), "test", device)
    paths = dreamer.paths(trial.agent.weights(device), 8, prediction)
    assert all(part.is_meta and part.shape[2:] == (3, 8) for part in paths)


def test_models_start_afresh_with_the_first_cap_and_biases_are_redrawn_or_kept():
    trials = [started(ME_TRPO | {"reinit_every": 2, "redraw_model_bias": each}, 0) for each in (True, False)]
    for trial, distinct in zip(trials, (4, 1), strict=True):
        seen = [
            (advance(trial)["model_epochs"], trial.ensemble.members[0].clock[0], *trial.bias_draws) for _ in range(4)
        ]
        assert [each[:2] for each in seen] == [(2, 2), (1, 4), (2, 4), (1, 6)]
        assert len({each[2:] for each in seen}) == distinct


def test_corruption_leaves_the_fit_alone():
    sound, corrupted = (started(ME_TRPO | c) for c in ({}, {"model_bias_range": [1, 2], "model_noise_std": 1}))
    np.testing.assert_equal(sound.ensemble.arrays(), corrupted.ensemble.arrays())
    assert not np.array_equal(sound.agent.policy.weights, corrupted.agent.policy.weights)


@pytest.mark.parametrize(("stops", "updates"), [(False, 6), (True, 4)])
def test_updates_stop_once_the_running_average_falls(stops, updates, monkeypatch):
    trial = started(ME_TRPO | {"policy_updates": 6, "stop_when_return_falls": stops}, iterations=0)
    # The averages are 0, 2, 2.2 and then 2.16.
    returns = iter([0, 10, 3, 2, 50, 60])
    monkeypatch.setattr(trial, "update", lambda dreamer: {"rollout_return": next(returns)})
    assert advance(trial)["policy_updates"] == updates


@pytest.mark.parametrize("resets", [False, True])
def test_reset_std_restores_exploration(resets):
    trial = started(ME_TRPO | {"reset_std": resets, "rollout_steps": 60})
    trial.agent.policy.weights[0] = -20
    advance(trial)
    assert (trial.latest(30)[:, 3].std() > 0.2) == resets


def test_a_trial_that_waits_for_its_turn_saves_and_leaves_at_once_when_interrupted():
    class Waiting(Leg):
        @property
        def interrupted(self):
            return first.interrupted

    parameters = MODELS | {"algorithm": "mpc", "candidates": 2}
    first = Leg(parameters, until=100, interrupt_at=30)
    train(first, waiting := Waiting(parameters, until=100))
    assert [(leg.step, list(leg.saves), leg.outcome) for leg in (first, waiting)] == [
        (30, [30], None),
        (18, [18], None),
    ]


@pytest.mark.parametrize(("warmup_steps", "steps"), [(18, 18), (0, 12)])
def test_the_first_iteration_counts_as_the_warm_up(warmup_steps, steps):
    assert checker.check(ME_TRPO | {"warmup_steps": warmup_steps}).warmup == {"iterations": 1, "steps": steps}


MEASURED = {
    "fitting a full buffer": ({"algorithm": "mpc", "env": "Ant-v5", "candidates": 5}, 431),
    "a meta-step": ({"algorithm": "mb-mpo", "env": "Humanoid-v5", "buffer_size": 100, "outer_step": "ppo"}, 287),
}


@pytest.mark.parametrize(("parameters", "megabytes"), MEASURED.values(), ids=MEASURED)
def test_the_estimate_of_memory_covers_the_peak_measured_with_large_observations(parameters, megabytes):
    estimate = checker.check(parameters | {"reward_function": "my:reward", "model_hidden_sizes": [16]}).memory
    assert megabytes < estimate >> 20 < 3 * megabytes


def test_loading_a_planner_imports_nothing_that_its_snapshot_names(tmp_path):
    folder = train(Leg(POINT | LEARNERS["mpc"], until=1)).write(tmp_path)
    (folder / "trial.json").write_text((folder / "trial.json").read_text().replace(__name__, "no_such_module"))
    policy = load_policy(folder)
    with pytest.raises(rlsweep.SweepError, match="cannot import the reward function no_such_module:nearness"):
        policy([0, 0])


REFUSED = {
    "no reward": ({"env": "Swimmer-v5"}, "reward_function: is required for Swimmer-v5, as my_module:function"),
    "wrapped": ({"wrappers": ["ClipAction"]}, "reward_function: is required for Pendulum-v1 with wrappers"),
    "not a name": ({"reward_function": "reward.py"}, "reward_function: must be written my_module:function"),
    "discrete": ({"env": "CartPole-v1"}, "env: mb-mpo needs continuous actions"),
    "unequal shares": ({"num_tasks": 7}, "num_tasks: must be a multiple of ensemble_size (2), not 7"),
    "backward range": ({"model_bias_range": [1, 0]}, "model_bias_range: must be [lowest, highest]"),
    "the original's name": ({"fast_lr": 0.1}, "did you mean inner_lr?"),
}


@pytest.mark.parametrize(("change", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(change, message):
    with pytest.raises(InvalidInput) as raised:
        checker.check(MODELS | {"algorithm": "mb-mpo"} | change)
    assert message in str(raised.value)


FAILING = {
    "reward": ({"reward_function": f"{__name__}:broken"}, "raised ZeroDivisionError: no reward today"),
    "environment": ({"env": TOY, "env_kwargs": {"raise_after": 3, "size": 2}}, "raised RuntimeError: the motor is on"),
    "unbounded": ({"wrappers": ["ClipAction"]}, "me-trpo needs bounded actions"),
}


@pytest.mark.parametrize(("change", "reason"), FAILING.values(), ids=FAILING)
def test_a_users_mistake_fails_that_trial_alone(change, reason):
    failing = Leg(ME_TRPO | {"reward_function": f"{__name__}:nearness"} | change, until=20)
    train(failing, sound := Leg(ME_TRPO, until=20))
    assert (failing.outcome, sound.outcome) == ("failed", "finished")
    assert reason in failing.reason


TRIALS = {"mpc": 2 * 2, "me-trpo": 1 + 3 * 2 * 2, "mb-mpo": 3 * 2 * 3 + 1, "maml": 2 * 4 * 3, "trpo-randomized": 2 * 4}


@pytest.mark.parametrize(("name", "variants"), TRIALS.items())
def test_the_full_size_experiments_plan_their_trials_on_gpus(name, variants):
    sweep = rlsweep.Sweep.load(ROOT / f"examples/model-based/{name}.yaml")
    assert len(sweep.plan()) == 3 * variants
    assert sweep.to_dict()["spec"]["resources"]["limits"]["nvidia.com/gpu"]


EVALUATIONS = {
    "examples/model-based/evaluate-maml.yaml": 5 * 3 * TRIALS["maml"],
    "examples/model-based/evaluate-trpo.yaml": 5 * 3 * TRIALS["trpo-randomized"],
    "benchmarks/learning/maml-hopper-adapting.yaml": 5 * 3,
}


@pytest.mark.parametrize(("file", "trials"), EVALUATIONS.items())
def test_evaluation_meets_every_trial_with_the_same_five_tasks(file, trials, tmp_path):
    sweep = rlsweep.Sweep.load(ROOT / file)
    source = sweep.to_dict()["spec"]["startFrom"]["sweep"]
    parameters = rlsweep.Sweep.load((ROOT / file).with_stem(source)).to_dict()["spec"]["parameters"]
    save(Simulation({"parameters": parameters, "seeds": [1, 2, 3], "steps": 1}).run(), tmp_path / source)
    planned = sweep.plan(out=tmp_path / "evaluation")
    assert len(planned) == trials
    assert len({trial["parameters"]["env_kwargs"]["task_seed"] for trial in planned}) == 5
