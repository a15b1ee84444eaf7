"""A pixel task that a CPU learns in a minute or so."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

CELLS, PIXELS_PER_CELL = 6, 2


class Catch(gymnasium.Env[Any, Any]):
    """A ball falls down a random column. Move the paddle left, nowhere or right: a catch pays 1, and a miss −1.

    The observation is a grey image, channels last. The paddle starts in a random column, and can always get there.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's own convention)

    def __init__(self, render_mode: str | None = None) -> None:
        side = CELLS * PIXELS_PER_CELL
        self.observation_space = spaces.Box(0, 255, (side, side, 1), np.uint8)
        self.action_space = spaces.Discrete(3)
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._ball, self._paddle = self.np_random.integers(CELLS, size=2).tolist()
        self._fallen = 0
        return self._draw(PIXELS_PER_CELL), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._paddle = min(max(self._paddle + int(action) - 1, 0), CELLS - 1)
        self._fallen += 1
        if self._fallen < CELLS - 1:
            return self._draw(PIXELS_PER_CELL), 0.0, False, False, {}
        caught = self._ball == self._paddle
        return self._draw(PIXELS_PER_CELL), 1.0 if caught else -1.0, True, False, {"is_success": caught}

    def render(self) -> Any:
        return self._draw(32).repeat(3, axis=2) if self.render_mode == "rgb_array" else None

    def _draw(self, scale: int) -> np.ndarray:
        cells = np.zeros((CELLS, CELLS, 1), np.uint8)
        cells[self._fallen, self._ball] = cells[-1, self._paddle] = 255
        return cells.repeat(scale, axis=0).repeat(scale, axis=1)


gymnasium.register("Catch-v0", f"{__name__}:Catch")
