"""Every algorithm, found by its file, makes the same updates on each engine."""

import pytest

from tests.support.parity import assert_same_updates
from tests.support.variants import VARIANTS


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.one_in(2)
def test_cpu_graph_matches_eager_and_is_machine_code(name):
    graphs = assert_same_updates(VARIANTS[name](), "cpu_graph")
    assert any("the update" in label for label in graphs) or name == "q_table"  # the table is updated on the host
    assert {replay["way"] for replay in graphs.values()} == {"machine code"}
