"""Where an environment's frames go: nowhere, into a window, or into MP4 files."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rlsweep_core.errors import InvalidInput, SweepError

if TYPE_CHECKING:
    from rlsweep_trainer.envs.making import Env

_EXTRA = "pip install 'rlsweep[video]'"
# Some environments step 500 times a second, which players cannot show.
_MAX_RATE = 60


class View:
    def __init__(self, mode: str | None, record: Path | None, cleanup: ExitStack) -> None:
        self.mode, self._record, self._cleanup = mode, record, cleanup
        self._shared: Callable[[], None] | None = None

    @contextmanager
    def episode(self, env: "Env", name: str) -> Iterator[Callable[[], None]]:
        """Gives what to call after the reset and after each step."""
        if self.mode and self.mode not in env.metadata.get("render_modes", ()):
            raise InvalidInput(f"The environment has no render mode {self.mode!r}.")
        if self.mode and (renderer := _mujoco_renderer(env)) and renderer.viewer is None:
            if _headless() and "MUJOCO_GL" not in os.environ:
                os.environ["MUJOCO_GL"] = _offscreen_backend()
            # A maze keeps its view from above: a camera that followed the body would be in the walls.
            if hasattr(env.unwrapped, "mujoco_renderer"):
                _set_stage(renderer, self.mode)
            # A closed renderer keeps its OpenGL context, whose finaliser prints a traceback if it runs as Python exits.
            self._cleanup.callback(vars(renderer).clear)
        if self._record is None:
            yield lambda: None
        elif self._record.suffix.lower() == ".mp4":
            self._shared = self._shared or self._cleanup.enter_context(_filming(env, self._record))
            yield self._shared
        else:
            with _filming(env, self._record / f"episode-{name}.mp4") as shoot:
                yield shoot


@contextmanager
def screen(window: bool, record: Path | None) -> Iterator[View]:
    from gymnasium.error import DependencyNotInstalled

    if window and record:
        raise InvalidInput("An environment draws either into a window or into a recording: choose one.")
    if window and _headless():
        raise InvalidInput("There is no display to open a window on. A recording needs none.")
    if record and record.suffix.lower() in (".gif", ".avi", ".mov", ".mkv", ".webm"):
        raise InvalidInput(f"A recording is an .mp4 file, or a folder for one of each episode, unlike {record.name}.")
    if record and not find_spec("av"):
        raise SweepError(f"Recording needs an extra: {_EXTRA}")
    # pygame would greet on standard output, and complain of a missing sound card.
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    try:
        with ExitStack() as cleanup:
            yield View("human" if window else "rgb_array" if record else None, record, cleanup)
    except DependencyNotInstalled as error:
        raise SweepError(f"Drawing this environment needs an extra: {_EXTRA} ({error})") from None


def _headless() -> bool:
    return sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@contextmanager
def _filming(env: "Env", path: Path) -> Iterator[Callable[[], None]]:
    """H.264 in the colour format that every browser and slide program plays, at the environment's own speed."""
    import av

    rate = Fraction(env.metadata.get("render_fps") or 30).limit_denominator(1000)
    stride, calls = -(-rate // _MAX_RATE), 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w", format="mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate / stride, options={"crf": "20", "preset": "veryfast"})
        stream.pix_fmt = "yuv420p"

        def shoot() -> None:
            nonlocal calls
            if calls % stride == 0:
                frame = _even(env.render())
                if not calls:
                    stream.height, stream.width = frame.shape[:2]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            calls += 1

        try:
            yield shoot
        finally:
            if calls:
                container.mux(stream.encode(None))


def _even(frame: Any) -> Any:
    """The colour format halves both sides."""
    height, width = frame.shape[:2]
    return np.ascontiguousarray(frame[: height - height % 2, : width - width % 2, :3], np.uint8)


def _mujoco_renderer(env: "Env") -> Any:
    """Gymnasium-Robotics' mazes leave the drawing to an environment that they hold."""
    bare = env.unwrapped
    owners = (each for each in (bare, *vars(bare).values()) if hasattr(each, "mujoco_renderer"))
    return next((owner.mujoco_renderer for owner in owners), None)


def _set_stage(renderer: Any, mode: str) -> None:
    """Keep a MuJoCo body in the picture and on a floor, however far it runs. None of this touches the physics."""
    import mujoco

    model = renderer.model
    track = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_CAMERA, "track")
    if track < 0 or renderer.camera_id not in (-1, track):
        return
    for plane in np.flatnonzero((model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_size[:, 0] > 0)):
        if (material := model.geom_matid[plane]) >= 0 and not model.mat_texuniform[material]:
            model.mat_texrepeat[material] /= model.geom_size[plane, :2]
            model.mat_texuniform[material] = True
        model.geom_size[plane, :2] = 0  # without an end
    # Shadows fall only near the start, and without a GPU they are slow and leave stripes.
    model.light_castshadow[:] = False
    # Gymnasium's default camera stands still.
    renderer.camera_id = track
    if mode == "human":
        renderer.render(mode)
        renderer.viewer.cam.type, renderer.viewer.cam.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, track


def _offscreen_backend() -> str:
    """The GPU's if it works. Each is tried in a process of its own, as PyOpenGL cannot change its mind."""
    probe = [sys.executable, "-P", "-c", "import mujoco; mujoco.GLContext(8, 8).make_current()"]
    for backend in ("egl", "osmesa"):
        if subprocess.run(probe, env={**os.environ, "MUJOCO_GL": backend}, capture_output=True).returncode == 0:
            return backend
    raise SweepError("Without a display MuJoCo needs EGL or OSMesa. On Debian or Ubuntu: apt-get install libosmesa6")
