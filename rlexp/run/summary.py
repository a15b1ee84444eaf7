"""What `summary.json` and the closing lines say of a run."""

import platform
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from rlexp.core import live, own_code
from rlexp.core.version import VERSION
from rlexp.run.result import Result as Result  # where the first release had it

_PACKAGES = (
    *("torch", "numpy", "gymnasium", "llvmlite", "onnxruntime", "hydra", "safetensors"),
    *("stable_baselines3", "sb3_contrib", "mujoco", "ale_py"),
)


def versions() -> dict[str, str]:
    """Of the packages that this run has loaded."""
    loaded = {
        name: str(sys.modules[name].__version__) for name in _PACKAGES if hasattr(sys.modules.get(name), "__version__")
    }
    return {"rlexp": VERSION, "python": platform.python_version(), **loaded}


def git_state() -> dict[str, Any]:
    """Of the repository that the run was started in. Of untracked files, only its own modules make the tree dirty."""
    if (commit := _git("rev-parse", "--verify", "HEAD")) is None:
        return {"git_commit": None, "git_dirty": None}
    changes = _git("status", "--porcelain", "--untracked-files=no")
    if changes == "" and (paths := [Path(path).resolve() for *_, path in own_code.loaded() if path]):
        top = Path(_git("rev-parse", "--show-toplevel") or ".").resolve()
        if inside := [f":(literal){path}" for path in paths if path.is_relative_to(top)]:
            changes = _git("ls-files", "--others", "--", *inside)
    return {"git_commit": commit, "git_dirty": None if changes is None else bool(changes)}


def _git(*words: str) -> str | None:
    command = ["git", "--no-optional-locks", *words]  # or jobs that start together would get in the user's way
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=5)
    except (OSError, subprocess.SubprocessError):
        return None
    return result.stdout.strip() if result.returncode == 0 else None


def resume_command(folder: Path) -> str:
    if live.in_a_notebook() or live.labels_in(list(live.given())):
        return f"rlexp.resume({str(folder)!r})"
    return f"rlexp resume {shlex.quote(f'./{folder}' if str(folder).startswith('-') else str(folder))}"


def closing_lines(summary: dict[str, Any], folder: Path, test_episodes: int) -> str:
    seconds = summary["seconds"]
    ending = f" ({summary['stopped_by']})" if summary["stopped_by"] not in (None, "steps") else ""
    lines = [
        f"Finished {summary['steps']:,} steps and {summary['updates']:,} updates in {seconds['total']:.1f} s{ending}: "
        f"setup {seconds['setup']:.1f}, collect {seconds['collect']:.1f}, update {seconds['update']:.1f}, "
        f"evaluation {seconds['eval']:.1f}."
    ]
    if summary["test_return_mean"] is not None:
        mean, spread = summary["test_return_mean"], summary["test_return_std"]
        lines.append(f"Test return over {test_episodes} episodes: {mean:,.1f} ± {spread:,.1f}")
    best = "" if summary["best_eval_return_mean"] is None else ", best.safetensors"
    return "\n".join([*lines, f"In {folder}: final.safetensors{best}, progress.csv, summary.json, config.yaml"])
