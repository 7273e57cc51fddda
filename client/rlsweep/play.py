"""A trial's policy, rebuilt from its snapshot and run for some episodes."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

import rlsweep
from rlsweep.runs import Run
from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_core.scores import mean

if TYPE_CHECKING:
    from rlsweep_trainer.envs.making import Env
    from rlsweep_trainer.policy import Policy


def load_policy(
    sweep: Run | str | os.PathLike[str], trial: str | None = None, *, snapshot: Literal["final", "best"] = "final"
) -> "Policy":
    """A callable from one observation to an action: by default the best trial's, without exploration.

    `sweep` is what `rlsweep.open` takes or returns, or a folder with one snapshot's files.
    """
    if snapshot not in ("final", "best"):
        raise InvalidInput(f"The snapshot is 'final' or 'best', not {snapshot!r}.")
    if not isinstance(sweep, Run) and trial is None and any(Path(sweep).expanduser().glob("*.safetensors")):
        return _read(Path(sweep).expanduser())
    run = sweep if isinstance(sweep, Run) else rlsweep.open(sweep)
    stored = run.refresh()
    if (stored.state.spec.get("trainer") or {}).get("command"):
        raise InvalidInput(
            f"{run.name} runs a program of its own, so only that program can read what it saved. "
            "`rlsweep download` fetches the files."
        )
    with tempfile.TemporaryDirectory() as scratch:
        stored.restore(stored.trial(trial or run.best_trial()), Path(scratch), snapshot, experience=False)
        return _read(Path(scratch))


def _read(folder: Path) -> "Policy":
    try:
        from rlsweep_trainer import policy
    except ModuleNotFoundError as error:
        raise SweepError(f"A policy needs {error.name}: pip install 'rlsweep[trainer]'") from None
    return policy.load_policy(folder)


@dataclass
class Episode:
    seed: int
    observations: list[Any] = field(default_factory=list)
    """One more than there are actions."""
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    """The critic's, at each step. Empty without one."""
    terminated: bool = False
    success: bool | None = None
    """What the environment said at the last step, if it says."""
    role: dict[str, int | str] = field(default_factory=dict)
    """The `skill` or the `task` that it was told to play."""
    touch: list[Any] = field(default_factory=list)
    """The touch sensors' readings after each step, if they were asked for."""

    def summary(self) -> dict[str, Any]:
        return {
            **self.role,
            "seed": self.seed,
            "steps": len(self.rewards),
            "return": sum(self.rewards),
            "success": self.success,
            "value": mean(self.values) if self.values else None,
        }


def play(
    policy: "Policy",
    episodes: int = 5,
    *,
    seed: int = 0,
    explore: bool = False,
    max_steps: int | None = None,
    window: bool = False,
    record: Path | None = None,
    skills: Sequence[int] | None = (),
    tasks: Sequence[str] | None = (),
    touch: bool = False,
) -> Iterator[Episode]:
    """Episode n depends only on `seed + n`. `record` is an MP4 file for them all, or a folder for one each.

    Each seed is played once for each of `skills` and `tasks`. None stands for all that there are.
    """
    from rlsweep.rendering import screen
    from rlsweep.touch import Touch
    from rlsweep_trainer.envs.episodes import UNCAPPED_STEPS

    with screen(window, record) as view, closing(policy.make_env(view.mode)) as made:
        env = Touch(made) if touch else made
        cap = max_steps or (made.spec and made.spec.max_episode_steps) or UNCAPPED_STEPS
        roles = _roles(policy, env, skills, tasks)
        for each, (role, player) in product(range(seed, seed + episodes), roles):
            name = "-".join([str(each), *(f"{kind}-{which}" for kind, which in role.items())])
            with view.episode(env, name) as show:
                episode = _run(player.exploring(each) if explore else player, env, Episode(each, role=role), cap, show)
            if isinstance(env, Touch):
                episode.touch = env.readings
            yield episode


def _roles(
    policy: "Policy", env: "Env", skills: Sequence[int] | None, tasks: Sequence[str] | None
) -> list[tuple[dict[str, int | str], "Policy"]]:
    """Each with the policy that plays it."""
    known = list(env.get_wrapper_attr("goal_slices")) if env.has_wrapper_attr("goal_slices") else []
    for task in tasks or ():
        if task not in known:
            raise InvalidInput(f"{policy.settings.env} has no task {task!r}. It has: {', '.join(known) or 'none'}.")
    if skills and not policy.skills:
        raise InvalidInput(f"A policy of {policy.settings.algorithm} has no skills.")
    if skills is None:
        skills = range(policy.skills) if policy.skills > 1 else ()
    players: list[tuple[dict[str, int | str], Policy]] = [({"skill": n}, policy.varied(skill=n)) for n in skills]
    by_task = [{"task": task} for task in (known if tasks is None else tasks)]
    return [(role | task, player) for role, player in players or [({}, policy)] for task in by_task or [{}]]


def _run(policy: "Policy", env: "Env", episode: Episode, cap: int, show: Callable[[], None]) -> Episode:
    options = {"task": episode.role["task"]} if "task" in episode.role else None
    observation, _ = env.reset(seed=episode.seed, options=options)
    policy.reset()
    episode.observations.append(np.array(observation))
    show()
    for _ in range(cap):
        action = policy(observation)
        if (value := policy.value(observation, action)) is not None:
            episode.values.append(value)
        observation, reward, terminated, truncated, info = env.step(action)
        show()
        episode.observations.append(np.array(observation))
        episode.actions.append(action)
        episode.rewards.append(float(reward))
        success = info.get("is_success", info.get("success"))
        episode.terminated, episode.success = bool(terminated), None if success is None else bool(success)
        if terminated or truncated:
            break
    return episode


def summaries(episodes: Sequence[Episode]) -> list[dict[str, Any]]:
    """Some environments speak of success only when it happens, so beside such an episode a silent one has failed."""
    judged = any(episode.success is not None for episode in episodes)
    return [episode.summary() | ({"success": bool(episode.success)} if judged else {}) for episode in episodes]


def save_trajectories(episodes: Sequence[Episode], path: Path) -> None:
    """NumPy arrays with a row for each step, which `numpy.load` reads without pickle."""
    lengths = [len(episode.rewards) for episode in episodes]
    last = np.zeros(sum(lengths), bool)
    last[np.cumsum(lengths) - 1] = True
    terminal = np.repeat([episode.terminated for episode in episodes], lengths)
    extras: dict[str, Any] = {
        f"{kind}s": np.repeat([episode.role[kind] for episode in episodes], lengths) for kind in episodes[0].role
    }
    if episodes[0].touch:
        extras["touch"] = np.concatenate([episode.touch for episode in episodes])
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            seeds=np.repeat([episode.seed for episode in episodes], lengths),
            observations=np.concatenate([episode.observations[:-1] for episode in episodes]),
            actions=np.concatenate([episode.actions for episode in episodes]),
            rewards=np.concatenate([episode.rewards for episode in episodes]),
            next_observations=np.concatenate([episode.observations[1:] for episode in episodes]),
            terminated=last & terminal,
            truncated=last & ~terminal,
            **extras,
        )
