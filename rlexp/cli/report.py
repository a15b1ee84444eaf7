"""`rlexp report`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.cli.arguments import Parser, read_keys
from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.run.folder import find_run

if TYPE_CHECKING:
    from rlexp.study.report.options import Options
    from rlexp.study.report.settings import Baselines

USAGE = """\
rlexp report FOLDER [FOLDER ...] [key=value ...]

Compares the runs found in the folders, at any depth. Runs that differ only in their seed form a group.
Prints a table, and writes report.html, report.csv and report_figures/ in the first folder.

  group_by=KEY        or 'group_by=[algo,learning_rate]'; by default, the settings that differ
  metric=NAME         the score: a column of progress.csv (its last value) or a field of summary.json;
                      by default the test return
  curve=NAME          the column drawn as the learning curve; by default it follows the metric
  better=higher       or lower
  threshold=475       adds steps and seconds to reach it; or 'threshold={CartPole:475,Acrobot:-100}'
  reference=FILE.yaml the scores that count as 0 and 1 when environments are pooled;
                      or 'reference={CartPole:[22,500],Acrobot:[-500,-80]}'
  out=FOLDER          or out=NAME.html

FOLDER may be `latest`: the last run started from here, with the rest of its sweep.
"""

_KEYS = dict.fromkeys(("group_by", "metric", "curve", "better", "threshold", "reference", "out"))


def main(arguments: list[str]) -> int:
    parsed = Parser().parse_intermixed_args(arguments)
    words = [word for word in parsed.words if "=" in word and not os.path.isdir(word)]
    roots = [_folder(word) for word in parsed.words if word not in words]
    if not roots:
        raise RequestError("Name a folder of runs, as in `rlexp report outputs`. `rlexp report --help` shows how.")
    keys = read_keys("report", words, _KEYS)

    from rlexp.study.report.cautions import cautions
    from rlexp.study.report.comparison import compare
    from rlexp.study.report.destination import Destination
    from rlexp.study.report.tables import terminal_text
    from rlexp.study.report.wording import printable

    options, baselines = _options(keys), _baselines(parsed.config_dirs)
    destination = Destination.of(roots[0] if keys["out"] is None else Path(str(keys["out"])).expanduser())
    comparison = compare(roots, options, baselines)
    warnings = cautions(comparison, baselines, bool(options.reference))
    print(terminal_text(comparison, warnings), flush=True)

    from rlexp.study.report.writing import write_report

    write_report(comparison, warnings, destination)
    print("\n" + printable(f"Wrote {destination.page}, with {destination.table.name} and {destination.figures.name}/"))
    return 0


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
    from rlexp.study.report.options import Options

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
    from rlexp.config.library import read_config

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


def _baselines(config_dirs: Sequence[str]) -> Baselines:
    """Composing takes a tenth of a second, so each algorithm is composed once and its presets are only read."""
    from rlexp.config.composition import compose
    from rlexp.config.library import Library
    from rlexp.config.overrides import quoted
    from rlexp.config.presets import find_preset
    from rlexp.config.saved import resolve
    from rlexp.study.report.settings import Baseline, flat

    library = Library.of(config_dirs)

    @cache
    def defaults(algo: str) -> dict[str, Any] | None:
        try:
            return resolve(compose(library, [f"algo={quoted(algo)}", "preset=none"], complete=False).config)
        except RequestError:  # a variant from a config folder that is not here
            return None

    @cache
    def baseline(algo: str, env: str, kind: str) -> Baseline | None:
        if (config := defaults(algo)) is None:
            return None
        short = env.rpartition(":")[2].rpartition("-v")[0]  # a built-in task's id has its module in front
        try:
            choice = short if library.file(f"env/{short}") else None
            preset, _ = find_preset(library, kind, [algo, *config["algo"]["parents"]], choice, {"id": env})
            return Baseline(flat(config), flat(library.load(preset)) if preset else {})
        except RequestError:
            return None

    return baseline
