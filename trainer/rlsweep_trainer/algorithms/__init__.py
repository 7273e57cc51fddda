"""One module per algorithm. `settings.ALGORITHMS` has the same names."""

import pkgutil
from typing import Any

from rlsweep_trainer.settings.common import Settings
from rlsweep_trainer.trial import Trial

# By name, so that a worker loads only what it runs.
TRIALS = {
    "ppo": "ppo:PPO",
    "vpg": "vpg:VPG",
    "trpo": "trpo:TRPO",
    "her": "her:HER",
    "goal-gail": "goal_gail:GoalGAIL",
    "curious": "curious:Curious",
    "diayn": "diayn:DIAYN",
    "music": "music:MUSIC",
    "impala": "impala:IMPALA",
    "cem": "cem:CEM",
    "es": "es:ES",
    "cma-es": "cma_es:CMAES",
    "vae": "vae:VAE",
    "ddpg": "ddpg:DDPG",
    "td3": "td3:TD3",
    "sac": "sac:SAC",
    "mpc": "mpc:MPC",
    "me-trpo": "me_trpo:METRPO",
    "maml": "maml:MAML",
    "mb-mpo": "mb_mpo:MBMPO",
}


def trial_class(settings: Settings) -> type[Trial[Any]]:
    found: type[Trial[Any]] = pkgutil.resolve_name(f"{__name__}.{TRIALS[settings.algorithm]}")
    return found.form(settings)
