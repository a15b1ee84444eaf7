"""Warnings about settings that are allowed, and seldom meant."""

import logging
import math
import re
from collections.abc import Iterable
from typing import Any

from rlexp.core.env_spaces import Spaces
from rlexp.core.imports import TUPLE
from rlexp.envs import EnvRecipe
from rlexp.envs.wrappers import Pitfall
from rlexp.run.plan import Plan

log = logging.getLogger(__name__)

_SMALLEST_PICTURE = 10  # pixels on a side
_MOST_UNUSED = 0.1  # of a run's steps


def point_out_values_read_as_text(recipe: EnvRecipe) -> None:
    for name, value in recipe.kwargs.items():
        if isinstance(value, str) and re.fullmatch(r"-?\d+,\d+", value):
            log.warning(f"env.kwargs.{name} is the text '{value}'. For a number, write {value.replace(',', '.')}.")
        elif isinstance(value, str) and re.fullmatch(r"\([-\d. ]+,[-\d., ]*\)", value):
            items = value[1:-1].replace(" ", "").rstrip(",")
            log.warning(f"env.kwargs.{name} is the text '{value}'. For a tuple, write {{{TUPLE}: [{items}]}}.")


def point_out_pitfalls(pitfalls: Iterable[Pitfall]) -> None:
    for pitfall in pitfalls:
        log.warning(pitfall.message)


def point_out_flattened_pictures(spaces: Spaces) -> None:
    for field in spaces.observation.fields:
        shape = field.space.shape or ()
        if field.kind == "vector" and len(shape) in (3, 4) and sorted(shape)[-2] >= _SMALLEST_PICTURE:
            log.warning(
                f"The observation{f' {field.name}' if field.name else ''} has an image's shape, {shape}, but is not "
                "uint8 from 0 to 255, so it gets no convolutions. Leave pixels unscaled, or give algo.encoder."
            )


def point_out_idle_steps(plan: Plan, extended_from: int, continuing: bool) -> bool:
    """Say whether it warned. `extended_from` is the steps of a finished run that goes on, and otherwise 0.

    It goes by the keys of `algo`, which mean the same for both backends.
    """
    algo, n_envs, wanted = plan.config["algo"], plan.env.n_envs, plan.settings.limits.steps
    budget = algo.get("pretrain")
    if plan.settings.dataset and budget and not (wanted or budget["clone_updates"] or budget["offline_updates"]):
        log.warning(
            "This run will learn nothing from its data set. Set steps or algo.pretrain.offline_updates above 0."
        )
        return True
    if wanted <= extended_from:
        return False
    if idle := [key for key in ("gradient_steps", "learning_rate") if algo.get(key) == 0]:
        log.warning(f"With algo.{idle[0]}=0 the policy learns nothing from this run's steps. Set it above 0.")
        return True
    key, length = _rollout_length(algo, n_envs)
    rollout, wait = length * n_envs, int(algo.get("learning_starts", 0))
    taken = math.ceil(wanted / n_envs) * n_envs
    unused, first_update = taken % rollout, (max(wait, extended_from) // rollout + 1) * rollout
    if taken < first_update:
        problem = f"This run will learn nothing from its steps: it ends at {taken:,}, and its "
        problem += f"{'next' if extended_from else 'first'} update would come at {first_update:,}."
    elif unused > _MOST_UNUSED * taken:
        problem = f"The last {unused:,} of {taken:,} steps will not be learned from, since a rollout is {rollout:,}."
    else:
        return False
    remedy = f"Use steps={max(first_update, round(taken / rollout) * rollout)}"
    if not continuing and taken <= wait:
        remedy += " or more, or lower algo.learning_starts"
    elif not continuing:
        remedy += f", or algo.{key}={taken // n_envs // math.ceil(taken / rollout)}"
    log.warning(f"{problem} {remedy}.")
    return True


def _rollout_length(algo: dict[str, Any], n_envs: int) -> tuple[str, int]:
    """Its key, and its vector steps. One that is counted in episodes is taken to be as short as it can be."""
    if "train_freq" not in algo:
        return "n_steps", int(algo.get("n_steps", 1))
    if algo["train_freq"] is None and algo.get("episodes_per_rollout") is None:  # a table's rollout is one batch
        return "train_freq", math.ceil(algo.get("batch_size", 1) / n_envs)
    return "train_freq", int(algo["train_freq"] or 1)
