"""Comparing an engine with `eager`, from the same state and noise."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest

from rlexp.engines import guarded
from rlexp.engines.guards import audit
from tests.support.parts import advance_alike, state_of, trainer_of


@contextmanager
def auditing_every_run(tolerance=audit.TOLERANCE):
    always = mock.patch.multiple(guarded, _FIRST_AUDITS=np.inf, _QUICK_AUDIT=np.inf)
    with always, mock.patch.object(audit, "TOLERANCE", tolerance):
        yield


def graph_of(program):
    """Without what guards it and what draws its random key."""
    return getattr(program, "_program", program).program


def assert_same_updates(overrides, engine, device="cpu"):
    """Each update starts from the same state on both, and changes every layer's weights and gradient alike, to 1e-4.

    Two runs left to themselves part for good once a ReLU's input lies within rounding of 0, since the engines then
    disagree on one unit's gradient, and Adam makes a full step of that.
    """
    eager, captured = (trainer_of(*overrides, f"engine={name}", device=device) for name in ("eager", engine))
    start = state_of(eager)
    with auditing_every_run(1e-4):
        for turn in range(41):
            advance_alike([eager, captured], min(turn, 1), seed=turn)  # any updates on a data set come first
            assert captured.metrics() == pytest.approx(eager.metrics(), rel=1e-3, abs=2e-5)
            for name, values in eager.agent.updater.state.items():
                captured.agent.updater.state[name].copy_(values)
    assert captured.facts()["engine"] == engine
    assert eager.facts()["updates"] == captured.facts()["updates"] >= 3
    assert captured.facts()["audits"]["count"] >= captured.facts()["updates"] or eager.learner.host_only
    assert (state_of(eager)[eager.learner.acts_with] != start[eager.learner.acts_with]).any()
    return captured.facts()["graphs"]
