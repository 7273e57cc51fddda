"""A trial that has an expert: its demonstrations, questions put to it, and goals that are chosen for training."""

import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlsweep_core.errors import SweepError
from rlsweep_core.training import Files
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.trajectories import play_out
from rlsweep_trainer.goals.actor import GoalActor, with_random_actions
from rlsweep_trainer.goals.buffer import Episode, EpisodeBuffer, Hindsight, Transitions
from rlsweep_trainer.goals.demonstrations import Expert, expert_of, saved_episodes, thinned
from rlsweep_trainer.goals.pictures import Maze, paths_picture
from rlsweep_trainer.goals.trial import GoalTrial
from rlsweep_trainer.nn.heads import ContinuousHead
from rlsweep_trainer.settings.goal_gail import GoalGAILSettings

DEMONSTRATED_ROWS = 1 << 21
DRAWN_PATHS = 20


class ImitatingTrial(GoalTrial[GoalGAILSettings]):
    """Demonstrations are gathered in the first cycle and saved with the trial, so resuming never needs their source."""

    def __init__(self, settings: GoalGAILSettings, seed: int) -> None:
        super().__init__(settings, seed)
        assert isinstance(self.action_space, Box)
        self.head = ContinuousHead(self.action_space)
        self.demonstrations = EpisodeBuffer(self.layout, self.action_size, DEMONSTRATED_ROWS, "demonstrations")
        share = settings.relabel_ratio / (settings.relabel_ratio + 1) if settings.relabel_expert else 0
        self.expert_hindsight = Hindsight("future", share, settings.goal_first)
        self.episodes = np.zeros(1, np.int64)
        """How many the agent has played."""
        self.last_places = np.full((settings.num_envs, self.layout.goal_size), np.nan)

    def private(self) -> Arrays:
        own = {"episodes": self.episodes, "last_places": self.last_places}
        return super().private() | self.demonstrations.replay.arrays() | own

    def files(self, scratch: Path) -> Files:
        files = {**super().files(scratch), **self.demonstrations.replay.files(scratch)}
        if len(self.demonstrations) and isinstance(maze := self.goals.unwrapped, Maze):
            paths = [path[:, self.layout.achieved] for path in self.demonstrations.paths()[:DRAWN_PATHS]]
            files["demonstrations.png"] = paths_picture(maze, paths)
        return files

    def restore(self, folder: Path) -> None:
        super().restore(folder)
        self.demonstrations.restore(folder)

    @cached_property
    def expert(self) -> Expert:
        return expert_of(self.settings.demonstrations, self.goals)

    @cached_property
    def spare(self) -> Episodes:
        """A copy of the environment whose episodes are neither training nor evaluation."""
        spare = Episodes(self.settings, 0, finite=True)
        weakref.finalize(self, spare.close)
        return spare

    def _expert_samples(self, observations: Array) -> Array:
        return np.array([self.head.from_env(self.expert.act(observation)) for observation in observations])

    def gather(self, rng: np.random.Generator) -> None:
        settings = self.settings
        if settings.demonstrations.endswith(".npz"):
            saved = saved_episodes(settings.demonstrations, self.goals)[: settings.num_demos]
            episodes = [
                self.episode(seen, np.array([*map(self.head.from_env, acts)]), end) for seen, acts, end in saved
            ]
        else:
            episodes = [self._demonstration(rng) for _ in range(settings.num_demos)]
        if sum(len(episode.observations) for episode in episodes) > DEMONSTRATED_ROWS:
            raise SweepError(f"the demonstrations have over {DEMONSTRATED_ROWS:,} steps: lower num_demos")
        for episode in episodes:
            self.demonstrations.add(episode)
            self.note({"expert_success_rate": float(self.shortfalls(episode.observations[-1]) <= 0)})
        self.observe(self.demonstrations, len(episodes), rng)

    def _demonstration(self, rng: np.random.Generator) -> Episode:
        def act(seen: Array) -> Array:
            noisy = self._expert_samples(seen) + rng.normal(0, self.settings.expert_noise_std, (1, self.action_size))
            return with_random_actions(noisy.clip(-1, 1).astype(np.float32), self.settings.expert_random_rate, rng)

        self.spare.begin(int(rng.integers(2**31)))
        self.expert.reset()
        return self.episodes_of(play_out([self.spare], act, self.head.to_env))[0]

    def demonstrated(self, rng: np.random.Generator, shape: tuple[int, int]) -> Transitions:
        drawn = self.demonstrations.draw(rng, self.demonstrations.pick(rng, shape), self.expert_hindsight)
        idle = rng.random(shape) < self.settings.idle_expert_rate
        drawn.following[idle], drawn.actions[idle], drawn.terminal[idle] = drawn.observations[idle], 0, False
        drawn.set(self.layout.desired, idle, drawn.observations[idle, self.layout.achieved])
        return drawn

    def queried(self, expert: bool, rng: np.random.Generator, shape: tuple[int, int]) -> Transitions:
        """Minibatches from one minibatch's worth of first steps, each from a random state and with a random goal."""
        act, steps = self._expert_samples if expert else self.frozen().samples, []
        for seed in rng.integers(2**31, size=shape[1]).tolist():
            self.spare.begin(seed, options={"random_start": True})
            if expert:
                self.expert.reset()
            sample = act((before := self.spare.observation.copy())[None])
            _, ending = self.spare.step(self.head.to_env(sample)[0])
            steps.append((before, sample[0], np.array(ending.observation if ending else self.spare.observation)))
        self.spare.take_ended()
        places, never = rng.integers(len(steps), size=shape), np.zeros(shape, bool)
        observations, actions, following = (np.array(part, np.float32)[places] for part in zip(*steps, strict=True))
        return Transitions(observations, actions, following, never, never)

    @cached_property
    def goal_pool(self) -> Array | None:
        settings, layout = self.settings, self.layout
        if settings.goal_source == "demonstrations":
            part = layout.achieved if settings.relabel_expert else layout.desired
            return thinned(np.vstack(self.demonstrations.paths())[:, part], settings.goal_spacing)
        goals = []
        for index in range(settings.goal_pool or 0):
            self.spare.begin(int(self._lasting_rng(0, index).integers(2**31)))
            goals.append(self.spare.observation[layout.desired].copy())
        return np.array(goals) if goals else None

    def _lasting_rng(self, *keys: int) -> np.random.Generator:
        """One that is the same in every iteration."""
        return np.random.default_rng([self.seed % 2**64, *keys])

    def _options(self, copy: int) -> dict[str, Any]:
        settings, options = self.settings, {}
        if (pool := self.goal_pool) is not None:
            lap, place = divmod((int(self.episodes[0]) + copy) // settings.goal_repeats, len(pool))
            options["goal"] = self._lasting_rng(1, lap).choice(pool, len(pool), settings.goal_replacement)[place]
        if settings.carry_on and np.isfinite(self.last_places[copy]).all():
            options["start"] = self.last_places[copy].copy()
        return options

    def attempt(self, actor: GoalActor, rng: np.random.Generator) -> list[Episode]:
        if self.settings.needs_demonstrations and not len(self.demonstrations):
            self.gather(self.rng("demonstrations"))
        parts = {"goal": self.layout.desired, "start": self.layout.achieved}
        for copy, env in enumerate(self.envs):
            if options := self._options(copy):
                env.begin(self.steps, options=options)
            for name, wanted in options.items():
                if not np.allclose(env.observation[parts[name]], wanted):
                    raise SweepError(
                        f"these settings choose each episode's {name}, but {self.settings.env} takes no such option"
                    )
        episodes = super().attempt(actor, rng)
        self.episodes += len(episodes)
        self.last_places[:] = [episode.observations[-1, self.layout.achieved] for episode in episodes]
        return episodes
