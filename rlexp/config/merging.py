"""Laying one set of values over another, and refusing keys that mean nothing."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from hydra.core.override_parser.types import Override

from rlexp.config.library import Config
from rlexp.config.overrides import parse
from rlexp.core.errors import RequestError, suggest

NewKeys = Literal["add", "refuse", "skip"]

_OPEN = {"kwargs", "optimizer_kwargs", "encoder", "net_arch", "callbacks", "hydra", "atari", "curriculum", "info_keys"}
"""Mappings whose keys are the user's to choose. What takes them checks them."""

_ELSEWHERE = {
    "buffer_size": "buffer.capacity",
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "n_envs": "env.n_envs",
    "n_steps": "buffer.n_step",
    "policy_kwargs": "algo.net_arch, algo.activation and the like",
    "activation_fn": "algo.activation",
    "action_noise": "algo.noise.type",
    "noise_type": "algo.noise.type",
    "noise_std": "algo.noise.std",
    "start_update": "algo.learning_starts",
    "lr": "algo.learning_rate",
    "normalize": "env.normalize_obs and env.normalize_reward",
    "tensorboard_log": "logger=tensorboard",
    "log_interval": "log.every_steps or log.every_episodes",
    "eval_freq": "eval.every_steps",
    "n_eval_episodes": "eval.episodes",
}


def flatten(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def unknown_key(path: str, config: Config, origin: str = "") -> RequestError:
    known = [key for key, _ in flatten(config) if key != path and not key.startswith(f"{path}.")]
    parent, _, last = path.rpartition(".")
    siblings = {
        key.removeprefix(f"{parent}.").partition(".")[0] for key in known if not parent or key.startswith(f"{parent}.")
    }
    namesakes = [key for key in known if key.rpartition(".")[2] == last]
    if last in _ELSEWHERE and not namesakes:
        hint = f" Here that is {_ELSEWHERE[last]}."
    elif parent == "logger":
        hint = f" Choose it first, with logger={last}."
    elif namesakes:
        hint = f" Did you mean {namesakes[0]}?"
    else:
        hint = suggest(last, siblings).replace("mean ", f"mean {parent}." if parent else "mean ")
    algo = config["algo"].get("name") if parent in ("algo", "buffer") else None
    owner = f" for algo={algo}" if algo else ""
    part = "hydra" if path.startswith("hydra.") else "job"
    return RequestError(f"Unknown key {path}{owner}{origin}.{hint} `--cfg {part}` shows every key.")


def merge(config: Config, layer: Config, new_keys: NewKeys, origin: str = "") -> None:
    """Mappings are merged and anything else is replaced. `origin` says where the layer came from."""

    def lay(old: Config, new: Config, path: str, new_keys: NewKeys) -> None:
        if "_target_" in new or not str(old.get("_target_", "rlexp.")).startswith("rlexp.") or path == "eval.env.":
            new_keys = "add"  # the constructor's signature will judge these keys
        for key, value in new.items():
            if key not in old and new_keys == "refuse":
                raise unknown_key(f"{path}{key}", config, origin)
            if key not in old and new_keys == "skip":
                continue
            if isinstance(old.get(key), dict) and isinstance(value, dict) and not _is_other_part(old[key], value, path):
                lay(old[key], value, f"{path}{key}.", "add" if key in _OPEN else new_keys)
            else:
                old[key] = copy.deepcopy(value)

    lay(config, layer, "", new_keys)


def _is_other_part(old: Config, new: Config, path: str) -> bool:
    """A part with a new `_target_` does not keep the old one's arguments. `algo` and `buffer` themselves do."""
    return bool(path) and "_target_" in old and new.get("_target_", old["_target_"]) != old["_target_"]


def overridden(config: Config, words: Iterable[str]) -> Config:
    """`config` itself, changed."""
    for override in parse(words):
        apply_override(config, override)
    return config


def apply_override(config: Config, override: Override) -> None:
    *parents, last = keys = override.key_or_group.split(".")
    node: Any = config
    for depth, key in enumerate(parents):
        node = _item(node, key, override) if isinstance(node, list) else node.get(key)
        if isinstance(node, list) and keys[depth + 1].isdigit():
            _change_list(node, keys[depth + 1 :], override)
            return
        if node is None:
            break
        if not isinstance(node, dict):
            whole = ".".join(keys[: depth + 1])
            raise RequestError(
                f"{whole} is {node!r}, which has no keys. Replace it whole: '{whole}={{{keys[depth + 1]}:…}}'."
            )
    if override.is_delete():
        if not isinstance(node, dict) or last not in node:
            raise unknown_key(override.key_or_group, config)
        del node[last]
        return
    adding = override.is_add() or override.is_force_add()
    merge(config, _nested(keys, override.value()), "add" if adding else "refuse")


def _item(items: list[Any], index: str, override: Override) -> Any:
    if int(index) >= len(items):
        raise RequestError(f"{override.input_line} names item {index} of a list that has {len(items)}, counted from 0.")
    return items[int(index)]


def _change_list(items: list[Any], keys: list[str], override: Override) -> None:
    holder = {keys[0]: _item(items, keys[0], override)}
    merge(holder, _nested(keys, override.value()), "add")
    items[int(keys[0])] = holder[keys[0]]


def _nested(keys: list[str], value: Any) -> Config:
    return {keys[0]: _nested(keys[1:], value) if keys[1:] else value}
