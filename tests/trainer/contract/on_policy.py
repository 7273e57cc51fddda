from tests.trainer.contract import Case

PPO = {"algorithm": "ppo", "env": "Pendulum-v1", "max_episode_steps": 20, "rollout_steps": 48, "minibatch_size": 16}
NUMBERS = [{"lr": 0.01, "gamma": 0.9, "rollout_steps": 32}, {"entropy_coef": 0.1, "env_kwargs.g": 5}]

CASES = [Case("ppo", PPO | {"epochs": 2}, NUMBERS)]
