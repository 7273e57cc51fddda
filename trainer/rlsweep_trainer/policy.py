"""A trained policy, rebuilt from a snapshot's files alone."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Env, make_env
from rlsweep_trainer.nn.heads import Spread, policy_parts
from rlsweep_trainer.nn.layers import CPU, HostNetwork
from rlsweep_trainer.normalizers import Moments, standardize
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.common import PolicySettings
from rlsweep_trainer.snapshots import Snapshot


class Policy:
    """Call it with an observation to get the most likely action. The normaliser stays as it was saved."""

    def __init__(self, snapshot: Snapshot, rng: np.random.Generator | None = None) -> None:
        settings = resolve(snapshot.settings)
        assert isinstance(settings, PolicySettings)
        self.settings, self.steps = settings, snapshot.steps
        self._snapshot, self._rng = snapshot, rng
        learned = snapshot.parts["learned"]
        network, self._head = policy_parts(settings, snapshot.observation_size, snapshot.action_space)
        self._network = HostNetwork(network, [learned["policy.weights"]])
        self._free, self._spread = network.free_parameters(learned["policy.weights"][None]), Spread([settings], CPU)
        moments = Moments(learned["observation_moments"])
        self._mean, self._scale = moments.mean, moments.scale
        self._critic = HostNetwork(network, [learned["value.weights"]]) if "value.weights" in learned else None
        scaled = snapshot.settings.get("normalize_reward")
        self._reward_scale = Moments(learned["return_moments"]).scale.item() if scaled else 1.0

    def __call__(self, observation: ArrayLike) -> Any:
        samples = self._network(self._as_seen(observation))[0]
        if self._rng is not None:
            samples += self._head.noise(self._rng, (1,), self._free, self._spread)
        return self._head.to_env(samples)[0]

    def value(self, observation: ArrayLike, action: Any = None) -> float | None:
        """The discounted raw return that the critic expects, if there is one. PPO's does not look at the action."""
        if self._critic is None:
            return None
        return float(self._critic(self._as_seen(observation))[0, 0, 0] / self._reward_scale)

    def _as_seen(self, observation: ArrayLike) -> Array:
        inputs = np.asarray(observation, np.float32)
        if inputs.shape != self._mean.shape:
            raise InvalidInput(f"the policy takes one observation of shape {self._mean.shape}, not {inputs.shape}")
        return (standardize(inputs, self._mean, self._scale) if self.settings.normalize_obs else inputs)[None, None]

    def exploring(self, seed: int) -> "Policy":
        """The same policy, drawing its actions as it did in training."""
        return Policy(self._snapshot, np.random.default_rng(seed))

    def make_env(self, render_mode: str | None = None) -> Env:
        """The environment that it was trained in. For a `my_module:MyEnv-v0`, this imports `my_module`."""
        return make_env(self.settings, render_mode)


def load_policy(folder: Path) -> Policy:
    """Raises `Damaged` if the folder holds no snapshot of the built-in trainer. Loading runs none of its contents."""
    return Policy(Snapshot.read(Path(folder)))
