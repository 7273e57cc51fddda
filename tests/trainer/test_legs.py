"""What the trainer does with the legs that a worker hands it."""

import json
import sys

import numpy as np
import pytest

from rlsweep_core.errors import Damaged, InvalidInput, SweepError
from rlsweep_trainer.policy import load_policy
from rlsweep_trainer.runner import runner
from rlsweep_trainer.settings import checker
from rlsweep_trainer.snapshots import Snapshot
from tests.support.legs import Leg, train
from tests.trainer.toy_envs import ECHO, SHAPED, TOY

SMALL = {"algorithm": "ppo", "env": "Pendulum-v1", "rollout_steps": 64, "minibatch_size": 32, "epochs": 2}


def column(leg, name):
    return [row.get(name) for row in leg.rows]


def test_the_runner_and_the_checker_agree_on_batches():
    assert runner.batch(SMALL) == checker.check(SMALL).batch


def test_legs_of_one_batch_end_each_in_its_own_way():
    short, long = Leg(SMALL, until=65), Leg(SMALL | {"rollout_steps": 100}, until=400, save_every=200)
    late, over = Leg(SMALL, start=1000, until=1100), Leg(SMALL, start=70, until=65)
    stopped, unwanted = Leg(SMALL, until=640, interrupt_at=128), Leg(SMALL, until=640, interrupt_at=0)
    train(short, long, late, over, stopped, unwanted)
    assert [
        (column(leg, "step"), list(leg.saves), leg.outcome) for leg in (short, long, late, over, stopped, unwanted)
    ] == [
        ([64, 128], [128], "finished"),
        ([100, 200, 300, 400], [200, 400], "finished"),
        ([1064, 1128], [1128], "finished"),
        ([], [70], "finished"),
        ([64, 128], [128], None),
        ([], [], None),
    ]


def test_iterations_as_the_unit(tmp_path):
    whole = train(Leg(SMALL, until=4, unit="iterations", save_every=2))
    assert column(whole, "step") == [1, 2, 3, 4]
    assert column(whole, "learning_rate") == pytest.approx([3e-4, 2.25e-4, 1.5e-4, 0.75e-4])
    resumed = train(Leg(SMALL, start=2, until=4, unit="iterations", snapshot=whole.write(tmp_path, 2)))
    assert (resumed.rows, resumed.files) == (whole.rows[2:], whole.files)
    assert whole.files == train(Leg(SMALL, until=256)).files


def test_return_is_raw_and_only_there_when_an_episode_ended():
    leg = train(Leg(SMALL | {"env": TOY, "env_kwargs.reward": 7, "max_episode_steps": 100}, until=256))
    assert column(leg, "return") == [None, 700, None, 700]
    assert column(leg, "episodes") == [0, 1, 0, 1]


def test_rollout_steps_count_all_the_copies():
    assert column(train(Leg(SMALL | {"num_envs": 5}, until=100)), "step") == [65, 130]


def test_wrappers_apply_innermost_first():
    wrappers = [{"tests.trainer.toy_envs:Bonus": {"amount": 5}}, {"ClipReward": {"max_reward": 4}}]
    assert column(train(Leg(SMALL | {"env": TOY, "wrappers": wrappers}, until=64)), "return") == [40]


@pytest.mark.parametrize(("target", "factor"), [(1e-12, 1.5), (10, 0.5)])
def test_the_kl_penalty_adapts(target, factor):
    leg = train(Leg(SMALL | {"kl_coef": 2, "kl_target": target, "lr": 0.01}, until=192))
    assert column(leg, "kl_penalty") == [2, 2 * factor, 2 * factor**2]


def test_a_donor_gives_what_it_learned_and_nothing_else(tmp_path):
    donor = train(Leg(SMALL | {"lr": 0.1}, until=320, seed=2)).write(tmp_path / "donor")
    own = train(Leg(SMALL, until=128)).write(tmp_path / "own")
    merged = train(Leg(SMALL, start=128, until=128, snapshot=own, donor=donor)).write(tmp_path / "merged")
    donor, own, merged = map(Snapshot.read, (donor, own, merged))
    np.testing.assert_equal(merged.parts, own.parts | {"learned": donor.parts["learned"]})
    assert (merged.steps, merged.iterations, merged.settings) == (128, 2, own.settings)


def test_the_rate_after_a_donor_is_this_legs_on_its_own_schedule(tmp_path):
    donor = train(Leg(SMALL | {"lr": 0.01}, until=64, seed=2)).write(tmp_path / "donor")

    def movement(lr, budget):
        one_step = SMALL | {"lr": lr, "epochs": 1, "minibatch_size": 64}
        leg = train(Leg(one_step, start=640, until=641, budget=budget, donor=donor))
        after, before = (Snapshot.read(folder).parts["learned"] for folder in (leg.write(tmp_path / "leg"), donor))
        return np.linalg.norm(after["policy.weights"] - before["policy.weights"])

    assert movement(0, 1280) == 0
    assert movement(2e-3, 1280) == pytest.approx(2 * movement(1e-3, 1280), rel=1e-3)
    assert movement(1e-3, 2560) == pytest.approx(1.5 * movement(1e-3, 1280), rel=1e-3)


def test_a_scheduler_may_change_the_sizes_between_legs(tmp_path):
    first = train(Leg(SMALL, until=64))
    changed = SMALL | {"num_envs": 2, "rollout_steps": 90, "minibatch_size": 45}
    leg = train(Leg(changed, start=64, until=100, snapshot=first.write(tmp_path)))
    assert (column(leg, "step"), leg.outcome, leg.output) == ([154], "finished", b"")


def test_an_episode_that_does_not_replay_begins_anew_and_says_so(tmp_path):
    noisy = SMALL | {"env": TOY, "env_kwargs.noisy": True}
    leg = train(Leg(noisy, start=64, until=128, snapshot=train(Leg(noisy, until=64)).write(tmp_path)))
    assert b"Resuming is not exact: 1 episode" in leg.output
    assert (leg.outcome, column(leg, "episodes"), column(leg, "return")) == ("finished", [6], [10])


FAILURES = {
    "pixels": ({"env": SHAPED, "env_kwargs.observes": "image"}, "observes a Box of shape (8, 8, 3)"),
    "no fixed size": ({"env": SHAPED, "env_kwargs.observes": "sequence"}, "which has no fixed size"),
    "whole numbers": (
        {"env": ECHO, "env_kwargs.actions": "whole"},
        "takes actions of a Box of shape (1,) and type int",
    ),
    "no such module": ({"env": "absent:Thing-v0"}, "No module named 'absent'"),
    "no such argument": ({"env_kwargs.gg": 1}, "with env_kwargs {'gg': 1}: TypeError"),
    "no such argument in evaluation": ({"eval_env_kwargs.gg": 1, "eval_every": 1000}, "eval_env_kwargs {'gg'"),
    "bad wrapper": ({"wrappers": ["FrameStackObservation"]}, "the wrapper FrameStackObservation cannot wrap"),
    "bad setting": ({"gamma": 1.2}, "gamma: must be at least 0 and at most 1"),
}


@pytest.mark.parametrize(("change", "reason"), FAILURES.values(), ids=FAILURES)
def test_a_failure_names_its_cause(change, reason):
    leg = train(Leg(SMALL | change, until=64, budget=1000))
    assert leg.outcome == "failed"
    assert reason in leg.reason


def test_a_missing_extra_is_named(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "Box2D", None)
    leg = train(Leg(SMALL | {"env": "LunarLander-v3"}, until=64))
    assert leg.reason == "LunarLander-v3 needs an extra: pip install 'rlsweep[box2d]'"


def test_a_donor_of_another_shape_is_refused(tmp_path):
    donor = train(Leg(SMALL | {"env": "CartPole-v1", "hidden_sizes": [8]}, until=64)).write(tmp_path)
    reason = train(Leg(SMALL, until=64, donor=donor)).reason
    assert "hidden_sizes [8] there and [64, 64] here; observations 4 there and 3 here; actions 2 discrete" in reason


@pytest.mark.parametrize("actions", ["box", "matrix", "discrete", "multi"])
def test_a_loaded_policy_gives_the_answers_that_it_learned(actions, tmp_path):
    settings = {"env": ECHO, "env_kwargs.actions": actions, "gamma": 0, "lr": 3e-3, "rollout_steps": 256, "epochs": 4}
    policy = load_policy(train(Leg(SMALL | settings, until=3072)).write(tmp_path))
    for question in (-1, 1):
        assert policy.make_env().action_space.contains(policy([question]))
        assert np.abs(policy([question]) - (12 + question)).max() < 0.3


SPACES = {
    "numbered states": {"env": "FrozenLake-v1"},
    "a tuple": {"env": "Blackjack-v1"},
    "a stack": {"wrappers": [{"FrameStackObservation": {"stack_size": 2}}]},
    "switches": {"env": ECHO, "env_kwargs.actions": "binary"},
    "a mapping and a bare number": {"env": SHAPED, "env_kwargs.observes": "dict"},
}


@pytest.mark.parametrize("settings", SPACES.values(), ids=SPACES)
def test_other_spaces_train_resume_and_play(settings, tmp_path):
    whole = train(Leg(SMALL | settings, until=128, save_every=64))
    resumed = train(Leg(SMALL | settings, start=64, until=128, snapshot=whole.write(tmp_path, 64)))
    assert (resumed.rows, resumed.files, resumed.output) == (whole.rows[1:], whole.files, b"")
    policy = load_policy(tmp_path)
    env = policy.make_env()
    assert env.unwrapped.action_space.contains(np.asarray(policy(env.reset(seed=0)[0])))


def test_a_loaded_policy_explores_by_its_seed(tmp_path):
    policy = load_policy(train(Leg(SMALL | {"lr": 0, "initial_std": 0.1}, until=64)).write(tmp_path))
    observation, _ = policy.make_env("rgb_array").reset(seed=0)
    one, same, other = ([each(observation).item() for _ in range(300)] for each in map(policy.exploring, (1, 1, 2)))
    assert one == same != other
    # The pendulum's torque runs from −2 to 2.
    assert (np.mean(one), np.std(one)) == pytest.approx((policy(observation).item(), 0.2), abs=0.03)
    assert policy.make_env("rgb_array").render_mode == "rgb_array"
    with pytest.raises(InvalidInput, match=r"shape \(3,\), not \(2,\)"):
        policy([0, 0])


def test_a_loaded_critic_speaks_in_raw_returns(tmp_path):
    settings = {"env": TOY, "env_kwargs.reward": 50, "gamma": 0.5, "lr": 0.03, "epochs": 8, "normalize_obs": False}
    policy = load_policy(train(Leg(SMALL | settings, until=1280)).write(tmp_path))
    assert policy.value([1]) == pytest.approx(100, rel=0.1)


def test_unreadable_snapshots_are_refused(tmp_path):
    with pytest.raises(Damaged, match="holds no readable snapshot"):
        load_policy(tmp_path)
    leg = train(Leg(SMALL, until=64))
    (leg.write(tmp_path) / "state.safetensors").write_bytes(leg.files["state.safetensors"][:-9])
    assert "holds no readable snapshot" in train(Leg(SMALL, start=64, until=128, snapshot=tmp_path)).reason
    (tmp_path / "trial.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(SweepError, match="has format 2"):
        load_policy(tmp_path)


def test_the_defaults_learn_cartpole():
    legs = [Leg({"algorithm": "ppo", "env": "CartPole-v1"}, until=30_000, budget=200_000, seed=seed) for seed in (1, 2)]
    train(*legs)
    assert np.mean([leg.score() for leg in legs]) > 250


def test_a_snapshot_opens_after_the_default_of_an_unused_setting_has_changed(tmp_path):
    parameters = {"algorithm": "es", "env": "CartPole-v1", "population_size": 4}
    folder = train(Leg(parameters, until=1)).write(tmp_path)
    facts = json.loads((folder / "trial.json").read_text())
    facts["settings"]["action_std"] *= 2
    (folder / "trial.json").write_text(json.dumps(facts))
    assert load_policy(folder)(np.zeros(4)) in (0, 1)
    assert train(Leg(parameters, until=1, donor=folder)).outcome == "finished"
    with pytest.raises(InvalidInput, match="sample_actions"):
        checker.check(facts["settings"])
