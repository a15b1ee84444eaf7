"""Comparing an engine with `eager`, from the same state and noise."""

import numpy as np
import pytest

from tests.support.parts import advance, loop_of, state_of


def assert_same_updates(overrides, engine, device="cpu"):
    eager, captured = (loop_of(*overrides, f"engine={name}", device=device) for name in ("eager", engine))
    start = state_of(eager)
    for loop in (eager, captured):
        advance(loop, 40)
    expected, actual = state_of(eager), state_of(captured)
    assert captured.facts()["engine"] == engine
    assert eager.facts()["updates"] == captured.facts()["updates"] >= 3
    assert (expected[eager.learner.acts_with] != start[eager.learner.acts_with]).any()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-3, atol=2e-5, err_msg=name)
    assert captured.metrics() == pytest.approx(eager.metrics(), rel=1e-3, abs=2e-5)
