"""An actor and its critics, as a trial keeps them on the host. Actions run from −1 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.nn.adam import Trainable
from rlsweep_trainer.nn.kernels import Activation
from rlsweep_trainer.nn.layers import HostNetwork, Perceptron

LOG_STD_RANGE = (-20.0, 2.0)


@dataclass(frozen=True)
class Design:
    """What the agents of one learner share.

    No layer is narrower than 2, which in bfloat16 would round differently in an agent that trains alone: a spare output
    is ignored, and a single input is given twice.
    """

    inputs: int
    actions: int
    hidden_sizes: tuple[int, ...]
    activation: Activation = "relu"
    critics: int = 1
    twins: bool = False
    """Two critics learn one reward, and the lower makes the target of both. Otherwise each has a reward of its own."""
    stochastic: bool = False
    """SAC's form: a squashed Gaussian in place of a deterministic actor and its target, and a reward for entropy."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the products in an update. The weights, the optimiser and acting are always float32."""

    @property
    def actor_outputs(self) -> int:
        return self.actions * (2 if self.stochastic else 1)

    @cached_property
    def actor(self) -> Perceptron:
        return Perceptron((max(self.inputs, 2), *self.hidden_sizes, max(self.actor_outputs, 2)), self.activation)

    @cached_property
    def critic(self) -> Perceptron:
        return Perceptron((self.inputs + self.actions, *self.hidden_sizes, 2), self.activation)


class Agent:
    def __init__(self, design: Design, rng: np.random.Generator) -> None:
        self.design = design
        self.actor = Trainable.starting_at(design.actor.initial(rng, 0.01, design.actor_outputs)[0])
        self.critics = [Trainable.starting_at(design.critic.initial(rng, 1, 1)[0]) for _ in range(design.critics)]
        self.target_actor = self.actor.weights.copy()
        self.target_critics = np.stack([critic.weights for critic in self.critics])
        self.temperature = Trainable.starting_at(np.zeros(1, np.float32))
        """The log of a factor on `Tuning.temperature`."""

    @property
    def updates(self) -> int:
        """Those of the critics, counting a donor's."""
        return int(self.critics[0].clock[0])

    def arrays(self) -> Arrays:
        """For `Trial.learned`."""
        arrays = self.actor.arrays("actor") | {"target_critics": self.target_critics}
        for index, critic in enumerate(self.critics):
            arrays |= critic.arrays(f"critic{index}")
        if self.design.stochastic:
            return arrays | self.temperature.arrays("temperature")
        return arrays | {"target_actor": self.target_actor}


class HostPolicy:
    """Several agents' actors, for acting."""

    def __init__(self, design: Design, rows: Sequence[Array] | Array) -> None:
        self._design, self._network = design, HostNetwork(design.actor, rows)

    def __call__(self, inputs: Array, noise: Array | None = None) -> Array:
        """From `[agents, count, inputs]` to `[agents, count, actions]`.

        A deterministic actor adds the noise and clips. A stochastic one takes it as its standard normal draw.
        """
        size = self._design.actions
        outputs = self._network(inputs.repeat(2, 2) if self._design.inputs == 1 else inputs)
        means = outputs[..., :size]
        if noise is None:
            actions: Array = np.tanh(means)
        elif self._design.stochastic:
            actions = np.tanh(means + np.exp(_clipped(outputs[..., size:], *LOG_STD_RANGE)) * noise)
        else:
            actions = _clipped(np.tanh(means) + noise, -1, 1)
        return actions


def _clipped(values: Array, low: float, high: float) -> Array:
    """On a few numbers, faster than `np.clip`."""
    clipped: Array = np.minimum(np.maximum(values, low), high)
    return clipped


class HostCritic:
    """One agent's valuation, from its `arrays`: the lower of twins, or else the first critic's."""

    def __init__(self, design: Design, learned: Arrays) -> None:
        rows = [learned[f"critic{index}.weights"] for index in range(design.critics if design.twins else 1)]
        self._network = HostNetwork(design.critic, rows)

    def __call__(self, inputs: Array, action: Array) -> float:
        return float(self._network(np.concatenate([inputs, action], dtype=np.float32)[None, None])[:, 0, 0].min())
