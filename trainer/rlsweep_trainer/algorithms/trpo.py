"""Trust region policy optimisation (Schulman et al., 2015). Equation numbers are the paper's."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.minibatches import WholeBatch
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.on_policy import Experience, WholeBatchTrial
from rlsweep_trainer.settings.trpo import TRPOSettings
from rlsweep_trainer.trial import Metrics
from rlsweep_trainer.trust_region import trust_region_step


class TRPO(WholeBatchTrial[TRPOSettings]):
    @classmethod
    def step_policies(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        first, settings = due[0].trial, [each.trial.settings for each in due]
        spread, stride = Spread(settings, device), first.settings.fisher_stride
        start = torch.from_numpy(np.stack([each.trial.policy.weights for each in due])).to(device)
        batch = WholeBatch([each.table for each in due], device)
        sample = WholeBatch([{"inputs": each.table["inputs"][::stride]} for each in due], device)

        def policy(weights: Tensor, on: WholeBatch) -> Any:
            outputs = first.network(weights, on["inputs"])
            return first.head.distribution(outputs, first.network.free_parameters(weights), spread)

        old, old_on_sample = policy(start, batch), policy(start, sample)
        old_log_probs = old.log_prob(batch["actions"])

        def measure(weights: Tensor) -> tuple[Tensor, Tensor]:
            """Equation 14."""
            new = policy(weights, batch)
            ratio = (new.log_prob(batch["actions"]) - old_log_probs).exp()
            return batch.mean(ratio * batch["advantages"]), batch.mean(new.kl_from(old))

        def curvature(weights: Tensor) -> Tensor:
            return sample.mean(policy(weights, sample).kl_from(old_on_sample))

        step = trust_region_step(start, measure, settings, curvature)
        entropy = batch.mean(old.entropy())
        figures = torch.cat([step.kl, step.gain, step.length, entropy], 1).tolist()
        for each, weights in zip(due, step.weights.cpu().numpy(), strict=True):
            each.trial.policy.weights[:] = weights
        names = "kl", "surrogate_gain", "step_length", "entropy"
        return {
            each.trial: dict(zip(names, row, strict=True)) | each.value_metrics()
            for each, row in zip(due, figures, strict=True)
        }
