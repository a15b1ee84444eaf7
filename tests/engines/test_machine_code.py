"""The kernels that LLVM compiles, against NumPy in double precision."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlexp.engines import Engine
from rlexp.engines.cpu_graph import CpuGraph
from rlexp.engines.native import products, schedule, splitting
from rlexp.engines.native.machine import MachineCode
from tests.support.parity import graph_of
from tests.support.random_programs import random_program


def natively(function, *arrays):
    inputs = {str(i): array for i, array in enumerate(arrays)}
    graph = CpuGraph(lambda state, inputs: ({}, {"y": function(*inputs.values())}), {}, inputs, threads=1)
    assert isinstance(graph.replayer, MachineCode)
    return graph.run()["y"].copy()


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "sin", "cos"])
def test_a_series_is_right_to_the_last_bits_and_at_the_edges(name, dtype):
    limits = np.finfo(dtype)
    sizes = np.geomspace(float(limits.smallest_subnormal), 80 if name == "sigmoid" else 1e38, 2000)
    # Where exp overflows, and where it passes through the denormal numbers.
    ends = [np.linspace(-0.5, 0.5, 50) + np.log(float(limits.max)), np.log(float(limits.tiny)) - np.linspace(0, 40, 99)]
    x = [
        sizes,
        -sizes,
        np.linspace(-20, 20, 4001),
        np.arange(99) * np.pi / 2,
        [0, 1e30, -1e30, np.inf, -np.inf, np.nan],
    ]
    x = np.concatenate(x + ends * (name != "sigmoid")).astype(dtype)
    expected = getattr(torch, name)(torch.from_numpy(x).double()).to(torch.from_numpy(x).dtype).numpy()
    actual = natively(getattr(torch, name), x)
    np.testing.assert_allclose(actual, expected, rtol=4 * limits.eps, atol=2 * limits.smallest_subnormal)


lengths = st.sampled_from([1, 2, 3, 4, 7, 8, 13, 16, 33, 64, 70, 128])


@pytest.mark.usefixtures("each_instruction_set")
@settings(max_examples=25)
@given(lengths, lengths, lengths, st.booleans(), st.booleans())
def test_products_of_any_shape_and_layout(rows, terms, columns, flip_a, flip_b):
    rng = np.random.default_rng(0)
    a, b, bias = (rng.standard_normal(shape, np.float32) for shape in [(rows, terms), (terms, columns), columns])

    def product(a, b, bias):
        return torch.addmm(bias, a.T if flip_a else a, b.T if flip_b else b)

    actual = natively(product, a.T.copy() if flip_a else a, b.T.copy() if flip_b else b, bias)
    np.testing.assert_allclose(actual, a.astype(float) @ b + bias, atol=3e-5)


@pytest.mark.usefixtures("each_instruction_set")
@settings(max_examples=12)
@given(lengths, lengths, lengths, st.booleans(), st.booleans())
def test_batched_products_of_any_shape_and_layout(rows, terms, columns, flip_a, flip_b):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in [(3, rows, terms), (3, terms, columns)])

    def product(a, b):
        return torch.bmm(a.mT if flip_a else a, b.mT if flip_b else b)

    actual = natively(product, a.mT.copy() if flip_a else a, b.mT.copy() if flip_b else b)
    np.testing.assert_allclose(actual, a.astype(float) @ b, atol=3e-5)


@pytest.mark.parametrize("rows", [3, 32, 37])
def test_a_few_rows_through_a_large_layer(rows):
    rng = np.random.default_rng(0)
    x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in [(rows, 700), (400, 700), 400])
    actual = natively(torch.nn.functional.linear, x, weight, bias)
    np.testing.assert_allclose(actual, x.astype(float) @ weight.T + bias, atol=2e-4)


def test_floats_are_read_from_between_bytes():
    numbers = np.float32([[1.5, -2], [0, 3e7], [-1e-3, 8]])
    rows = np.concatenate([np.full((3, 5), 255, np.uint8), numbers.view(np.uint8)], axis=1)
    np.testing.assert_array_equal(natively(lambda x: 2 * x[:, 5:].contiguous().view(torch.float32), rows), 2 * numbers)


def test_wider_numbers_are_not_written_over_bytes_that_are_still_to_be_read():
    state = {"x": torch.arange(256).to(torch.uint8)}
    CpuGraph(lambda state, inputs: ({"x": state["x"][:64].float().view(torch.uint8)}, {}), state, {}, 1).run()
    assert state["x"].view(torch.float32).tolist() == list(range(64))


LARGE = {
    "whole panels": (40, 64, 256),
    "a panel that is partly filled": (40, 264, 259),
    "terms that make no whole block": (40, 261, 264),
    "a first factor that is copied": (264, 256, 24),
    "bands of rows": (1100, 24, 40),
    "a sum in parts": (136, 4200, 72),
}


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("name", LARGE)
def test_packing_large_factors_changes_no_bit(name, flip, monkeypatch):
    """The reference is batched machine code, which reads its factors where they lie and takes a sum whole."""
    (rows, terms, columns), rng = LARGE[name], np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in [(rows, terms), (terms, columns)])
    expected = natively(lambda a, b: torch.bmm(a[None], b[None])[0].relu(), a, b)
    np.testing.assert_allclose(expected, np.maximum(a.astype(float) @ b, 0), atol=2e-3)

    def product(state, inputs):
        return {}, {"y": (state["a"].T @ state["b"].T if flip else state["a"] @ state["b"]).relu()}

    monkeypatch.setattr(splitting, "_LEAST_ELEMENTS", 1)
    state = {key: torch.from_numpy(x.T.copy() if flip else x) for key, x in {"a": a, "b": b}.items()}
    for threads in (1, 2):
        np.testing.assert_array_equal(CpuGraph(product, state, {}, threads).run()["y"], expected)


def test_machine_code_takes_billions_of_multiply_adds():
    ones = np.ones((1200, 1200), np.float32)
    assert (natively(torch.mm, ones, ones) == 1200).all()


@pytest.mark.parametrize("columns", [15, 16, 70])
def test_columns_are_summed_from_the_first_row_to_the_last(columns):
    x = np.random.default_rng(0).standard_normal((100, columns), np.float32)
    np.testing.assert_array_equal(natively(lambda x: (x * x).sum(0), x), np.cumsum(x * x, 0)[-1])


FINISHES = {
    "relu": lambda y, x: y.relu(),
    "relu's gradient": lambda y, x: torch.where(x <= 0, 0.0, y),
    "a row and a column": lambda y, x: y * x[:1] - x[:, :1],
    "joined, flat": lambda y, x: torch.cat([x.flatten(), y.flatten()]),
    "joined, side by side": lambda y, x: torch.cat([x, y.relu()], 1),
    "turned": lambda y, x: y.T.relu(),
    "beside itself turned": lambda y, x: y.reshape(y.shape[::-1]).T + y,
    "read twice": lambda y, x: y.relu() + y.sum(),
    "two products": lambda y, x: y + (x @ x.T) @ x,
}


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("name", FINISHES)
def test_a_product_that_finishes_its_own_result_changes_no_bit(name, monkeypatch):
    rng, fuse, saved = np.random.default_rng(0), schedule.fuse, []
    a, b, x = (rng.standard_normal(shape, np.float32) for shape in [(13, 9), (9, 70), (13, 70)])
    a[0, 0], x[1, 1] = np.nan, np.nan

    def function(a, b, x):
        return FINISHES[name](a @ b, x)

    def counting(kernels, results):
        saved.append(len(kernels) - len(fused := fuse(kernels, results)))
        return fused

    monkeypatch.setattr(schedule, "fuse", counting)
    fused = natively(function, a, b, x)
    monkeypatch.setattr(schedule, "fuse", lambda kernels, results: kernels)
    np.testing.assert_array_equal(fused, natively(function, a, b, x))
    np.testing.assert_allclose(fused, function(*map(torch.from_numpy, (a, b, x))), atol=1e-3)
    assert saved == [name not in ("turned", "beside itself turned", "read twice")]


@pytest.mark.parametrize("size", [70, 264])  # the larger is packed in panels, which are as wide as the tile
def test_the_tile_that_a_processor_takes_changes_no_bit(size, monkeypatch):
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    results = []
    for tile in [(6, 16), (6, 64)]:
        monkeypatch.setattr(products, "tile_shape", lambda rows, columns, tile=tile: tile)
        results.append(natively(torch.mm, a, b))
    np.testing.assert_array_equal(*results)


@pytest.mark.usefixtures("each_instruction_set")
@settings(max_examples=15)
@given(st.lists(lengths, min_size=2, max_size=2), st.integers(0, 1), st.sampled_from(["sum", "amax", "amin", "argmax"]))
def test_reductions_of_any_shape(shape, axis, name):
    x = np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)  # exact sums, and many ties
    np.testing.assert_array_equal(natively(lambda x: getattr(x, name)(axis), x), getattr(np, name)(x, axis))


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("seed", range(20))
def test_random_programs_that_overwrite_the_state_they_read(seed):
    function, first_state = random_program(seed, [2, 3, 8, 17, 24, 70])
    results = []
    for engine in ("eager", "cpu_graph"):
        state = first_state()
        program = Engine(engine, torch.device("cpu")).compile("it", function, state, {})
        results.append([program.run()["y"], *state.values()])
    assert isinstance(graph_of(program).replayer, MachineCode)
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-4)
