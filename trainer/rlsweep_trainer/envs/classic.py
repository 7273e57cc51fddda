"""The steps of CartPole, Acrobot and Pendulum in plain floats. Gymnasium's spend their time on numpy scalars.

The arithmetic must round as Gymnasium's does, so the order of its operations matters, and `x**2` is not `x * x`.
"""

from collections.abc import Callable
from functools import cache
from math import cos, pi, sin
from struct import Struct
from typing import Any

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Step, Transition

_SHOULDER_PULL, _ELBOW_PULL = 1.5 * 9.8, 0.5 * 9.8
_QUARTER_TURN, _TURN = pi / 2, 2 * pi


@cache
def _same_sines() -> bool:
    """Numpy's wheels take sines from the C library, as `math` does, but other builds bring their own."""
    angles = np.linspace(-10, 10, 500).tolist()
    return all(np.sin(angle) == sin(angle) and np.cos(angle) == cos(angle) for angle in angles)


def _observation(size: int) -> tuple[Array, Callable[..., None], bytearray]:
    """An array, and a way to write floats into its memory that is several times faster than numpy's."""
    memory = bytearray(4 * size)
    return np.frombuffer(memory, np.float32), Struct(f"{size}f").pack_into, memory


def cartpole_step(env: Any) -> Step | None:
    if not _same_sines():
        return None
    mass, pole_mass, length, moment = env.total_mass, env.masspole, env.length, env.polemass_length
    gravity, dt, pushes = env.gravity, env.tau, (-env.force_mag, env.force_mag)
    edge, tipped = env.x_threshold, env.theta_threshold_radians
    rewards = (0.0, -1.0) if env._sutton_barto_reward else (1.0, 1.0)
    observation, write, memory = _observation(4)

    def step(action: int) -> Transition:
        state = env.state
        place, speed, angle, spin = state if type(state) is tuple else state.tolist()
        upright, lean = cos(angle), sin(angle)
        drive = (pushes[action] + moment * (spin * spin) * lean) / mass
        tipping = (gravity * lean - upright * drive) / (length * (4 / 3 - pole_mass * (upright * upright) / mass))
        place, speed = place + dt * speed, speed + dt * (drive - moment * tipping * upright / mass)
        angle, spin = angle + dt * spin, spin + dt * tipping
        env.state = place, speed, angle, spin
        write(memory, 0, place, speed, angle, spin)
        fell = abs(place) > edge or abs(angle) > tipped
        return observation, rewards[fell], fell, False, None

    return Step(step)


def pendulum_step(env: Any) -> Step | None:
    if not _same_sines():
        return None
    pull, leverage, dt, fastest = 3 * env.g / (2 * env.l), 3 / (env.m * env.l**2), env.dt, env.max_speed
    observation, write, memory = _observation(3)

    def step(action: Array) -> Transition:
        state = env.state
        angle, spin = state if type(state) is tuple else state.tolist()
        # The torque's two products are rounded in the action's own type.
        torque = action[0]
        cost = ((angle + pi) % _TURN - pi) ** 2 + 0.1 * spin**2 + float(0.001 * torque**2)
        spin += (pull * sin(angle) + float(leverage * torque)) * dt
        spin = fastest if spin > fastest else -fastest if spin < -fastest else spin
        angle += spin * dt
        env.state = angle, spin
        write(memory, 0, cos(angle), sin(angle), spin)
        return observation, -cost, False, False, None

    return Step(step)


def acrobot_step(env: Any) -> Step | None:
    if not _same_sines():
        return None
    dt, half, sixth = env.dt, env.dt / 2, env.dt / 6
    torques, fastest_u, fastest_v = env.AVAIL_TORQUE, env.MAX_VEL_1, env.MAX_VEL_2
    observation, write, memory = _observation(6)

    def step(action: int) -> Transition:
        """One step of fourth-order Runge-Kutta. The shoulder's and elbow's angles are a and b, their speeds u and v."""
        state, torque = env.state, torques[action]
        a, b, u, v = state if type(state) is tuple else state.tolist()
        du1, dv1 = _swing(a, b, u, v, torque)
        u2, v2 = u + half * du1, v + half * dv1
        du2, dv2 = _swing(a + half * u, b + half * v, u2, v2, torque)
        u3, v3 = u + half * du2, v + half * dv2
        du3, dv3 = _swing(a + half * u2, b + half * v2, u3, v3, torque)
        u4, v4 = u + dt * du3, v + dt * dv3
        du4, dv4 = _swing(a + dt * u3, b + dt * v3, u4, v4, torque)
        a = _wrapped(a + sixth * (u + 2.0 * u2 + 2.0 * u3 + u4))
        b = _wrapped(b + sixth * (v + 2.0 * v2 + 2.0 * v3 + v4))
        u = min(max(u + sixth * (du1 + 2.0 * du2 + 2.0 * du3 + du4), -fastest_u), fastest_u)
        v = min(max(v + sixth * (dv1 + 2.0 * dv2 + 2.0 * dv3 + dv4), -fastest_v), fastest_v)
        env.state = a, b, u, v
        write(memory, 0, cos(a), sin(a), cos(b), sin(b), u, v)
        above = -cos(a) - cos(a + b) > 1.0
        return observation, 0.0 if above else -1.0, above, False, None

    return Step(step)


def _swing(a: float, b: float, u: float, v: float, torque: float) -> tuple[float, float]:
    """Both joints' accelerations (Sutton and Barto, 1998), for links of unit mass, length and moment of inertia."""
    straight, bent = cos(b), sin(b)
    inertia, coupling = 0.25 + (1.25 + straight) + 1.0 + 1.0, 0.25 + 0.5 * straight + 1.0
    on_elbow = _ELBOW_PULL * cos(a + b - _QUARTER_TURN)
    on_shoulder = -0.5 * v**2 * bent - v * u * bent + _SHOULDER_PULL * cos(a - _QUARTER_TURN) + on_elbow
    dv = (torque + coupling / inertia * on_shoulder - 0.5 * u**2 * bent - on_elbow) / (1.25 - coupling**2 / inertia)
    return -(coupling * dv + on_shoulder) / inertia, dv


def _wrapped(angle: float) -> float:
    while abs(angle) > pi:
        angle -= _TURN if angle > 0 else -_TURN
    return angle
