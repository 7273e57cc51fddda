from tests.trainer.contract import Case

TINY = {"env": "Pendulum-v1", "max_episode_steps": 9, "hidden_sizes": [21, 13], "batch_size": 12, "buffer_size": 25}
TINY |= {"rollout_steps": 11, "warmup_steps": 4}
DDPG, TD3, SAC = (TINY | {"algorithm": name} for name in ("ddpg", "td3", "sac"))
ROUNDS = {"num_envs": 2, "train_every": 3, "updates_per_step": 0.4, "max_episode_steps": 5}

NUMBERS = {"lr": 0.01, "value_lr": 0.1, "gamma": 0.5, "tau": 0.5, "max_grad_norm": 0.1, "buffer_size": 7}
WARMUPS = [{"warmup_steps": 0, "lr_schedule": "linear"}, {"warmup_steps": 15}]
NOISES = [NUMBERS | {"noise": "gaussian", "noise_std": 0.5}, *WARMUPS]

CASES = [
    Case("ddpg", DDPG | {"noise": "ornstein-uhlenbeck"}, NOISES),
    Case("td3", TD3 | ROUNDS, [{"target_noise": 0, "noise": "ornstein-uhlenbeck"}, *NOISES]),
    Case("sac", SAC | {"hidden_sizes": [363, 363], "updates_per_step": 0.2}, [NUMBERS, *WARMUPS]),
    Case("sac-bfloat16", SAC | {"precision": "bfloat16"}, [NUMBERS | {"temperature_lr": 0}, {"target_entropy": 1}]),
]
