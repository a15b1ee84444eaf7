"""The settings for playing a saved policy: its own environment, but for what the overrides change."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlexp.config.composition import swap_group
from rlexp.config.construct import Keys
from rlexp.config.library import Config, Library, read_config
from rlexp.config.merging import apply_override, merge
from rlexp.config.overrides import parse, quoted
from rlexp.config.request import Request
from rlexp.config.sweep_values import choices
from rlexp.core import live
from rlexp.core.errors import RequestError, suggest
from rlexp.envs import EnvRecipe
from rlexp.run import folder as files
from rlexp.run.policy_file import named_code

log = logging.getLogger(__name__)

_BUILT_IN = re.compile(r"rlexp\.tasks\.[a-z]\w*|rlexp\.envs\.(Locomotion|FrameStack)")
_TRAINING_ONLY = ("env.n_envs", "env.normalize_obs", "env.normalize_reward", "env.clip_reward")


def playing_options(kind: Any, about: Config, path: Path, words: Sequence[str], config_dirs: Sequence[str] = ()) -> Any:
    """`kind` is a dataclass whose first field is `env`, and which has `trust`. `about` is of the policy at `path`."""
    overrides = parse(map(_with_quoted_path, words))
    from_file = {"env": about["env"], "max_episode_steps": about.get("max_episode_steps")}
    config: Config = asdict(kind(EnvRecipe("")))
    merge(config, from_file, "add")
    config["env"]["vector"] = "sync"  # a policy file may hold training's
    named = next((str(o.value()) for o in reversed(overrides) if o.key_or_group == "env"), None)
    is_its_own = live.is_label(named) and named == config["env"]["id"]
    if named is not None and not is_its_own:
        # Another task takes the policy's frame stack, and not its arguments and wrappers.
        stack = {key: config["env"][key] for key in ("frame_stack", "frame_style", "action_masks")}
        config["env"], from_file["env"] = asdict(EnvRecipe(named, **stack)), {}
        swap_group(Library.of(config_dirs), config, "env", [named])
    for override in overrides:
        if (key := override.key_or_group).partition(".")[0] not in config:
            hint = suggest(key.rpartition(".")[2], config)
            raise RequestError(f"Unknown key {key}.{hint} `rlexp {kind.command} --help` lists the keys.")
        if key in _TRAINING_ONLY:
            log.warning(f"{key} is for training, and has no effect on a saved policy or its episodes.")
        if key != "env":
            apply_override(config, override)

    # This comes before the options are built, since building follows any `_target_`.
    live.require(config)
    code = _code_named_by(config) & _code_named_by(from_file) - set(live.given())
    if code and config["trust"] is not True and (strange := code - _code_of_run(run_folder_of(path))):
        raise RequestError(
            f"This policy's environment needs code from outside rlexp: {', '.join(sorted(strange))}. Importing it "
            "runs it, so pass trust=true if you know where the policy came from, or name an environment with env=."
        )
    return Keys(config, "", config).build(kind)


def playing_variants(request: Request) -> tuple[list[list[str]], set[str]]:
    """Each key's `key=value` words, and those of them that come from a list of values."""
    overrides = parse(map(_with_quoted_path, request.words), sweeping=True)
    last = {override.get_key_element(): override for override in overrides}
    values = [choices(request, override) for override in last.values()]
    listed = (each for each, override in zip(values, last.values(), strict=True) if override.is_sweep_override())
    return values, {word for each in listed for word in each}


def run_folder_of(policy: Path) -> Path | None:
    folders = policy.parents[: 1 + (policy.parent.name == "checkpoints")]
    return next((folder for folder in folders if (folder / files.CONFIG).exists()), None)


def _with_quoted_path(word: str) -> str:
    key, _, value = word.partition("=")
    is_path = key == "video" and value.lower() not in ("", "true", "false") and not value.startswith(("'", '"'))
    return f"{key}={quoted(value)}" if is_path else word


def _code_of_run(folder: Path | None) -> set[str]:
    """A run's config.yaml is the user's own, and vouches for the environments that it names."""
    if folder is not None:
        with suppress(RequestError, KeyError, TypeError, AttributeError):  # it may be some other program's
            saved = read_config(folder / files.CONFIG)
            return _code_named_by({"env": saved["env"]}) | _code_named_by({"env": saved["eval"]["env"]})
    return set()


def _code_named_by(config: Config) -> set[str]:
    env = config["env"] if isinstance(config["env"], dict) else {}
    wrappers = env["wrappers"] if isinstance(env.get("wrappers"), list) else []
    module = str(env.get("id", "")).rpartition(":")[0]
    names = {module, *(wrapper for wrapper in wrappers if isinstance(wrapper, str)), *named_code(config)}
    return {name for name in names if name and not _BUILT_IN.fullmatch(name)}
