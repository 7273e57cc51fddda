"""Model-based meta-policy optimisation (Clavera et al., 2018): MAML, with the ensemble's members as its tasks."""

from functools import partial

from torch import Tensor

from rlsweep_trainer.arrays import Arrays
from rlsweep_trainer.meta.adapting import Gather, MetaActor, MetaAgent
from rlsweep_trainer.models.dreaming import Dreamer, DreamingTrial
from rlsweep_trainer.settings.model_based import MBMPOSettings
from rlsweep_trainer.trial import Metrics


class MBMPO(DreamingTrial[MBMPOSettings]):
    actor = MetaActor
    agent: MetaAgent

    def __init__(self, settings: MBMPOSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.agent = MetaAgent(settings, self.observation_size, self.action_space, self.rng("weights"))

    def private(self) -> Arrays:
        return super().private() | {"kl_factors": self.agent.kl_factors}

    def _gather(self, dreamer: Dreamer) -> Gather:
        """The tasks are blocks of rollouts in order, and so are the members: each task lies within one member."""
        return partial(dreamer.paths, episodes=self.settings.episodes_per_task, prediction="fixed")

    def explorers(self, dreamer: Dreamer) -> tuple[Tensor, float]:
        """The adapted policies, whose variety is the exploration."""
        settings = self.settings
        rows = self.agent.adapt(self._gather(dreamer), settings.num_tasks, settings.inner_steps, dreamer.device).rows
        return rows, dreamer.forecast(rows, "fixed")

    def update(self, dreamer: Dreamer) -> Metrics:
        metrics = self.agent.meta_step(self._gather(dreamer), dreamer.rng, dreamer.device)
        return metrics | {"rollout_return": metrics["return_after"]}
