import subprocess
import sys
from pathlib import Path

import pytest

from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.algorithms import TRIALS
from rlsweep_trainer.settings import ALGORITHMS, checker, reference
from rlsweep_trainer.settings.checking import OTHER_NAMES, model_of

BASE = {"algorithm": "ppo", "env": "Pendulum-v1"}

REFUSED = {
    "no algorithm": ({"algorithm": None}, "algorithm: is required by the built-in trainer, which has: ppo"),
    "algorithm in capitals": ({"algorithm": "PPO"}, "did you mean ppo?"),
    "algorithm as a list": ({"algorithm": ["ppo"]}, "algorithm: must be one of"),
    "no env": ({"env": None}, "env: is required"),
    "misspelt": ({"gama": 0.9}, "gama: ppo has no such setting; did you mean gamma?"),
    "another library's name": ({"learning_rate": 1}, "did you mean lr?"),
    "seed": ({"seed": 1}, "seed: is not a parameter; set spec.seeds"),
    "range": ({"gamma": 1.5}, "gamma: must be at least 0 and at most 1, not 1.5"),
    "range of an optional": ({"value_lr": -1}, "value_lr: must be at least 0, not -1"),
    "infinite": ({"lr": float("inf")}, "lr: must be a finite number"),
    "fraction": ({"epochs": 2.5}, "epochs: must be a whole number, not 2.5"),
    "text": ({"lr": "fast"}, "lr: must be a valid number, not 'fast'"),
    "boolean": ({"entropy_coef": True}, "entropy_coef: must be a number, not true"),
    "not a list": ({"hidden_sizes": 64}, "hidden_sizes: must be a list, not 64"),
    "empty layer": ({"hidden_sizes": [64, 0]}, "hidden_sizes[1]: must be greater than or equal to 1"),
    "retired": ({"env": "HalfCheetah-v3"}, "its successor is HalfCheetah-v5"),
    "retired and no longer listed": ({"env": "LunarLander-v2"}, "its successor is LunarLander-v3"),
    "no version": ({"env": "Hopper"}, "did you mean Hopper-v5?"),
    "future version": ({"env": "CartPole-v9"}, "did you mean CartPole-v1?"),
    "misspelt env": ({"env": "cartpole-v1"}, "did you mean CartPole-v1?"),
    "unknown env": ({"env": "Reactor3000"}, "my_module:MyEnv-v0"),
    "images": ({"env": "CarRacing-v3"}, "env: CarRacing-v3 observes images"),
    "cap among the arguments": ({"env_kwargs.max_episode_steps": 9}, "env_kwargs: cannot hold max_episode_steps"),
    "early stopping is not our penalty": ({"target_kl": 0.02}, "target_kl: epochs never stop early"),
    "a count is not a size": ({"num_minibatches": 32}, "num_minibatches: give their size instead"),
    "another library's value clipping": ({"clip_range_vf": 0.2}, "did you mean clip_value?"),
    "an unseeded map": ({"env": "FrozenLake-v1", "env_kwargs": {"map_name": None}}, "no seed fixes"),
    "a wrapper that outlives an episode": ({"wrappers": ["MaxAndSkipObservation"]}, "not a supported"),
    "misspelt wrapper": ({"wrappers": ["FlatenObservation"]}, "did you mean FlattenObservation?"),
    "wrapper that is a setting": ({"wrappers": ["NormalizeReward"]}, "use the setting normalize_reward"),
    "malformed wrapper": ({"wrappers": [{"ClipReward": 1}]}, "wrappers: each must be a name, or a mapping"),
    "schedule": ({"lr_schedule": "cosine"}, "lr_schedule: must be constant, linear or a mapping"),
    "schedule's key": ({"lr_schedule": {"final": 0}}, "lr_schedule.final: a schedule has only to, start and end"),
    "backward schedule": ({"lr_schedule": {"start": 0.5, "end": 0.2}}, "lr_schedule.end: must be above start"),
    "minibatch": ({"rollout_steps": 32}, "minibatch_size: must be at most rollout_steps (32), not 64"),
    "clipped raw values": ({"clip_value": True, "normalize_reward": False}, "clip_value: needs normalize_reward"),
    "range without its style": ({"std_range": [0.1, 1]}, "std_range: needs std_style: sigmoidal"),
    "style without its range": ({"std_style": "sigmoidal"}, "std_range: is required"),
    "start outside the range": ({"std_style": "sigmoidal", "std_range": [0.1, 0.5]}, "initial_std (0.6) strictly"),
    "key of a number": ({"lr": 1, "lr.x": 1}, "lr.x: sets a key of lr, which is not a mapping"),
}


@pytest.mark.parametrize(("change", "message"), REFUSED.values(), ids=REFUSED)
def test_refused(change, message):
    with pytest.raises(InvalidInput) as raised:
        checker.check(BASE | change)
    [problem] = raised.value.problems
    assert message in str(problem)


def test_every_problem_is_listed():
    with pytest.raises(InvalidInput) as raised:
        checker.check(BASE | {"gamma": 2, "epoch": 1})
    assert {problem.path for problem in raised.value.problems} == {("gamma",), ("epoch",)}


def test_parameters_are_typed_and_otherwise_as_written():
    written = {"rollout_steps": 3e3, "lr": 0, "gamma": None, "hidden_sizes": [8.0], "lr_schedule.to": 1}
    typed = {"rollout_steps": 3000, "lr": 0.0, "hidden_sizes": [8], "lr_schedule.to": 1.0}
    assert repr(checker.check(BASE | written).parameters) == repr(BASE | typed)


def test_a_dotted_name_sets_one_key_and_leaves_the_input_alone():
    shared = {"g": 1, "h": 2}
    profile = checker.check(BASE | {"env_kwargs.g": 9.8, "env_kwargs": shared})
    assert profile.task == {"env": "Pendulum-v1", "env_kwargs": {"g": 9.8, "h": 2}}
    assert (profile.parameters["env_kwargs.g"], shared) == (9.8, {"g": 1, "h": 2})


def test_env_kwargs_pass_through_unchanged():
    written = BASE | {"env_kwargs": {"range": [0.7, float("inf")], "file": None, "count": 2, "name": "1"}}
    assert repr(checker.check(written).parameters) == repr(written)


def test_a_task_leaves_out_what_is_at_its_default():
    same = {"env_kwargs": {}, "wrappers": [], "max_episode_steps": 200, "lr": 1}
    assert checker.check(BASE | same).task == {"env": "Pendulum-v1"}
    other = {"max_episode_steps": 50, "wrappers": ["ClipAction"]}
    assert checker.check(BASE | other).task == {"env": "Pendulum-v1"} | other


def test_numbers_share_a_batch_and_shapes_do_not():
    base = checker.check(BASE)
    numbers = checker.check(BASE | {"lr": 1, "rollout_steps": 999, "epochs": 1, "env_kwargs.g": 2, "gamma": 0.5})
    wider = checker.check(BASE | {"hidden_sizes": [128, 128]})
    assert (numbers.batch, numbers.shape) == (base.batch, base.shape)
    assert wider.batch != base.batch
    assert wider.shape != base.shape


def test_checking_imports_neither_heavy_libraries_nor_the_users_module():
    program = (
        "import sys; from rlsweep_trainer.settings import checker;"
        "checker.check({'algorithm': 'ppo', 'env': 'this:Env-v0', 'wrappers': ['this:Wrapper']});"
        "print({'torch', 'numpy', 'gymnasium', 'this'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "set()\n"


def test_the_tables_of_names_agree():
    assert TRIALS.keys() == ALGORITHMS.keys()
    assert OTHER_NAMES.keys() <= {name for algorithm in ALGORITHMS for name in model_of(algorithm).model_fields}


def test_the_pages_are_current_and_cover_every_algorithm():
    pages = {path: path.read_text(encoding="utf-8") for path in (Path(__file__).parents[2] / "docs").glob("*.md")}
    for path, page in pages.items():
        assert page == reference.refreshed(page), f"run: python -m rlsweep_trainer.settings.reference {path}"
    assert set(ALGORITHMS) <= {name for page in pages.values() for name in reference.covered(page)}
