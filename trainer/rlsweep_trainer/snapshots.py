"""A trial as files: `trial.json`, `state.safetensors` and any of its own. None can hold code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from rlsweep_core.errors import Damaged, SweepError
from rlsweep_core.training import Files, Parameters
from rlsweep_trainer.arrays import Arrays
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.common import Settings, stored
from rlsweep_trainer.trial import Trial

FORMAT = 1
FACTS, STATE = "trial.json", "state.safetensors"


def to_files(trial: Trial[Any], scratch: Path) -> Files:
    space, actions = trial.action_space, {}
    if isinstance(space, spaces.Discrete):
        actions = {"start": np.array([space.start]), "n": np.array([space.n])}
    elif isinstance(space, spaces.MultiDiscrete):
        actions = {"start": space.start, "nvec": space.nvec}
    elif isinstance(space, spaces.Box):
        actions = {"low": space.low, "high": space.high}
    parts = {"learned": trial.learned(), "private": trial.private(), "actions": actions}
    parts |= {f"env{index}": env.save() for index, env in enumerate(trial.envs)}
    arrays = {f"{part}/{name}": array.copy() for part, arrays in parts.items() for name, array in arrays.items()}
    facts = {
        "format": FORMAT,
        "settings": trial.settings.model_dump(mode="json"),
        "observation_size": trial.observation_size,
        "steps": trial.steps,
        "iterations": trial.iterations,
    }
    return {FACTS: json.dumps(facts, indent=1).encode(), STATE: safetensors.save(arrays), **trial.files(scratch)}


@dataclass(frozen=True)
class Snapshot:
    settings: Parameters
    """With every default, so that a later change of defaults leaves its meaning alone."""
    observation_size: int
    steps: int
    iterations: int
    parts: dict[str, Arrays]
    folder: Path

    @classmethod
    def read(cls, folder: Path) -> "Snapshot":
        try:
            facts = json.loads((folder / FACTS).read_bytes())
            if (found := facts.pop("format")) != FORMAT:
                raise SweepError(f"the snapshot has format {found}, and this version of rlsweep reads format {FORMAT}")
            parts: dict[str, Arrays] = {}
            for key, array in safetensors.load((folder / STATE).read_bytes()).items():
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = array
            return cls(**facts, parts=parts, folder=folder)
        except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
            raise Damaged(f"{folder} holds no readable snapshot of the built-in trainer: {error}") from error

    def resolved(self) -> Settings:
        token = stored.set(True)
        try:
            return resolve(self.settings)
        finally:
            stored.reset(token)

    @property
    def action_space(self) -> Space[Any]:
        if not (actions := self.parts.get("actions")):
            return Trial.action_space
        if "n" in actions:
            return spaces.Discrete(actions["n"].item(), start=actions["start"].item())
        if "nvec" in actions:
            return spaces.MultiDiscrete(actions["nvec"], actions["nvec"].dtype.type, start=actions["start"])
        return spaces.Box(actions["low"], actions["high"], dtype=actions["low"].dtype.type)

    def teach(self, trial: Trial[Any]) -> None:
        """Give a trial what this one had learned."""
        theirs = self.resolved().shape() | _interface(self.observation_size, self.action_space)
        ours = trial.settings.shape() | _interface(trial.observation_size, trial.action_space)
        if changes := [
            f"{name} {theirs[name]} there and {ours[name]} here"
            for name in ours
            if theirs.get(name, ours[name]) != ours[name]
        ]:
            raise SweepError(f"the snapshot does not fit this trial: {'; '.join(changes)}")
        for name, array in trial.learned().items():
            array[...] = self.parts["learned"][name]

    def resume(self, trial: Trial[Any]) -> int:
        """Put a trial back where this one was, but for what it learned. Returns how many episodes were lost."""
        trial.steps, trial.iterations = self.steps, self.iterations
        for name, array in trial.private().items():
            # A scheduler may have changed `num_envs`.
            if array.shape == self.parts["private"][name].shape:
                array[...] = self.parts["private"][name]
        trial.restore(self.folder)
        lost = 0
        for index, env in enumerate(trial.envs):
            if saved := self.parts.get(f"env{index}"):
                lost += not env.restore(saved)
            else:
                env.begin(self.steps)
        return lost


def _interface(observation_size: int, actions: Space[Any]) -> Parameters:
    if isinstance(actions, spaces.Discrete):
        kind = f"{actions.n} discrete"
    elif isinstance(actions, spaces.MultiDiscrete):
        kind = f"{actions.nvec.tolist()} discrete"
    else:
        kind = f"continuous {actions.shape}"
    return {"observations": observation_size, "actions": kind}
