"""The updates of DDPG (Lillicrap et al., 2016), TD3 (Fujimoto et al., 2018) and SAC (Haarnoja et al., 2018).

They are one learner, for many agents at once. It does not know where its minibatches come from.
"""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.nn.adam import PAPER_EPSILON, Adam, Trainable, column
from rlsweep_trainer.nn.backprop import PASSES, Backprop
from rlsweep_trainer.nn.graphs import Graphed, fresh
from rlsweep_trainer.nn.layers import aligned
from rlsweep_trainer.off_policy.agent import Agent, HostPolicy
from rlsweep_trainer.off_policy.squashing import Squashed, SquashedGaussian

NOISE_DRAWS = 16
"""How many minibatches' noise goes to the device at once."""


class Batch(NamedTuple):
    """One minibatch for each agent, on the learner's device. The learner changes none of it."""

    inputs: Tensor
    """`[agents, size, inputs]`."""
    actions: Tensor
    """`[agents, size, actions]`."""
    rewards: Tensor
    """`[agents, size]`, or `[critics, agents, size]` for critics with a reward each."""
    next_inputs: Tensor
    continues: Tensor
    """`[agents, size]`: 0 where nothing follows, and 1 elsewhere, which includes a time limit."""


@dataclass(frozen=True)
class Tuning:
    """The numbers in which the agents of one learner may differ."""

    actor_lr: float
    critic_lr: float
    gamma: float
    tau: float
    """How far `update_targets` moves the targets."""
    max_grad_norm: float = 0.0
    target_noise: float = 0.0
    target_noise_clip: float = 0.0
    target_ranges: tuple[tuple[float, float], ...] = ()
    """The lowest and highest target of each critic in turn, or of twins together. Those left out have no limit."""
    action_l2: float = 0.0
    """The weight of the mean squared action in the actor's loss."""
    critic_shares: tuple[float, ...] = (1.0,)
    """The weight of each critic in the actor's loss, unless they are twins. Those left out have none."""
    temperature: float = 0.0
    temperature_lr: float = 0.0
    """At 0 the temperature is fixed, whatever factor the agent has learned."""
    target_entropy: float = 0.0


class Learner:
    """Stacks agents on a device for at most `updates` updates. `write_back` returns the result to them.

    An update is `update_critics`, and then, as often as the algorithm says, `update_actor` and `update_targets`.
    None of them waits for the device. They are fastest within `torch.inference_mode` and `without_denormals`.
    """

    def __init__(
        self,
        agents: Sequence[Agent],
        tunings: Sequence[Tuning],
        rngs: Sequence[np.random.Generator],
        *,
        batch_size: int,
        updates: int,
        device: torch.device,
    ) -> None:
        self._agents, self._tunings, self._design = agents, tunings, agents[0].design
        self._size, self._samples, self._updates, self._device = batch_size, aligned(batch_size), updates, device
        self._per_sample = ((torch.arange(self._samples) < batch_size) / batch_size).to(device)
        """Turns a sum into the mean, and leaves out the padding."""
        self._gamma, self._tau = self._column(lambda each: each.gamma), self._column(lambda each: each.tau)
        self._noise = _normal_draws(rngs, (self._design.actions, self._samples), device).__next__
        self._passes = partial(PASSES[self._design.precision], real=batch_size)
        self._stack_actors()
        self._stack_critics()
        self._prepare_targets()
        self._prepare_actor_loss()
        self._counts = dict.fromkeys(("value_loss", "q", "entropy"), 0)
        self._sums = {name: torch.zeros_like(self._values[0]) for name in self._counts}
        # A cycle would keep every iteration's buffers until the next full garbage collection.
        self._critics_update, self._actor_update = (
            Graphed(partial(update, weakref.proxy(self)), device)
            for update in (Learner._update_critics, Learner._update_actor)
        )

    def _column(self, number: Callable[[Tuning], float]) -> Tensor:
        return column([number(tuning) for tuning in self._tunings], self._device)

    def _adam(self, rows: Sequence[Trainable], rates: list[float], max_norms: list[float]) -> Adam:
        return Adam(
            rows, rates=rates, max_norms=max_norms, steps=self._updates, device=self._device, epsilon=PAPER_EPSILON
        )

    def _stack_actors(self) -> None:
        design, agents, tunings = self._design, self._agents, self._tunings
        rates, max_norms = [each.actor_lr for each in tunings], [each.max_grad_norm for each in tunings]
        self._actor_adam = self._adam([agent.actor for agent in agents], rates, max_norms)
        self._actor = self._passes(design.actor, self._actor_adam.weights, self._samples)
        self._actor_inputs = self._actor.inputs[:, : self._size]
        self._host_weights = self._actor_adam.weights.cpu()
        self._host_policy = HostPolicy(design, self._host_weights.numpy())
        if design.stochastic:
            self._head: Squashed = SquashedGaussian(self._actor, design.actions)
            rates = [each.temperature_lr for each in tunings]
            self._temperature_adam = self._adam([agent.temperature for agent in agents], rates, [0.0] * len(agents))
            self._adapts = self._column(lambda each: each.temperature_lr > 0)
            self._base_temperature = self._column(lambda each: each.temperature)
            self._target_entropy = self._column(lambda each: each.target_entropy)
            self._temperature = torch.empty_like(self._adapts)
            self._set_temperature()
        else:
            self._head = Squashed(self._actor, design.actions)
            self._target_actor_weights = torch.from_numpy(np.stack([a.target_actor for a in agents])).to(self._device)
            self._target_actor = self._passes(design.actor, self._target_actor_weights, self._samples, self._actor)
        self._chosen = self._head.actions.mT[:, : self._size]
        """The head's actions, laid out as a batch's."""

    def _stack_critics(self) -> None:
        """The rows are every agent's first critic, and then every agent's second."""
        design, count = self._design, len(self._agents)
        rows = [agent.critics[index] for index in range(design.critics) for agent in self._agents]
        tunings = [*self._tunings] * design.critics
        self._critic_adam = self._adam(rows, [t.critic_lr for t in tunings], [t.max_grad_norm for t in tunings])
        self._critics = self._passes(design.critic, self._critic_adam.weights, self._samples)
        stacked = np.stack([agent.target_critics for agent in self._agents], axis=1)
        self._target_weights = torch.from_numpy(stacked).flatten(0, 1).to(self._device)
        self._target_critics = self._passes(design.critic, self._target_weights, self._samples, self._critics)
        self._critic_tau = self._tau.repeat(design.critics, 1)

        inputs = torch.unflatten(self._critics.inputs, 0, (-1, count))[:, :, : self._size]
        self._critic_inputs, self._critic_actions = inputs[..., : design.inputs], inputs[..., design.inputs :]
        self._values = torch.unflatten(self._critics.outputs[:, 0], 0, (-1, count))
        """`[critics, agents, samples]`, from whichever critics ran last."""
        self._on_values = torch.unflatten(self._critics.output_gradient[:, 0], 0, (-1, count))

    def _prepare_targets(self) -> None:
        tunings = self._tunings
        self._targets = torch.zeros_like(self._values[:1] if self._design.twins else self._values)
        self._real_targets = self._targets[..., : self._size]
        self._on_errors = 2 * self._per_sample
        self._smoothing = self._target_range = None
        if any(tuning.target_noise for tuning in tunings):
            clip = self._column(lambda each: each.target_noise_clip)[..., None]
            self._smoothing = self._column(lambda each: each.target_noise)[..., None], -clip, clip
        if any(tuning.target_ranges for tuning in tunings):
            count = len(self._targets)
            ranges = [[*each.target_ranges, *[(-math.inf, math.inf)] * count][:count] for each in tunings]
            self._target_range = torch.tensor(ranges, dtype=torch.float32).permute(2, 1, 0)[..., None].to(self._device)

    def _prepare_actor_loss(self) -> None:
        """TD3's actor listens to the first twin alone, and SAC's to the lower."""
        design, tunings = self._design, self._tunings
        judges = 1 if design.twins and not design.stochastic else design.critics
        weights = self._critic_adam.weights[: judges * len(tunings)]
        self._judges = self._passes(design.critic, weights, self._samples, self._critics)
        shares = [[*each.critic_shares, *[0.0] * design.critics][: design.critics] for each in tunings]
        self._on_judged = torch.tensor(shares, dtype=torch.float32).T[..., None].to(self._device) * -self._per_sample
        self._on_size = None
        if any(tuning.action_l2 for tuning in tunings):
            self._on_size = self._column(lambda each: 2 * each.action_l2 / design.actions)[..., None] * self._per_sample

    def update_critics(self, batch: Batch) -> None:
        """One step on the squared distance from `reward + gamma * continues * next value`."""
        self._critics_update(*batch)
        self._counts["q"] += 1
        self._counts["value_loss"] += 1

    def _update_critics(self, *parts: Tensor) -> None:
        batch = Batch(*parts)
        torch.mul(self._next_values(batch.next_inputs), self._gamma, out=self._targets)
        self._real_targets.mul_(batch.continues).add_(batch.rewards)
        if self._target_range is not None:
            self._targets.clamp_(*self._target_range)
        self._judge(self._critics, batch.inputs, batch.actions)
        errors = self._values - self._targets
        torch.mul(errors, self._on_errors, out=self._on_values)
        self._critics.backward()
        self._critic_adam.step(self._critics.gradient)
        self._sums["q"].add_(self._values[0])
        self._sums["value_loss"].add_(errors[0].square_())

    def _next_values(self, inputs: Tensor) -> Tensor:
        head = self._head
        self._actor_inputs.copy_(inputs)
        if isinstance(head, SquashedGaussian):
            self._actor.forward()
            log_densities = head.draw(fresh(self._noise))
        else:
            self._target_actor.forward()
            head.act()
            if self._smoothing:
                deviation, low, high = self._smoothing
                head.actions.add_(fresh(self._noise).mul_(deviation).clamp_(low, high)).clamp_(-1, 1)
        self._judge(self._target_critics, inputs, self._chosen)
        values = self._values.amin(0, keepdim=True) if self._design.twins else self._values
        return values - log_densities.mul_(self._temperature) if self._design.stochastic else values

    def _judge(self, critics: Backprop, inputs: Tensor, actions: Tensor) -> None:
        self._critic_inputs.copy_(inputs)
        self._critic_actions.copy_(actions)
        critics.forward()

    def update_actor(self, inputs: Tensor, extra: Callable[[Tensor], Tensor] | None = None) -> None:
        """One step up the critics' valuation of the actor's own actions.

        `extra` is given those, `[agents, size, actions]`, and returns a further loss's gradient by them, such as
        cloning's. It may call `target_values`.
        """
        if extra:
            self._update_actor(inputs, extra)
        else:
            self._actor_update(inputs)
        self._counts["entropy"] += self._design.stochastic

    def _update_actor(self, inputs: Tensor, extra: Callable[[Tensor], Tensor] | None = None) -> None:
        head = self._head
        self._actor_inputs.copy_(inputs)
        self._actor.forward()
        if isinstance(head, SquashedGaussian):
            log_densities = head.draw(fresh(self._noise))
        else:
            head.act()
        on_actions = self._on_actions(inputs)
        if extra:
            on_actions.mT[:, : self._size].add_(extra(self._chosen))
        if isinstance(head, SquashedGaussian):
            head.backward_with(on_actions, (self._temperature * self._per_sample)[:, None])
            self._update_temperature(log_densities.neg_())
        else:
            head.backward(on_actions)
        self._actor.backward()
        self._actor_adam.step(self._actor.gradient)

    def _on_actions(self, inputs: Tensor) -> Tensor:
        self._judge(self._judges, inputs, self._chosen)
        if self._design.twins and self._design.stochastic:
            (first, second), (on_first, on_second) = self._values, self._on_values
            torch.mul(self._on_judged[0], first <= second, out=on_first)
            torch.sub(self._on_judged[0], on_first, out=on_second)
        else:
            self._on_values.copy_(self._on_judged)
        on_actions, *others = torch.split(self._judges.input_gradient(self._design.actions), len(self._agents))
        for other in others:
            on_actions += other
        if self._on_size is not None:
            on_actions += self._head.actions * self._on_size
        return on_actions

    def _update_temperature(self, entropies: Tensor) -> None:
        self._sums["entropy"].add_(entropies)
        self._temperature_adam.step(entropies.mul_(self._per_sample).sum(1, keepdim=True).sub_(self._target_entropy))
        self._set_temperature()

    def _set_temperature(self) -> None:
        torch.mul(self._temperature_adam.weights, self._adapts, out=self._temperature).exp_().mul_(
            self._base_temperature
        )

    def update_targets(self) -> None:
        self._target_weights.lerp_(self._critic_adam.weights, self._critic_tau)
        if not self._design.stochastic:
            self._target_actor_weights.lerp_(self._actor_adam.weights, self._tau)

    def actions(self, inputs: Tensor) -> Tensor:
        """The actor's, without noise, for a batch's inputs."""
        self._actor_inputs.copy_(inputs)
        self._actor.forward()
        self._head.act()
        return self._chosen.clone()

    def target_values(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """What the target critics make of a batch's inputs and these actions, `[critics, agents, size]`."""
        self._judge(self._target_critics, inputs, actions)
        return self._values[..., : self._size].clone()

    def policy(self) -> HostPolicy:
        """The actors, until the next update. A CPU copies nothing for this; a GPU is waited for."""
        self._host_weights.copy_(self._actor_adam.weights)
        return self._host_policy

    def write_back(self) -> list[dict[str, float]]:
        """Returns each agent's metrics: means over the updates, and the temperature that they ended with."""
        self._actor_adam.write_back()
        self._critic_adam.write_back()
        targets = self._target_weights.cpu().numpy()
        for index, agent in enumerate(self._agents):
            agent.target_critics[:] = targets[index :: len(self._agents)]
        metrics = {
            name: [sum(row) / (count * self._size) for row in self._sums[name][:, : self._size].tolist()]
            for name, count in self._counts.items()
            if count
        }
        if self._design.stochastic:
            self._temperature_adam.write_back()
            metrics["temperature"] = self._temperature[:, 0].tolist()
        else:
            for agent, weights in zip(self._agents, self._target_actor_weights.cpu().numpy(), strict=True):
                agent.target_actor[:] = weights
        return [{name: values[index] for name, values in metrics.items()} for index in range(len(self._agents))]


def _normal_draws(
    rngs: Sequence[np.random.Generator], shape: tuple[int, int], device: torch.device
) -> Iterator[Tensor]:
    while True:
        block = np.stack([rng.standard_normal((NOISE_DRAWS, *shape), np.float32) for rng in rngs], axis=1)
        yield from torch.from_numpy(block).to(device, non_blocking=True)
