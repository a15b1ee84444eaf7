"""Recording an episode as an MP4 file, frame by frame, so that a long one needs no more memory."""

import logging
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from rlexp.core.files import replacing
from rlexp.envs.recipe import Env

log = logging.getLogger(__name__)


class Video:
    """A video that cannot be written is reported, and costs nothing else."""

    def __init__(self, path: Path, env: Env) -> None:
        self._path, self._env = path, env
        self._stack = ExitStack()
        self._encoder: Any = None
        self._failed = False

    def __enter__(self) -> Self:
        self.capture()
        return self

    def capture(self) -> None:
        if self._failed:
            return
        frame = np.ascontiguousarray(np.asarray(self._env.render(), np.uint8)[..., :3])
        try:
            if self._encoder is None:
                self._start(width=frame.shape[1], height=frame.shape[0])
            self._encoder.send(frame)
        except OSError as error:
            self._fail(error)

    def _start(self, width: int, height: int) -> None:
        import imageio_ffmpeg

        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._encoder = imageio_ffmpeg.write_frames(
            str(self._stack.enter_context(replacing(self._path.absolute()))),
            (width, height),
            fps=self._env.metadata.get("render_fps") or 30,
            macro_block_size=1,
            ffmpeg_log_level="error",
            output_params=["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-f", "mp4"],  # H.264 needs even sides
        )
        self._stack.callback(self._encoder.close)
        self._encoder.send(None)

    def _fail(self, error: OSError) -> None:
        self._failed = True
        self._stack.__exit__(type(error), error, None)
        log.warning(f"Could not write {self._path}: {str(error).splitlines()[0]}")

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            self._stack.__exit__(kind, error, trace)
        except OSError as failure:
            self._fail(failure)
