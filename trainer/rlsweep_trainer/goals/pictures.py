"""Pictures for the report, from environments that are mazes: where the agent succeeds, and where the expert went."""

import io
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from rlsweep_core.training import Files
from rlsweep_trainer.actors import Actor
from rlsweep_trainer.arrays import Array, Arrays

KEPT_MAPS, ACROSS = 20, 5
WALL = 60
_HEAT = np.array([(165, 0, 38), (255, 255, 191), (49, 54, 149)])
"""From failure to success. Red and blue, as red and green look alike to many."""


@runtime_checkable
class Maze(Protocol):
    walls: Array
    """Whether each cell is one, `[x, y]`."""
    cell_size: float

    def survey(self, act: Callable[[Array], Array], rng: np.random.Generator, steps: int) -> Array:
        """For each cell the share of the goals in it that `act` reaches, given observations as vectors."""

    def is_free(self, points: Array) -> Array: ...


class SuccessMaps:
    """Those of the latest evaluations. There are none unless the environment is a `Maze`."""

    def __init__(self, env: Any) -> None:
        self._walls = env.walls if isinstance(env, Maze) else np.empty((0, 0), bool)
        self._maps, self._steps = np.zeros((KEPT_MAPS, *self._walls.shape), np.float32), np.zeros(KEPT_MAPS, np.int64)

    def arrays(self) -> Arrays:
        return {"success_maps": self._maps, "success_map_steps": self._steps} if self._walls.size else {}

    def survey(self, env: Any, actor: Actor, rng: np.random.Generator, horizon: int, steps: int) -> dict[str, float]:
        # Wrappers may change what the policy sees, and the survey goes past them.
        if not self._walls.size or actor.settings.wrappers:
            return {}
        found = env.unwrapped.survey(lambda seen: actor.to_env(actor.samples(seen)), rng, horizon)
        self._maps[:], self._steps[:] = [*self._maps[1:], found], [*self._steps[1:], steps]
        return {"success_rate": float(found[~self._walls].mean())}

    def files(self) -> Files:
        taken = [(int(steps), found) for steps, found in zip(self._steps, self._maps, strict=True) if steps]
        if not taken:
            return {}
        width, height = 4 * self._walls.shape[0] + 8, 4 * self._walls.shape[1] + 20
        sheet = Image.new("RGB", (width * min(len(taken), ACROSS), height * -(-len(taken) // ACROSS)), "white")
        for index, (steps, found) in enumerate(taken):
            left, top = width * (index % ACROSS) + 4, height * (index // ACROSS)
            sheet.paste(self._heat_map(found, 4), (left, top + 16))
            ImageDraw.Draw(sheet).text((left, top + 3), f"{steps:,}: {found[~self._walls].mean():.0%}", "black")
        return {"success-by-goal.png": _png(self._heat_map(taken[-1][1], 12)), "success-over-time.png": _png(sheet)}

    def _heat_map(self, found: Array, pixels: int) -> Image.Image:
        colours = np.stack([np.interp(found, (0, 0.5, 1), channel) for channel in _HEAT.T], axis=-1)
        return plan(self._walls, pixels, colours)


def plan(walls: Array, pixels: int, floor: Array | int = 255) -> Image.Image:
    """A maze from above, with `pixels` to a cell."""
    cells = np.where(walls[..., None], np.full(3, WALL), floor).astype(np.uint8).swapaxes(0, 1)[::-1]
    return Image.fromarray(cells.repeat(pixels, 0).repeat(pixels, 1))


def paths_picture(maze: Maze, paths: Sequence[Array]) -> bytes:
    """Each path, `[steps, 2]`, in a colour of its own, with a dot where it ends."""
    picture = plan(maze.walls, 12)
    pen = ImageDraw.Draw(picture)
    for index, path in enumerate(paths):
        points = [(12 * x, picture.height - 12 * y) for x, y in (path / maze.cell_size).tolist()]
        colour = ImageColor.getrgb(f"hsl({360 * index // len(paths)}, 80%, 42%)")
        pen.line(points, colour, width=2)
        x, y = points[-1]
        pen.ellipse((x - 4, y - 4, x + 4, y + 4), colour)
    return _png(picture)


def _png(picture: Image.Image) -> bytes:
    written = io.BytesIO()
    picture.save(written, "PNG")
    return written.getvalue()
