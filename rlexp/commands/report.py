"""Comparing runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlexp.config.baselines import find_baselines
from rlexp.config.library import read_config
from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.run.folder import find_run
from rlexp.study.report.comparison import Comparison, compare
from rlexp.study.report.destination import Destination
from rlexp.study.report.options import Options
from rlexp.study.report.warnings import find_warnings

KEYS = dict.fromkeys(("group_by", "metric", "curve", "better", "threshold", "reference", "out"))


class Report(NamedTuple):
    comparison: Comparison
    warnings: list[str]
    destination: Destination

    def write(self) -> None:
        """A step of its own, since the figures take far longer than the table."""
        from rlexp.study.report import page, panels, static, tables

        comparison, warnings, destination = self
        with destination.staged() as draft:
            overall, by_env = panels.overall_figures(comparison), panels.environment_figures(comparison)
            draft.page.write_text(page.page(comparison, warnings, overall, by_env), encoding="utf-8", newline="")
            table = tables.csv_text(comparison)
            # Without a byte-order mark, Excel garbles accents.
            draft.table.write_text(table, encoding="utf-8" if table.isascii() else "utf-8-sig", newline="")
            for figure in [*overall, *by_env]:
                static.save_figure(figure, draft.figures)


def report(folders: Sequence[str], keys: dict[str, Any], config_dirs: Sequence[str]) -> Report:
    roots, options, baselines = list(map(_folder, folders)), _options(keys), find_baselines(config_dirs)
    destination = Destination.of(roots[0] if keys["out"] is None else Path(str(keys["out"])).expanduser())
    comparison = compare(roots, options, baselines)
    return Report(comparison, find_warnings(comparison, baselines, bool(options.reference)), destination)


def _folder(word: str) -> Path:
    folder = Path(word).expanduser()
    if word == "latest" and not folder.exists():
        run = find_run(word)
        return run.parent if (run.parent / "sweep.json").exists() else run
    if not os.path.isdir(folder):
        problem = "is a file" if os.path.exists(folder) else "does not exist"
        raise RequestError(f"{folder} {problem}. Name a folder that holds runs.")
    return folder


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
    return Options(group_by, keys["metric"], keys["curve"], lower, threshold, _reference(keys["reference"], lower))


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
