"""Fast, config-driven reinforcement-learning experiments.

Importing this package is quick: PyTorch is loaded by the first call that needs it.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rlexp.api.comparing import ReportResult, load_runs, report
from rlexp.api.playing import evaluate, evaluate_sweep, export, load_env, load_policy
from rlexp.api.training import resume, search, sweep, train
from rlexp.core.errors import Interrupted, RequestError, RunError
from rlexp.core.version import VERSION as __version__
from rlexp.old_names import OldNames

if TYPE_CHECKING:
    from rlexp.agents.policy import Policy
    from rlexp.commands.evaluate import Evaluation
    from rlexp.commands.evaluate_sweep import Evaluations
    from rlexp.commands.search import SearchResult
    from rlexp.commands.sweep import SweepResult
    from rlexp.run.callbacks import Callback
    from rlexp.run.result import Result

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it once, when it is first imported
sys.meta_path.append(OldNames())

__all__ = [
    "Callback",
    "Evaluation",
    "Evaluations",
    "Interrupted",
    "Policy",
    "ReportResult",
    "RequestError",
    "Result",
    "RunError",
    "SearchResult",
    "SweepResult",
    "__version__",
    "evaluate",
    "evaluate_sweep",
    "export",
    "load_env",
    "load_policy",
    "load_runs",
    "report",
    "resume",
    "search",
    "sweep",
    "train",
]
_IMPORTED_ON_USE = {
    "Callback": "run.callbacks",
    "Evaluation": "commands.evaluate",
    "Evaluations": "commands.evaluate_sweep",
    "Policy": "agents.policy",
    "Result": "run.result",
    "SearchResult": "commands.search",
    "SweepResult": "commands.sweep",
}


def __getattr__(name: str) -> Any:
    if name in _IMPORTED_ON_USE:
        return getattr(import_module(f"rlexp.{_IMPORTED_ON_USE[name]}"), name)
    raise AttributeError(f"module 'rlexp' has no attribute {name!r}")
