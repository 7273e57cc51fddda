from tests.trainer.contract import Case

PENDULUM = {"env": "Pendulum-v1", "max_episode_steps": 20, "rollout_steps": 48}
CARTPOLE = {"env": "CartPole-v1", "max_episode_steps": 15, "rollout_steps": 50, "num_envs": 2}
PPO = {"algorithm": "ppo", "minibatch_size": 16, "epochs": 2}
VPG, TRPO, IMPALA = ({"algorithm": name, "value_minibatch_size": 20} for name in ("vpg", "trpo", "impala"))
LSTM = VPG | {"lstm_size": 32, "hidden_sizes": [], "rollout_steps": 16, "max_episode_steps": 7}

WIDE = {"hidden_sizes": [257, 130], "rollout_steps": 128, "minibatch_size": 128, "epochs": 3}

STEPS = [{"gamma": 0.9, "rollout_steps": 32}, {"value_lr": 0.01, "gae_lambda": 0.5, "normalize_reward": False}]
RATES = [*STEPS, {"lr": 0.01, "entropy_coef": 0.1, "max_grad_norm": 0}]
EPISODES = [{"rollout_episodes": 5, "gamma": 0.9}, {"rollout_episodes": 1, "lr": 0.01}]
REGIONS = [*STEPS, {"max_kl": 5, "cg_damping": 1e-5, "backtrack_ratio": 0.5, "value_epochs": 1}]

CASES = [
    Case("ppo", PPO | PENDULUM, RATES),
    Case("ppo-wide", PPO | PENDULUM | WIDE, [{"gamma": 0.9}], iterations=2),
    Case("ppo-gaussian", PPO | CARTPOLE | {"value_function": "gaussian", "rollout_episodes": 3}, EPISODES),
    Case("vpg-reinforce", VPG | PENDULUM | {"value_function": "none", "rollout_episodes": 2}, EPISODES),
    Case("vpg-lstm", PENDULUM | LSTM, RATES),
    Case("vpg-lstm-linear", CARTPOLE | LSTM | {"value_function": "linear", "num_envs": 3, "rollout_steps": 24}, RATES),
    Case("trpo", TRPO | PENDULUM | {"cg_iterations": 3}, REGIONS, poison={"value_lr": 1e38}),
    Case("trpo-odd", TRPO | CARTPOLE | {"hidden_sizes": [21, 3], "cg_iterations": 2}, STEPS, poison={"value_lr": 1e38}),
    Case("impala", IMPALA | CARTPOLE, [*RATES, {"clip_rho": 2, "clip_pg_rho": 0.5}]),
]
