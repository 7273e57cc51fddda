"""Gymnasium environments: making them, stepping them quickly, and restoring them exactly.

Importing this package registers rlsweep's own, such as `rlsweep/BlindCartPole-v0`.
"""

import gymnasium

from rlsweep_trainer.settings.catalogue import ENVIRONMENTS

for _name, _known in ENVIRONMENTS.items():
    if _known.entry_point:
        gymnasium.register(_name, _known.entry_point, max_episode_steps=_known.episode_cap)
