"""One copy of an environment, in the midst of an episode that can be saved and restored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.making import make_env
from rlsweep_trainer.envs.shortcuts import stepper
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, WRAPPERS
from rlsweep_trainer.settings.common import EnvSettings, name_and_arguments

# An environment without an episode cap may never end one. Beyond this many steps it is not kept for replay.
LONGEST_REPLAY = 100_000
UNCAPPED_STEPS = 10_000
"""Where such an episode is cut off for those who must wait for its end."""


Summary = dict[str, float]
"""Of one episode: `return`, `episode_length`, and from its last `info` `success_rate` and any `episode_metrics`."""


class Ending(NamedTuple):
    observation: Array
    """The episode's real last one."""
    terminated: bool
    """Whether that is a terminal state, and not just where the episode was cut off."""


class Episodes:
    """Every episode has a seed of its own, so its seed and actions are all that it takes to get back to its state.

    An `EnvBatch` may move the simulator to a helper process. So `env` is good only for what never changes.
    """

    def __init__(self, settings: EnvSettings, first_seed: int, *, finite: bool = False) -> None:
        """With `finite`, every episode ends, even in an environment that has no cap."""
        self._settings, self._first_seed, self._finite = settings, first_seed, finite
        self._build()
        self.ended: list[Summary] = []
        self.away: tuple[Any, int] | None = None
        """The `Helper` that has the simulator, and its key there."""
        self._number = 0
        self._task: int | None = None

    def _build(self) -> None:
        self.env = make_env(self._settings)
        (self._simulate, self._read), self._cap = stepper(self.env, self._settings)
        if self._finite and not (self.env.spec and self.env.spec.max_episode_steps):
            self._cap = UNCAPPED_STEPS
        self._used = False

    def close(self) -> None:
        self.env.close()

    @property
    def is_catalogued(self) -> bool:
        """Whether it runs none of a user's code, and draws nothing."""
        return _is_catalogued(self._settings) and not self.env.render_mode

    @property
    def has_tasks(self) -> bool:
        """Whether the environment is a family of tasks, by having a `set_task(seed)` that holds from the next reset."""
        return self.env.has_wrapper_attr("set_task")

    def begin(self, number: int, task: int | None = None, options: dict[str, Any] | None = None) -> None:
        """The seed of a `task` holds for later episodes too, and is saved with them.

        `options` go to this one `reset` and are not saved, so that episode must end before the next snapshot.
        """
        # BipedalWalker's world survives `reset`, and the order of its contacts depends on earlier episodes.
        if self._used and any(kind.__name__ == "BipedalWalker" for kind in type(self.env.unwrapped).__mro__):
            self.env.close()
            self._build()
        self._used = True
        if task is not None:
            self._task = int(task)
        if self._task is not None:
            self.env.get_wrapper_attr("set_task")(self._task)
        self._number, self._return, self.length = number, 0.0, 0
        self._actions: list[Any] = []
        self.observation = self._checked(self.env.reset(seed=(self._first_seed + number) % 2**31, options=options)[0])

    def _checked(self, observation: Any) -> Array:
        shape, declared = np.shape(observation), self.env.observation_space.shape
        if shape != declared:
            raise SweepError(f"{self._settings.env} gave an observation of shape {shape}, but declares {declared}")
        return np.array(observation, np.float64)

    def step(self, action: Any) -> tuple[float, Ending | None]:
        self.act(action)
        return self.outcome()

    def act(self, action: Any) -> None:
        self._actions.append(action)
        self._simulated = self._simulate(action)

    def outcome(self) -> tuple[float, Ending | None]:
        """The last action's reward, and the ending if there was one. Then `observation` is a new episode's first."""
        self.observation, reward, terminated, truncated, info = self._read(self._simulated)
        reward = float(reward)
        self._return += reward
        self.length += 1
        if not (terminated or truncated or self.length >= self._cap):
            return reward, None
        ending = Ending(self._checked(self.observation).astype(np.float32), bool(terminated))
        self.ended.append({"return": self._return, "episode_length": self.length} | _reported(info or {}))
        self.begin(self._number + 1)
        return reward, ending

    def take_ended(self) -> list[Summary]:
        """The episodes that ended since the last call."""
        if self.length > LONGEST_REPLAY:
            self.forget_actions()
        ended, self.ended = self.ended, []
        return ended

    def forget_actions(self) -> None:
        self._actions.clear()

    def save(self) -> Arrays:
        return {
            "position": np.array([self._number, self.length] + ([] if self._task is None else [self._task])),
            "actions": np.array(self._actions),
            "observation": np.array(self.observation, np.float64),
        }

    def restore(self, saved: Arrays) -> bool:
        """Replay the saved episode. If that leads elsewhere, begin the next one and return False."""
        number, length, *task = saved["position"].tolist()
        self.begin(number, *task)
        actions = saved["actions"]
        if len(actions) == length and (not length or actions.shape[1:] == self.env.action_space.shape):
            # Each must have the type that it had: a float32 and a float round differently.
            taken = actions.tolist() if isinstance(self.env.action_space, Discrete) else actions
            replayed = all(self.step(action)[1] is None for action in taken)
            if replayed and np.array_equal(self.observation, saved["observation"]):
                return True
        self.ended.clear()
        self.begin(number + 1)
        return False


def _is_catalogued(settings: EnvSettings) -> bool:
    wrappers = {name_and_arguments(wrapper)[0] for wrapper in settings.wrappers}
    return settings.env in ENVIRONMENTS and wrappers <= WRAPPERS


def resumes_exactly(settings: EnvSettings) -> bool:
    """Whether that is certain. A user's environment may keep something from one episode to the next."""
    if not _is_catalogued(settings):
        return False
    return 0 < (settings.max_episode_steps or ENVIRONMENTS[settings.env].episode_cap or 0) <= LONGEST_REPLAY


def step_together(
    envs: Sequence[tuple[int, Episodes]],
    actions: Sequence[Any],
    observations: Array,
    rewards: list[float],
    errors: dict[int, Exception],
) -> dict[int, Ending]:
    """Step each with the action at its index, and fill in its observation and reward, or else its error."""
    # A simulator pushes the interpreter out of the CPU's caches, so all simulate before any is looked at.
    for index, env in envs:
        try:
            env.act(actions[index])
        except Exception as error:
            errors[index] = error
    endings = {}
    for index, env in envs:
        if index in errors:
            continue
        try:
            rewards[index], ending = env.outcome()
            observations[index] = env.observation
        except Exception as error:
            errors[index] = error
        else:
            if ending:
                endings[index] = ending
    return endings


def _reported(info: dict[str, Any]) -> Summary:
    reported = {"success_rate": info.get("is_success", info.get("success"))} | info.get("episode_metrics", {})
    return {name: float(value) for name, value in reported.items() if value is not None}


def summarize(episodes: Sequence[Summary]) -> dict[str, float]:
    """Their means. Some environments speak of success only when it happens, so silence counts as 0."""
    names = dict.fromkeys(name for episode in episodes for name in episode)
    return {name: sum(episode.get(name, 0) for episode in episodes) / len(episodes) for name in names}
