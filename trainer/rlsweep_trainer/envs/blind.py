"""A task that needs memory."""

from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Box

from rlsweep_trainer.arrays import Array


class BlindCartPole(CartPoleEnv):
    """CartPole without its two velocities, which a policy must work out from the positions that it has seen."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        full = self.observation_space
        assert isinstance(full, Box)
        self.observation_space = Box(full.low[::2], full.high[::2])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[::2], info

    def step(self, action: Any) -> tuple[Any, ...]:
        observation, *rest = super().step(action)  # type: ignore[no-untyped-call]
        return observation[::2], *rest
