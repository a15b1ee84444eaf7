"""Warnings about a budget of steps that ends before the steps are learned from.

They go by the keys of `algo`, which mean the same for both backends.
"""

import logging
import math
from typing import Any

from rlexp.run.plan import Plan

log = logging.getLogger(__name__)

_MOST_UNUSED = 0.1


def point_out_idle_steps(plan: Plan, extended_from: int, continuing: bool) -> bool:
    """Say whether it warned. `extended_from` is the steps of a finished run that goes on, and otherwise 0."""
    algo, n_envs, wanted = plan.config["algo"], plan.env.n_envs, plan.settings.limits.steps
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
