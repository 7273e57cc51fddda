"""The hand-written passes against autograd, and large products on several threads."""

import os
import threading

import numpy as np
import pytest
import torch

from rlsweep_trainer.envs import spreading
from rlsweep_trainer.nn import kernels, threads
from rlsweep_trainer.nn.affine import affine
from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.nn.layers import Perceptron
from rlsweep_trainer.nn.pool import Pool, pool
from rlsweep_trainer.nn.threads import LargeProduct, threading_products
from tests.support.legs import Leg, train

SHAPES = [(3, 1), (1, 1, 1), (5, 7, 6, 4), (4, 9, 1, 8, 2), (6, 512, 400, 3)]


@pytest.mark.parametrize("sizes", SHAPES, ids=str)
@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("real", [1, 50, 64])
def test_the_passes_are_autograds_on_the_real_samples(sizes, activation, real):
    network, generator = Perceptron(sizes, activation), torch.Generator().manual_seed(0)
    flat, direction = torch.randn(2, 3, network.size, generator=generator) / max(sizes) ** 0.5
    passes = Backprop(network, flat, 64, real=real)
    inputs = passes.inputs.normal_(generator=generator)[:, :real].mT.double()
    on_outputs = passes.output_gradient.normal_(generator=generator)[..., :real].double()
    outputs, pull = torch.func.vjp(network, flat.double(), inputs)
    on_weights, on_inputs = pull(on_outputs)
    _, change = torch.autograd.functional.jvp(lambda x: network(x, inputs), flat.double(), direction.double())

    def assert_close(found, wanted):
        torch.testing.assert_close(found, wanted.float(), rtol=1e-4, atol=1e-4)

    passes.forward()
    assert_close(passes.outputs[..., :real], outputs)
    assert not passes.outputs[..., real:].any()
    passes.backward()
    assert_close(passes.gradient, on_weights)
    assert_close(passes.input_gradient(1)[..., :real], on_inputs[:, -1:])
    passes.tangent(direction)()
    assert_close(passes.output_gradient[..., :real], change)


@pytest.mark.parametrize("scale", [1, 2])
def test_a_large_layer_has_torchs_first_and_second_derivatives(scale):
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 128, 1), (2, 128, 130), (2, 130, 160)
    operands = [(torch.randn(shape, generator=generator) / 8).requires_grad_() for shape in shapes]

    def derivatives(result):
        first = torch.autograd.grad(result.sin().sum(), operands, create_graph=True)
        return result, first, torch.autograd.grad(sum(each.square().mean() for each in first), operands)

    wanted = derivatives(torch.baddbmm(*operands, beta=scale, alpha=scale))
    torch.testing.assert_close(derivatives(affine(*operands, scale)), wanted, rtol=1e-4, atol=1e-3)


def test_a_cpu_without_bfloat16_rounds_as_one_with_it_and_avoids_torchs_slow_product(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_f": True, "avx512_bf16": False})
    monkeypatch.delattr(torch, "bmm")
    # Whole numbers, whose sums are exact in float32 and too long for bfloat16.
    left, right = torch.randint(-99, 100, (2, 3, 70, 70), generator=torch.Generator().manual_seed(0))
    out = torch.zeros(3, 71, 70, dtype=torch.bfloat16)
    kernels.product(left.bfloat16().mT, right.bfloat16(), out[:, :-1])()
    assert torch.equal(out[:, :-1], (left.mT @ right).bfloat16())
    assert not out[:, -1].any()


@pytest.fixture
def threads_used(monkeypatch):
    """In three products with two CPUs, on a BLAS whose threads err by so much, and take so long for a second's work."""

    def multiply_thrice(error=0.0, seconds=0.5, rows=256):
        counts = []

        def multiply(left, right, out, count):
            counts.append(count)
            np.matmul(left, right, out)
            out += error * (count > 1)
            return 1.0 if count == 1 else seconds

        monkeypatch.setattr(threads, "_multiply", multiply)
        monkeypatch.setattr(threads, "perf_counter", lambda: 0.0)
        threads._rehearse.cache_clear()
        with threading_products(lambda: 2):
            for _ in range(3):
                out, right = np.ones((1, rows, 65536 // rows), np.float32), np.ones((1, 256, 65536 // rows), np.float32)
                LargeProduct(np.ones((1, rows, 256), np.float32), right, out)()
        return counts[-3:]

    yield multiply_thrice
    threads._rehearse.cache_clear()


def test_threads_are_used_only_while_they_give_the_same_bits_and_gain_time(threads_used):
    assert threads_used() == [2, 2, 2]
    assert threads_used(error=1e-6) == [1, 1, 1]
    assert threads_used(seconds=1.5) == [2, 1, 1]
    assert threads_used(rows=1) == [1, 1, 1]


def test_no_thread_is_used_where_none_can_be_started(threads_used, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "pool", Pool())
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads_used() == [1, 1, 1]


def test_the_threads_are_not_taken_for_those_of_a_users_environment():
    before = spreading._holdings()
    assert pool.has(os.cpu_count() + 3)
    assert spreading._holdings() <= before


def test_a_wide_trial_learns_the_same_on_more_cpus():
    parameters = {"algorithm": "td3", "env": "Pendulum-v1", "hidden_sizes": [512, 300], "batch_size": 100}
    parameters |= {"warmup_steps": 10, "rollout_steps": 10}
    threads._rehearse.cache_clear()
    alone = train(Leg(parameters, until=20, metric="q"))
    assert not threads._rehearse.cache_info().misses
    assert train(Leg(parameters, until=20, metric="q"), cpus=3).files == alone.files
    assert threads._rehearse.cache_info().misses


def test_denormals_are_flushed_until_the_outermost_block_ends():
    def survives():
        return bool(np.float32(1e-30) * np.float32(1e-10))

    with without_denormals():
        with without_denormals():
            pass
        assert not survives()
    assert survives()
