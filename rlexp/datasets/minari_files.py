"""Minari data sets, read and written through Minari itself."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces as gym
from gymnasium.envs.registration import EnvSpec

from rlexp.buffers.placement import host_memory
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RlexpError
from rlexp.core.imports import import_extra
from rlexp.core.masks import MASK, without_mask
from rlexp.core.spaces import assemble, choices_and_starts, leaves
from rlexp.core.transitions import Transitions
from rlexp.datasets.rows import OTHER_ENV, UnfitDataError, action_rows, flags, numbers, observation_rows, write_masks

METADATA = "metadata.json"


class Recording(NamedTuple):
    """One episode of T steps, with T + 1 observations."""

    seed: int
    observations: list[Any]
    actions: list[Any]
    rewards: list[float]
    terminated: bool
    masks: list[np.ndarray]  # one for each observation, or none


def require_minari() -> Any:
    minari, *_ = (import_extra(name, "offline") for name in ("minari", "h5py", "PIL"))
    return minari


def read_minari(folder: Path, spaces: Spaces) -> Transitions:
    require_minari()
    from minari.dataset.minari_storage import MinariStorage

    try:
        metadata = MinariStorage.read_raw_metadata(folder)
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise UnfitDataError("it has no spaces, so Minari would run the code that it names. Add them to it.")
        if not metadata["total_steps"]:
            raise UnfitDataError("it is empty. Record at least one step.")
        row_bytes = spaces.observation.width * spaces.observation.dtype.itemsize
        if (size := 3 * row_bytes * metadata["total_steps"]) > host_memory():
            raise UnfitDataError(f"it needs {size / 1e9:,.1f} GB, more than the memory here. Use part of it.")
        storage = MinariStorage.read(folder)
        seen = without_mask(storage.observation_space) if spaces.masked else storage.observation_space
        _require_same(seen, spaces.observation.space, "observation")
        _require_same(storage.action_space, spaces.action.space, "action")
        episodes = [_rows(episode, spaces) for episode in storage.get_episodes(range(metadata["total_episodes"]))]
        return Transitions.join(episodes)
    except (UnfitDataError, RlexpError):
        raise
    except ImportError as error:
        raise UnfitDataError(f"its format needs another package. {error}") from error
    except Exception as error:  # Minari and its storages report damage in many ways, assertions among them
        raise UnfitDataError(f"it is damaged ({type(error).__name__}: {error}). Restore it from a copy.") from error


def _require_same(theirs: gym.Space[Any], ours: gym.Space[Any], role: str) -> None:
    """An observation's bounds and a number's width vary between an environment's versions, and change nothing."""

    def essence(space: gym.Space[Any]) -> list[Any]:
        found = []
        for path, leaf in leaves(space, role):
            limits = (leaf.low, leaf.high) if isinstance(leaf, gym.Box) else choices_and_starts(leaf)
            matter = role == "action" or not isinstance(leaf, gym.Box)
            found.append((path, leaf.shape, [np.float32(limit).tolist() for limit in limits] if matter else None))
        return found

    if essence(theirs) != essence(ours):
        raise UnfitDataError(f"its {role}s are {theirs}, and the environment's are {ours}. {OTHER_ENV}")


def _rows(episode: dict[str, Any], spaces: Spaces) -> Transitions:
    count = len(episode["rewards"])
    try:
        observations = observation_rows(episode["observations"], spaces.observation, count + 1)
        rows = Transitions(
            obs=observations[:-1],
            action=action_rows(episode["actions"], spaces.action, count),
            reward=numbers(episode["rewards"], "rewards", (), count)[:, 0].astype(np.float32),
            next_obs=observations[1:],
            terminated=flags(episode["terminations"], "terminations", count),
            truncated=flags(episode["truncations"], "truncations", count),
            episode_id=np.full(count, -1 - episode["id"], np.int64),  # below 0, so as not to meet an environment's own
        )
        holders = (part for part in (episode["observations"], episode.get("infos")) if isinstance(part, dict))
        masks = next((part[MASK][:count] for part in holders if MASK in part), None)
        write_masks(masks, rows["obs"], rows["action"], spaces)
    except UnfitDataError as error:
        raise UnfitDataError(f"in episode {episode['id']}, {error}") from error
    rows["truncated"][-1:] = 1 - rows["terminated"][-1:]
    return rows


def write_minari(
    folder: Path, name: str, spaces: Spaces, spec: EnvSpec | None, about: dict[str, Any], episodes: Iterable[Recording]
) -> None:
    """Each episode is written as it comes, so memory holds only one. `name` gives its id, and `about` more metadata."""
    minari = require_minari()
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    observation_space, action_space = spaces.observation.space, spaces.action.space
    storage = MinariStorage.new(folder / "data", observation_space, action_space, spec, jpeg_encoding=False)
    name = re.sub(r"[^-\w]+", "-", name)
    dataset_id = name if re.search(r".-v\d+$", name) else f"{name}-v0"
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__} | about)

    def buffer(episode: Recording) -> EpisodeBuffer:
        last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
        return EpisodeBuffer(
            seed=episode.seed,
            observations=_stacked(episode.observations, observation_space),
            actions=_stacked(episode.actions, action_space),
            rewards=episode.rewards,
            terminations=(last & episode.terminated).tolist(),
            truncations=(last & (not episode.terminated)).tolist(),
            infos={MASK: np.array(episode.masks, np.int8)} if episode.masks else {},
        )

    storage.update_episodes(map(buffer, episodes))


def _stacked(members: Sequence[Any], space: gym.Space[Any]) -> Any:
    """One array for each leaf of the space."""
    columns = []
    for path, leaf in leaves(space, "observation"):
        parts = members
        for key in path:
            parts = [part[key] for part in parts]
        columns.append(np.array(parts, leaf.dtype).reshape(len(parts), *(leaf.shape or ())))
    return assemble(space, iter(columns))
