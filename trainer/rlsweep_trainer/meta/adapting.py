"""Model-agnostic meta-learning (Finn et al., 2017), wherever the episodes come from."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from rlsweep_trainer.actors import PolicyActor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.meta.agent import Agent, Batch
from rlsweep_trainer.meta.paths import Paths
from rlsweep_trainer.nn.adam import Adam, column
from rlsweep_trainer.nn.layers import Perceptron
from rlsweep_trainer.settings.meta import MetaSettings
from rlsweep_trainer.trial import Metrics

Gather = Callable[[Tensor], Paths]
"""Runs each row of weights in its own task."""

LARGEST_PENALTY = 1e3


class BiasTransform:
    """Further inputs that are the same in every state only add to a layer's biases, so acting needs none of them.

    Their values and their weights follow the network's own in a row, a block for each layer.
    """

    def __init__(self, network: Perceptron) -> None:
        self._network = network
        self._shapes = [(max(inputs // 2, 1), 1 + outputs) for inputs, outputs in pairwise(network.sizes)]

    def initial(self, rng: np.random.Generator) -> Array:
        blocks = [rng.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in self._shapes]
        for block in blocks:
            block[:, 0] = 0
        return np.concatenate([block.ravel() for block in blocks])

    def fold(self, rows: Tensor) -> Tensor:
        start = self._network.size
        plain = rows[:, :start].clone()
        for (_, bias), (count, width) in zip(self._network.layers(plain), self._shapes, strict=True):
            block = rows[:, start : (start := start + count * width)].view(-1, count, width)
            bias += block[..., :1].mT @ block[..., 1:]
        return plain


class MetaActor(PolicyActor):
    """The policy before adaptation."""

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        if settings.bias_transform:
            self.weights = BiasTransform(self.network).fold(torch.from_numpy(self.weights[None]))[0].numpy()


class Adaptation(NamedTuple):
    rows: Tensor
    """Each task's adapted weights."""
    batches: list[Batch]
    """What each step learned from."""
    return_before: Tensor


class MetaAgent(Agent[MetaSettings]):
    """Its weights are those that adapt, followed by their step sizes if these are learned."""

    def __init__(
        self, settings: MetaSettings, observation_size: int, action_space: Space[Any], rng: np.random.Generator
    ) -> None:
        super().__init__(settings, observation_size, action_space, rng)
        self.kl_factors = np.ones(settings.num_tasks)
        """Each task's penalty, as a multiple of `kl_coef`."""

    def initial(self, rng: np.random.Generator) -> Array:
        weights = super().initial(rng)
        self._transform = BiasTransform(self.network) if self.settings.bias_transform else None
        if self._transform:
            weights = np.concatenate([weights, self._transform.initial(rng)])
        self._adapting = len(weights)
        if self.settings.learn_inner_lr:
            weights = np.concatenate([weights, np.full_like(weights, self.settings.inner_lr)])
        return weights

    def plain(self, rows: Tensor) -> Tensor:
        return self._transform.fold(rows) if self._transform else rows

    def rows(self, weights: Tensor, tasks: int) -> Tensor:
        return weights[:, : self._adapting].expand(tasks, -1)

    def _inner_step(self, weights: Tensor, rows: Tensor, objectives: Tensor) -> Tensor:
        """Plain gradient ascent, which stays differentiable if `weights` are."""
        (gradient,) = torch.autograd.grad(objectives.sum(), rows, create_graph=weights.requires_grad)
        return rows + gradient * (
            weights[:, self._adapting :] if self.settings.learn_inner_lr else self.settings.inner_lr
        )

    def adapt(self, gather: Gather, tasks: int, steps: int, device: torch.device) -> Adaptation:
        weights, batches, returns = self.weights(device), [], []
        rows = self.rows(weights, tasks)
        for _ in range(steps):
            paths = gather(rows)
            returns.append(paths.mean_return())
            batches.append(self.batch(rows, paths))
            rows = rows.detach().requires_grad_()
            rows = self._inner_step(weights, rows, _likelihood_objectives(batches[-1], rows)).detach()
        return Adaptation(rows, batches, returns[0])

    def readapt(self, weights: Tensor, batches: Sequence[Batch]) -> Tensor:
        """The adapted rows as a function of `weights`, with the episodes held fixed."""
        rows = self.rows(weights, len(batches[0].weights))
        for batch in batches:
            rows = self._inner_step(weights, rows, _likelihood_objectives(batch, rows))
        return rows

    def keep(self, adaptation: Adaptation) -> Metrics:
        """Go on from the weights that were adapted to a single task."""
        self.policy.weights[: self._adapting] = adaptation.rows[0].cpu().numpy()
        return _describe(adaptation)

    def meta_step(self, gather: Gather, rng: np.random.Generator, device: torch.device) -> Metrics:
        """One pass through the loop of algorithm 3."""
        settings = self.settings
        adaptation = self.adapt(gather, settings.num_tasks, settings.inner_steps, device)
        paths = gather(adaptation.rows)
        inner, outer = adaptation.batches, self.batch(adaptation.rows, paths)
        metrics = {"return_before": adaptation.return_before.item(), "return_after": paths.mean_return().item()}
        metrics |= _describe(adaptation)
        if settings.outer_step == "ppo":
            return metrics | self._ppo_step(inner, outer, rng)
        thinned = [batch.part(stride=settings.fisher_stride) for batch in inner]
        return metrics | self.trpo_step(
            outer, partial(self.readapt, batches=inner), partial(self.readapt, batches=thinned)
        )

    def ppo_losses(self, weights: Tensor, inner: Sequence[Batch], outer: Batch, penalties: Tensor) -> Tensor:
        """Each task's. The weights leave those that gathered the episodes, so the inner steps use likelihood ratios."""
        rows, policies = self.rows(weights, len(outer.weights)), []
        for batch in inner:
            policies.append(batch.policy(rows))
            rows = self._inner_step(weights, rows, batch.mean(batch.ratios(policies[-1]) * batch.advantages))
        ratios, clip = outer.ratios(outer.policy(rows)), self.settings.clip_range
        gains = torch.minimum(ratios * outer.advantages, ratios.clamp(1 - clip, 1 + clip) * outer.advantages)
        losses = penalties * inner[0].mean(policies[0].kl_from(inner[0].old)) - outer.mean(gains)
        return losses - self.settings.entropy_coef * inner[0].mean(policies[0].entropy())

    def _ppo_step(self, inner: Sequence[Batch], outer: Batch, rng: np.random.Generator) -> Metrics:
        settings, device, tasks = self.settings, outer.inputs.device, self.settings.num_tasks
        penalties = column((settings.kl_coef * self.kl_factors).tolist(), device)
        minibatches = [(inner, outer, penalties)]
        if (size := settings.minibatch_tasks or tasks) < tasks:
            groups = torch.split(torch.from_numpy(rng.permutation(tasks)).to(device), size)
            minibatches = [([each.part(rows) for each in inner], outer.part(rows), penalties[rows]) for rows in groups]
        steps = settings.epochs * len(minibatches)
        adam = Adam([self.policy], rates=[settings.lr], max_norms=[0], steps=steps, device=device)
        for minibatch in minibatches * settings.epochs:
            weights = adam.weights.detach().requires_grad_()
            adam.step(*torch.autograd.grad(self.ppo_losses(weights, *minibatch).mean(), weights))
        adam.write_back()
        first = inner[0]
        kls = first.mean(first.policy(self.rows(adam.weights, tasks)).kl_from(first.old))[:, 0].cpu().numpy()
        self.adapt_penalties(kls)
        return {"kl": float(kls.mean()), "kl_penalty": penalties.mean().item()}

    def adapt_penalties(self, kls: Array) -> None:
        settings = self.settings
        if settings.adapt_kl_coef and settings.kl_coef:
            self.kl_factors[kls > settings.kl_target * 1.5] *= 2
            self.kl_factors[kls < settings.kl_target / 1.5] /= 2
            self.kl_factors.clip(1, max(LARGEST_PENALTY / settings.kl_coef, 1), out=self.kl_factors)


def _likelihood_objectives(batch: Batch, rows: Tensor) -> Tensor:
    return batch.mean(batch.policy(rows).log_prob(batch.actions) * batch.advantages)


def _describe(adaptation: Adaptation) -> Metrics:
    first = adaptation.batches[0]
    return {
        "entropy": first.mean(first.old.entropy()).mean().item(),
        "adaptation_kl": first.mean(first.policy(adaptation.rows).kl_from(first.old)).mean().item(),
    }
