"""Frames for environments that are points in a square."""

from collections.abc import Callable, Iterable

import numpy as np

from rlsweep_trainer.arrays import Array

Colour = tuple[int, int, int]
HAND, OBJECT, GOAL, OTHER, WALL = (0, 0, 0), (220, 120, 40), (120, 200, 120), (170, 170, 200), (60, 60, 60)
PIXELS = 300


def drawn(
    low: float,
    high: float,
    discs: Iterable[tuple[Array, float, Colour]],
    is_free: Callable[[Array], Array] | None = None,
) -> Array:
    """Each disc is a centre, a radius and a colour. Later ones cover earlier ones."""
    along = np.linspace(low, high, PIXELS)
    points = np.stack(np.meshgrid(along, along[::-1]), axis=-1)
    frame = np.full((PIXELS, PIXELS, 3), 255, np.uint8)
    for centre, radius, colour in discs:
        frame[np.linalg.norm(points - centre, axis=-1) < radius] = colour
    if is_free:
        frame[~is_free(points)] = WALL
    return frame
