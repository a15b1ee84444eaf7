"""Every algorithm, found by its file, makes the same updates on each engine."""

import pytest

from tests.support.parity import assert_same_updates
from tests.support.variants import VARIANTS


@pytest.mark.parametrize("name", VARIANTS)
def test_cpu_graph_matches_eager(name):
    assert_same_updates(VARIANTS[name](), "cpu_graph")
