"""cpu_graph against PyTorch itself, operation by operation, forward and backward."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rlexp.core.errors import RunError
from rlexp.core.files import cache_folder
from rlexp.engines import Engine, cache, onnx_session
from rlexp.engines.native import llvm
from tests.support.parity import graph_of

CPU = torch.device("cpu")
INDEX = np.array([[2], [0], [2], [1]])
Normal, Categorical = torch.distributions.Normal, torch.distributions.Categorical

OPERATIONS = {
    **{
        name: (lambda x, i, name=name: getattr(F, name)(x))
        for name in ["relu", "gelu", "elu", "silu", "mish", "softplus"]
    },
    **{
        name: (lambda x, i, name=name: getattr(x, name)())
        for name in ["tanh", "sigmoid", "abs", "sin", "cos", "erf", "expm1"]
    },
    **{name: (lambda x, i, name=name: getattr(x, name)(1)) for name in ["sum", "mean", "amax", "amin", "var", "std"]},
    **{
        name: (lambda x, i, name=name: getattr(x, name)(0))
        for name in ["softmax", "log_softmax", "logsumexp", "cumsum"]
    },
    "fused": lambda x, i: x.lerp(x * x, 0.1) + x.lerp(x[0], x[1]) + x.addcmul(x[0], x[:, :1], value=-0.5),
    "leaky_relu": lambda x, i: F.leaky_relu(x, 0.1),
    "powers": lambda x, i: x**2 + x**3 + 2**x + (x.abs() + 1).rsqrt() + x.abs().log1p() + 1 / (2 + x.cos()),
    "clamps": lambda x, i: x.clamp(-0.5, 0.5) + x.clamp(min=0.1) + x.clamp(x[:1] - 1, x[:1] + 0.5) + F.hardtanh(x),
    "extremes": lambda x, i: x.max(1).values + x.min() + torch.minimum(x[:, 0], x[:, 1]) + x.argmax(1),
    "masks": lambda x, i: torch.where((x > 0) & ~(x > 1) | (i == 0), x, -2 * x).masked_fill(x < -1, 3.0),
    "any_all": lambda x, i: x * (x > 1).any(1, keepdim=True) + (x > -1).all(0),
    "layout": lambda x, i: x.T.reshape(2, 2, 3).permute(2, 0, 1).flatten(1)[1:, ::2] + x[-1, :2].unsqueeze(0),
    "broadcast_then_reshape": lambda x, i: (x[:, :1].expand(4, 3) * 2).reshape(3, 4) + x[0].repeat(4).view(3, 4),
    "scalar_shapes": lambda x, i: x.sum().view(1, 1) * x.view(12) + torch.ones(1, 1, 1),
    "pieces": lambda x, i: torch.stack(torch.cat([x, 2 * x], 1).chunk(3, 1)[::-1], 2) * x.unbind(1)[1].sum(),
    "gather": lambda x, i: x.gather(1, i) + x[torch.arange(4), i[:, 0]][:, None] + x[i[:, 0]],
    "scatter": lambda x, i: x.scatter(1, i, 5.0) + torch.zeros_like(x).scatter_add(1, i, x[:, :1]),
    "index_select": lambda x, i: x.index_select(1, i[:, 0]),
    "embedding": lambda x, i: F.embedding(i[:, 0], x),
    "one_hot": lambda x, i: x * F.one_hot(i[:, 0], 3),
    "products": lambda x, i: (x @ x.T @ x @ x[0]) + F.linear(x, x[:1], x[0, :1])[:, 0] + x[1] @ x[2],
    "batched": lambda x, i: torch.einsum("bi,bj->bij", x, x) @ x[:, :, None],
    "partial_sums": lambda x, i: (
        x.view(2, 2, 3).sum(1) + x.view(2, 2, 3).sum((0, 1)) + x.view(2, 2, 3).sum((0, 2))[:, None]
    ),
    "layer_norm": lambda x, i: F.layer_norm(x, (3,), x[0], x[1]),
    "norms": lambda x, i: F.normalize(x) + x.norm(),
    "torch_losses": lambda x, i: (
        F.mse_loss(x, x.detach() ** 2) + F.smooth_l1_loss(x, 3 * x.detach()) + F.huber_loss(x, -x.detach())
    ),
    "cross_entropy": lambda x, i: F.cross_entropy(x, i[:, 0]),
    "normal": lambda x, i: Normal(x, x.exp()).log_prob(i.float()) + Normal(x, x.exp()).entropy(),
    "categorical": lambda x, i: Categorical(logits=x).log_prob(i[:, 0]) + Categorical(logits=x).entropy(),
    "in_place": lambda x, i: (x * 1).add_(2).mul_(x.detach()).relu_(),
    "accumulator": lambda x, i: torch.zeros(4, 3).add_(x).add_(1),
    "lerp": lambda x, i: torch.lerp(x, x.flip(0), 0.3) + torch.addcmul(x, x, x, value=2),
    "sorted": lambda x, i: x.sort(1).values[:, :2] + x.topk(2, dim=1).values,
    "integers": lambda x, i: x * (i // 2 + i % 2 - (i - 3) // 2) + x % 0.7,
    "assignment": lambda x, i: assigned(x),
    "filled_in": lambda x, i: filled_in(x),
    "strided": lambda x, i: x.diagonal() + x.as_strided((3,), (2,), 1) + (x * 2).unsqueeze_(0)[0],
    "other_norms": lambda x, i: x.norm(p=3) + x.norm(p=1, dim=0) + F.cosine_similarity(x, x.flip(0))[:, None],
    "any_indices": lambda x, i: (
        x[:, i[:, 0] - 3] + x.view(2, 2, 3)[i[:, 0] // 2, :, i[:, 0]].sum() + x[[0, 0, 3, 1], :1]
    ),
    "under_a_mask": lambda x, i: x.clone().index_put_((x > 0,), torch.tensor(2.0)) + x[:, [True, False, True]].sum(),
    "running": lambda x, i: x.cumprod(0) + x.prod(1, keepdim=True) + x.median(0).values + x.roll(1, 1),
    "ignored_rows": lambda x, i: F.cross_entropy(x, i[:, 0], ignore_index=2),
    "tensor_of_tensors": lambda x, i: x * torch.tensor([[x.detach().max(), 2, i[0, 0]]]) + x.new_tensor([i.sum()]),
    "copying_views": lambda x, i: x * in_inference_mode(x.detach()).clone(),
    "doubles": lambda x, i: (x.double().exp().sum(0) / 3).float(),
}


def assigned(x):
    y = x * 2
    y[:, 1] = x[:, 0] ** 2
    y[0] += 1
    return y


@torch.inference_mode()
def in_inference_mode(x):
    return (x > 0).float() + x.T.reshape(4, 3) + x.T.contiguous().T + x.double().to(x)


def filled_in(x):
    y = torch.ones(5, 3)
    earlier_view = y.T
    y[1:] = x
    return earlier_view * 2


def both_engines(function, state, inputs):
    results = []
    for name in ("eager", "cpu_graph"):
        own = {key: value.clone() for key, value in state.items()}
        program = Engine(name, CPU).compile("it", function, own, {k: np.zeros_like(v) for k, v in inputs.items()})
        for key, value in inputs.items():
            program.inputs[key][...] = value
        program = program if name == "eager" else graph_of(program)  # unaudited, so that a difference is shown here
        program.run()
        results.append(dict(program.run()) | {f"state {key}": value.numpy() for key, value in own.items()})
    return results


def assert_same(eager, captured):
    assert eager.keys() == captured.keys()
    for name, expected in eager.items():
        assert (captured[name].shape, captured[name].dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(captured[name], expected, rtol=2e-5, atol=2e-5, err_msg=name)


@pytest.mark.usefixtures("either_replayer")
@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_and_its_gradient(name):
    def function(state, inputs):
        x = inputs["x"].detach().requires_grad_()
        y = OPERATIONS[name](x, inputs["index"])
        weights = torch.linspace(-1, 2, y.numel()).view(y.shape)
        return {}, {"y": y, "gradient": torch.autograd.grad((y * weights).sum(), x)[0]}

    x = np.random.default_rng(0).standard_normal((4, 3), np.float32)
    assert_same(*both_engines(function, {}, {"x": x, "index": INDEX}))


def test_a_convolution_forward():
    network = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
    network.eval().requires_grad_(False)
    x = np.random.default_rng(0).standard_normal((2, 2, 9, 9), np.float32)
    assert_same(*both_engines(lambda state, inputs: ({}, {"y": network(inputs["x"])}), {}, {"x": x}))


@pytest.mark.usefixtures("either_replayer")
def test_new_state_may_be_old_state_an_input_a_constant_or_an_output_too():
    def function(state, inputs):
        doubled = 2 * state["c"]
        changed = {"a": state["b"], "b": state["a"] + 1, "c": doubled, "d": inputs["x"], "e": torch.ones(2)}
        return changed, {"same": doubled, "old": state["a"]}

    state = {name: torch.full((2,), float(i)) for i, name in enumerate("abcde")}
    eager, captured = both_engines(function, state, {"x": np.array([7, 8], "f")})
    assert_same(eager, captured)
    assert [captured[f"state {name}"][0] for name in "abcde"] == [1, 2, 8, 7, 1]


EDGES = np.float32([[np.inf, -np.inf, np.nan], [0, 1e-30, -1e-9], [-20, 25, -88], [1, 0.3, -7.5]])
AT_THE_EDGES = {
    **{name: getattr(torch, name) for name in ["log1p", "expm1", "sigmoid", "exp", "sign", "atanh", "asinh", "erf"]},
    **{name: getattr(F, name) for name in ["softplus", "logsigmoid", "elu", "selu", "silu", "mish", "leaky_relu"]},
    "root_of_relu": lambda x: x.relu().sqrt(),
    "extremes": lambda x: torch.cat([x.amax(0), x.amin(1), x.max(1).values, x.max()[None], x.argmin(0)]),
    "pairs": lambda x: torch.maximum(x, x.flip(0)) + torch.minimum(x.flip(1), x) + x.clamp(-1, 1),
    "floor_division": lambda x: torch.stack([x.detach() // 0.1, x % 0.1, x % -0.3, x.fmod(0.3), 1 // x.detach()]),
    "powers": lambda x: torch.stack([x**3, x**-2, x**0.5, x**1.7, 2**x, x**0]),
    "logsumexp": lambda x: torch.cat([x.logsumexp(1), x[:1, 1:2].logsumexp(1), x[:1, :2].logsumexp(1)]),
    "masked_softmax": lambda x: x[1:].masked_fill(x[1:] < 0, -np.inf).log_softmax(1),
    "sorted": lambda x: torch.stack([x.flatten().argsort(), x.flatten().argsort(descending=True)]),
    "pooled": lambda x: torch.cat([F.max_pool1d(x, 2, 1), F.adaptive_avg_pool1d(x.T[:2], 3).T], 0),
}


@pytest.mark.usefixtures("either_replayer")
@pytest.mark.parametrize("name", AT_THE_EDGES)
def test_tails_infinities_and_nan(name):
    def function(state, inputs):
        x = inputs["x"].detach().requires_grad_()
        y = AT_THE_EDGES[name](x)
        return {}, {"y": y} | ({"gradient": torch.autograd.grad(y.sum(), x)[0]} if y.requires_grad else {})

    eager, captured = both_engines(function, {}, {"x": EDGES})
    for key, expected in eager.items():
        np.testing.assert_allclose(captured[key], expected, rtol=1e-5, atol=1e-37, err_msg=key)


@pytest.mark.usefixtures("either_replayer")
@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda x, i: x[i], "out of range for a length of 3"),
        (lambda x, i: x.gather(0, i - 4 * (i > 2)), "out of range"),
        (lambda x, i: x.index_add(0, i * 10**12 * (i > 2), x[:2]), "out of range"),
        (lambda x, i: F.one_hot(i, 3), "out of range"),
        (lambda x, i: i // (3 - i), "divided by zero"),
        (lambda x, i: torch.multinomial(x * (2.5 - i.max()), 1), "probabilities are negative"),
    ],
)
@pytest.mark.parametrize("together", [False, True])
def test_a_replay_stops_where_pytorch_would(operation, message, together):
    def function(state, inputs):
        return {}, {"y": operation(inputs["x"], inputs["i"])}

    program = Engine("cpu_graph", CPU).compile("it", function, {}, {"x": np.ones(3, "f"), "i": np.array([0, 2])})
    program.run(), program.run()
    getattr(program, "_program", program)._due = np.inf  # in an audit, PyTorch itself would raise
    with pytest.raises(RunError, match=rf"{message}.*test_capture.py:\d+"):
        if together:
            program.scan(3, {"i": np.array([[0, 1], [3, 1], [1, 1]])}, {})(0, 3)
        else:
            program.inputs["i"][0] = 3
            program.run()


def scaled(factor):
    function = lambda state, inputs: ({}, {"y": factor * inputs["x"]})  # noqa: E731
    return Engine("cpu_graph", CPU).compile("it", function, {}, {"x": np.ones(2, "f")}).run()["y"][0]


@pytest.fixture
def graphs(tmp_path, monkeypatch):
    monkeypatch.setenv("RLEXP_CACHE_DIR", str(tmp_path / "cache"))
    return cache_folder() / "graphs"


@pytest.mark.usefixtures("either_replayer")
def test_the_cache_is_hit_by_the_same_graph_and_by_no_other(graphs, monkeypatch):
    assert (scaled(2), scaled(3), len(list(graphs.iterdir()))) == (2, 3, 2)
    monkeypatch.setattr(onnx_session, "_serialise", None)
    monkeypatch.setattr(llvm, "_compile", None)
    assert (scaled(2), scaled(3)) == (2, 3)


def test_a_damaged_entry_is_replaced(graphs):
    scaled(2)
    (entry,) = graphs.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-3])
    assert scaled(2) == 2 and entry.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_done_without(graphs):
    graphs.parent.write_text("a file where the folder should be")
    assert scaled(2) == 2


def test_the_cache_does_not_grow_without_limit(graphs, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_ENTRIES", 4)
    assert [scaled(factor) for factor in range(2, 12)] == list(range(2, 12))
    assert len(list(graphs.iterdir())) <= 4


def test_runs_that_start_at_once_share_the_cache_and_import_no_compiler(graphs):
    script = (
        "import os, sys, rlexp, rlexp.config.plans, rlexp.run.launch\n"
        "words = 'algo=sac env=Pendulum steps=120 test.episodes=0 eval.episodes=0 threads=1 device=cpu'.split()\n"
        "name = str(os.fork() and os.fork() and 'parent')\n"
        "rlexp.train(*words)\n"
        "assert not {'torch._dynamo', 'sympy'} & sys.modules.keys()\n"
        "assert name != 'parent' or (os.wait()[1], os.wait()[1]) == (0, 0)\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    policies = [path.read_bytes() for path in graphs.parents[1].glob("outputs/*/final.safetensors")]
    assert len(policies) == 3 and len(set(policies)) == 1
    assert [path.suffix for path in graphs.iterdir()] == [".graph"] * 3  # the collection, the update, the loop
