"""Fast, config-driven reinforcement-learning experiments.

Importing this package is quick: PyTorch is loaded by the first call that needs it.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.core.errors import RequestError
from rlexp.core.version import VERSION as __version__
from rlexp.old_names import OldNames

if TYPE_CHECKING:
    import gymnasium

    from rlexp.agents.policy import Policy
    from rlexp.run.summary import Result

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it once, when it is first imported
sys.meta_path.append(OldNames())

__all__ = ["__version__", "load_env", "load_policy", "resume", "train"]


def train(*arguments: str, config_dir: str | Path | None = None) -> Result:
    """Train as the command line would: `train("algo=sac", "env=Pendulum")`."""
    from rlexp.commands.train import train
    from rlexp.config.request import Request

    return train(Request.of(["rlexp"], arguments, [config_dir] if config_dir else []))


def resume(run: str | Path, *overrides: str, config_dir: str | Path | None = None) -> Result:
    """Continue a stopped run, or extend a finished one with `"steps=…"`."""
    from rlexp.commands.resume import resume
    from rlexp.config.request import Request

    return resume(run, Request.of(["rlexp", "resume", str(run)], overrides, [config_dir] if config_dir else []))


def load_policy(location: str | Path, trust: bool = False) -> Policy:
    """From a run's folder (its final policy), a policy file or a checkpoint. Call it with an observation.

    A policy that needs code from outside rlexp imports it only with `trust`.
    """
    from rlexp.run.policy_file import PolicyFile

    return PolicyFile.read(location).build(_checked_trust(trust))


def load_env(
    location: str | Path, *overrides: Any, trust: bool = False, render_mode: str | None = None
) -> gymnasium.Env[Any, Any]:
    """The environment that a policy was evaluated in, with its preprocessing, wrappers and frame stack.

    Overrides are those of `rlexp eval`, such as `"env.kwargs.g=2"`. Without any, `trust` and `render_mode` may also
    be given by position.
    """
    from rlexp.commands.evaluate import saved_env

    if len(overrides) in (1, 2) and not isinstance(overrides[0], str):
        trust, render_mode, overrides = overrides[0], (*overrides, render_mode)[1], ()
    return saved_env(location, [str(word) for word in overrides], _checked_trust(trust), render_mode)


def _checked_trust(trust: object) -> bool:
    """Any text or list would count as true, and let a stranger's file run code."""
    if trust not in (True, False, None):
        raise RequestError(f"trust must be True or False, not {trust!r}.")
    return bool(trust)
