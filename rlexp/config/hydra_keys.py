"""What Hydra's own keys, under `hydra.`, and its `${hydra:…}` interpolations mean here."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlexp.config.library import Config
from rlexp.config.merging import flatten
from rlexp.config.saved import map_texts
from rlexp.core.errors import RequestError, os_errors_as

RUN_DIR, SWEEP_DIR, JOB_NUMBER = "hydra.run.dir", "hydra.sweep.dir", "hydra.job.num"
USE_SEARCH = "`rlexp search` searches with Optuna, and needs no sweeper. `rlexp search --help` shows its keys."

OUTPUT_DIR = "${hydra:runtime.output_dir}"
"""It stays in a resolved config as text. So a run can be moved, or started again elsewhere, and seeds still match."""

_REFERENCE = re.compile(r"(?<!\\)\$\{hydra[:.]([\w./]+)\}")
OTHER_GROUPS = ("hydra/job_logging", "hydra/hydra_logging", "hydra/output", "hydra/callbacks", "hydra/sweeper/sampler")
_TAKEN = ("launcher", "mode", "sweeper.params", "sweeper.max_batch_size", "run.dir", "sweep.dir", "job.name", "job.num")
_ALWAYS = {"job.chdir": False, "output_subdir": None}
_INSTEAD = {
    "job.chdir": "rlexp never changes the working folder. Use " + OUTPUT_DIR + " for a path in the run's.",
    "sweep.subdir": "a sweep names each run's folder after its values. Leave the key out.",
    "job.env_set": "set the variables in the shell, whose jobs inherit them.",
    "searchpath": "add a config folder with --config-dir.",
    "callbacks": "use rlexp's own key, callbacks.",
    "sweeper": USE_SEARCH,
}


def without_the_other_folder(words: Sequence[str], wanted: str) -> list[str]:
    """On the command line, either of `RUN_DIR` and `SWEEP_DIR` means `out`, unless the `wanted` one is there too."""
    keys = [word.lstrip("+").partition("=")[0] for word in words]
    other = {RUN_DIR, SWEEP_DIR} - {wanted} if wanted in keys else set()
    return [word for word, key in zip(words, keys, strict=True) if key not in other]


def with_jobs(layer: Config) -> Config:
    """A file's values, with joblib's `hydra.launcher.n_jobs` as `jobs`."""
    launcher = layer["hydra"].get("launcher") if isinstance(layer.get("hydra"), dict) else None
    if isinstance(launcher, dict) and "n_jobs" in launcher:
        layer.setdefault("jobs", launcher.pop("n_jobs"))
    return layer


def require_known(hydra: Any) -> None:
    if not isinstance(hydra, dict):
        raise RequestError(f"hydra must hold keys, and is {hydra!r}.")
    for key, value in flatten(hydra):
        is_taken = any(key == taken or key.startswith(f"{taken}.") for taken in _TAKEN)
        if not (is_taken or value is None or value == {} or _ALWAYS.get(key, ...) is value):
            raise not_offered(f"hydra.{key}")


def not_offered(name: str) -> RequestError:
    """For one of Hydra's keys or groups."""
    path = name.replace("/", ".") + "."
    hints = [hint for key, hint in _INSTEAD.items() if path.startswith(f"hydra.{key}.")]
    instead = hints[0] if hints else "rlexp makes its own folders and logs. Use out= or log.*."
    return RequestError(f"{name} has no effect here: {instead}")


def references(config: Config) -> set[str]:
    """The names that its `${hydra:…}` interpolations ask for."""
    found: set[str] = set()
    map_texts(config, lambda text: found.update(_REFERENCE.findall(text)))
    return found


def interpolated(config: Config, choices: Mapping[str, Any]) -> Config:
    """Done here and not by an OmegaConf resolver, which is global and would displace that of a Hydra application."""
    job = config["hydra"].get("job") or {}
    known = {"job.name": job.get("name") or "rlexp", "job.num": job.get("num") or 0}
    known |= {"runtime.cwd": os.getcwd().replace("${", "\\${"), "runtime.output_dir": f"\\{OUTPUT_DIR}"}
    if unknown := references(config) - set(known) - {f"runtime.choices.{group}" for group in choices}:
        raise RequestError(
            f"${{hydra:{min(unknown)}}} is not offered. These are: {', '.join(known)}, runtime.choices.GROUP."
        )
    known |= {f"runtime.choices.{group}": choice for group, choice in choices.items()}

    def fill(text: str) -> Any:
        if whole := _REFERENCE.fullmatch(text):
            return known[whole[1]]
        return _REFERENCE.sub(lambda reference: str(known[reference[1]]), text)

    return dict(map_texts(config, fill))


def in_folder(config: Config, folder: Path) -> Config:
    """A resolved config with `OUTPUT_DIR` filled in. Whatever is given that folder finds it there, as under Hydra."""
    filled = dict(map_texts(config, lambda text: text.replace(OUTPUT_DIR, str(folder.absolute()))))
    if OUTPUT_DIR in str(config):
        with os_errors_as(RequestError, f"Cannot create {folder}", "Choose another out."):
            folder.mkdir(parents=True, exist_ok=True)
    return filled
