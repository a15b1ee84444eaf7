"""Uniform replay, with n-step returns and next actions."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from rlexp.buffers.frames import FrameTable
from rlexp.buffers.placement import place, require_host_memory
from rlexp.buffers.table import Draws, Layout, Table, Windows, row_by_row
from rlexp.core.arrays import Array, namespace, take, to_float32, to_host, write, write_later, zeros
from rlexp.core.checks import PositiveCount
from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.core.errors import RequestError, RunError
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.transitions import Transitions


class Replay(Stateful):
    """A ring of transitions that overwrites its oldest rows.

    Each row points to the next one of its episode, so a span of steps never crosses an episode's end or the
    newest row, whatever order the environments' rows arrive in.

    `sampler` is `uniform` (with replacement), `sweep` (all rows in order, round and round) or `latest`.
    """

    saved = Saved(added="added", rng="_rng", cursor="_cursor", open_episodes="_open_episodes")

    def __init__(
        self,
        layout: Layout,
        *,
        capacity: PositiveCount = 1_000_000,
        n_step: PositiveCount = 1,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        sampler: Literal["uniform", "sweep", "latest"] = "uniform",
    ) -> None:
        self.capacity, self.n_step, self.sampler = capacity, n_step, sampler
        self._table = _table(capacity, layout, device)
        self.bytes_when_full = _bytes_for(capacity, layout)
        self.device, self._stored = self._table.device, self._table.columns
        self.added = 0  # rows ever added; the next goes to `added % capacity`
        self._gamma, self._rng, self._extras = layout.gamma, layout.rng, list(layout.extras)
        self._next_action, self._windows = layout.next_action, layout.windows
        if (windows := layout.windows) and capacity < (least := 2 * windows.n_envs * (sum(windows[:2]) + n_step)):
            raise RequestError(f"Sequences for a memory need a buffer.capacity of at least {least:,} here.")
        self._linked = n_step > 1 or layout.next_action
        self._successor = zeros((capacity if self._linked else 0,), np.int64, self.device)  # itself if none
        self._drawable = np.zeros(capacity if layout.next_action else 0, bool)
        self._n_drawable = 0
        self._open_episodes: dict[str, int] = {}  # episode id → the value of `added` at its newest row
        self._cursor = 0

    @property
    def columns(self) -> dict[str, Array]:
        self._settle()
        return self._stored

    def _settle(self) -> None:
        """Launch the writes that wait for a GPU. A buffer on the host has none, and lets the updates go on waiting."""
        if self.device is not None:
            DEVICE_QUEUE.flush()

    @property
    def size(self) -> int:
        return min(self.added, self.capacity)

    @property
    def can_draw(self) -> bool:
        return (self._n_drawable if self._next_action else self.added) > 0

    def reset(self) -> None:
        self.added = self._cursor = self._n_drawable = 0
        self._drawable[:] = False
        self._open_episodes.clear()

    def add(self, rows: Mapping[str, np.ndarray]) -> None:
        """Copy in any number of rows. Those of one episode must come in order."""
        self._append(rows, self._linked)

    extend = add

    def _append(self, rows: Mapping[str, Array], link: bool) -> None:
        start, count = self.added % self.capacity, len(rows["reward"])
        if count > (room := self.capacity - start):
            for begin, end in pairwise([0, *range(room, count, self.capacity), count]):
                self._append({name: column[begin:end] for name, column in rows.items()}, link)
            return
        self._table.put(start, rows)
        self._note_new(start, count, self._link(rows) if link else [])
        self.added += count

    def add_steps(self, rows: Mapping[str, Array], n_envs: int) -> None:
        """As `add`, for whole vector steps that follow on from the last ones. Rows on a GPU stay there."""
        if self._next_action or type(self).add is not Replay.add:  # the host must see them
            for step in vector_steps(rows, n_envs):
                self.add(step)
            return
        first = self.added
        self._append(rows, link=False)
        if self._linked:
            link = partial(self._link_steps, first, self.added, n_envs)
            link() if self.device is None else DEVICE_QUEUE.add(self.device, link)

    @property
    def is_plain(self) -> bool:
        """Whether a batch is no more than rows of `columns` on the host, drawn with no regard to what they hold."""
        usual = type(self) is Replay and type(self._table) is Table and self.device is None
        return usual and self.sampler == "uniform" and not (self._linked or self._extras or self._windows)

    @property
    def room(self) -> int:
        """Rows until the ring comes round."""
        return self.capacity - self.added % self.capacity

    def reserve(self, count: int) -> dict[str, np.ndarray]:
        """For a plain buffer: count rows as added that the caller will write, which must fit in its `room`."""
        start, self.added = self.added % self.capacity, self.added + count
        return {name: column[start : start + count] for name, column in self._stored.items()}

    def draw_ahead(self, added: np.ndarray, batches: int, batch_size: int) -> np.ndarray:
        """For a plain buffer: the row numbers of so many batches, for each value that `added` will have."""
        sizes = np.minimum(added, self.capacity)[:, None, None]
        return (self._rng.random((len(added), batches, batch_size)) * sizes).astype(np.int64)

    def _link_steps(self, first: int, end: int, n_envs: int) -> None:
        """A row's successor is `n_envs` further on, if that is of its episode. The bounds count as `added` does."""
        xp, oldest, episode = namespace(self._successor), max(0, end - self.capacity), self._stored["episode_id"]

        def places(start: int, stop: int) -> Array:
            return xp.arange(start, max(start, stop), device=self.device) % self.capacity

        new, earlier = places(max(first, oldest), end), places(max(first - n_envs, oldest), end - n_envs)
        following = (earlier + n_envs) % self.capacity
        self._successor[new] = new
        self._successor[earlier] = xp.where(episode[earlier] == episode[following], following, self._successor[earlier])

    def _link(self, rows: Mapping[str, np.ndarray]) -> list[int]:
        """Point each new row's predecessor to it, and return those predecessors."""
        start, count = self.added % self.capacity, len(rows["reward"])
        pointers = {row: row for row in range(start, start + count)}
        ended = (rows["terminated"] + rows["truncated"]).tolist()
        for i, episode in enumerate(map(str, rows["episode_id"].tolist())):
            previous = self._open_episodes.pop(episode, None)
            if previous is not None and previous >= self.added + count - self.capacity:  # not overwritten
                pointers[previous % self.capacity] = start + i
            if not ended[i]:
                self._open_episodes[episode] = self.added + i
        write_later(self._successor, list(pointers), np.array(list(pointers.values())))
        linked = [row for row, successor in pointers.items() if successor != row]
        if self._next_action:  # a row can be drawn once it is known to be terminal, or has a successor
            fresh = self._drawable[start : start + count]
            self._n_drawable += len(linked) + int(rows["terminated"].sum()) - int(fresh.sum())
            fresh[:] = rows["terminated"]
            self._drawable[linked] = True
        return linked

    def _note_new(self, start: int, count: int, linked: list[int]) -> None:
        """For subclasses: rows were written, and the rows `linked` got a successor."""

    def blank_draws(self, batch_size: int) -> Draws:
        return {"index": np.zeros(batch_size, np.int64)} | self._bounds(batch_size)

    def _bounds(self, batch_size: int) -> dict[str, np.ndarray]:
        """A sequence must know where the rows begin."""
        return {} if self._windows is None else {"added": np.full(batch_size, self.added)}

    def draw(self, batch_size: int, remaining: float = 1.0) -> Draws:
        """Choose a batch. `remaining` is the fraction of training left, for schedules."""
        self._require_rows()
        index = self._choose(batch_size)
        while self._next_action and (missed := np.flatnonzero(~self._drawable[index])).size:
            index[missed] = self._choose(missed.size, "uniform" if self.sampler == "latest" else self.sampler)
        return {"index": index} | self._bounds(batch_size)

    def _require_rows(self) -> None:
        if not self.can_draw:
            raise RunError("The replay buffer has no row to draw. Add transitions first.")

    def _choose(self, count: int, sampler: str | None = None) -> np.ndarray:
        sampler = sampler or self.sampler
        if sampler == "uniform":  # several times faster than `integers`, with a bias below 2⁻⁵³ a row
            return (self._rng.random(count) * self.size).astype(np.int64)
        if sampler == "latest":
            return np.arange(self.added - count, self.added) % self.size
        self._cursor = self._cursor % self.size + count
        return np.arange(self._cursor - count, self._cursor) % self.size

    @row_by_row
    def sample(self, draws: Draws) -> dict[str, Array]:
        if self._windows is not None:
            return self._sequences(draws["index"], draws["added"], self._windows)
        first = draws["index"]
        return {"obs": take(self.columns["obs"], first)} | self._outcomes(first)[0]

    def _sequences(self, ends: Array, added: Array, windows: Windows) -> dict[str, Array]:
        """For each of `ends`, the steps of its environment that lead up to it, across the ends of episodes.

        `obs` and `begins` also cover the burn-in, and the steps that n-step returns look ahead to. Where there are too
        few earlier rows the oldest is repeated, and `is_real` is 0.
        """
        xp, columns, (length, burn_in, n_envs, _) = namespace(ends), self.columns, windows
        age = (added - 1 - ends) % self.capacity
        earliest = -((added.clip(0, self.capacity) - 1 - age) // n_envs)
        wanted = xp.arange(1 - length - burn_in, self.n_step, device=self.device)
        steps = xp.maximum(wanted, earliest[:, None])
        rows, learned = (ends[:, None] + steps * n_envs) % self.capacity, slice(burn_in, burn_in + length)
        first = rows[:, learned].reshape(-1)
        batch, last = self._outcomes(first)
        is_real = (steps == wanted)[:, learned].reshape(-1)
        if self._next_action:
            is_real = is_real & ((take(self._successor, first) != first) | (take(columns["terminated"], first) > 0))
        batch |= {"is_real": to_float32(is_real)}
        batch |= {"spans": (last - first) % self.capacity // n_envs} if self.n_step > 1 else {}
        batch = {name: x.reshape(len(ends), length, *x.shape[1:]) for name, x in batch.items()}

        episodes = take(columns["episode_id"], rows.reshape(-1)).reshape(rows.shape)
        begins = (episodes[:, 1:] != episodes[:, :-1]) | (rows[:, 1:] == rows[:, :-1])
        return batch | {
            "obs": take(columns["obs"], rows.reshape(-1)).reshape(*rows.shape, -1),
            "begins": to_float32(xp.concatenate([xp.zeros_like(begins[:, :1]), begins], 1)),
            "memory": take(columns["memory"], rows[:, 0]),
        }

    def _outcomes(self, first: Array) -> tuple[dict[str, Array], Array]:
        """All of a batch but its observations, and the last row of each span."""
        columns = self.columns
        reward, last, discount = take(columns["reward"], first), first, self._gamma
        for _ in range(self.n_step - 1):
            following = take(self._successor, last)
            goes_on = following != last
            if self._next_action:  # a span stops before a step whose own next action is unknown
                has_next = take(self._successor, following) != following
                goes_on &= has_next | (take(columns["terminated"], following) > 0)
            taken = to_float32(goes_on)
            reward = reward + taken * discount * take(columns["reward"], following)
            discount = discount * (taken * self._gamma + (1 - taken))
            last = namespace(first).where(goes_on, following, last)
        terminated = take(columns["terminated"], last)
        batch = {
            "action": take(columns["action"], first),
            "reward": reward,
            "next_obs": take(columns["next_obs"], last),
            "discount": discount - discount * terminated,
            "terminated": terminated,
        }
        if self._next_action:
            batch["next_action"] = take(columns["action"], take(self._successor, last))
        for name in self._extras:
            batch[name] = take(columns[name], first)
        return batch, last

    def state_dict(self) -> Tree:
        links = {"successor": to_host(self._successor[: self.size]), "drawable": self._drawable[: self.size]}
        return super().state_dict() | {"columns": self._table.first_rows(self.size)} | links

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        self._table.restore(state["columns"])
        write(self._successor, slice(self.size), state["successor"])
        self._drawable[: self.size] = state["drawable"]
        self._n_drawable = int(self._drawable.sum())


def vector_steps(rows: Mapping[str, Array], n_envs: int) -> Iterator[Transitions]:
    """Each as a copy on the host."""
    copied = Transitions({name: to_host(column).copy() for name, column in rows.items()})
    return (copied.select(slice(start, start + n_envs)) for start in range(0, copied.size, n_envs))


def _stores_frames(layout: Layout) -> bool:
    return layout.frame_stack > 1 and layout.spaces.observation.has_image


def _bytes_for(capacity: int, layout: Layout) -> int:
    return FrameTable.bytes_for(capacity, layout) if _stores_frames(layout) else capacity * layout.row_bytes


def _table(capacity: int, layout: Layout, wanted: str) -> Table:
    size = _bytes_for(capacity, layout)
    if _stores_frames(layout):
        if wanted == "cuda":
            raise RequestError(
                "Stacked images stay on the host, where each frame is stored once. Use buffer.device=auto."
            )
        require_host_memory(size)
        return FrameTable(capacity, layout)
    device = place(wanted, layout.device, size)
    if device is None:
        require_host_memory(size)
    return Table(capacity, layout.columns, device)
