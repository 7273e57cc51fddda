"""DDPG with hindsight experience replay (Andrychowicz et al., 2017): the shared cycle, with nothing added."""

from rlsweep_trainer.goals.trial import GoalTrial
from rlsweep_trainer.settings.goals import HERSettings


class HER(GoalTrial[HERSettings]):
    pass
