"""The files that Stable-Baselines3, its Zoo and TensorBoard write. None is unpickled, and no code in one is run."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from rlexp.core.text import UnreadableError, decode
from rlexp.study.report.progress import read_progress
from rlexp.study.report.records import EVALUATION, SECONDS, STEPS, TEST, TRAINING, Logged, logged_in
from rlexp.study.report.settings import flat
from rlexp.study.report.sheet import Sheet

_WINDOW = 100  # episodes, as in rollout/ep_rew_mean
_EPISODE_TAGS = ("charts/episodic_return", "charts/episode_reward")  # CleanRL's, now and in its first releases
_FINAL_EPISODES_TAG = "eval/episodic_return"  # CleanRL plays these after training, and numbers them in place of steps


@dataclass
class Log:
    """What some files say of a run."""

    tool: str
    logged: dict[str, Logged] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)  # any of algo, env, seed and kwargs
    settings: dict[str, Any] = field(default_factory=dict)


def read_evaluations(paths: Sequence[Path], wanted: Collection[str]) -> Log:
    try:
        with np.load(paths[0], allow_pickle=False) as arrays:
            steps = arrays["timesteps"].astype(float)
            returns, lengths = (
                arrays[name].astype(float).reshape(len(steps), -1) for name in ("results", "ep_lengths")
            )
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UnreadableError(f"is not as EvalCallback writes it ({error}); restore it from a copy") from error
    origin = f"the last evaluation in evaluations.npz, of {returns.shape[1]} episodes"
    logged = {EVALUATION: Logged(returns.mean(axis=1), {STEPS: steps}, origin)}
    return Log("SB3", logged | {"eval/mean_ep_length": Logged(lengths.mean(axis=1), {STEPS: steps})})


def read_monitors(paths: Sequence[Path], wanted: Collection[str]) -> Log:
    """Each of a run's environments may have a file. Their episodes are put in the order in which they ended."""
    tables, log = [], Log("SB3")
    for path in paths:
        text = decode(path.read_bytes())
        if (sheet := Sheet.find(text, lambda headings: {"r", "l", "t"} <= set(headings))) is None:
            raise UnreadableError("lacks the columns r, l and t; restore its header")
        began = re.search(r't_start"+: ?([\d.]+)', text[:500])
        if env := re.search(r'env_id"+: ?"+(?!None")([^"]+)', text[:500]):
            log.about["env"] = env[1]
        ended = sheet.numbers("t") + (float(began[1]) if began else 0)
        tables.append((float(began[1]) if began else 0, [sheet.numbers("r"), sheet.numbers("l", whole=True), ended]))
    episodes = np.concatenate([table for _, table in tables], axis=1)
    episodes = episodes[:, ~np.isnan(episodes).any(axis=0)]  # a killed run leaves half a row
    returns, lengths, ended = episodes[:, np.argsort(episodes[2], kind="stable")]
    if len(returns):
        axes = {STEPS: lengths.cumsum(), SECONDS: ended - min(began for began, _ in tables)}
        log.logged = {
            TRAINING: _recent(returns, axes, "monitor.csv"),
            "rollout/ep_len_mean": _recent(lengths, axes, ""),
        }
    return log


def read_sb3_progress(paths: Sequence[Path], wanted: Collection[str]) -> Log:
    return Log("SB3", _with_origins(logged_in(read_progress(paths[0], wanted)[1], wanted), paths[0].name))


def read_events(paths: Sequence[Path], wanted: Collection[str]) -> Log:
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    log, began = Log("TensorBoard"), None
    points: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
    for event in (event for path in paths for event in LegacyEventFileLoader(str(path)).Load()):
        began = event.wall_time if began is None else began
        for value in event.summary.value:
            if value.HasField("simple_value"):
                points[value.tag].append((event.step, event.wall_time - began, value.simple_value))
            elif value.tag.startswith("hyperparameters") and value.tensor.string_val:
                _add_cleanrl_settings(log, decode(value.tensor.string_val[0]))
            elif value.HasField("tensor") and not value.tensor.tensor_shape.dim and not value.tensor.string_val:
                points[value.tag].append((event.step, event.wall_time - began, float(make_ndarray(value.tensor))))
    final = [value for _, _, value in points.pop(_FINAL_EPISODES_TAG, [])]
    for tag, its_points in points.items():
        steps, seconds, values = np.array(sorted(its_points, key=lambda point: point[0])).T
        log.logged |= logged_in({STEPS: steps, SECONDS: seconds, tag: values}, wanted)
        if tag in _EPISODE_TAGS:
            log.logged[TRAINING] = _recent(values, {STEPS: steps, SECONDS: seconds}, tag)
    if final and TRAINING in log.logged:
        end = {STEPS: log.logged[TRAINING].axes[STEPS][-1:]}
        log.logged[TEST] = Logged(np.mean([final], axis=1), end, f"{len(final)} episodes after training")
    log.logged = _with_origins({n: v for n, v in log.logged.items() if n not in (STEPS, SECONDS)}, "TensorBoard's log")
    return log


def _add_cleanrl_settings(log: Log, table: str) -> None:
    log.settings = dict(re.findall(r"^\|(?!param\||-\|)([^|]+)\|(.*)\|$", table, re.MULTILINE))
    names = {"exp_name": "algo", "env_id": "env", "gym_id": "env", "seed": "seed"}
    log.about = {name: log.settings.pop(key) for key, name in names.items() if key in log.settings}
    log.tool = "CleanRL" if "algo" in log.about else log.tool
    log.settings = {k: v for k, v in log.settings.items() if not re.search("wandb|track|video|cuda|_model|^hf_", k)}


class _ZooLoader(yaml.SafeLoader):
    """The Zoo saves Python objects. Its ordered mappings are read, and any other object stands as its name."""

    def python_object(self, name: str, node: Any) -> Any:
        if name == "object/apply:collections.OrderedDict":
            return dict(self.construct_sequence(node, deep=True)[0])
        return self.construct_sequence(node, deep=True) if name == "tuple" else name.rpartition(":")[2]


_ZooLoader.add_multi_constructor("tag:yaml.org,2002:python/", _ZooLoader.python_object)


def read_zoo_settings(paths: Sequence[Path], wanted: Collection[str]) -> Log:
    try:
        arguments, config = (paths[0].with_name(name) for name in ("args.yml", "config.yml"))
        given = yaml.load(arguments.read_bytes(), _ZooLoader)
        about = {name: given[name] for name in ("algo", "env", "seed")}
        about["kwargs"] = dict(given.get("env_kwargs") or {})
        return Log("Zoo", {}, about, flat(yaml.load(config.read_bytes(), _ZooLoader)) if config.exists() else {})
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise UnreadableError("is not as the Zoo writes it; restore it from a copy, or remove it") from error


def _recent(episodes: np.ndarray, axes: dict[str, np.ndarray], place: str) -> Logged:
    counts = np.minimum(np.arange(1, len(episodes) + 1), _WINDOW)
    means = np.convolve(episodes, np.ones(_WINDOW))[: len(episodes)] / counts
    return Logged(means, axes, f"the mean of the last {_WINDOW} training episodes in {place}")


def _with_origins(logged: dict[str, Logged], place: str) -> dict[str, Logged]:
    return {name: replace(one, origin=one.origin or f"the last {name} in {place}") for name, one in logged.items()}


READERS: dict[str, Callable[[Sequence[Path], Collection[str]], Log]] = {
    "args.yml": read_zoo_settings,
    "evaluations.npz": read_evaluations,
    "*monitor.csv": read_monitors,
    "progress.csv": read_sb3_progress,
    "*tfevents*": read_events,
}
"""By the pattern of their files' names. Where two kinds of file hold one metric, the earlier is believed."""
