"""Run folders like real ones, made without training."""

import copy
import json
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import yaml

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.saved import resolve

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


@cache
def _composed(algo, env, preset):
    return resolve(compose(Library(), [f"algo={algo}", f"env={env}", f"preset={preset}"]).config)


def write_run(
    folder,
    score=100.0,
    *,
    algo="dqn",
    env="CartPole-v1",
    preset="none",
    seed=0,
    typed=None,
    untyped=None,
    curve=None,
    steps=1000,
    seconds=10.0,
    rows=None,
    extra_columns=0,
    env_file=None,
    **summary,
):
    """`typed` and `untyped` change the config by dotted keys; only the first shows in the command.

    `curve` is the evaluation returns, evenly spaced, and by default a straight climb to the score.
    """
    folder, typed = Path(folder), typed or {}
    folder.mkdir(parents=True)
    config = copy.deepcopy(_composed(algo, "CartPole-v1", preset))
    for key, value in ({"env.id": env, "seed": seed, "steps": steps} | typed | (untyped or {})).items():
        *parents, last = key.split(".")
        node = config
        for parent in parents:
            node = node.setdefault(parent, {})
        node[last] = value
    text = yaml.dump({"format": 1} | config, Dumper=_DUMPER, sort_keys=False, allow_unicode=True)
    (folder / "config.yaml").write_text(text, encoding="utf-8")

    command = " ".join(
        [
            f"rlexp algo={algo} env={env_file or shlex.quote(env)} seed={seed} steps={steps}",
            *(f"{key}=V" for key in typed),
        ]
    )
    fields = {"format": 1, "status": "finished", "steps": steps, "device": "cpu", "test_return_mean": score}
    fields |= {"seconds": {"total": seconds, "train": seconds / 2}, "error": None, "command": command}
    (folder / "summary.json").write_text(json.dumps(fields | summary, indent=2))

    curve = np.linspace(0, score or 0, 11)[1:] if curve is None else np.asarray(curve, dtype=float)
    count = rows or len(curve)
    every, filler = count // len(curve), np.random.default_rng(seed).normal(size=(count, extra_columns)).tolist()
    header = ["time/total_timesteps", "time/time_elapsed", "rollout/ep_rew_mean", "eval/mean_reward"]
    lines = [",".join(header + [f"train/metric_{index}" for index in range(extra_columns)])]
    for row in range(1, count + 1):
        value = float(curve[(row - 1) // every])
        cells = [steps * row // count, seconds * row / count, value / 2, "" if row % every else value]
        lines.append(",".join(map(str, cells + filler[row - 1])))
    (folder / "progress.csv").write_text("\n".join(lines) + "\n")
    return folder


def write_seeds(folder, scores, **options):
    return [write_run(Path(folder) / f"seed-{seed}", score, seed=seed, **options) for seed, score in enumerate(scores)]


def write_learner(folder, generator, skill, worst=20.0, best=500.0, evaluations=10, **options):
    """A noisy S-shaped curve, which rises sooner and higher with a `skill` nearer to 1."""
    x = np.linspace(0, 1, evaluations + 1)[1:]
    height = np.clip(skill + generator.normal(0, 0.1), 0.05, 1)
    shape = height / (1 + np.exp(-10 * (x - 0.7 + 0.4 * skill - generator.normal(0, 0.07))))
    curve = worst + (best - worst) * np.clip(shape + generator.normal(0, 0.03, evaluations), 0, 1)
    return write_run(folder, float(curve[-2:].mean()), curve=curve, **options)
