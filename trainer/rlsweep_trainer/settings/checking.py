"""Turns a variant's parameters into typed settings, or says what is wrong with them."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.training import Checker, Parameters, Profile
from rlsweep_trainer.settings.catalogue import did_you_mean
from rlsweep_trainer.settings.common import Ramp, Schedule, Settings

# By name, since loading all of them would slow every command.
ALGORITHMS = {
    "ppo": "ppo:PPOSettings",
    "vpg": "vpg:VPGSettings",
    "trpo": "trpo:TRPOSettings",
    "impala": "impala:IMPALASettings",
    "cem": "evolution:CEMSettings",
    "es": "evolution:ESSettings",
    "cma-es": "evolution:CMAESSettings",
    "vae": "vae:VAESettings",
    "ddpg": "off_policy:DDPGSettings",
    "td3": "off_policy:TD3Settings",
    "sac": "off_policy:SACSettings",
    "mpc": "model_based:MPCSettings",
    "me-trpo": "model_based:METRPOSettings",
    "maml": "meta:MAMLSettings",
    "mb-mpo": "model_based:MBMPOSettings",
    "her": "goals:HERSettings",
    "goal-gail": "goal_gail:GoalGAILSettings",
    "curious": "goals:CuriousSettings",
    "diayn": "goals:DIAYNSettings",
    "music": "goals:MUSICSettings",
}

# What other libraries call our settings, where spelling alone would suggest the wrong one or none.
OTHER_NAMES = {
    "lr": ("learning_rate", "policy_lr"),
    "lr_schedule": ("anneal_lr", "use_lr_scheduler"),
    "env": ("env_id", "env_name", "environment"),
    "num_envs": ("n_envs", "num_actors"),
    "max_episode_steps": ("horizon", "max_path_length"),
    "gamma": ("discount",),
    "gae_lambda": ("lam", "lambda"),
    "clip_range": ("clip_coef", "clip_eps", "clip_param", "lr_clip_range"),
    "hidden_sizes": ("net_arch", "fcnet_hiddens"),
    "rollout_steps": ("n_steps", "num_steps", "train_batch_size"),
    "minibatch_size": ("batch_size", "sgd_minibatch_size"),
    "epochs": ("n_epochs", "update_epochs", "num_sgd_iter"),
    "value_function": ("baseline", "use_value"),
    "value_epochs": ("vf_iters", "n_critic_updates"),
    "value_lr": ("vf_stepsize",),
    "lstm_size": ("use_lstm", "lstm_hidden_size"),
    "max_kl": ("max_kl_step", "step_size", "target_kl"),
    "cg_iterations": ("cg_iters", "cg_max_steps"),
    "fisher_stride": ("sub_sampling_factor",),
    "buffer_size": ("replay_buffer_size",),
    "warmup_steps": ("learning_starts", "min_buffer_size", "start_steps"),
    "train_every": ("train_freq", "n_rollout_steps"),
    "actor_delay": ("policy_delay", "policy_frequency"),
    "noise_std": ("sigma", "exploration_noise"),
    "target_noise": ("target_policy_noise", "policy_noise"),
    "target_noise_clip": ("noise_clip",),
    "initial_temperature": ("alpha", "ent_coef"),
    "ensemble_size": ("num_models",),
    "model_hidden_sizes": ("hidden_sizes_model",),
    "model_activation": ("hidden_nonlinearity_model",),
    "weight_norm": ("weight_normalization_model",),
    "model_epochs": ("dynamic_model_epochs", "dynamic_model_max_epochs"),
    "validation_share": ("valid_split_ratio",),
    "persistence": ("rolling_average_persitency",),
    "reinit_every": ("reinit_model_cycle",),
    "model_bias_range": ("output_bias_range",),
    "model_noise_std": ("output_noise_std",),
    "redraw_model_bias": ("resample_output_bias",),
    "candidates": ("n_candidates",),
    "policy_updates": ("num_gradient_steps_per_iter", "num_maml_steps_per_iter"),
    "imagined_starts": ("reset_from_env_traj",),
    "stop_when_return_falls": ("retrain_model_when_reward_decreases",),
    "reset_std": ("reset_policy_std",),
    "num_tasks": ("meta_batch_size",),
    "episodes_per_task": ("fast_batch_size",),
    "inner_lr": ("fast_lr",),
    "inner_steps": ("num_grad_updates",),
    "learn_inner_lr": ("trainable_step_size",),
    "adapt_kl_coef": ("adaptive_kl_penalty",),
    "cycles": ("n_cycles",),
    "updates": ("n_batches",),
    "random_action_rate": ("random_eps",),
    "relabel": ("replay_strategy", "goal_selection_strategy"),
    "relabel_ratio": ("replay_k", "n_sampled_goal"),
    "goal_first": ("sample_g_first",),
    "skill_reward_scale": ("sk_r_scale",),
    "control_reward_scale": ("mi_r_scale",),
    "task_weight": ("r_scale",),
    "terminal_goals": ("terminate_bootstrapping",),
    "distance_weight": ("extend_dist_rew",),
    "demonstrations": ("expert_policy",),
    "expert_noise_std": ("expert_noise",),
    "expert_random_rate": ("expert_eps",),
    "idle_expert_rate": ("zero_action_p",),
    "gail_clip": ("clip_dis", "dis_bound"),
    "gail_decay": ("q_annealing", "anneal_discriminator"),
    "two_critics": ("two_qs",),
    "discriminator_input": ("use_s_p", "only_s"),
    "discriminator_updates": ("n_batches_dis",),
    "discriminator_every": ("train_dis_per_rollout",),
    "discriminator_agent": ("on_policy_dis", "query_agent"),
    "discriminator_expert": ("query_expert",),
    "discriminator_agent_noise": ("noise_dis_agent",),
    "discriminator_expert_noise": ("noise_dis_expert",),
    "bc_weight": ("bc_loss",),
    "bc_decay": ("annealing_coeff",),
    "bc_filter": ("anneal_bc",),
    "goal_source": ("agent_state_as_goal",),
    "goal_spacing": ("coll_eps",),
    "goal_replacement": ("with_replacement",),
    "carry_on": ("no_resets",),
    "goal_jitter": ("perturb_scale",),
    "goal_jitter_rate": ("nearby_p",),
    "feasible_jitter": ("perturb_to_feasible",),
    "far_goal_penalty": ("nearby_penalty_weight", "nearby_action_penalty"),
    "far_goal_distance": ("cells_apart",),
    "entropy_coef": ("ent_coef",),
    "value_coef": ("vf_coef",),
    "clip_value": ("clip_vloss", "clip_range_vf"),
    "initial_std": ("std0",),
    "population_size": ("popsize", "pop_size"),
    "candidate_episodes": ("n_eval_episodes",),
    "initial_mean": ("mu0",),
    "sigma": ("sigma0", "delta_std"),
    "sigma_schedule": ("sigma_scheduler_args",),
    "extra_variance": ("noise_scheduler_args",),
    "latent_size": ("z_dim", "latent_dim"),
    "architecture": ("use_ConvVAE",),
    "normalize_obs": ("standardize_obs",),
    "normalize_reward": ("standardize_reward",),
    "normalize_advantage": ("norm_adv", "center_adv", "standardize_adv"),
}
_SPEC_FIELDS = {"seed": "seeds", "seeds": "seeds", "steps": "steps", "total_timesteps": "steps", "device": "device"}
# What other libraries have, and a similar name of ours would be mistaken for.
_ABSENT = {
    **{
        (algorithm, name): advice
        for algorithm in ("ddpg", "td3", "sac")
        for name, advice in (
            ("polyak", "set tau, which is 1 − polyak"),
            ("gradient_steps", "set updates_per_step, which is gradient_steps divided by train_every"),
            ("qf_lr", "the critics' rate is value_lr"),
            ("q_lr", "the critics' rate is value_lr"),
        )
    },
    **{
        (algorithm, name): advice
        for algorithm in ("her", "goal-gail", "curious", "diayn", "music")
        for name, advice in (
            ("polyak", "set tau, which is 1 − polyak"),
            ("rollout_batch_size", "the episodes of a cycle are num_envs"),
            ("n_test_rollouts", "set eval_episodes"),
        )
    },
    ("vae", "epochs"): "the budget counts epochs with spec.unit: iterations",
    ("ppo", "target_kl"): "epochs never stop early here; kl_coef with kl_target penalises the KL divergence instead",
    ("ppo", "num_minibatches"): "give their size instead: minibatch_size is rollout_steps divided by their number",
}
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
_OUT_OF_RANGE = {"greater_than", "greater_than_equal", "less_than", "less_than_equal"}


class BuiltinChecker:
    def check(self, parameters: Parameters) -> Profile:
        settings = resolve(parameters)
        typed = settings.model_dump(mode="json", exclude_unset=True)
        return Profile(
            parameters={
                name: _lookup(typed, name) if "." in name else typed[name]
                for name, value in parameters.items()
                if value is not None
            },
            task=settings.task(),
            batch=settings.batch(),
            shape=settings.shape(),
            objective=settings.objective(),
            memory=settings.memory(),
            warmup=settings.warmup(),
        )


checker: Checker = BuiltinChecker()


def resolve(parameters: Parameters) -> Settings:
    """The settings that these parameters stand for, with every default. Raises `InvalidInput`."""
    model = _model(parameters.get("algorithm"))
    given = _nested(parameters)
    try:
        settings = model.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(_problems(parameters["algorithm"], error)) from None
    for name, value in given.items():
        # Pydantic would read `true` as 1.
        if (value is True or value is False) and getattr(settings, name) is not value:
            raise InvalidInput([Problem((name,), f"must be a number, not {str(value).lower()}")])
    return settings


def allowed_range(field: FieldInfo) -> str:
    limits = [(words, getattr(rule, bound, None)) for bound, words in _BOUNDS.items() for rule in field.metadata]
    return " and ".join(f"{words} {limit}" for words, limit in limits if limit is not None)


@cache
def model_of(algorithm: str) -> type[Settings]:
    model: type[Settings] = pkgutil.resolve_name(f"{__package__}.{ALGORITHMS[algorithm]}")
    return model


def _model(algorithm: Any) -> type[Settings]:
    if isinstance(algorithm, str) and algorithm in ALGORITHMS:
        return model_of(algorithm)
    names = ", ".join(ALGORITHMS)
    if algorithm is None:
        message = f"is required by the built-in trainer, which has: {names}"
    else:
        message = f"must be one of: {names}, not {algorithm!r}{did_you_mean(str(algorithm), ALGORITHMS)}"
    raise InvalidInput([Problem(("algorithm",), message)])


def _nested(parameters: Parameters) -> Parameters:
    """Drop the nulls, and lay each dotted name over a copy of its mapping."""
    nested = {name: value for name, value in parameters.items() if value is not None and "." not in name}
    if len(nested) == len(parameters):
        return nested
    for name in sorted(name for name, value in parameters.items() if value is not None and "." in name):
        *parents, key = name.split(".")
        mapping = nested
        for parent in parents:
            inner = mapping.get(parent, {})
            if not isinstance(inner, dict):
                raise InvalidInput([Problem((name,), f"sets a key of {parent}, which is not a mapping")])
            mapping[parent] = mapping = dict(inner)
        mapping[key] = parameters[name]
    return nested


def _lookup(value: Any, name: str) -> Any:
    for key in name.split("."):
        value = value[key]
    return value


def _problems(algorithm: str, error: ValidationError) -> Iterator[Problem]:
    for details in error.errors():
        name, *inner = details["loc"]
        field = model_of(algorithm).model_fields.get(str(name))
        if field is None:
            yield Problem((name,), _unknown(str(name), algorithm))
        elif field.annotation == Schedule and inner:
            yield from _schedule_problems(str(name), details)
        else:
            yield Problem((name, *inner), _message(details, field))


def _schedule_problems(name: str, details: ErrorDetails) -> Iterator[Problem]:
    """Pydantic reports on both forms of a schedule. Only the form that was written matters."""
    if len(details["loc"]) > 2:
        key = str(details["loc"][2])
        field = Ramp.model_fields.get(key)
        yield Problem((name, key), _message(details, field) if field else "a schedule has only to, start and end")
    elif not isinstance(details["input"], dict):
        yield Problem(
            (name,), f"must be constant, linear or a mapping with to, start and end, not {details['input']!r}"
        )


def _unknown(name: str, algorithm: str) -> str:
    if name in _SPEC_FIELDS:
        return f"is not a parameter; set spec.{_SPEC_FIELDS[name]}"
    if (algorithm, name) in _ABSENT:
        return _ABSENT[algorithm, name]
    fields = model_of(algorithm).model_fields
    ours = next((ours for ours in fields if name in OTHER_NAMES.get(ours, ())), name)
    return f"{algorithm} has no such setting{did_you_mean(ours, fields)}"


def _message(details: ErrorDetails, field: FieldInfo) -> str:
    kind, value = details["type"], details["input"]
    if kind == "missing":
        return "is required"
    if kind == "value_error":
        return str(details["ctx"]["error"])
    if kind in _OUT_OF_RANGE and (allowed := allowed_range(field)):
        return f"must be {allowed}, not {value!r}"
    if kind == "int_from_float":
        return f"must be a whole number, not {value!r}; to draw one, use `integer` or `step`"
    wanted = {"tuple_type": "must be a list", "dict_type": "must be a mapping"}.get(kind, details["msg"])
    return f"{wanted.replace('Input should', 'must').partition(', unable')[0]}, not {value!r}"
