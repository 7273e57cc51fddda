import io

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.distributions import Bernoulli, Normal, kl_divergence

from rlsweep_core.errors import InvalidInput
from rlsweep_trainer import mnist, runner
from rlsweep_trainer.algorithms.vae import VAE, losses
from rlsweep_trainer.nn.autoencoder import Autoencoder
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings import checker, resolve
from tests.support.devices import pretend_gpu
from tests.support.digits import DIGITS
from tests.support.legs import Leg, train

BASE = {"algorithm": "vae", "data": DIGITS}
CONV = {"architecture": "conv", "channels": 3}


def random_rows(parameters, rows):
    network = Autoencoder(resolve(BASE | parameters))
    flat = 0.1 * torch.randn(rows, network.size, generator=torch.Generator().manual_seed(0))
    return network, network.parameters(flat)


def digits(rows, count):
    return torch.from_numpy(mnist.load(DIGITS).test[: rows * count]).view(rows, count, -1) / 255


def test_the_loss_is_the_negative_evidence_lower_bound():
    network, parameters = random_rows({"hidden_sizes": [9]}, 2)
    images, noise = digits(2, 5), torch.linspace(-2, 2, 80).view(2, 5, 8)
    mean, log_variance = network.encode(parameters, images)
    posterior = Normal(mean, log_variance.exp().sqrt())
    pixels = Bernoulli(logits=network.decode(parameters, mean + posterior.stddev * noise), validate_args=False)
    expected = torch.stack([-pixels.log_prob(images).sum(2), kl_divergence(posterior, Normal(0, 1)).sum(2)])
    torch.testing.assert_close(losses(network, parameters, images, noise), expected)


def test_weights_of_zero_cost_one_bit_a_pixel_on_every_held_out_image():
    trial = VAE(resolve(BASE | {"train_size": 7, "test_size": 11, "batch_size": 4, "lr": 0}), 0)
    trial.model.weights[:] = 0
    metrics = VAE.iterate([trial], CPU)[trial]
    assert (metrics["loss"], metrics["eval_loss"]) == pytest.approx([784 * np.log(2)] * 2)
    assert (metrics["eval_kl"], trial.steps) == (0, 7)


def test_each_row_of_a_convolutional_batch_is_the_plain_network():
    network, parameters = random_rows(CONV, 2)
    down = [nn.Conv2d(1, 3, 4, 2), nn.Conv2d(3, 3, 4, 2), nn.Conv2d(3, 3, 4, 1), nn.Linear(12, 16)]
    up = [nn.Linear(8, 12), *(nn.ConvTranspose2d(3, 3, 4, stride) for stride in (2, 1, 1)), nn.Linear(432, 784)]
    for layer, weight, bias in zip(down + up, parameters[::2], parameters[1::2], strict=True):
        layer.weight.data, layer.bias.data = weight[1].movedim(-1, 1 if weight.ndim > 3 else 0), bias[1]
    x = (images := digits(2, 4))[1].view(4, 1, 28, 28)
    for layer in down[:-1]:
        x = layer(x).relu()
    heads = down[-1](x.movedim(1, 3).flatten(1))
    x = up[0](heads[:, :8]).relu().view(4, 2, 2, 3).movedim(3, 1)
    for layer in up[1:-1]:
        x = layer(x).relu()
    mean, log_variance = network.encode(parameters, images)
    torch.testing.assert_close(torch.cat([mean, log_variance], 2)[1], heads)
    torch.testing.assert_close(network.decode(parameters, mean)[1], up[-1](x.movedim(1, 3).flatten(1)))


def test_the_default_networks_have_the_stated_sizes_and_start_orthogonal():
    dense, conv = (Autoencoder(resolve(BASE | {"architecture": kind})) for kind in ("dense", "conv"))
    shapes = [view.shape[1:] for view in conv.parameters(np.empty((1, conv.size), np.float32))[::2]]
    assert shapes == [(64, 4, 4, 1), *[(64, 4, 4, 64)] * 2, (256, 16), (8, 256), *[(64, 4, 4, 64)] * 3, (9216, 784)]
    weights = dense.parameters(dense.initial(np.random.default_rng(0))[None])[::2]
    assert [weight.shape[1:] for weight in weights] == [(784, 400), (400, 16), (8, 400), (400, 784)]
    np.testing.assert_allclose(np.linalg.svd(weights[1][0], compute_uv=False), 0.01, rtol=1e-4)


@pytest.mark.parametrize("shape", [{"hidden_sizes": [9]}, CONV], ids=["dense", "conv"])
def test_trials_stacked_on_a_gpu_train_as_they_do_alone(shape, monkeypatch):
    def legs():
        small = BASE | shape | {"train_size": 30, "test_size": 10, "batch_size": 8}
        return [Leg(small | {"lr": lr}, 2, seed, unit="iterations") for seed, lr in enumerate([1e38, 1e-3, 3e-3])]

    train(*(alone := legs()))
    with pretend_gpu() as gpu:
        monkeypatch.setattr(runner, "_device", lambda lane: gpu.device)
        train(*(stacked := legs()))
    assert [leg.outcome for leg in stacked] == ["diverged", "finished", "finished"]
    for one, other in zip(alone[1:], stacked[1:], strict=True):
        assert other.rows[-1] == pytest.approx(one.rows[-1], rel=1e-3, abs=1e-3)


def test_convolutions_learn_to_tell_two_digits_apart():
    small = {"train_size": 2, "test_size": 1, "batch_size": 8, "channels": 8, "lr": 2e-3}
    last = train(Leg(BASE | CONV | small, 75, unit="iterations")).rows[-1]
    blind = Bernoulli(torch.from_numpy(mnist.load(DIGITS, 2, 1).train / 255).mean(0)).entropy().sum()
    assert last["loss"] < 0.7 * blind


def test_it_learns_to_use_its_code_and_draws_what_it_learned():
    """A decoder that ignores its code stays near 205 nats."""
    small = {"hidden_sizes": [64], "train_size": 2000, "test_size": 200, "batch_size": 32, "lr": 4e-3}
    leg = train(Leg(BASE | small, 4, unit="iterations"))
    assert leg.rows[-1]["eval_loss"] < 180
    assert leg.rows[-1]["eval_kl"] > 3
    pairs, samples = (np.array(Image.open(io.BytesIO(leg.files[f"{n}.png"]))) for n in ("reconstructions", "samples"))
    originals, copies = pairs.reshape(4, 2, 28, 8, 28).transpose(1, 0, 3, 2, 4).reshape(2, 32, 784).astype(float)
    np.testing.assert_equal(originals, mnist.load(DIGITS, 2000, 200).test[:32])
    assert np.square(copies - originals).mean() < 0.7 * np.square(copies - originals[::-1]).mean()
    assert samples.shape == (224, 224)
    assert samples[::28].mean() < 5 < 50 < samples[14::28, 14::28].mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"channels": 8}, "channels: needs architecture: conv"),
        ({"architecture": "conv", "hidden_sizes": [8]}, "hidden_sizes: needs architecture: dense"),
        ({"data": "s3://bucket/mnist.npz"}, "data: must be a path"),
        ({"epochs": 5}, "spec.unit: iterations"),
        ({"z_dim": 8}, "did you mean latent_size?"),
    ],
)
def test_refused(change, message):
    with pytest.raises(InvalidInput, match=message):
        checker.check(BASE | change)


def test_missing_data_fails_the_trial_and_says_why(tmp_path):
    leg = train(Leg(BASE | {"data": str(tmp_path / "nothing.npz")}, 1))
    assert (leg.outcome, leg.output) == ("failed", b"")
    assert leg.reason == f"cannot use {tmp_path}/nothing.npz for the images: No such file or directory"
