from tests.trainer.contract import Case

SMALL = {"population_size": 6, "hidden_sizes": [5], "max_episode_steps": 12}
PENDULUM = SMALL | {"env": "Pendulum-v1", "sample_actions": True, "layer_norm": True, "activation": "tanh"}
CARTPOLE = SMALL | {"env": "CartPole-v1", "num_envs": 4, "candidate_episodes": 2}

OTHERS = [{"population_size": 4, "sigma": 1}, {"candidate_episodes": 3, "num_envs": 1, "normalize_obs": False}]
OVERFLOW = {"sigma": 1e100}

CASES = [
    Case("cem", CARTPOLE | {"algorithm": "cem", "elite_ratio": 0.5}, OTHERS, OVERFLOW),
    Case("es", PENDULUM | {"algorithm": "es", "lr_decay": 0.9, "sigma_schedule": "linear"}, OTHERS, OVERFLOW),
    Case("cma-es", PENDULUM | {"algorithm": "cma-es"}, OTHERS, OVERFLOW),
    Case("cma-es-diagonal", CARTPOLE | {"algorithm": "cma-es", "covariance": "diagonal"}, OTHERS, OVERFLOW),
]
