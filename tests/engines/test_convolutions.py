"""Convolutions and their gradients as machine code, against PyTorch in double precision."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from rlexp.engines.cpu_graph import CpuGraph
from rlexp.engines.native import splitting
from rlexp.engines.native.machine import MachineCode
from rlexp.engines.program import CaptureError


def with_gradients(network):
    def function(state, inputs):
        with torch.enable_grad():
            leaves = {name: value.detach().requires_grad_() for name, value in state.items()}
            y = network(**leaves)
            gradients = torch.autograd.grad(y.square().sum(), list(leaves.values()))
        return {}, {"y": y.detach()} | dict(zip(leaves, gradients, strict=True))

    return function


def random_case(seed):
    """Two layers with unequal sides, and strides that may leave pixels unread."""
    rng = np.random.default_rng(seed)
    batch, (channels, hidden, filters) = (1, 3, 13, 35)[seed % 4], rng.choice([1, 3, 4, 17, 32], 3)
    windows, strides, pads = rng.integers(1, 4, (2, 2)), rng.integers(1, 4, (2, 2)), rng.integers(0, 3, (2, 2))
    shapes = {"x": (batch, channels, *rng.integers(9, 14, 2)), "bias": (hidden,)}
    shapes |= {"first": (hidden, channels, *windows[0]), "second": (filters, hidden, *windows[1])}

    def network(x, first, bias, second):
        x = F.conv2d(x, first, bias, strides[0].tolist(), pads[0].tolist()).tanh()
        return F.conv2d(x, second, None, strides[1].tolist(), pads[1].tolist())

    state = {name: torch.from_numpy(0.2 * rng.standard_normal(shape, np.float32)) for name, shape in shapes.items()}
    return with_gradients(network), state


@pytest.mark.usefixtures("each_instruction_set")
@pytest.mark.parametrize("seed", range(16))
def test_any_shape_stride_and_padding_on_any_number_of_threads(seed, monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_ELEMENTS", 1)
    function, state = random_case(seed)
    alone, shared = (CpuGraph(function, state, {}, threads) for threads in (1, 2))
    assert isinstance(alone.replayer, MachineCode)
    alone.run()  # so that the second run meets memory that is no longer zero
    actual, (_, expected) = alone.run(), function({name: value.double() for name, value in state.items()}, {})
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=2e-5 * value.abs().max(), err_msg=name)
    np.testing.assert_equal(shared.run(), actual)


@pytest.mark.parametrize("trained", ["x", "weight", "bias", "x bias", "weight bias"])
def test_any_part_may_be_frozen(trained):
    rng, shapes = np.random.default_rng(0), {"x": (4, 3, 8, 8), "weight": (5, 3, 3, 3), "bias": (5,)}
    frozen = {name: torch.from_numpy(rng.standard_normal(shape, np.float32)) for name, shape in shapes.items()}
    state = {name: frozen.pop(name) for name in trained.split()}

    def convolve(x, weight, bias):
        return F.conv2d(x, weight, bias)

    assert_as_eager(with_gradients(partial(convolve, **frozen)), state)


@pytest.mark.parametrize("keys", [{"padding": "valid"}, {"padding": "same"}, {"stride": [2], "padding": (1,)}])
def test_one_value_may_stand_for_both_axes(keys):
    x, weight = (torch.linspace(-1, 2, 72).sin().view(shape) for shape in [(1, 2, 6, 6), (4, 2, 3, 3)])
    assert_as_eager(with_gradients(lambda x, weight: F.conv2d(x, weight, **keys)), {"x": x, "weight": weight})


def test_a_sequence_is_an_image_of_one_row():
    x, weight = (torch.linspace(-1, 2, 72).sin().view(shape) for shape in [(3, 2, 12), (12, 2, 3)])
    assert_as_eager(with_gradients(lambda x, weight: F.conv1d(x, weight, None, 2, 1)), {"x": x, "weight": weight})


def assert_as_eager(function, state):
    actual = CpuGraph(function, state, {}, 1).run()
    for name, value in function(state, {})[1].items():
        np.testing.assert_allclose(actual[name], value, atol=2e-5 * value.abs().max(), err_msg=name)


@pytest.mark.parametrize(
    ("network", "reason"),
    [
        (lambda x, w: F.conv2d(x, w, dilation=2), "dilated"),
        (lambda x, w: F.conv2d(x, w[:, :1], groups=2), "grouped"),
        (lambda x, w: F.conv3d(x[:, :, None], w[:, :, None]), "over three axes"),
        (lambda x, w: F.conv2d(x.repeat(1, 90, 1, 1), w.repeat(90, 90, 1, 1)), "more than 262,144 weights"),
        (lambda x, w: F.conv_transpose2d(x, w), r"no counterpart for convolution .*test_convolutions.py:\d+"),
    ],
)
def test_what_machine_code_lacks_is_named(network, reason):
    with pytest.raises(CaptureError, match=reason):
        CpuGraph(with_gradients(network), {"x": torch.ones(2, 2, 8, 8), "w": torch.ones(2, 2, 3, 3)}, {}, 1)
