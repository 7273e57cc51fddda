"""A forked process that takes over some environments, in whatever state they are, and steps them from then on."""

import gc
import multiprocessing
import os
import pickle
import select
import signal
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import torch

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.episodes import Ending, Episodes, step_together

_FORK = multiprocessing.get_context("fork")
FORWARDED = ("begin", "step", "act", "outcome", "save", "restore", "close", "forget_actions")
"""The methods of `Episodes` that need the simulator, or the actions kept beside it."""
AWAKE_SECONDS = 0.001
"""How long each side looks for the other's message before it sleeps. Waking a core can take longer than a step."""
CLOSE_SECONDS = 1


class HelperDied(BaseException):
    """No `Exception`, so that it is blamed on no trial: any of the helper's environments may have caused it."""

    def __init__(self, code: int) -> None:
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with exit code {code}"
        super().__init__(f"A process that stepped environments {how}.")
        self.code = code


class Helper:
    """Each `Episodes` that it takes stays behind as a stand-in, whose `observation`, `length` and `ended` keep up."""

    def __init__(self, envs: Sequence[Episodes], siblings: Sequence["Helper"]) -> None:
        ours, theirs = _FORK.Pipe()
        self._line, self._envs = _Line(ours), envs
        inherited = [ours, *(sibling._line.connection for sibling in siblings)]
        self._process = _FORK.Process(target=_serve, args=(envs, theirs, inherited))
        self._process.start()
        theirs.close()
        for key, env in enumerate(envs):
            env.away = self, key
            for name in FORWARDED:
                setattr(env, name, partial(self._call, key, name))

    def start_step(self, keys: list[int], actions: Sequence[Any]) -> None:
        self._send(("all", keys, actions))

    def finish_step(self) -> tuple[Array, list[float], dict[int, Ending], dict[int, Exception]]:
        """The observations, rewards, endings and errors, by position among the keys."""
        keys, observations, lengths, rewards, endings, errors = self._receive()
        for key, observation, length in zip(keys, observations, lengths, strict=True):
            env = self._envs[key]
            env.observation, env.length = observation, length
        for place, (_, ended) in endings.items():
            self._envs[keys[place]].ended += ended
        endings = {place: ending for place, (ending, _) in endings.items()}
        return observations, rewards, endings, {place: error.rebuilt() for place, error in errors.items()}

    def close(self) -> None:
        self._line.connection.close()
        self._process.join(CLOSE_SECONDS)
        self._process.kill()
        self._process.join()
        self._process.close()

    def _call(self, key: int, name: str, *arguments: Any, **keywords: Any) -> Any:
        self._send((name, key, (arguments, keywords)))
        env = self._envs[key]
        result, env.observation, env.length, ended = self._receive()
        env.ended += ended
        if isinstance(result, _Raised):
            raise result.rebuilt()
        return result

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `_receive` tells how it died
            self._line.send(message)

    def _receive(self) -> Any:
        with suppress(EOFError, OSError):
            # Its pipe does not tell whether it lives, as a process that an environment forked may hold that open.
            while not (ready := self._line.wait(1)) and self._process.is_alive():
                pass
            if ready:
                return self._line.receive()
        self._process.join()
        raise HelperDied(self._process.exitcode or 0)


class _Line:
    """One end of a pipe. `Connection.poll` and `send` would cost as much as a robot's step."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self._poller = connection, select.poll()
        self._poller.register(connection, select.POLLIN)

    def send(self, message: object) -> None:
        self.connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def wait(self, seconds: float) -> bool:
        asleep_at = time.perf_counter() + AWAKE_SECONDS
        while not self._poller.poll(0):
            if time.perf_counter() > asleep_at:
                return bool(self._poller.poll(1000 * seconds))
            os.sched_yield()  # the other side may be waiting for this very core
        return True

    def receive(self) -> Any:
        return pickle.loads(self.connection.recv_bytes())


class _Raised(NamedTuple):
    """An exception as text, since a user's own may not survive pickling."""

    name: str
    message: str
    explained: bool
    """Whether it is a `SweepError`, whose message says it all."""
    trace: str

    @classmethod
    def of(cls, error: Exception) -> "_Raised":
        explained = isinstance(error, SweepError)
        trace = "".join(traceback.format_exception(error)) if error.__cause__ or not explained else ""
        return cls(type(error).__name__, str(error), explained, trace)

    def rebuilt(self) -> Exception:
        error: Exception = type(self.name, (SweepError if self.explained else Exception,), {})(self.message)
        error.__cause__ = Exception(f"in a helper process:\n{self.trace}") if self.trace else None
        return error


def _serve(envs: Sequence[Episodes], connection: Connection, inherited: Sequence[Connection]) -> None:
    # Collecting the lane's garbage would copy its pages, and might free tensors on a GPU that a fork cannot use.
    gc.freeze()
    for other in inherited:
        other.close()  # or a helper would never see its lane go
    # Environments that draw from the global generators must not meet the same noise in every process.
    np.random.seed()
    torch.default_generator.seed()
    for env in envs:
        env.ended.clear()  # the stand-in has these
    line, shape = _Line(connection), envs[0].env.observation_space.shape or ()
    with suppress(EOFError, OSError):
        while True:
            line.wait(0)
            name, which, given = line.receive()
            line.send(_step(envs, which, given, shape) if name == "all" else _answer(envs[which], name, *given))


def _step(envs: Sequence[Episodes], keys: list[int], actions: Sequence[Any], shape: tuple[int, ...]) -> object:
    chosen = [envs[key] for key in keys]
    observations, rewards = np.zeros((len(keys), *shape)), [0.0] * len(keys)
    errors: dict[int, Exception] = {}
    endings = step_together(list(enumerate(chosen)), actions, observations, rewards, errors)
    ended = {place: (ending, chosen[place].take_ended()) for place, ending in endings.items()}
    raised = {place: _Raised.of(error) for place, error in errors.items()}
    return keys, observations, [env.length for env in chosen], rewards, ended, raised


def _answer(env: Episodes, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
    try:
        result = getattr(env, name)(*arguments, **keywords)
    except Exception as error:
        result = _Raised.of(error)
    ended, env.ended = env.ended, []
    return result, env.observation, env.length, ended
