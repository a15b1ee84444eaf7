"""`dataset=`: finding demonstrations, and reading them as rows."""

import logging
import os
from pathlib import Path

from rlexp.core import live
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.transitions import Transitions
from rlexp.datasets.minari_files import METADATA, read_minari
from rlexp.datasets.npz_files import read_arrays, read_npz
from rlexp.datasets.origin import differences
from rlexp.datasets.rows import UnfitDataError
from rlexp.envs import EnvRecipe

log = logging.getLogger(__name__)


def read_dataset(
    location: str, spaces: Spaces, actions_only: bool = False, env: EnvRecipe | None = None
) -> Transitions:
    """Actions are in the environment's units. With `actions_only`, a file need not say what came of them.

    `env` is the run's, to compare with the one that the data was recorded in.
    """
    path = None if live.is_label(location) else _find(location)
    if env is not None and path is not None and (found := list(differences(path / METADATA, env))):
        log.warning(
            f"dataset={location} was recorded in another environment than this run's: {'; '.join(found)}. "
            "Set those keys as recorded, unless you mean to transfer."
        )
    try:
        if path is None:
            rows = read_arrays(live.find(location), spaces, actions_only)
        else:
            rows = read_minari(path, spaces) if path.is_dir() else read_npz(path, spaces, actions_only)
    except UnfitDataError as error:
        raise RequestError(f"Cannot use dataset={location}: {error}") from error
    if spaces.masked and not spaces.observation.forbidden(rows["obs"]).any():
        log.warning(
            f"dataset={location} holds no action masks, or none that forbids anything, so every action counts as "
            "allowed in it. The policy still keeps to the environment's masks when it acts."
        )
    return rows


def _find(location: str) -> Path:
    """An .npz file, or the folder that holds a Minari data set's metadata."""
    named = Path(location).expanduser()
    if os.path.isfile(named) and not (named.parent / METADATA).exists():
        return named
    if os.path.isfile(named):
        return named if named.suffix == ".npz" else named.parent
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    for folder in (named / "data", named, root / location / "data"):
        if os.path.isfile(folder / METADATA):
            return folder
    if os.path.isdir(named):
        raise RequestError(f"dataset={location} holds no Minari data set. `rlexp collect RUN out=FOLDER` records one.")
    raise RequestError(
        f"There is no dataset={location}: it is not a file, a folder, or a Minari id under {root}. "
        "Check the path, or fetch a published data set first with `minari download ID`."
    )
