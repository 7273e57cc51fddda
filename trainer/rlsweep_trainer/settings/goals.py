"""What the goal-conditioned algorithms share, and the settings of HER, CURIOUS, DIAYN and MUSIC."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Goal, Parameters, Unit
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, GOAL_SIZES, MULTI_TASK
from rlsweep_trainer.settings.common import Widths, redefault
from rlsweep_trainer.settings.off_policy import LearnerSettings

CHUNK_ROWS = 1 << 14
"""The states in each file of a saved episode buffer."""

Indices = Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]


class GoalSettings(LearnerSettings):
    """A cycle plays an episode in each copy of the environment, makes `updates` updates, and moves the targets once."""

    num_envs: int = Field(2, ge=1, le=4096)
    """Copies of the environment, each of which plays one episode in a cycle."""
    hidden_sizes: Widths = redefault(LearnerSettings, "hidden_sizes", (256, 256, 256))
    warmup_steps: int = redefault(LearnerSettings, "warmup_steps", 0)
    lr: float = redefault(LearnerSettings, "lr", 1e-3)
    gamma: float | None = Field(None, ge=0, lt=1)  # type: ignore[assignment]
    """The discount. By default 1 − 1 / the episode cap."""
    tau: float = redefault(LearnerSettings, "tau", 0.05)
    cycles: int = Field(10, ge=1, le=10_000)
    """Cycles in an iteration, which gives a row of metrics."""
    updates: int = Field(40, ge=1, le=10_000)
    """Updates in a cycle. The target networks move once, after the last."""
    noise_std: float = Field(0.2, ge=0)
    """The standard deviation of the noise on actions in training. The action bounds are at ±1."""
    random_action_rate: float = Field(0.3, ge=0, le=1)
    """The share of actions in training that are drawn uniformly instead."""
    action_l2: float = Field(1.0, ge=0)
    """The weight of the mean squared action in the actor's loss."""
    clip_return: bool = True
    """Clip the critic's targets to the returns that the rewards seen so far allow."""
    relabel: Literal["future", "final", "none"] = "future"
    """What may take the place of a replayed step's goal: what was achieved later in its episode, or at its end."""
    relabel_ratio: float = Field(4.0, ge=0)
    """Relabelled steps for each that keeps its goal."""
    goal_first: bool = False
    """Under `future`, draw the goal's time first and then an earlier step."""
    relative_goals: bool = True
    """Show the networks the way from the achieved goal to the desired one too."""
    still_weight: float = Field(0.1, ge=0, le=1)
    """The weight in replay of [what teaches little](#replay), as nothing moved. At 1, replay is uniform."""
    hindsight_cloning: float = Field(0.0, ge=0)
    """The weight in the actor's loss of the squared distance from an action that led to its relabelled goal."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.env in ENVIRONMENTS and self.env not in GOAL_SIZES and not self.wrappers:
            raise self.refuse("env", f"{self.algorithm} needs a goal environment, such as FetchPush-v4, not {self.env}")
        if self.buffer_size <= (cap := self.episode_cap or 0):
            raise self.refuse("buffer_size", f"must hold a whole episode, so more than {cap} steps")
        return self

    @property
    def episode_cap(self) -> int | None:
        """Where it is known without making the environment."""
        known = ENVIRONMENTS.get(self.env)
        return self.max_episode_steps or (known.episode_cap if known else None)

    @property
    def relabel_share(self) -> float:
        return self.relabel_ratio / (self.relabel_ratio + 1)

    @property
    def stochastic(self) -> bool:
        return False

    @property
    def critics(self) -> int:
        return 2 if self.stochastic else 1

    @property
    def sees_code(self) -> bool:
        """Whether the networks are told the task or the skill."""
        return True

    @property
    def clones(self) -> bool:
        return self.hindsight_cloning > 0

    @property
    def filters_cloning(self) -> bool:
        return False

    @property
    def minibatch(self) -> int:
        return self.batch_size

    def objective(self) -> tuple[str, Goal]:
        return "eval_success_rate", "maximize"

    def warmup(self) -> dict[Unit, int]:
        return {"steps": self.warmup_steps} if self.warmup_steps else {}

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("relative_goals")

    def batch(self) -> str:
        return f"{super().batch()} {self.cycles} {self.updates} {self.critics} {self.clones}"

    def memory(self) -> int:
        rows = self.buffer_size + 2 * CHUNK_ROWS + 10 * self.updates * self.minibatch
        return super().memory() + 4 * rows * GOAL_SIZES.get(self.env, 128)

    def judge_memory(self, widths: tuple[int, ...]) -> int:
        """That of a network that gives rewards."""
        return 64 * (sum(widths) + 64) * (max((64, *widths)) + 4 * self.batch_size + 4096)


class HERSettings(GoalSettings):
    pass


class CuriousSettings(GoalSettings):
    updates: int = redefault(GoalSettings, "updates", 100)
    structure: Literal["curious", "flat", "task_experts"] = "curious"
    """One agent that is told the task, one that pursues every task's goal at once, or an agent for each task."""
    task_selection: Literal["progress", "random"] = "progress"
    """How tasks are chosen, for practice and for replay."""
    uniform_share: float = Field(0.4, ge=0, le=1)
    """The share of that choice that stays uniform."""
    goal_selection: Literal["random", "progress"] = "random"
    """Whether the environment draws a task's goal, or it is drawn from a region in which competence is changing."""
    self_test_rate: float = Field(0.1, gt=0, le=1)
    """The share of training episodes that measure competence: without noise, at a uniformly drawn task."""
    queue_length: int = Field(300, ge=1, le=1000)
    """Progress compares so many of a task's newest self-tests with as many before them."""

    @model_validator(mode="after")
    def _has_tasks(self) -> Self:
        if self.env in ENVIRONMENTS and self.env not in MULTI_TASK and not self.wrappers:
            raise self.refuse("env", f"curious needs an environment with several tasks: {' or '.join(MULTI_TASK)}")
        return self

    @property
    def sees_code(self) -> bool:
        return self.structure != "flat"

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("structure")

    def memory(self) -> int:
        width = sum(self.hidden_sizes) + 64
        experts = 16 * 32 * width * max((64, *self.hidden_sizes)) if self.structure == "task_experts" else 0
        return super().memory() + experts


class DIAYNSettings(GoalSettings):
    relabel: Literal["future", "final", "none"] = redefault(GoalSettings, "relabel", "none")
    action_l2: float = redefault(GoalSettings, "action_l2", 0.1)
    learner: Literal["ddpg", "sac"] = "ddpg"
    """`sac` has a stochastic actor in place of `noise_std`, twin critics, and no `clip_return`."""
    temperature: float = Field(0.004, ge=0)
    """The fixed weight of the entropy in the reward, under `sac`."""
    num_skills: int = Field(5, ge=2, le=256)
    """How many skills there are. Each training episode has one, drawn uniformly."""
    skill_reward_scale: float = Field(0.5, gt=0)
    """The factor on the classifier's log-probability of the skill, which is then clipped to [−1, 0]."""
    classifier_sizes: Widths = (128, 128, 128)
    """The widths of the hidden layers of the classifier of skills."""
    judge_lr: float = Field(1e-3, ge=0)
    """The learning rate of the networks that give rewards."""
    object_features: Indices | None = None
    """The indices in `observation` of what skills should differ in and control. By default the achieved goal."""
    task_weight: float = Field(0.0, ge=0)
    """The weight of the environment's reward. At 0 the networks are shown no goal."""

    @model_validator(mode="after")
    def _heeded(self) -> Self:
        if self.stochastic:
            self.refuse_idle("noise_std", needs="learner: ddpg")
        else:
            self.refuse_idle("temperature", needs="learner: sac")
        return self

    @property
    def stochastic(self) -> bool:
        return self.learner == "sac"

    def objective(self) -> tuple[str, Goal]:
        return super().objective() if self.task_weight else ("eval_skill_accuracy", "maximize")

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("learner", "num_skills", "classifier_sizes", "object_features")

    def batch(self) -> str:
        return f"{super().batch()} {self.num_skills}"

    def memory(self) -> int:
        return super().memory() + self.judge_memory(self.classifier_sizes) + 4 * self.buffer_size * self.num_skills


class MUSICSettings(DIAYNSettings):
    num_skills: int = Field(1, ge=1, le=256)
    """With more than 1, DIAYN's reward is added."""
    control_reward: bool = True
    """Pay MUSIC's reward. Without it, the scorer serves only `prioritize`."""
    control_reward_scale: float = Field(50.0, gt=0)
    """The factor on a step's mutual information, which is then clipped to [0, 1] and lowered by 1."""
    scorer_size: int = Field(128, ge=2, le=16384)
    """The width of the network that estimates the mutual information."""
    agent_features: Indices | None = None
    """The indices in `observation` of the agent's own state. By default the first, as many as a goal has numbers."""
    prioritize: bool = False
    """Replay an episode in proportion to the mutual information of its steps, as estimated when it was played."""

    @model_validator(mode="after")
    def _rewarded(self) -> Self:
        if not (self.control_reward or self.task_weight or self.num_skills > 1):
            raise self.refuse("control_reward", "is the only reward here: set a task_weight, or leave it on")
        return self

    def objective(self) -> tuple[str, Goal]:
        return super().objective() if self.task_weight else ("eval_object_travel", "maximize")

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("scorer_size", "agent_features")

    def memory(self) -> int:
        return super().memory() + self.judge_memory((self.scorer_size,))
