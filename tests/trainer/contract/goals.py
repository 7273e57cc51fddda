from tests.trainer.contract import Case

TINY = {"hidden_sizes": [21], "batch_size": 12, "cycles": 2, "updates": 2, "max_episode_steps": 6, "buffer_size": 60}
POINT = TINY | {"env": "rlsweep/PointObject-v0"}
SKILLS = POINT | {"classifier_sizes": [9]}
TASKS = TINY | {"algorithm": "curious", "env": "rlsweep/PointTasks-v0", "self_test_rate": 0.5}
ROOMS = TINY | {"algorithm": "goal-gail", "env": "rlsweep/FourRooms-v0", "num_demos": 2, "expert_batch_size": 5}
ROOMS |= {"discriminator_sizes": [7], "discriminator_updates": 2, "decay_cycles": 2, "env_kwargs": {"threshold": 8}}

SHARED = [
    {"gamma": 0.5, "tau": 0.5, "relabel": "final", "action_l2": 0, "clip_return": False, "max_grad_norm": 0.1},
    {"lr": 0.01, "warmup_steps": 15, "relative_goals": False, "buffer_size": 20, "max_episode_steps": 4},
]
OTHER_GAIL = {"mode": "gail", "discriminator_input": "action", "discriminator_agent": "queried", "goal_jitter": 1}

CASES = [
    Case("her", POINT | {"algorithm": "her"}, SHARED),
    Case("curious", TASKS, [*SHARED, {"structure": "flat"}, {"structure": "task_experts"}]),
    Case("diayn-sac", SKILLS | {"algorithm": "diayn", "learner": "sac"}, [*SHARED, {"task_weight": 1}]),
    Case("music", SKILLS | {"algorithm": "music", "prioritize": True}, [*SHARED, {"num_skills": 1, "scorer_size": 5}]),
    Case(
        "goal-gail",
        ROOMS | {"two_critics": True, "gail_decay": 0.5, "goal_pool": 3, "carry_on": True},
        [*SHARED, OTHER_GAIL, {"discriminator_expert": "queried", "discriminator_agent": "recent"}],
    ),
    Case("goal-gail-bc", ROOMS | {"mode": "her-bc"}, [{"bc_filter": True}, {"bc_weight": 3, "bc_decay": 0.5}]),
]
