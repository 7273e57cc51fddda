"""LunarLander's step in plain floats. Gymnasium spends more time on numpy scalars than Box2D does on the physics.

The arithmetic must round as Gymnasium's does, so the order of its operations matters.
"""

import math
from typing import Any

import numpy as np

from rlsweep_trainer.envs.making import Step, Transition


def lander_step(env: Any) -> Step | None:
    if env.enable_wind:
        return None
    from gymnasium.envs.box2d import lunar_lander as model

    scale, rate = model.SCALE, model.FPS
    half_width, half_height = model.VIEWPORT_W / scale / 2, model.VIEWPORT_H / scale / 2
    throttles = _throttles if env.continuous else [(0.0, 0.0), (0.0, -1.0), (1.0, 0.0), (0.0, 1.0)].__getitem__

    def simulate(action: Any) -> tuple[float, float]:
        main, side = throttles(action)
        _fire(model, env.lander, main, side, env.np_random.random)
        env.world.Step(1.0 / rate, 180, 60)
        return main, side

    def read(powers: tuple[float, float]) -> Transition:
        craft, (main, side) = env.lander, powers
        place, speed, angle = craft.position, craft.linearVelocity, craft.angle
        x, y = (place.x - half_width) / half_width, (place.y - (env.helipad_y + model.LEG_DOWN / scale)) / half_height
        dx, dy = speed.x * half_width / rate, speed.y * half_height / rate
        left, right = float(env.legs[0].ground_contact), float(env.legs[1].ground_contact)
        observation = np.array((x, y, dx, dy, angle, 20.0 * craft.angularVelocity / rate, left, right), "f")

        distance, pace = math.sqrt(x * x + y * y), math.sqrt(dx * dx + dy * dy)
        before = env.prev_shaping
        env.prev_shaping = -100 * distance - 100 * pace - 100 * abs(angle) + 10 * left + 10 * right
        if not craft.awake:
            return observation, 100, True, False, None
        if env.game_over or abs(x) >= 1:
            return observation, -100, True, False, None
        return observation, env.prev_shaping - before - main * 0.3 - abs(side) * 0.03, False, False, None

    return Step(simulate, read)


def _throttles(action: Any) -> tuple[float, float]:
    """The main engine's power and the side engines' signed power. Each is off or at least half."""
    main, side = action.tolist()
    return (main + 1) / 2 if main > 0 else 0.0, side if abs(side) > 0.5 else 0.0


def _fire(model: Any, craft: Any, main: float, side: float, random: Any) -> None:
    scale = model.SCALE
    # The jitter is drawn even when no engine fires.
    along, across = (2 * random() - 1) / scale, (2 * random() - 1) / scale
    angle, place = craft.angle, craft.position
    sin, cos, x, y = math.sin(angle), math.cos(angle), place.x, place.y
    if main:
        depth, force = model.MAIN_ENGINE_Y_LOCATION / scale + 2 * along, -model.MAIN_ENGINE_POWER
        u, v = sin * depth - cos * across, -cos * depth - sin * across
        craft.ApplyLinearImpulse((u * force * main, v * force * main), (x + u, y + v), True)
    if side:
        reach, force = 3 * across + math.copysign(model.SIDE_ENGINE_AWAY / scale, side), -model.SIDE_ENGINE_POWER
        u, v = sin * along - cos * reach, -cos * along - sin * reach
        nozzle = x + u - sin * 17 / scale, y + v + cos * model.SIDE_ENGINE_HEIGHT / scale
        craft.ApplyLinearImpulse((u * force * abs(side), v * force * abs(side)), nozzle, True)
