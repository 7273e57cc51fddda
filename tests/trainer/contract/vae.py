from tests.support.digits import DIGITS
from tests.trainer.contract import Case

VAE = {"algorithm": "vae", "data": DIGITS, "train_size": 50, "test_size": 25, "batch_size": 20, "latent_size": 3}
RATES = [{"lr": 0.01}, {"lr_schedule": "linear"}]

CASES = [
    Case("vae", VAE | {"hidden_sizes": [21]}, RATES),
    Case("vae-conv", VAE | {"architecture": "conv", "channels": 3}, RATES, iterations=2),
]
