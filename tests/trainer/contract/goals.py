from tests.trainer.contract import Case

TINY = {"hidden_sizes": [21], "batch_size": 12, "cycles": 2, "updates": 2, "max_episode_steps": 6, "buffer_size": 60}
SHARED = [
    {"gamma": 0.5, "tau": 0.5, "relabel": "final", "action_l2": 0, "clip_return": False, "max_grad_norm": 0.1},
    {"lr": 0.01, "warmup_steps": 15, "relative_goals": False, "buffer_size": 20, "max_episode_steps": 4},
]

CASES = [
    Case("her", TINY | {"algorithm": "her", "env": "FetchReach-v4"}, SHARED),
]
