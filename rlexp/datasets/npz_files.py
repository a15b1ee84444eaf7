"""Demonstrations in an .npz file, or in arrays from Python, under D4RL's keys."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces as gym

from rlexp.buffers.placement import host_memory
from rlexp.core.env_spaces import Spaces
from rlexp.core.masks import MASK
from rlexp.core.transitions import Transitions
from rlexp.datasets.rows import UnfitDataError, action_rows, flags, numbers, observation_rows, write_masks
from rlexp.envs.native_batch import on_host

_OTHER_SPELLINGS = {"terminations": "terminals", "truncations": "timeouts", MASK: "action_masks"}
_KEYS = ("observations", "actions", "rewards", "terminals", "timeouts", "next_observations", "action_masks")


def read_npz(path: Path, spaces: Spaces, actions_only: bool) -> Transitions:
    return _read(_load(path), spaces, actions_only)


def read_arrays(given: object, spaces: Spaces, actions_only: bool) -> Transitions:
    if not isinstance(given, Mapping):
        raise UnfitDataError(f"it is a {type(given).__name__}. Pass a mapping of arrays named {', '.join(_KEYS[:4])}.")
    named = {ours: value for name, value in given.items() if (ours := _our_name(str(name)))}
    return _read(dict(_flat(named)), spaces, actions_only)


def _flat(parts: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Under the names that they would have in a file."""
    for name, value in parts.items():
        if isinstance(value, Mapping | tuple):
            yield from _flat(value if isinstance(value, Mapping) else dict(enumerate(value)), f"{prefix}{name}/")
            continue
        try:
            yield f"{prefix}{name}", on_host(value)
        except ValueError:
            raise UnfitDataError(f"its {prefix}{name} have rows of several shapes. Join them in one array.") from None


def _our_name(name: str) -> str | None:
    first, slash, rest = name.partition("/")
    return first + slash + rest if (first := _OTHER_SPELLINGS.get(first, first)) in _KEYS else None


def _read(arrays: dict[str, np.ndarray], spaces: Spaces, actions_only: bool) -> Transitions:
    needed = _KEYS[:2] if actions_only else _KEYS[:4]
    if missing := [key for key in needed if not any(name.partition("/")[0] == key for name in arrays)]:
        raise UnfitDataError(f"it has no {' or '.join(missing)}. Save arrays named {', '.join(needed)}.")
    first = next(array for name, array in arrays.items() if name.startswith("actions"))
    count = len(first) if first.ndim else 0
    if not count:
        raise UnfitDataError("it is empty. Record at least one step.")

    def observations(key: str) -> np.ndarray:
        return observation_rows(_nested(arrays, key, spaces.observation.space), spaces.observation, count, key)

    zeros = np.zeros(count, np.float32)
    rows = Transitions(
        obs=observations("observations"),
        action=action_rows(_nested(arrays, "actions", spaces.action.space), spaces.action, count),
        reward=numbers(arrays.get("rewards", zeros), "rewards", (), count)[:, 0].astype(np.float32),
        terminated=flags(arrays.get("terminals", zeros), "terminals", count),
        truncated=flags(arrays.get("timeouts", zeros), "timeouts", count),
    )
    write_masks(arrays.get("action_masks", arrays.get(f"observations/{MASK}")), rows["obs"], rows["action"], spaces)
    rows["truncated"][-1] = 1
    if actions_only:
        rows["next_obs"] = rows["obs"]
    elif any(name.startswith("next_observations") for name in arrays):
        rows["next_obs"] = observations("next_observations")
        rows["truncated"][:-1][(rows["next_obs"][:-1] != rows["obs"][1:]).any(1)] = 1  # a break with no flag
    else:
        rows = _with_successors(rows)
    rows["truncated"] *= 1 - rows["terminated"]
    ended = (rows["terminated"] + rows["truncated"]).astype(np.int64)
    rows["episode_id"] = -1 - (np.cumsum(ended) - ended)  # below 0, so as not to meet an environment's own
    return rows


def _with_successors(rows: Transitions) -> Transitions:
    """The last row of an episode that was cut has no known successor, so the episode ends one row earlier."""
    terminal = rows["terminated"] > 0
    rows["next_obs"] = np.where(terminal[:, None], rows["obs"], np.roll(rows["obs"], -1, axis=0))
    unknown = (rows["truncated"] > 0) & ~terminal
    if unknown.all():
        raise UnfitDataError("no row of it has a known successor. Add next_observations.")
    rows["truncated"][:-1][unknown[1:]] = 1
    return rows.select(~unknown)


def _nested(arrays: dict[str, np.ndarray], key: str, space: gym.Space[Any]) -> Any:
    """A Dict's or Tuple's parts are arrays such as `observations/goal` and `observations/0`."""
    if isinstance(space, gym.Dict | gym.Tuple):
        parts = space.spaces.items() if isinstance(space, gym.Dict) else enumerate(space.spaces)
        nested = {name: _nested(arrays, f"{key}/{name}", part) for name, part in parts}
        return {name: part for name, part in nested.items() if part is not None}
    return arrays.get(key)


def _load(path: Path) -> dict[str, np.ndarray]:
    """Other arrays, such as infos, are never opened."""
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive:
            entries = {
                ours: entry for entry in archive.infolist() if (ours := _our_name(entry.filename.removesuffix(".npy")))
            }
            if (size := sum(entry.file_size for entry in entries.values())) > host_memory() / 2:
                raise UnfitDataError(f"it unpacks to {size / 1e9:,.1f} GB, over half the memory here. Use part of it.")
            for name, entry in entries.items():
                with archive.open(entry) as file:
                    arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise UnfitDataError(f"{os.strerror(error.errno or 0)}. Check the file.") from error
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError, NotImplementedError) as error:
        if "pickle" in str(error):
            raise UnfitDataError(
                f"its {name} are Python objects, and unpickling them could run any code. Save plain arrays."
            ) from error
        raise UnfitDataError(f"it is not an .npz file, or is damaged ({error}). Write it with numpy.savez.") from error
    return arrays
