"""How large environments' observations and actions are, for planning without making one. A test keeps it true."""

from rlsweep_trainer.settings.catalogue import GOAL_SIZES
from rlsweep_trainer.settings.common import EnvSettings, name_and_arguments

Sizes = tuple[int, int]
"""The numbers in a flattened observation, and in a policy's output."""

_GUESS = 32, 8
_MOST_GOAL_ACTIONS = 20
_EITHER_VERSION = {
    "HalfCheetah": (17, 6),
    "Hopper": (11, 3),
    "InvertedPendulum": (4, 1),
    "Swimmer": (8, 2),
    "Walker2d": (17, 6),
}

# Any other environment of the catalogue has goals or images, or is no larger than the guess.
SIZES: dict[str, Sizes] = {
    **{f"{robot}-v{version}": sizes for robot, sizes in _EITHER_VERSION.items() for version in (4, 5)},
    **dict.fromkeys(("Humanoid-v4", "HumanoidStandup-v4"), (376, 17)),
    **dict.fromkeys(("Humanoid-v5", "HumanoidStandup-v5"), (348, 17)),
    **dict.fromkeys(("CliffWalking-v1", "CliffWalkingSlippery-v1"), (48, 4)),
    "Ant-v5": (105, 8),
    "Blackjack-v1": (45, 2),
    "FrozenLake8x8-v1": (64, 4),
    "LunarLanderContinuous-v3": (8, 2),
    "MountainCarContinuous-v0": (2, 1),
    "Pendulum-v1": (3, 1),
    "Taxi-v4": (500, 6),
    "rlsweep/Cassie-v0": (66, 30),
}


def exact_sizes(settings: EnvSettings) -> Sizes | None:
    return None if settings.env_kwargs or settings.wrappers else SIZES.get(settings.env)


def sizes_of(settings: EnvSettings) -> Sizes:
    """An estimate. It cannot know a user's own environment, nor what `env_kwargs` add."""
    with_goals = (GOAL_SIZES[settings.env], _MOST_GOAL_ACTIONS) if settings.env in GOAL_SIZES else None
    observations, actions = SIZES.get(settings.env) or with_goals or _GUESS
    for name, arguments in map(name_and_arguments, settings.wrappers):
        if name == "FrameStackObservation" and isinstance(frames := arguments.get("stack_size"), int | float):
            observations *= max(1, int(frames))
    return observations, actions
