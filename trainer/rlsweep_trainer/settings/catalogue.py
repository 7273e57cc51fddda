"""What Gymnasium offers, so that a name can be checked where Gymnasium is not installed. A test keeps it true."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class Known(NamedTuple):
    episode_cap: int | None
    extra: str | None = None
    """The pip extra of rlsweep that it needs."""
    discrete: bool = False
    """Whether its actions are, whatever its arguments."""
    images: bool = False
    megabytes: int = 2
    """The memory of one copy."""
    entry_point: str | None = None
    """For rlsweep's own: the class, which importing `rlsweep_trainer.envs` registers."""


NO_IMAGES = "the trainer has no network for images, but `wrappers: [FlattenObservation]` makes a vector of one"

_ROBOTS = "Ant HalfCheetah Hopper Humanoid HumanoidStandup InvertedDoublePendulum InvertedPendulum Swimmer Walker2d"
_PLANAR = ("HalfCheetah", "Hopper", "Walker2d")

ARMS = tuple(f"Fetch{task}{dense}-v4" for task in ("Reach", "Push", "Slide", "PickAndPlace") for dense in ("", "Dense"))
_HELD = "Block BlockRotateZ BlockRotateParallel BlockRotateXYZ Egg EggRotate Pen PenRotate"
_TOUCH = ("", "_BooleanTouchSensors", "_ContinuousTouchSensors")
_HANDS = [
    *(f"HandManipulate{held}{touch}" for held in _HELD.split() for touch in _TOUCH),
    *(f"HandManipulate{held}Full" for held in ("Block", "Egg", "Pen")),
]
_OWN = "rlsweep_trainer.envs"
# The episode caps of a point and of an ant.
_MAZES = {"UMaze": (300, 700), "Open": (300, 700), "Medium": (600, 1000), "Large": (800, 1000)}

# Each goal environment, and at least as many numbers as an episode buffer keeps of one step.
_WITH_GOALS: dict[str, tuple[Known, int]] = {
    **dict.fromkeys(ARMS, (Known(50, "robotics", megabytes=24), 38)),
    **dict.fromkeys(("HandReach-v3", "HandReachDense-v3"), (Known(50, "robotics", megabytes=24), 116)),
    **{
        f"{hand}{dense}-v1": (Known(100, "robotics", megabytes=24), 190 if "Touch" in hand else 98)
        for hand in _HANDS
        for dense in ("", "Dense")
    },
    **{
        f"{body}Maze_{maze}{dense}-v{version}": (Known(cap, "robotics", megabytes=8), size)
        for maze, caps in _MAZES.items()
        for (body, version, size), cap in zip((("Point", 3, 13), ("Ant", 5, 120)), caps, strict=True)
        for dense in ("", "Dense")
    },
    **{
        f"rlsweep/{name}-v0": (
            Known(cap, extra, megabytes=24 if extra else 2, entry_point=f"{_OWN}.{module}:{name}"),
            size,
        )
        for name, module, cap, extra, size in (
            ("FourRooms", "rooms", 300, None, 11),
            ("FourRoomsForce", "rooms", 500, None, 13),
            ("PointObject", "table", 50, None, 16),
            ("PointTasks", "table", 50, None, 106),
            ("PickAndPlace", "manipulation", 100, "robotics", 29),
            ("FetchTasks", "manipulation", 50, "robotics", 195),
        )
    },
}
GOAL_SIZES = {env: size for env, (_, size) in _WITH_GOALS.items()}
ROOMS = ("rlsweep/FourRooms-v0", "rlsweep/FourRoomsForce-v0")
# These also take a whole goal as an option of `reset`.
WITH_EXPERTS = (*ROOMS, "rlsweep/PickAndPlace-v0")
MULTI_TASK = ("rlsweep/FetchTasks-v0", "rlsweep/PointTasks-v0")

ENVIRONMENTS: dict[str, Known] = {
    **{env: known for env, (known, _) in _WITH_GOALS.items()},
    "Acrobot-v1": Known(500, discrete=True),
    "CartPole-v0": Known(200, discrete=True),
    "CartPole-v1": Known(500, discrete=True),
    "MountainCar-v0": Known(200, discrete=True),
    "MountainCarContinuous-v0": Known(999),
    "Pendulum-v1": Known(200),
    "Blackjack-v1": Known(None, discrete=True),
    "CliffWalking-v1": Known(None, discrete=True),
    "CliffWalkingSlippery-v1": Known(None, discrete=True),
    "FrozenLake-v1": Known(100, discrete=True),
    "FrozenLake8x8-v1": Known(200, discrete=True),
    "Taxi-v4": Known(200, discrete=True),
    "BipedalWalker-v3": Known(1600, "box2d"),
    "BipedalWalkerHardcore-v3": Known(2000, "box2d"),
    "CarRacing-v3": Known(1000, "box2d", images=True),
    "LunarLander-v3": Known(1000, "box2d"),
    "LunarLanderContinuous-v3": Known(1000, "box2d"),
    **{f"{robot}-v{version}": Known(1000, "mujoco") for robot in _ROBOTS.split() for version in (4, 5)},
    "Pusher-v5": Known(100, "mujoco"),
    "Reacher-v4": Known(50, "mujoco"),
    "Reacher-v5": Known(50, "mujoco"),
    "rlsweep/BlindCartPole-v0": Known(500, discrete=True, entry_point="rlsweep_trainer.envs.blind:BlindCartPole"),
    "rlsweep/Cassie-v0": Known(200, "cassie", entry_point="rlsweep_trainer.envs.cassie:Cassie"),
    "rlsweep/HiddenGoal-v0": Known(20, entry_point="rlsweep_trainer.envs.point:HiddenGoal"),
    **{
        f"rlsweep/Random{robot}-v0": Known(1000, "mujoco", entry_point=f"rlsweep_trainer.envs.randomized:Random{robot}")
        for robot in _PLANAR
    },
}

# Those for which envs/rewards.py can judge an imagined transition.
BATCHED_REWARDS = (
    "Pendulum-v1",
    *(form.format(robot) for form in ("{}-v5", "rlsweep/Random{}-v0") for robot in _PLANAR),
)

# Those that have a `set_task`.
TASK_FAMILIES = ("rlsweep/HiddenGoal-v0", *(f"rlsweep/Random{robot}-v0" for robot in _PLANAR))

# Each name's newest id, which succeeds every version of it that no longer runs.
NEWEST = {env.rpartition("-v")[0]: env for env in sorted(ENVIRONMENTS)}

# The wrappers whose arguments are plain values, and whose state ends with the episode, which exact resuming needs.
WRAPPERS = frozenset(
    {
        "ClipAction",
        "ClipReward",
        "DelayObservation",
        "DiscretizeAction",
        "DiscretizeObservation",
        "FilterObservation",
        "FlattenObservation",
        "FrameStackObservation",
        "GrayscaleObservation",
        "RescaleAction",
        "RescaleObservation",
        "ReshapeObservation",
        "ResizeObservation",
        "StickyAction",
        "TimeAwareObservation",
    }
)

REPLACED_WRAPPERS = {
    "NormalizeObservation": "normalize_obs",
    "NormalizeReward": "normalize_reward",
    "TimeLimit": "max_episode_steps",
}


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    spellings = {known.lower(): known for known in names}
    close = get_close_matches(name.lower(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]}?" if close else ""


def check_env(env: str) -> str:
    if env in ENVIRONMENTS or ":" in env:
        return env
    name, _, version = env.rpartition("-v")
    newest = NEWEST.get(name)
    if newest and version.isdecimal() and int(version) < int(newest.rpartition("-v")[2]):
        raise ValueError(f"{env} is retired; its successor is {newest}, whose scores may differ")
    hint = did_you_mean(newest or NEWEST.get(env, env), ENVIRONMENTS)
    raise ValueError(f"Gymnasium has no environment {env!r}{hint or '; name one of your own as my_module:MyEnv-v0'}")


def check_wrapper(name: str) -> str:
    if name in WRAPPERS or ":" in name:
        return name
    if name in REPLACED_WRAPPERS:
        raise ValueError(f"use the setting {REPLACED_WRAPPERS[name]} in place of {name}")
    hint = did_you_mean(name, WRAPPERS) or "; name one of your own as my_module:MyWrapper"
    raise ValueError(f"{name!r} is not a supported Gymnasium wrapper{hint}")
