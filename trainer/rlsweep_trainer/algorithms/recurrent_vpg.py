"""The vanilla policy gradient with an LSTM, whose last output is the value."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from rlsweep_trainer.actors import PolicyActor
from rlsweep_trainer.algorithms.vpg import PolicyGradient
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.minibatches import WholeBatch
from rlsweep_trainer.nn.adam import column
from rlsweep_trainer.nn.layers import Perceptron
from rlsweep_trainer.nn.lstm import HostRecurrent, Recurrent
from rlsweep_trainer.on_policy import Experience
from rlsweep_trainer.rollouts import Acting, Rollout
from rlsweep_trainer.settings.vpg import VPGSettings

T = TypeVar("T")


def _recurrent(plain: Perceptron, settings: VPGSettings) -> Recurrent:
    inputs, *hidden, outputs = plain.sizes
    return Recurrent(inputs, replace(plain, sizes=(settings.lstm_size or 0, *hidden, outputs + 1)))


class RecurrentActor(PolicyActor):
    def __init__(self, settings: VPGSettings, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        self.reset()

    def reset(self) -> None:
        self._host: HostRecurrent | None = None
        self._value: float | None = None

    def outputs(self, inputs: Array) -> Array:
        if self._host is None:
            network = _recurrent(self.network, self.settings)
            self._host = HostRecurrent(network, [self.weights], np.zeros((2, *inputs.shape[:2], network.width), "f"))
        outputs = self._host(inputs)
        if self.settings.value_function == "mlp":
            self._value = float(outputs[0, 0, -1] / self.reward_scale)
        return outputs[..., :-1]

    def value(self, observation: Array, action: Any) -> float | None:
        return self._value


class RecurrentActing(Acting):
    def __init__(self, trials: Sequence["RecurrentVPG"]) -> None:
        super().__init__(trials)
        self._memories = [trial.memory for trial in trials]
        weights = [trial.policy.weights for trial in trials]
        self._host = HostRecurrent(trials[0].recurrent, weights, np.stack(self._memories, 1))

    def outputs(self, inputs: Array) -> Array:
        return self._host(inputs)[..., :-1]

    def forget(self, row: int, env: int) -> None:
        self._host.state[:, row, env] = 0

    def pause(self) -> None:
        for row, memory in enumerate(self._memories):
            memory[:] = self._host.state[:, row]


class RecurrentVPG(PolicyGradient[VPGSettings]):
    """Gradients flow through a whole rollout, which starts from the state that acting had reached."""

    actor, acting = RecurrentActor, RecurrentActing
    has_value_network = False

    def __init__(self, settings: VPGSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.memory = np.zeros((2, settings.num_envs, self.recurrent.width), np.float32)
        self._first_memory = self.memory[:, :1].copy()

    def initial_weights(self) -> Array:
        self.recurrent = _recurrent(self.network, self.settings)
        self.network = self.recurrent.top
        return self.recurrent.initial(self.rng("weights"))

    def private(self) -> Arrays:
        return super().private() | {"memory": self.memory}

    def restore(self, folder: Path) -> None:
        if self.settings.rollout_episodes:
            self.memory[:] = 0

    def abreast(self, rows: Sequence[T]) -> list[T]:
        narrow = self._first_memory.shape[1] == 1
        return [*rows, *rows] if len(rows) == 1 and narrow else super().abreast(rows)

    def new_rollout(self, steps: int) -> Rollout:
        # An episode that could not be restored has begun anew.
        self.memory[:, [env.length == 0 for env in self.envs]] = 0
        self._first_memory = self.memory.copy()
        return super().new_rollout(steps)

    def appraise(self, rollout: Rollout, inputs: Array) -> tuple[Tensor, Array]:
        host = HostRecurrent(self.recurrent, [self.policy.weights], self._first_memory[:, None].copy())
        along, lasts = np.split(inputs, [len(inputs) - len(rollout.cut_off)])
        *steps, final = along.reshape(-1, 1, *rollout.observations.shape[1:])
        rows, left = [], np.empty((2, 1, len(lasts), self.recurrent.width), np.float32)
        numbers = {place: number for number, place in enumerate(rollout.cut_off)}
        for time, step in enumerate(steps):
            rows.append(host(step)[0])
            for env in rollout.ended[time].nonzero()[0]:
                if (time, env) in numbers:
                    left[:, 0, numbers[time, env]] = host.state[:, 0, env]
                host.state[:, 0, env] = 0
        rows.append(host(final)[0])
        host.state = left
        outputs = np.vstack([*rows, host(lasts[None])[0]])
        values = outputs[:, -1] * (self.settings.value_function == "mlp")
        return torch.from_numpy(outputs[None, : rollout.rewards.size, :-1]).mT, values

    def experience(self, rollout: Rollout) -> Experience[Self]:
        experience = super().experience(rollout)
        experience.table["goes_on"] = ~rollout.ended.reshape(-1, 1)
        return experience

    @classmethod
    def forward(cls, trials: Sequence[Self], weights: Tensor, batch: WholeBatch) -> tuple[Tensor, Tensor | float]:
        state = torch.from_numpy(np.stack([trial._first_memory for trial in trials], 1)).to(weights.device)
        inputs, goes_on = (
            torch.unflatten(batch[name][..., : batch.count].mT, 1, (-1, state.shape[2]))
            for name in ("inputs", "goes_on")
        )
        outputs = trials[0].recurrent(weights, inputs, state, goes_on)
        coefs = [trial.settings.value_coef * (trial.settings.value_function == "mlp") for trial in trials]
        errors = outputs[:, -1:] - batch["targets"]
        return outputs[:, :-1], column(coefs, weights.device) * batch.mean(errors * errors)
