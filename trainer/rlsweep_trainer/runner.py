"""The one loop around every algorithm: legs, metrics, snapshots and interruptions."""

import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch

from rlsweep_core.errors import Blocked, SweepError
from rlsweep_core.training import Assignment, Lane, Parameters, Runner
from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.arrays import Arrays
from rlsweep_trainer.envs.episodes import resumes_exactly
from rlsweep_trainer.envs.making import describe
from rlsweep_trainer.envs.spreading import spreading
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.nn.threads import threading_products
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.common import EnvSettings
from rlsweep_trainer.snapshots import Snapshot, to_files
from rlsweep_trainer.trial import EnvTrial, Metrics, Trial

EVALUATIONS = 20
"""Over the budget, unless `eval_every` says otherwise."""


class BuiltinRunner:
    def batch(self, parameters: Parameters) -> str | None:
        return resolve(parameters).batch()

    def is_movable(self, parameters: Parameters) -> bool:
        settings = resolve(parameters)
        return not isinstance(settings, EnvSettings) or resumes_exactly(settings)

    def run(self, legs: Sequence[Assignment], lane: Lane) -> None:
        # With more threads, sums would be split in ways that depend on the batch.
        torch.set_num_threads(1)
        # One trial's overflow is that trial's result, and no cause for warnings.
        with (
            spreading(lane) as spreader,
            threading_products(spreader.usable_cpus),
            ExitStack() as closing,
            np.errstate(all="ignore"),
        ):
            device = _device(lane)
            trials = {trial: leg for leg in legs if (trial := _start(leg, closing))}
            batches = _by_spaces([trial for trial, leg in trials.items() if _goes_on(trial, leg, lane)])
            while batches := [batch for batch in batches if batch]:
                for batch in batches:
                    ended = _iterate(batch, device)
                    batch[:] = [trial for trial in batch if _settle(trial, trials[trial], lane, ended.get(trial))]


runner: Runner = BuiltinRunner()


def _device(lane: Lane) -> torch.device:
    if lane.gpu is None:
        return CPU
    device = torch.device("cuda", lane.gpu)
    try:
        torch.ones(1, device=device).add_(1).item()
    except (AssertionError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise Blocked(
            f"torch {torch.__version__} cannot use GPU {lane.gpu} ({reason}); "
            "use a trainer image built for CUDA, or set `device: cpu`"
        ) from error
    return device


def _iterate(batch: Sequence[Trial[Any]], device: torch.device) -> dict[Trial[Any], Metrics]:
    try:
        return type(batch[0]).iterate(batch, device)
    except torch.OutOfMemoryError as error:
        # The worker answers this by splitting the pack.
        raise MemoryError(str(error)) from error


def _start(leg: Assignment, closing: ExitStack) -> Trial[Any] | None:
    try:
        settings = resolve(leg.parameters)
        trial = trial_class(settings)(settings, leg.seed)
        closing.callback(_close, trial)
        if isinstance(trial, EnvTrial):
            trial.check_evaluation()
        own = Snapshot.read(leg.snapshot) if leg.snapshot else None
        if teacher := Snapshot.read(leg.donor) if leg.donor else own:
            teacher.teach(trial)
        if own is None:
            for env in trial.envs:
                env.begin(leg.start)
        elif lost := own.resume(trial):
            leg.log(f"Resuming is not exact: {lost} episode(s) did not replay as saved, and began anew.\n".encode())
    except Exception as error:
        _fail(leg, error)
        return None
    setattr(trial, leg.unit, leg.start)
    return trial


def _close(trial: Trial[Any]) -> None:
    for env in (*trial.envs, *trial.eval_envs):
        # The leg has ended by now, and its result stands.
        with suppress(Exception):
            env.close()


def _by_spaces(trials: Sequence[Trial[Any]]) -> list[list[Trial[Any]]]:
    """A batch key cannot know what `env_kwargs` and wrappers do to the spaces."""
    batches: dict[bytes, list[Trial[Any]]] = {}
    for trial in trials:
        space = trial.action_space
        bounds = b"".join(getattr(space, side, np.empty(0)).tobytes() for side in ("low", "high"))
        batches.setdefault(f"{trial.observation_size} {space}".encode() + bounds, []).append(trial)
    return list(batches.values())


def _settle(trial: Trial[Any], leg: Assignment, lane: Lane, metrics: Metrics | None) -> bool:
    """Deal with what `iterate` did to a trial, and say whether it trains on."""
    if trial.error:
        _fail(leg, trial.error, _blame(trial))
        return False
    if metrics is None:
        return _goes_on(trial, leg, lane) if trial.takes_turns and leg.interrupted else True
    trial.iterations, trial.unsaved = trial.iterations + 1, True
    metrics = trial.episode_metrics() | metrics
    step = getattr(trial, leg.unit)
    broken = _not_finite(metrics) or _not_finite(trial.learned())
    if not broken and isinstance(trial, EnvTrial) and _evaluation_due(trial, leg, step):
        try:
            metrics |= {f"eval_{name}": value for name, value in trial.evaluate().items()}
        except Exception as error:
            _fail(leg, error, f"in evaluation, {_blame(trial)}")
            return False
        broken = _not_finite(metrics)
    if broken:
        leg.diverge(step, f"{broken} is not finite")
        return False
    leg.report(step, metrics)
    return _goes_on(trial, leg, lane)


def _not_finite(numbers: Metrics | Arrays) -> str | None:
    return next((name for name, value in numbers.items() if not np.isfinite(value).all()), None)


def _blame(trial: Trial[Any]) -> str:
    return f"{trial.settings.env} raised " if isinstance(trial, EnvTrial) else ""


def _evaluation_due(trial: EnvTrial[Any], leg: Assignment, step: int) -> bool:
    scored = leg.metric.startswith("eval_")
    if not (scored or trial.settings.evaluates):
        return False
    every = trial.settings.eval_every or max(1, leg.budget // EVALUATIONS)
    # A scheduler needs a score from the end of each leg.
    return bool(step // every > trial.boundary // every or step >= (leg.until if scored else leg.budget))


def _goes_on(trial: Trial[Any], leg: Assignment, lane: Lane) -> bool:
    """At an iteration boundary: finish, save or leave as the leg asks."""
    step: int = getattr(trial, leg.unit)
    if step >= leg.until:
        leg.finish(step, to_files(trial, lane.scratch))
        return False
    interrupted = leg.interrupted
    if trial.unsaved and (interrupted or leg.wants_snapshot(step)):
        leg.save(step, to_files(trial, lane.scratch))
        trial.unsaved = False
    trial.boundary, trial.budget = step, leg.budget
    return not interrupted


def _fail(leg: Assignment, error: Exception, prefix: str = "") -> None:
    unexpected = error.__cause__ if isinstance(error, SweepError) else error
    if unexpected:
        leg.log("".join(traceback.format_exception(unexpected)).encode(errors="replace"))
    leg.fail(str(error) if isinstance(error, SweepError) else prefix + describe(error))
