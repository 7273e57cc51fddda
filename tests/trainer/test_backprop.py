"""The hand-written passes against autograd, and large products on several threads."""

import threading
from contextlib import closing

import numpy as np
import pytest
import torch

from rlsweep_trainer.envs import spreading
from rlsweep_trainer.nn import crew, kernels, threads
from rlsweep_trainer.nn.affine import affine
from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.nn.layers import Perceptron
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
    """In three products with two CPUs, if pieces agree with the whole, and take so long for a second's work."""

    def multiply_thrice(agrees=True, seconds=0.5, rows=256):
        counts = []

        def timed(sharing):
            sharing()
            counts[-1] = len(sharing.args[0])
            return seconds

        monkeypatch.setattr(threads, "_rehearse", lambda *_: (agrees, 1.0))
        monkeypatch.setattr(threads, "_seconds", timed)
        monkeypatch.setattr(crew, "perf_counter", lambda: 0.0)
        with threading_products(lambda: 2):
            for _ in range(3):
                counts.append(1)
                out = np.zeros((1, rows, 65536 // rows), np.float32)
                LargeProduct(np.ones((1, rows, 256), np.float32), np.ones((1, 256, out.shape[2]), np.float32), out)()
                assert (out == 256).all()
        assert not crew.thread_ids()
        return counts

    return multiply_thrice


def test_threads_are_used_only_while_they_give_the_same_bits_and_gain_time(threads_used):
    assert threads_used() == [2, 2, 2]
    assert threads_used(agrees=False) == [1, 1, 1]
    assert threads_used(seconds=1.5) == [2, 1, 1]
    assert threads_used(rows=1) == threads_used(rows=65536) == [1, 1, 1]


def test_no_thread_is_used_where_none_can_be_started(threads_used, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert threads_used() == [1, 1, 1]


def test_a_product_that_outlives_its_threads_is_made_without_them():
    left, right, out = np.ones((3, 1, 256, 256), np.float32)
    with threading_products(lambda: 2):
        product = LargeProduct(left, right, out)
    product()
    assert (out == 256).all()


def test_a_rehearsal_notices_pieces_that_round_differently(monkeypatch):
    def backwards(left, right, out, _):
        return [lambda: np.matmul(left[:, ::-1].copy(), right[::-1].copy(), out)]

    monkeypatch.setattr(threads, "_cut", backwards)
    assert not threads._rehearse.__wrapped__(((48, 256), False), ((256, 16), False), 2)[0]


@pytest.mark.parametrize("seed", range(20))
def test_a_product_is_the_same_on_any_number_of_threads_and_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    trials, (rows, depth, columns) = rng.integers(1, 4), rng.integers(50, 520, 3)

    def matrices(*shape):
        """Inside wider ones, by rows or by columns. Some of the numbers are denormal."""
        found = rng.standard_normal((trials, 523, 523), np.float32) * rng.choice(np.float32([1, 1e-40]), (523, 1))
        return (found.mT if rng.integers(2) else found)[:, : shape[0], : shape[1]]

    left, right, results = matrices(rows, depth), matrices(depth, columns), []
    for cpus in 1, 2, 5:
        results.append(np.zeros((trials, rows, columns), np.float32))
        with threading_products(lambda cpus=cpus: cpus):
            LargeProduct(left, right, results[-1])()
        assert results[-1].tobytes() == results[0].tobytes()


def test_an_error_on_a_thread_is_the_callers_and_the_crew_goes_on():
    done = []
    with closing(crew.Crew(lambda: 2)) as pair:
        assert pair.hire(9) == 2
        with pytest.raises(ZeroDivisionError):
            pair.share([lambda: None, lambda: 1 / 0])
        pair.share([lambda: done.append(1), lambda: done.append(2)])
    assert sorted(done) == [1, 2]


def test_the_threads_are_not_taken_for_those_of_a_users_environment():
    before = spreading._holdings()
    with closing(crew.Crew(lambda: 3)) as three:
        assert three.hire(3) == 3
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
