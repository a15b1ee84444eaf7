"""Using a trained policy."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.api.calls import (
    Location,
    Override,
    checked_trust,
    config_dirs,
    names_an_object,
    path_of,
    request_of,
    words_of,
)
from rlexp.core import live
from rlexp.core.errors import RequestError

if TYPE_CHECKING:
    import gymnasium

    from rlexp.agents.policy import Policy
    from rlexp.commands.evaluate import Evaluation
    from rlexp.commands.evaluate_sweep import Evaluations

_OF_TRAINING = ("algo", "buffer", "callbacks", "dataset", "eval")
"""Keys under which objects only stand in for those that a run was trained with, and change no setting."""


def load_policy(location: Location, trust: bool = False, **objects: Any) -> Policy:
    """From a run's folder (its final policy), a policy file or a checkpoint. Call it with an observation.

    `objects` are those that it was trained with, such as `encoder=`. It imports other code from outside rlexp only
    with `trust`.
    """
    from rlexp.commands.load_policy import load_policy

    with _given_again(location, objects):
        return load_policy(path_of(location), checked_trust(trust))


def load_env(
    location: Location, *overrides: Any, trust: bool = False, render_mode: str | None = None, **settings: Any
) -> gymnasium.Env[Any, Any]:
    """The environment that a policy was evaluated in, with its preprocessing, wrappers and frame stack.

    Overrides are those of `rlexp eval`, such as `"env.kwargs.g=2"`. Without any, `trust` and `render_mode` may also
    be given by position.
    """
    from rlexp.commands.evaluate import saved_env

    if len(overrides) in (1, 2) and not isinstance(overrides[0], str | Mapping):
        trust, render_mode, overrides = overrides[0], (*overrides, render_mode)[1], ()
    with words_of(overrides, settings, location) as words:
        return saved_env(path_of(location), _of_playing(words), checked_trust(trust), render_mode)


def evaluate(
    policy: Location | Policy, *overrides: Override, config_dir: Location | None = None, **settings: Any
) -> Evaluation:
    """Score a run, a policy file or a loaded policy, with the keys of `rlexp eval`: `evaluate(run, episodes=20)`."""
    from rlexp.agents.policy import Policy
    from rlexp.commands.evaluate import evaluate
    from rlexp.commands.evaluate_sweep import holds_many

    is_loaded = isinstance(policy, Policy)
    played = policy if isinstance(policy, Policy) else path_of(policy)
    if isinstance(played, str) and holds_many(Path(played).expanduser()):
        raise RequestError(f"{played} holds many runs. Name one of them, or call rlexp.evaluate_sweep.")
    own = played.origin.objects if isinstance(played, Policy) else {}
    with live.using(own), words_of(overrides, settings, None if is_loaded else str(played)) as words:
        return evaluate(played, _of_playing(words), config_dirs(config_dir))


def evaluate_sweep(
    runs: Location, *overrides: Override, config_dir: Location | None = None, **settings: Any
) -> Evaluations:
    """Play each run's policy on each combination of the lists: `evaluate_sweep(study, env__kwargs__g=[2, 5])`."""
    from rlexp.commands.evaluate_sweep import evaluate_sweep
    from rlexp.commands.luggage import leaving_the_script

    with words_of(overrides, settings, runs, sweeping=True) as words, leaving_the_script(words):
        return evaluate_sweep([path_of(runs)], request_of(["eval", path_of(runs)], _of_playing(words), config_dir))


def export(
    location: Location, out: Location | None = None, format: str | None = None, trust: bool = False, **objects: Any
) -> Path:
    """Write a policy as `onnx` or `sb3`, as `rlexp export` does, and return the file."""
    from rlexp.commands.export import export

    with _given_again(location, objects):
        path, usage = export(path_of(location), format, out and os.fspath(out), checked_trust(trust))
    print(usage)
    return path


@contextmanager
def _given_again(location: Location, objects: Mapping[str, Any]) -> Iterator[None]:
    known = (*_OF_TRAINING, "env", *live.KEYWORDS)
    for name in (name for name in objects if name.replace("__", ".").partition(".")[0] not in known):
        raise RequestError(f"Unknown keyword {name}. Pass the objects that the policy was trained with, as encoder=.")
    with words_of((), objects, location):
        yield


def _of_playing(words: list[str]) -> list[str]:
    return [word for word in words if not (re.split("[.=]", word)[0] in _OF_TRAINING and names_an_object(word))]
