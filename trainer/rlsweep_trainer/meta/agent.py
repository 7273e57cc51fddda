"""A policy whose rows of weights each act in a task of their own, and TRPO's step for it."""

import itertools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.meta.paths import Paths, mean_over
from rlsweep_trainer.nn.adam import Trainable
from rlsweep_trainer.nn.heads import Spread, policy_parts
from rlsweep_trainer.nn.layers import CPU, HostNetwork
from rlsweep_trainer.normalizers import CLIP, Moments, standardize
from rlsweep_trainer.settings.meta import PathSettings
from rlsweep_trainer.solo import Act
from rlsweep_trainer.trial import Metrics
from rlsweep_trainer.trust_region import slopes_by_autograd, trust_region_step

S = TypeVar("S", bound=PathSettings)
ALL = slice(None)


class Batch:
    """What one step learns from: `[rows, width, samples]` columns, and the rows of weights that gathered them."""

    def __init__(self, agent: "Agent[Any]", weights: Tensor, *columns: Tensor) -> None:
        self._agent, self.weights, self._columns = agent, weights, columns
        self.inputs, self.actions, self.advantages, self._real = columns
        self.old = self.policy(weights)
        self._old_log_probs = self.old.log_prob(self.actions)

    def part(self, rows: slice | Tensor = ALL, stride: int = 1) -> "Batch":
        return Batch(self._agent, self.weights[rows], *(each[rows, :, ::stride].contiguous() for each in self._columns))

    def policy(self, weights: Tensor) -> Any:
        return self._agent.distribution(weights, self.inputs)

    def mean(self, values: Tensor) -> Tensor:
        """Each row's, `[rows, 1]`."""
        return mean_over(values, self._real)

    def ratios(self, policy: Any) -> Tensor:
        # Beyond an episode's end an action may be so unlikely that its ratio would overflow.
        ratios: Tensor = ((policy.log_prob(self.actions) - self._old_log_probs) * self._real).exp()
        return ratios


class Agent(Generic[S]):
    def __init__(self, settings: S, observation_size: int, action_space: Space[Any], rng: np.random.Generator) -> None:
        self.settings = settings
        self.network, self.head = policy_parts(settings, observation_size, action_space)
        self.policy = Trainable.starting_at(self.initial(rng))
        self.reset_std()
        self.moments = Moments.empty(observation_size)

    def initial(self, rng: np.random.Generator) -> Array:
        weights: Array = self.network.initial(rng, output_gain=0.01)[0]
        return weights

    def reset_std(self) -> None:
        self.policy.weights[: self.network.free] = Spread.initial(self.settings)

    def arrays(self) -> Arrays:
        """For `Trial.learned`."""
        return self.policy.arrays("policy") | {"observation_moments": self.moments.state}

    def weights(self, device: torch.device) -> Tensor:
        """A copy, as one row."""
        return torch.tensor(self.policy.weights[None]).to(device)

    def plain(self, rows: Tensor) -> Tensor:
        """The weights as `network` takes them."""
        return rows

    def distribution(self, rows: Tensor, inputs: Tensor) -> Any:
        plain, spread = self.plain(rows), Spread([self.settings], rows.device)
        return self.head.distribution(self.network(plain, inputs), self.network.free_parameters(plain), spread)

    def seeing(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """From raw `[rows, size, samples]` observations on the device to the network's inputs."""
        if not self.settings.normalize_obs:
            return lambda observations: observations
        mean, scale = (torch.from_numpy(each[:, None]).to(device) for each in (self.moments.mean, self.moments.scale))
        return lambda observations: (observations - mean).mul_(scale).clamp_(-float(CLIP), float(CLIP))

    def acting(self, rows: Tensor, rng: np.random.Generator) -> Act:
        """On the host, with one row for each environment."""
        plain, spread = self.plain(rows).cpu().numpy(), Spread([self.settings], CPU)
        network, free = HostNetwork(self.network, plain), self.network.free_parameters(plain)
        mean, scale = self.moments.mean, self.moments.scale
        blocks = (np.stack([self.head.noise(rng, (64,), f[None], spread) for f in free], 1) for _ in itertools.count())
        noises = itertools.chain.from_iterable(blocks)

        def act(observations: Array) -> Array:
            seen = standardize(observations, mean, scale) if self.settings.normalize_obs else observations
            samples: Array = network(seen[:, None])[:, 0] + next(noises)
            return samples

        return act

    def batch(self, rows: Tensor, paths: Paths) -> Batch:
        inputs = self.seeing(rows.device)(paths.observations.flatten(2))
        advantages = paths.advantages(inputs, self.settings.gamma, self.settings.gae_lambda)
        return Batch(self, rows, inputs, paths.actions.flatten(2), advantages, paths.real.flatten(2))

    def trpo_step(
        self, batch: Batch, rows_of: Callable[[Tensor], Tensor], thinned_rows_of: Callable[[Tensor], Tensor]
    ) -> Metrics:
        """One step of the policy's own weights, of which `rows_of` gives those that gathered the batch.

        The Fisher matrix comes from a thinned batch, by way of `thinned_rows_of`, which may be a cheaper estimate.
        """
        thinned = batch.part(stride=self.settings.fisher_stride)

        def measure(weights: Tensor) -> tuple[Tensor, Tensor]:
            new = batch.policy(rows_of(weights))
            surrogates, kls = batch.mean(batch.ratios(new) * batch.advantages), batch.mean(new.kl_from(batch.old))
            return surrogates.mean(0, keepdim=True), kls.mean(0, keepdim=True)

        def curvature(weights: Tensor) -> Tensor:
            rows = thinned_rows_of(weights)
            return thinned.mean(thinned.policy(rows).kl_from(thinned.policy(rows.detach()))).mean(0, keepdim=True)

        start = self.weights(batch.inputs.device)
        step = trust_region_step(start, slopes_by_autograd(start, measure, curvature), measure, [self.settings])
        self.policy.weights[:] = step.weights[0].cpu().numpy()
        return {"kl": step.kl.item(), "step_length": step.length.item()}
