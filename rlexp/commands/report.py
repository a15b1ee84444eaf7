"""Comparing runs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlexp.config.baselines import find_baselines
from rlexp.config.library import read_config
from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.run.folder import SWEEP, find_run
from rlexp.study.report.comparison import Comparison, compare
from rlexp.study.report.destination import Destination
from rlexp.study.report.options import Options
from rlexp.study.report.warnings import find_warnings
from rlexp.study.report.wording import printable

KEYS = dict.fromkeys(
    ("group_by", "metric", "curve", "better", "threshold", "reference", "labels", "title", "smooth", "out")
)
_TABLES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods")  # the last three are told how to be saved
_QUOTED = r""""[^"]*"|'[^']*'"""
_LABEL = re.compile(rf"\s*({_QUOTED}|(?:\\.|\[[^\]]*\]|[^:,])+?)\s*:\s*({_QUOTED}|(?:\\.|\([^)]*\)|[^,])*?)\s*(?:,|$)")
_LABELS_EXAMPLE = "'labels={ppo:PPO, dqn gamma=0.9:Short-sighted DQN}'"


class Report(NamedTuple):
    comparison: Comparison
    warnings: list[str]
    destination: Destination

    def write(self) -> None:
        """A step of its own, since the figures take far longer than the table."""
        from rlexp.study.report import latex, page, panels, static, tables

        comparison, warnings, destination = self
        with destination.staged() as draft:
            overall, by_env = panels.overall_figures(comparison), panels.environment_figures(comparison)
            texts = {
                draft.page: page.page(comparison, warnings, overall, by_env),
                draft.table: tables.csv_text(comparison),
                draft.curves: tables.curves_text([*overall, *by_env]),
                draft.latex: latex.latex_text(comparison),
            }
            for path, text in texts.items():
                path.write_text(text, encoding="utf-8", newline="")
            for figure in [*overall, *by_env]:
                static.save_figure(figure, draft.figures)


def report(folders: Sequence[str], keys: dict[str, Any], config_dirs: Sequence[str]) -> Report:
    keys = KEYS | keys
    roots, options, baselines = list(map(source_named, folders)), _options(keys), find_baselines(config_dirs)
    home = next((root for root in roots if root.is_dir()), roots[0].parent)
    destination = Destination.of(home if keys["out"] is None else Path(str(keys["out"])).expanduser())
    comparison = compare(roots, options, baselines)
    return Report(comparison, find_warnings(comparison, baselines), destination)


def source_named(word: str) -> Path:
    """A folder of runs, or a file of curves."""
    path = Path(word).expanduser()
    if word == "latest" and not path.exists():
        run = find_run(word)
        return run.parent if (run.parent / SWEEP).exists() else run
    if not os.path.exists(path):
        raise RequestError(f"{path} does not exist. Name a folder that holds runs.")
    if path.is_file() and (path.suffix.lower() not in _TABLES or path.name.endswith("monitor.csv")):
        raise RequestError(f"{path} is a file, and no CSV of curves. Name a folder that holds runs.")
    return path


def _options(keys: dict[str, Any]) -> Options:
    group_by = [keys["group_by"]] if isinstance(keys["group_by"], str) else keys["group_by"]
    if group_by is not None and not (isinstance(group_by, list) and all(isinstance(key, str) for key in group_by)):
        raise RequestError("group_by takes a key or a list of keys, as in 'group_by=[algo,learning_rate]'.")
    for key in ("metric", "curve"):
        if not isinstance(keys[key], str | None):
            raise RequestError(f"{key} takes one name, as in {key}=eval/mean_reward.")
    if keys["better"] not in (None, "higher", "lower"):
        raise RequestError(f"better={keys['better']} must be higher or lower.")
    threshold = keys["threshold"]
    if threshold is not None and not all(
        map(is_number, threshold.values() if isinstance(threshold, dict) else [threshold])
    ):
        raise RequestError(
            "threshold takes a number, or one for each environment: 'threshold={CartPole:475,Acrobot:-100}'."
        )
    if isinstance(threshold, dict):
        threshold = {str(env): value for env, value in threshold.items()}
    lower = keys["better"] == "lower"
    reference, (labels, from_a_file) = _reference(keys["reference"], lower), _labels(keys["labels"])
    title = None if keys["title"] is None else printable(keys["title"]).strip() or None
    return Options(
        group_by,
        keys["metric"],
        keys["curve"],
        lower,
        threshold,
        reference,
        labels,
        from_a_file,
        title,
        _weight(keys["smooth"]),
    )


def _weight(smooth: Any) -> float:
    """A number of points becomes the weight whose moving average lags as much as their plain mean."""
    if smooth is not None and not (is_number(smooth) and smooth >= 0 and (smooth < 1 or smooth == int(smooth))):
        raise RequestError(
            f"smooth={smooth} must be a weight from 0 to below 1, as in TensorBoard, or a number of points."
        )
    return float(smooth or 0) if not smooth or smooth < 1 else (smooth - 1) / (smooth + 1)


def _labels(given: Any) -> tuple[dict[str, str], bool]:
    """And whether they are from a file. Hydra's grammar allows no spaces or signs in keys, which names are full of."""
    typed = isinstance(given, str) and given.lstrip().startswith(("{", "["))
    from_a_file = isinstance(given, str | os.PathLike) and not typed
    if typed:
        inside = given.strip()[1:-1].strip()
        if given.strip()[0] + given.strip()[-1] == "{}" and not _LABEL.sub("", inside):
            given = {unquoted(key): unquoted(name) for key, name in _LABEL.findall(inside)}
    elif from_a_file:
        given = read_config(Path(given).expanduser())
    if given is not None and not (
        isinstance(given, dict) and all(isinstance(v, str | int | float) for v in given.values())
    ):
        raise RequestError(
            f"labels takes a YAML file, or {_LABELS_EXAMPLE}. Put a name with a comma or colon in quotes."
        )
    return {" ".join(str(key).split()): str(name) for key, name in (given or {}).items()}, from_a_file


def unquoted(text: str) -> str:
    """As typed, without the quotes or backslashes that Hydra's grammar would have needed."""
    return text[1:-1] if re.fullmatch(_QUOTED, text) else re.sub(r"\\([ ,:=()\[\]])", r"\1", text)


def _reference(given: Any, lower_is_better: bool) -> dict[str, tuple[float, float]]:
    scores = read_config(Path(given).expanduser()) if isinstance(given, str) else {} if given is None else given
    if not isinstance(scores, dict):
        raise RequestError("reference takes a YAML file, or 'reference={CartPole:[22,500],Acrobot:[-500,-80]}'.")
    for env, pair in scores.items():
        two_numbers = isinstance(pair, list) and len(pair) == 2 and all(map(is_number, pair))
        if not two_numbers or not (pair[0] > pair[1] if lower_is_better else pair[0] < pair[1]):
            raise RequestError(
                f"reference has {env}: {pair}. Give two scores, a bad one and then a good one: [22,500]."
            )
    return {str(env): (float(pair[0]), float(pair[1])) for env, pair in scores.items()}
