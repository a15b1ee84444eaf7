"""A table for stacked images that keeps each frame once, however many stacks it is in."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlexp.buffers.table import Layout, Table
from rlexp.core.state import Tree

_STACKED = ("obs", "next_obs")
_EPISODES_REMEMBERED = 4096


def _frames_for(capacity: int, count: int) -> int:
    """One for each row, and one more for each episode's first: enough if episodes average 16 steps."""
    return capacity + capacity // 16 + 2 * count


class FrameTable(Table):
    """A row holds the places of its frames in a pool, and a frame lives as long as a row names it.

    Frames are shared only when their bytes are equal, so rows come back exactly as they were put, whatever
    their order or origin. If they share less than was allowed for, the pool grows.
    """

    def __init__(self, capacity: int, layout: Layout) -> None:
        super().__init__(capacity, {name: kind for name, kind in layout.columns.items() if name not in _STACKED}, None)
        codec, count = layout.spaces.observation, layout.frame_stack
        self._count = count
        # Each part of an observation is stacked by itself, so a frame is one piece of each part.
        self._parts = [(f.columns, slice(f.columns.start // count, f.columns.stop // count)) for f in codec.fields]
        self._pool = np.zeros((_frames_for(capacity, count), codec.seen_width // count), np.uint8)
        self._mask = codec.mask  # which is no part of a frame
        self._masks = np.zeros((capacity, 2, codec.width - codec.seen_width), np.uint8)
        self._uses = np.zeros(len(self._pool), np.int32)
        self._places = np.full((capacity, 2, count), -1, np.int32)  # of `obs` and of `next_obs`; −1 in a new row
        self._free: list[int] = []
        self._touched = 0  # the pool beyond this has never been written, and so takes no memory
        self._newest_rows: dict[int, int] = {}  # by episode: where its next row's `obs` is likely to be already
        self.columns |= {name: _Stacks(self, side) for side, name in enumerate(_STACKED)}

    @staticmethod
    def bytes_for(capacity: int, layout: Layout) -> int:
        width, count = layout.spaces.observation.seen_width, layout.frame_stack
        return capacity * (layout.row_bytes - 2 * width + 8 * count) + _frames_for(capacity, count) * (
            width // count + 4
        )

    def put(self, start: int, values: Mapping[str, np.ndarray]) -> None:
        super().put(start, {name: rows for name, rows in values.items() if name not in _STACKED})
        for side, name in enumerate(_STACKED if self._mask else ()):
            self._masks[start : start + len(values[name]), side] = values[name][:, self._mask]
        stacks = zip(self._split(values["obs"]), self._split(values["next_obs"]), strict=True)
        for row, (episode, (obs, next_obs)) in enumerate(
            zip(values["episode_id"].tolist(), stacks, strict=True), start
        ):
            earlier = self._newest_rows.pop(episode, None)
            now = self._keep(obs, [] if earlier is None else self._places[earlier, 1].tolist())
            then = self._keep(next_obs, now[1:])
            self._release(self._places[row].ravel().tolist())
            self._places[row] = now, then
            self._newest_rows[episode] = row
            if len(self._newest_rows) > _EPISODES_REMEMBERED:
                del self._newest_rows[next(iter(self._newest_rows))]

    def _split(self, rows: np.ndarray) -> np.ndarray:
        """(B, width) → (B, frames, frame width)"""
        return np.concatenate([rows[:, whole].reshape(len(rows), self._count, -1) for whole, _ in self._parts], 2)

    def stacks(self, index: Any, side: int) -> np.ndarray:
        frames = self._pool.take(self._places[index, side], axis=0)
        parts = [frames[:, :, piece].reshape(len(frames), whole.stop - whole.start) for whole, piece in self._parts]
        parts += [self._masks[index, side]] if self._mask else []
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def _keep(self, frames: np.ndarray, likely: list[int]) -> list[int]:
        """A place for each frame: the `likely` one, or that of the frame before it, or else a new one."""
        places: list[int] = []
        for i, frame in enumerate(frames):
            content = frame.tobytes()
            place = next((p for p in likely[i : i + 1] + places[-1:] if self._pool[p].tobytes() == content), None)
            if place is None:
                place = self._unused_place()
                self._pool[place] = frame
            self._uses[place] += 1
            places.append(place)
        return places

    def _unused_place(self) -> int:
        if self._free:
            return self._free.pop()
        if self._touched == len(self._pool):
            self._enlarge(self._touched + self._touched // 4 + 1)
        self._touched += 1
        return self._touched - 1

    def _enlarge(self, length: int) -> None:
        pool, uses = np.zeros((length, self._pool.shape[1]), np.uint8), np.zeros(length, np.int32)
        pool[: self._touched], uses[: self._touched] = self._pool[: self._touched], self._uses[: self._touched]
        self._pool, self._uses = pool, uses

    def _release(self, places: list[int]) -> None:
        for place in places if places[0] >= 0 else ():
            self._uses[place] -= 1
            if not self._uses[place]:
                self._free.append(place)

    def first_rows(self, count: int) -> Tree:
        plain = {name: column[:count] for name, column in self.columns.items() if name not in _STACKED}
        plain |= {"masks": self._masks[:count]} if self._mask else {}
        newest = np.array(list(self._newest_rows.items()), np.int64).reshape(-1, 2)
        return plain | {"frames": self._pool[: self._touched], "places": self._places[:count], "newest_rows": newest}

    def restore(self, saved: Tree) -> None:
        frames, places = saved["frames"], saved["places"]
        Table.put(self, 0, {name: rows for name, rows in saved.items() if name in self.columns})
        self._touched, self._masks[: len(places)] = 0, saved.get("masks", 0)
        if len(frames) > len(self._pool):
            self._enlarge(len(frames))
        self._touched = len(frames)
        self._pool[: len(frames)], self._places[: len(places)], self._places[len(places) :] = frames, places, -1
        self._uses[:] = np.bincount(places.ravel(), minlength=len(self._uses))
        self._free = np.flatnonzero(self._uses[: len(frames)] == 0).tolist()
        self._newest_rows = {episode: row for episode, row in saved["newest_rows"].tolist() if row < len(places)}


class _Stacks:
    """Reads like a column of whole observations."""

    def __init__(self, table: FrameTable, side: int) -> None:
        self._table, self._side = table, side

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        return self._table.stacks(rows, self._side)
