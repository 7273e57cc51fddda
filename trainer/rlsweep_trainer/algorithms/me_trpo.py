"""Model-ensemble trust region policy optimisation (Kurutach et al., 2018). `DreamingTrial` is its algorithm 2."""

from torch import Tensor

from rlsweep_trainer.actors import PolicyActor
from rlsweep_trainer.meta.agent import Agent
from rlsweep_trainer.models.dreaming import Dreamer, DreamingTrial
from rlsweep_trainer.settings.model_based import METRPOSettings
from rlsweep_trainer.trial import Metrics


class METRPO(DreamingTrial[METRPOSettings]):
    actor = PolicyActor

    def __init__(self, settings: METRPOSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.agent = Agent(settings, self.observation_size, self.action_space, self.rng("weights"))

    def explorers(self, dreamer: Dreamer) -> tuple[Tensor, float]:
        weights = self.agent.weights(dreamer.device)
        return weights, dreamer.forecast(weights, self.settings.prediction)

    def update(self, dreamer: Dreamer) -> Metrics:
        weights, episodes = self.agent.weights(dreamer.device), self.settings.imagined_episodes
        paths = dreamer.paths(weights, dreamer.imagination.rounded(episodes), self.settings.prediction)
        batch = self.agent.batch(weights, paths)
        metrics = {"rollout_return": paths.mean_return().item(), "entropy": batch.mean(batch.old.entropy()).item()}
        return metrics | self.agent.trpo_step(batch, Tensor.clone, Tensor.clone)
