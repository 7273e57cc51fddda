from rlsweep_trainer.algorithms.ppo import PPO
from rlsweep_trainer.rollouts import collect
from rlsweep_trainer.settings import resolve


def first_lesson(**parameters):
    """A trial that has collected its first rollout, and what it is about to learn from."""
    trial = PPO(resolve({"algorithm": "ppo"} | parameters), seed=1)
    for env in trial.envs:
        env.begin(0)
    rollout = trial.new_rollout(trial.settings.rollout_steps)
    collect([trial], [rollout])
    return trial, rollout, trial.prepare(trial.experience(rollout))
