"""Trust region policy optimisation (Schulman et al., 2015). Equation numbers are the paper's."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.minibatches import WholeBatch
from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.on_policy import Experience, WholeBatchTrial
from rlsweep_trainer.settings.trpo import TRPOSettings
from rlsweep_trainer.trial import Metrics
from rlsweep_trainer.trust_region import Slopes, trust_region_step


class TRPO(WholeBatchTrial[TRPOSettings]):
    uses_autograd = False

    @classmethod
    @torch.inference_mode()
    def step_policies(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        trials = [each.trial for each in due]
        start = torch.from_numpy(np.stack([trial.policy.weights for trial in trials])).to(device)
        batch = WholeBatch([each.table for each in due], device)
        policies = thinned = Policies(trials, start, batch)
        if (stride := trials[0].settings.fisher_stride) > 1:
            sample = WholeBatch([{"inputs": each.table["inputs"][::stride]} for each in due], device)
            thinned = Policies(trials, start, sample)
        old, advantages = policies.old, batch["advantages"]
        old_log_probs = old.log_prob(batch["actions"])
        gradient = policies.gradient(*old.gradients(advantages * batch.weights, None, None, None))

        def measure(weights: Tensor) -> tuple[Tensor, Tensor]:
            """Equation 14."""
            new = policies.at(weights)
            ratio = (new.log_prob(batch["actions"]) - old_log_probs).exp()
            return batch.mean(ratio * advantages), batch.mean(new.kl_from(old))

        slopes = Slopes(batch.mean(advantages), gradient, thinned.fisher())
        step = trust_region_step(start, slopes, measure, [trial.settings for trial in trials])
        figures = torch.cat([step.kl, step.gain, step.length, batch.mean(old.entropy())], 1).tolist()
        for trial, weights in zip(trials, step.weights.cpu().numpy(), strict=True):
            trial.policy.weights[:] = weights
        names = "kl", "surrogate_gain", "step_length", "entropy"
        return {
            each.trial: dict(zip(names, row, strict=True)) | each.value_metrics()
            for each, row in zip(due, figures, strict=True)
        }


class Policies:
    """The trials' policies on a batch's inputs. Derivatives are at the weights last given, at first `start`."""

    def __init__(self, trials: Sequence[TRPO], start: Tensor, batch: WholeBatch) -> None:
        self._network, self._head, self._batch = trials[0].network, trials[0].head, batch
        self._spread = Spread([trial.settings for trial in trials], start.device)
        self._weights = torch.empty_like(start)
        self._passes = Backprop(self._network, self._weights, len(batch.weights))
        self._passes.inputs.copy_(batch["inputs"].mT)
        self.old = self.at(start)

    def at(self, weights: Tensor) -> Any:
        self._weights.copy_(weights)
        self._passes.forward()
        free = self._network.free_parameters(self._weights)
        return self._head.distribution(self._passes.outputs.clone(), free, self._spread)

    def gradient(self, by_outputs: Tensor, by_free: Tensor | None) -> Tensor:
        self._passes.output_gradient.copy_(by_outputs)
        self._passes.backward()
        if by_free is not None:
            self._network.free_parameters(self._passes.gradient).copy_(by_free)
        return self._passes.gradient.clone()

    def fisher(self) -> Callable[[Tensor], Tensor]:
        """Multiplies by the Fisher matrix as JᵀMJ (appendix C.1), in a third of the time of differentiating twice."""
        direction = torch.empty_like(self._weights)
        tangent, free = self._passes.tangent(direction), self._network.free_parameters(direction)

        def times(vector: Tensor) -> Tensor:
            direction.copy_(vector)
            tangent()
            by_outputs, by_free = self.old.curvature(self._passes.output_gradient, free)
            return self.gradient(by_outputs.mul_(self._batch.weights), by_free)

        return times
