from tests.trainer.contract import Case

MODELS = {
    "env": "Pendulum-v1",
    "max_episode_steps": 6,
    "rollout_steps": 12,
    "warmup_steps": 18,
    "buffer_size": 30,
    "horizon": 3,
    "ensemble_size": 2,
    "model_hidden_sizes": [21],
    "model_batch_size": 16,
    "first_model_epochs": 2,
    "model_epochs": 1,
}
POLICY = {"hidden_sizes": [7], "cg_iterations": 2}
DREAMING = MODELS | POLICY | {"policy_updates": 1}
CORRUPTED = {"model_bias_range": [0, 0.5], "model_noise_std": 0.1}
MAML = POLICY | {"algorithm": "maml", "env": "rlsweep/HiddenGoal-v0", "max_episode_steps": 4, "num_envs": 4}
MAML |= {"num_tasks": 2, "episodes_per_task": 3}
PPO_STEP = {"outer_step": "ppo", "epochs": 2, "kl_target": 1e-9, "bias_transform": True, "learn_inner_lr": True}
PPO_STEP |= {"cg_iterations": None}

OTHER_MODELS, BAD_MODELS = [{"gamma": 0.9, "rollout_steps": 6, "model_lr": 0.01, "horizon": 2}], {"model_lr": 1e38}
OTHER_TASKS, BAD_TASKS = [{"inner_lr": 0.01, "num_tasks": 3, "inner_steps": 2}], {"inner_lr": 1e38}

CASES = [
    Case("mpc", MODELS | {"algorithm": "mpc", "candidates": 5, "weight_norm": True}, OTHER_MODELS, BAD_MODELS),
    Case(
        "me-trpo",
        DREAMING | CORRUPTED | {"algorithm": "me-trpo", "imagined_episodes": 8, "reinit_every": 2},
        OTHER_MODELS,
        BAD_MODELS,
    ),
    Case(
        "mb-mpo",
        DREAMING | PPO_STEP | {"algorithm": "mb-mpo", "num_tasks": 2, "episodes_per_task": 8, "minibatch_tasks": 1},
        OTHER_MODELS,
        BAD_MODELS,
    ),
    Case("maml", MAML, OTHER_TASKS, BAD_TASKS),
    Case("maml-adapting", MAML | {"adapt_only": True}, OTHER_TASKS, BAD_TASKS),
]
