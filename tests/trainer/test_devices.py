import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rlsweep_core.errors import Blocked
from rlsweep_trainer.algorithms.ppo import optimize
from rlsweep_trainer.nn.adam import Adam
from rlsweep_trainer.nn.graphs import Graphed, fresh
from rlsweep_trainer.nn.layers import CPU
from tests.support.devices import pretend_gpu
from tests.support.legs import Leg, train
from tests.trainer.lessons import first_lesson

EVERY_TERM = {"kl_coef": 1, "entropy_coef": 0.01, "clip_value": True, "rollout_steps": 100, "minibatch_size": 50}
CASES = {
    "discrete": {"env": "CartPole-v1", "activation": "relu"} | EVERY_TERM,
    "continuous": {"env": "Pendulum-v1", "std_style": "sigmoidal", "std_range": [0.1, 1]} | EVERY_TERM,
}

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Placement(TorchDispatchMode):
    """Notes the operations that mix devices, which CUDA would refuse or wait for."""

    def __init__(self):
        super().__init__()
        self.mixed = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [each for each in (*args, *(kwargs or {}).values()) if isinstance(each, torch.Tensor) and each.ndim]
        if len({tensor.device for tensor in tensors}) > 1:
            self.mixed.append(func)
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_the_update_stays_on_its_device_and_reads_nothing_back(settings, monkeypatch):
    """A meta tensor has no data, so any read that would make CUDA wait raises."""
    *_, lesson = first_lesson(**settings)
    finished = []
    monkeypatch.setattr(Adam, "write_back", lambda adam: finished.append(adam.weights.device.type))
    with Placement() as placement:
        optimize([lesson, lesson], slice(0, 2), torch.device("meta"))
    assert (finished, placement.mixed) == (["meta"], [])


def test_a_replayed_update_sees_only_its_arguments_and_what_is_fresh():
    with pretend_gpu() as gpu:
        totals, numbers = torch.zeros(3, device=gpu.device), torch.arange(4.0, device=gpu.device)
        fed, unfed = iter(numbers.unbind()), iter(numbers.unbind())
        update = Graphed(lambda given: totals.add_(torch.stack([given, fresh(fed.__next__), next(unfed)])), gpu.device)
        for number in numbers.unbind():
            update(number)
        assert (totals.tolist(), gpu.recordings) == ([0 + 1 + 2 + 3, 0 + 1 + 2 + 3, 0 + 1 + 1 + 1], 1)


def test_an_unusable_gpu_blocks_the_worker_and_charges_no_leg():
    leg = Leg({"algorithm": "ppo", "env": "CartPole-v1"}, until=1)
    with pytest.raises(Blocked, match=r"cannot use GPU 99 .*device: cpu"):
        train(leg, gpu=99)
    assert leg.outcome is None


@needs_gpu
@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_an_update_on_cuda_is_close_to_the_cpus(settings):
    weights = []
    for device in (CPU, torch.device("cuda")):
        trial, _, lesson = first_lesson(**settings)
        optimize([lesson], slice(0, 4), device)
        weights.append([trial.policy.weights, trial.value.weights])
    np.testing.assert_allclose(*weights, atol=1e-4)


@needs_gpu
def test_cartpole_learns_on_cuda():
    legs = [Leg({"algorithm": "ppo", "env": "CartPole-v1"}, until=30_000, budget=200_000, seed=seed) for seed in (1, 2)]
    train(*legs, gpu=0)
    assert np.mean([leg.score() for leg in legs]) > 250
