"""What CEM, ES and CMA-ES share: an iteration is a generation, whose candidates play as one batch."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeVar

import numpy as np
import torch
from gymnasium import Space

from rlsweep_trainer.actors import Actor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.batch import EnvBatch
from rlsweep_trainer.envs.episodes import Summary, summarize
from rlsweep_trainer.nn.candidates import Candidates, initial_weights
from rlsweep_trainer.nn.heads import ContinuousHead, head_for
from rlsweep_trainer.normalizers import Moments, standardize
from rlsweep_trainer.settings.evolution import EvolutionSettings
from rlsweep_trainer.trial import EnvTrial, Metrics

S = TypeVar("S", bound=EvolutionSettings)

_STEPS_HELD = 256
"""Observations join the normaliser in batches, since each merge costs as much as many steps."""


class MeanActor(Actor):
    """The policy at the mean of the search distribution."""

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        self._network = Candidates(settings, observation_size, self.head.size, learned["mean"][None])
        moments = Moments(learned["observation_moments"])
        self._mean, self._scale = moments.mean, moments.scale

    def samples(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        samples: Array = self.samples_of(self._network, observations[None], rng)[0]
        return samples

    def samples_of(self, network: Candidates, observations: Array, rng: np.random.Generator | None) -> Array:
        """What other weights do in its place, for `[rows, count, size]` observations."""
        settings = self.settings
        outputs = network(
            standardize(observations, self._mean, self._scale) if settings.normalize_obs else observations
        )
        if rng is not None and settings.sample_actions:
            if isinstance(self.head, ContinuousHead):
                outputs += settings.action_std * rng.standard_normal(outputs.shape, np.float32)
            else:
                outputs += rng.gumbel(size=outputs.shape)
        return outputs


class EvolutionTrial(EnvTrial[S]):
    """An algorithm gives `ask` and `tell`, which minimise, and keeps `mean` up to date in place."""

    actor = MeanActor

    def __init__(self, settings: S, seed: int) -> None:
        super().__init__(settings, seed, whole_episodes=True)
        self.outputs = head_for(self.action_space).size
        self.mean = initial_weights(settings, self.observation_size, self.outputs, self.rng("weights"))
        self.moments = Moments.empty(self.observation_size)

    def first_seeds(self) -> list[int]:
        """All are equal, so that the candidates of a generation meet the same episodes."""
        return super().first_seeds()[:1] * self.settings.copies

    def learned(self) -> Arrays:
        return {"mean": self.mean, "observation_moments": self.moments.state}

    @abstractmethod
    def ask(self) -> Array:
        """This generation's candidates, `[population_size, weights]`."""

    @abstractmethod
    def tell(self, candidates: Array, costs: Array) -> Metrics:
        """Move the distribution, given what `ask` just returned."""

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        # A population is a batch already, and one that fits in the CPU's caches.
        return {trial: trial._generation(device) for trial in trials}

    def _generation(self, device: torch.device) -> Metrics:
        candidates = self.ask()
        weights = np.asarray(candidates, np.float32)
        played = self._play_all(weights, device)
        if self.error:
            return {}
        episodes = [episode for own in played for episode in own]
        self.steps += sum(int(episode["episode_length"]) for episode in episodes)
        fitness = np.array([summarize(own)["return"] for own in played])
        spread = float(np.sqrt(np.square(weights - self.mean.astype(np.float32)).mean()))
        metrics = summarize(episodes) | {
            "episodes": len(episodes),
            "best_return": fitness.max().item(),
            "spread": spread,
        }
        # Otherwise these metrics end the trial.
        if np.isfinite(fitness).all() and np.isfinite(spread):
            metrics |= self.tell(candidates, -fitness)
        return metrics

    def _play_all(self, weights: Array, device: torch.device) -> list[list[Summary]]:
        """Each candidate's episodes, in as many rounds as the copies of the environment need."""
        actor = MeanActor(self.settings, self.observation_size, self.action_space, self.learned())
        played: list[list[Summary]] = []
        while not self.error and len(rows := weights[len(played) : len(played) + len(self.envs)]):
            network = Candidates(self.settings, self.observation_size, self.outputs, rows, device)
            played += self._play(len(rows), network, actor, self.rng("actions", len(played)))
        return played

    def _play(self, count: int, network: Candidates, actor: MeanActor, rng: np.random.Generator) -> list[list[Summary]]:
        """One round. A candidate that has played its episodes leaves the forward pass."""
        envs, episodes = self.envs[:count], self.settings.candidate_episodes
        try:
            for env in envs:
                env.begin(self.iterations * episodes)
        except Exception as error:
            self.error = error
            return []
        batch, live, played = EnvBatch(envs), np.arange(count), [0] * count
        observations = np.array([env.observation for env in envs], np.float32)
        samples, seen = np.zeros((count, self.outputs), np.float32), []
        while batch and not batch.errors:
            seen.append(observations.take(live, 0))
            samples[live] = actor.samples_of(network, seen[-1][:, None], rng)[:, 0]
            _, endings = batch.step(actor.to_env(samples), observations)
            for index in endings:
                played[index] += 1
            if endings and (done := {index for index in endings if played[index] == episodes}):
                staying = [row for row, index in enumerate(live.tolist()) if index not in done]
                batch.retire(done)
                network.keep(staying)
                live = live[staying]
            if len(seen) == _STEPS_HELD or not batch:
                if self.settings.normalize_obs:
                    self.moments.add(np.concatenate(seen))
                seen.clear()
        if batch.errors:
            self.error = batch.errors[min(batch.errors)]
        return [env.take_ended() for env in envs]
