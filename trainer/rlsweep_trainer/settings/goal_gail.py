"""The settings of goalGAIL, and of the methods that it is compared with."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Parameters
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, ROOMS, WITH_EXPERTS
from rlsweep_trainer.settings.common import Widths, redefault
from rlsweep_trainer.settings.goals import GoalSettings


class GoalGAILSettings(GoalSettings):
    mode: Literal["goal-gail", "gail", "her", "her-bc", "bc"] = "goal-gail"
    """Which of the [methods](#modes) to use."""
    num_envs: int = redefault(GoalSettings, "num_envs", 1)
    hidden_sizes: Widths = redefault(GoalSettings, "hidden_sizes", (256, 256))
    noise_std: float = redefault(GoalSettings, "noise_std", 0.15)
    action_l2: float = redefault(GoalSettings, "action_l2", 0.03)
    gamma: float | None = Field(0.98, ge=0, lt=1)
    """The discount."""
    tau: float = redefault(GoalSettings, "tau", 0.3)
    goal_weight: float = Field(1.0, ge=0)
    """The reward for reaching the goal."""
    distance_weight: float = Field(0.0, ge=0)
    """The penalty for each unit of distance from the goal."""
    terminal_goals: bool = True
    """Take a step that reaches its goal, relabelled or not, for the end of its episode."""

    demonstrations: str = Field("expert", min_length=1)
    """`expert` for the environment's own, an `.npz` file from `play`, or the folder or `s3://` address of a sweep."""
    num_demos: int = Field(20, ge=1, le=10_000)
    """Episodes of demonstration. Of a file, at most so many."""
    expert_noise_std: float = Field(0.0, ge=0)
    """The standard deviation of noise on the expert's actions."""
    expert_random_rate: float = Field(0.0, ge=0, le=1)
    """The share of the expert's actions that are drawn uniformly instead."""
    relabel_expert: bool = True
    """Relabel demonstrations with their future states, for the learner and for the discriminator."""
    expert_batch_size: int = Field(96, ge=0, le=1_000_000)
    """Demonstrated steps that each update takes beside `batch_size` of the agent's."""
    idle_expert_rate: float = Field(0.0, ge=0, le=1)
    """The share of demonstrated steps that are turned into doing nothing at the goal."""

    gail_weight: float = Field(0.1, ge=0)
    """The weight of the discriminator's reward."""
    gail_reward: Literal["negative", "gail", "airl", "normalized"] = "negative"
    """That reward, for a logit D: log σ(D), −log(1 − σ(D)), D, or σ(D)."""
    gail_clip: float = Field(0.0, ge=0)
    """The limit on its size, before the weight. 0 sets none."""
    gail_decay: float = Field(1.0, gt=0, le=1)
    """The factor by which it shrinks every `decay_cycles`, so that the agent can outgrow the expert."""
    decay_cycles: int = Field(250, ge=1)
    """Cycles between the steps of `gail_decay` and `bc_decay`."""
    two_critics: bool = False
    """Give each reward a critic. `gail_decay` then moves the actor's attention from imitation to the goal."""
    discriminator_input: Literal["next_state", "action", "state"] = "next_state"
    """What the discriminator sees beside the state and the goal. `state` is nothing more."""
    discriminator_sizes: Widths = (256, 256)
    """The widths of its hidden layers."""
    judge_lr: float = Field(1e-3, ge=0)
    """The learning rate of the networks that give rewards."""
    gradient_penalty: float = Field(1.0, ge=0)
    """The weight of the penalty that holds its slope near 1."""
    discriminator_updates: int = Field(20, ge=1, le=10_000)
    """Its updates each time, on `batch_size` steps of the expert and as many of the agent."""
    discriminator_every: Literal["cycle", "iteration"] = "cycle"
    """How often it is trained."""
    discriminator_agent: Literal["replay", "recent", "queried"] = "replay"
    """The agent's steps for it: from all episodes, from those since its last training, or tried at random states."""
    discriminator_expert: Literal["demonstrations", "queried"] = "demonstrations"
    """The expert's steps for it."""
    discriminator_agent_noise: float = Field(0.15, ge=0)
    """The standard deviation of noise on the agent's actions in its training, if it sees actions."""
    discriminator_expert_noise: float = Field(0.15, ge=0)
    """The same for the expert's."""

    bc_weight: float = Field(1.0, ge=0)
    """The weight of the cloning loss, under `her-bc` and `bc`."""
    bc_decay: float = Field(0.9, gt=0, le=1)
    """The factor by which it shrinks every `decay_cycles`, from the start, under `her-bc`."""
    bc_filter: bool = False
    """Clone only those actions that the target critic rates above the actor's own, under `her-bc`."""

    goal_source: Literal["env", "demonstrations"] = "env"
    """Where training goals come from. Demonstrations give their goals or, with `relabel_expert`, their states."""
    goal_spacing: float = Field(0.5, ge=0)
    """The least distance between goals from demonstrations."""
    goal_pool: int | None = Field(None, ge=1, le=100_000)
    """Train on so many of the environment's goals. By default each episode has a new one."""
    goal_repeats: int = Field(1, ge=1)
    """Episodes in a row for each goal of a pool or of the demonstrations."""
    goal_replacement: bool = False
    """Draw those goals independently, rather than using them all before one comes again."""
    carry_on: bool = False
    """Start each training episode where the last one ended."""
    goal_jitter: float = Field(0.0, ge=0)
    """How far along each axis the agent's relabelled goals are moved at random. Without relabelling, its own are."""
    goal_jitter_rate: float = Field(1.0, ge=0, le=1)
    """The share of them that are moved."""
    feasible_jitter: bool = True
    """In a maze, move no goal into a wall."""
    far_goal_penalty: float = Field(0.0, ge=0)
    """Where the goal is far, the penalty for each unit of distance between the actor's action and the stored one."""
    far_goal_distance: float = Field(8.0, ge=0)
    """Beyond this, a goal is far."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.env in ENVIRONMENTS and "Dense" in self.env:
            raise self.refuse("env", f"goal-gail needs a sparse reward, as {self.env.replace('Dense', '')} has")
        if self.mode == "her-bc" and not self.expert_batch_size:
            raise self.refuse("expert_batch_size", "must be above 0 for her-bc, which clones those steps")
        if not self.goal_pool and self.goal_source == "env":
            self.refuse_idle("goal_repeats", "goal_replacement", needs="a goal_pool, or goal_source: demonstrations")
        if self.goal_source != "env":
            self.refuse_idle("goal_pool", needs="goal_source: env")
        if not self.goal_jitter:
            self.refuse_idle("goal_jitter_rate", "feasible_jitter", needs="a goal_jitter")
        if self.discriminates and self.two_critics and self.gail_decay == 1:
            raise self.refuse("two_critics", "needs a gail_decay below 1, or the goal's critic is never heard")
        if self.discriminates and self.gail_decay < 1 and not self.goal_weight:
            raise self.refuse("gail_decay", "would leave no reward with a goal_weight of 0")
        return self

    @model_validator(mode="after")
    def _demonstrable(self) -> Self:
        lacks_expert = self.env in ENVIRONMENTS and self.env not in WITH_EXPERTS and not self.wrappers
        if self.needs_demonstrations and self.demonstrations == "expert" and lacks_expert:
            raise self.refuse("demonstrations", f"must name an .npz file or a sweep, as {self.env} has no expert")
        if self.demonstrations.endswith(".npz"):
            acting = "expert_noise_std", "expert_random_rate", "discriminator_expert"
            self.refuse_idle(*acting, needs="an expert that can act, not a file of demonstrations")
        return self

    @model_validator(mode="after")
    def _resettable(self) -> Self:
        if self.env not in ENVIRONMENTS or self.env in ROOMS or self.wrappers:
            return self
        if self.env not in WITH_EXPERTS:
            self.refuse_idle("goal_pool", "goal_source", needs=f"an environment that takes a goal, unlike {self.env}")
        anywhere = f"an environment that can start anywhere, unlike {self.env}"
        self.refuse_idle("carry_on", "discriminator_expert", needs=anywhere)
        if self.discriminator_agent == "queried":
            raise self.refuse("discriminator_agent", f"needs {anywhere}")
        return self

    @property
    def discriminates(self) -> bool:
        return self.mode in ("gail", "goal-gail")

    @property
    def clones(self) -> bool:
        return super().clones or self.mode in ("her-bc", "bc")

    @property
    def filters_cloning(self) -> bool:
        return self.bc_filter and self.mode == "her-bc"

    @property
    def needs_demonstrations(self) -> bool:
        return self.mode != "her" or self.goal_source == "demonstrations"

    @property
    def relabel_share(self) -> float:
        return 0.0 if self.mode == "gail" else super().relabel_share

    @property
    def critics(self) -> int:
        return 2 if self.two_critics and self.discriminates else 1

    @property
    def expert_rows(self) -> int:
        """Those at the end of each minibatch."""
        return {"her": 0, "bc": self.batch_size}.get(self.mode, self.expert_batch_size)

    @property
    def minibatch(self) -> int:
        return self.expert_rows + (0 if self.mode == "bc" else self.batch_size)

    def shape(self) -> Parameters:
        sizes = self.values_of("discriminator_input", "discriminator_sizes")
        return super().shape() | sizes | {"two_critics": self.critics == 2}

    def batch(self) -> str:
        return f"{super().batch()} {self.minibatch}"

    def memory(self) -> int:
        demonstrated = (
            4 * 256 * (self.num_demos * (self.episode_cap or 1000) + 6 * self.discriminator_updates * self.batch_size)
        )
        return super().memory() + self.judge_memory(self.discriminator_sizes) + demonstrated
