"""Finding an id in Gymnasium's registry, and saying what to do when it cannot be made."""

import difflib
import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.core.imports import INSTALL_IT, import_module
from rlexp.envs.live_envs import spec_of

LIBRARIES = ("gymnasium.envs.", "ale_py.")
_EXTRA_FOR_PACKAGE = {
    "box2d": "box2d",
    "mujoco": "mujoco",
    "ale_py": "atari",
    "opencv": "atari",
    "pygame": "classic-control",
    "popgym": "popgym",
}


def find_spec(env_id: str) -> EnvSpec:
    """Import whatever registers the id. One with no version means the newest."""
    if live.is_label(env_id):
        return spec_of(env_id)
    module, _, name = env_id.rpartition(":")
    if module or name.startswith("ALE/") or ("NoFrameskip" in name and name not in gymnasium.registry):
        import_registrar(env_id)
    if not _versions(name) and not module and importlib.util.find_spec("ale_py"):
        import_registrar(env_id)  # for its older ids, such as Pong-v4, and so that it can be suggested
    versions = _versions(name)
    spec = gymnasium.registry.get(name) or (versions[-1] if versions and name == _unversioned(name) else None)
    if module and _is_factory(getattr(sys.modules.get(module), name, None), spec):
        return EnvSpec(name, vector_entry_point=f"{module}:{name}")
    if spec is None and (namespaced := gymnasium.registry.get(f"ALE/{name}")):
        raise _other_version(env_id, "does not exist", namespaced)
    if spec is None and versions and name != _unversioned(name):
        retired = int(name.rpartition("-v")[2]) < (versions[-1].version or 0)
        raise _other_version(env_id, "is retired" if retired else "does not exist", versions[-1])
    if spec is None:
        hint = f" Did you mean {module}{':' * bool(module)}{nearest}?" if (nearest := _nearest(name)) else ""
        raise RequestError(
            f"There is no environment {env_id}.{hint} "
            "`rlexp list envs` shows the short names; your own is env=module:Name-v0."
        )
    if getattr(spec.entry_point, "__module__", "") == "gymnasium.envs" and spec is not versions[-1]:
        raise _other_version(env_id, "is retired", versions[-1])  # it is registered only to raise an error
    return spec


def _is_factory(found: Any, registered: EnvSpec | None) -> bool:
    """Whether `module:name` is what makes a batch. A library's task of the same name is not what was meant."""
    if not callable(found) or (isinstance(found, type) and issubclass(found, gymnasium.Env)):
        return False
    return registered is None or str(registered.entry_point).startswith(LIBRARIES)


def import_registrar(env_id: str) -> None:
    """Import the module that the id names, or else the one that registers Atari's games."""
    module = env_id.rpartition(":")[0] or "ale_py"
    if not all(part.isidentifier() for part in module.removesuffix(".py").split(".")) or module.endswith(".py"):
        dotted = re.sub(r"[/\\]+", ".", module.removesuffix(".py")).strip(".")
        raise RequestError(
            f"env={env_id} must name a module as Python imports it, from the current folder: "
            f"env={dotted}:{env_id.rpartition(':')[2]}"
        )
    import_module(module, f"env={env_id} needs the module {module}.{_install_hint(module) or f' {INSTALL_IT}'}")


def find_creator(spec: EnvSpec, env_id: str, batched: bool = False) -> Callable[..., Any]:
    """The class or function that the registration names."""
    key = "vector_entry_point" if batched else "entry_point"
    creator: Any = getattr(spec, key)
    if isinstance(creator, str):
        module, _, attribute = creator.partition(":")
        try:
            creator = getattr(importlib.import_module(module), attribute, None)
        except ModuleNotFoundError as error:
            if not (f"{module}.".startswith(f"{error.name}.") or module.startswith("gymnasium.")):
                raise  # an import in the user's own code
            remedy = _install_hint(str(error.name)) or f" Install it, or mend its registered {key}."
            raise RequestError(f"env={env_id} needs the module {error.name}.{remedy}") from error
    if not callable(creator):
        raise RequestError(
            f"env={env_id} is registered with {key}={getattr(spec, key)!r}, which names no class. "
            'Write it as "module:Class".'
        )
    if isinstance(creator, type) and not (batched or issubclass(creator, gymnasium.Env)):
        raise RequestError(f"The class {creator.__name__} of env={env_id} must inherit from gymnasium.Env.")
    return creator


def _unversioned(name: str) -> str:
    return re.sub(r"-v\d+$", "", name)


def _versions(name: str) -> list[EnvSpec]:
    """Oldest first."""
    stem = _unversioned(name)
    found = [
        spec for known, spec in gymnasium.registry.items() if known.startswith(stem) and _unversioned(known) == stem
    ]
    return sorted(found, key=lambda spec: spec.version or 0)


def _nearest(name: str) -> str | None:
    """The id that is spelled most alike, whatever its namespace. Of several versions, the newest."""
    bare = {known: _unversioned(known).rpartition("/")[2].lower() for known in gymnasium.registry}
    nearest = difflib.get_close_matches(_unversioned(name).rpartition("/")[2].lower(), set(bare.values()), n=1)
    specs = [gymnasium.registry[known] for known in bare if bare[known] in nearest]
    return max(specs, key=lambda spec: (spec.version or 0, -len(spec.id))).id if specs else None


def _other_version(env_id: str, problem: str, newest: EnvSpec) -> RequestError:
    module = env_id.rpartition(":")[0]
    return RequestError(f"env={env_id} {problem}. Use env={f'{module}:' if module else ''}{newest.id}.")


def explain(env_id: str, error: Exception) -> RequestError:
    """Turn Gymnasium's own error into one that names the remedy."""
    if isinstance(error, gymnasium.error.DependencyNotInstalled):
        return RequestError(f"env={env_id} lacks a package.{_install_hint(str(error)) or f' {error}'}")
    return RequestError(f"Cannot make env={env_id}: {error}")


def _install_hint(text: str) -> str:
    for package, extra in _EXTRA_FOR_PACKAGE.items():
        if re.match(rf"{package}\b", text.lower()):
            return f' Install the {extra} extra: pip install ".[{extra}]" in a clone of rlexp.'
    return ""
