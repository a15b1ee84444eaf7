"""Seeded random programs with their gradients, and PyTorch's own samples for its operators, against eager."""

import functools
import warnings

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from rlexp.engines.cpu_graph import CpuGraph
from rlexp.engines.native import splitting


def written_into(a, b):
    result = a.clone()
    result[1:, ::2] += b[:-1, ::2]
    result[:, -1].mul_(2)
    return result.T.contiguous().T


STEPS = [
    lambda a, b: F.softplus(a) - F.elu(b),
    lambda a, b: F.gelu(a) * b.sigmoid(),
    lambda a, b: F.mish(a) + F.silu(b[:1]),
    lambda a, b: a.sin() + b.cos().expm1(),
    lambda a, b: a.abs().log1p() + b.square().add(1) ** -0.7,
    lambda a, b: a.cumsum(1) / a.shape[1] + b.flip(0),
    lambda a, b: a.gather(1, b.argsort(dim=1, stable=True)),
    lambda a, b: a[b[:, 0].argsort(stable=True)] - b.sort(dim=0, stable=True).values,
    lambda a, b: a.scatter_add(0, b.argmax(0, keepdim=True), b[:1]),
    lambda a, b: a.index_add(1, b.argmin(1)[:2], b[:, :2]),
    lambda a, b: a - b.logsumexp(0) + b.std(),
    lambda a, b: F.layer_norm(a + torch.arange(a.shape[1]), a.shape[1:], b[0]),
    lambda a, b: F.avg_pool1d(a, 3, 1, 1) + F.max_pool2d(b[None], 3, 1, 1)[0],
    lambda a, b: torch.bmm(torch.stack([a, b]), torch.stack([b.T, a.T])).softmax(2).sum(0) @ a,
    lambda a, b: torch.where(b > 0.1, a.double().exp().clamp(max=9).float(), F.pad(a, (1, 0))[:, :-1]),
    lambda a, b: a.tril() + b.roll(1, 1).triu(1),
    written_into,
]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.one_in(2)
def test_a_generated_program_and_its_gradients(seed, either_replayer, monkeypatch):
    monkeypatch.setattr(splitting, "_LEAST_ELEMENTS", 1)
    rng = np.random.default_rng(seed)
    shape, plan = rng.choice([3, 5, 16, 17, 40], 2), rng.integers(1000, size=(5, 3))
    inputs = dict(zip("ab", rng.standard_normal((2, *shape), np.float32), strict=True))

    def function(state, inputs):
        values = [x.detach().requires_grad_() for x in inputs.values()]
        for step, a, b in plan:
            values.append(STEPS[step % len(STEPS)](values[a % len(values)], values[b % len(values)]))
        gradients = torch.autograd.grad(sum(x.tanh().sum() for x in values), values[:2])
        return {}, {str(i): x.detach() for i, x in enumerate([*values[2:], *gradients])}

    graph = CpuGraph(function, {}, inputs, threads=1 + seed % 2)
    assert graph.replay.way == either_replayer
    for name, expected in function({}, {name: torch.from_numpy(x) for name, x in inputs.items()})[1].items():
        np.testing.assert_allclose(graph.run()[name], expected, atol=1e-4 * expected.abs().max(), err_msg=name)


_FUNCTIONAL = """adaptive_avg_pool2d avg_pool1d avg_pool2d avg_pool3d batch_norm cross_entropy embedding gelu group_norm
hardtanh layer_norm max_pool1d max_pool2d adaptive_max_pool2d nll_loss normalize pad rms_norm unfold"""
_GENERAL = """__getitem__ addmm all any argsort bmm cat cumprod cumsum diagonal einsum flip gather index_add index_put
index_select kthvalue matmul median prod repeat roll scatter scatter_add scatter_reduce searchsorted sort std take topk
tril unfold"""
_AT_THE_EDGES = """abs acos amax amin argmax argmin atan2 ceil clamp cos div erf exp expm1 floor_divide fmax fmod lerp
log log10 log1p log2 log_softmax logaddexp logsumexp max maximum mean min minimum pow reciprocal remainder round rsqrt
sigmoid sign sin sinh softmax sqrt sum tan tanh trunc where xlogy nan_to_num"""
_ACTIVATIONS = "celu elu leaky_relu logsigmoid mish relu selu silu softplus softsign"
OPERATORS = dict.fromkeys([*_GENERAL.split(), *(f"nn.functional.{name}" for name in _FUNCTIONAL.split())], False)
OPERATORS |= dict.fromkeys([*_AT_THE_EDGES.split(), *(f"nn.functional.{name}" for name in _ACTIVATIONS.split())], True)
"""Whether infinities and NaN are put among the inputs. For the others PyTorch leaves ties or such results open."""


@functools.cache
def operators():
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng():
        flags_were_free = torch.backends.__allow_nonbracketed_mutation_flag
        from torch.testing._internal.common_methods_invocations import op_db

        torch.backends.__allow_nonbracketed_mutation_flag = flags_were_free  # importing it freezes them
    return op_db


def with_gradients(operator, sample):
    """The sample's call as a function of its tensors, and their values."""
    leaves, layout = tree_flatten((sample.input, sample.args, sample.kwargs))
    given = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor) and leaf.dtype != torch.bool]

    def function(state, inputs):
        own = [
            inputs[str(i)].clone().requires_grad_(x.requires_grad) if i in given else x for i, x in enumerate(leaves)
        ]
        first, rest, options = tree_unflatten(own, layout)
        results = tree_leaves(operator.op(first, *rest, **options))
        losses = [(y * torch.linspace(0.5, 2, y.numel()).view(y.shape)).sum() for y in results if y.requires_grad]
        if losses:
            results += torch.autograd.grad(sum(losses), [own[i] for i in given if own[i].requires_grad], None, None,
                                           allow_unused=True, materialize_grads=True)  # fmt: skip
        return {}, {str(i): result.detach() for i, result in enumerate(results)}

    return function, {str(i): leaves[i].detach().contiguous().numpy().copy() for i in given}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("most", [3, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", OPERATORS)
def test_pytorchs_own_samples(name, most):
    rng, compared = np.random.default_rng(0), 0
    torch.manual_seed(0)
    variants = [op for op in operators() if op.name == name and op.variant_test_name not in _LEFT_TO_EAGER]
    samples = [(op, x) for op in variants for x in op.sample_inputs("cpu", torch.float32, op.supports_autograd)]
    for number in rng.permutation(len(samples)):
        function, inputs = with_gradients(*samples[number])
        if compared == most or not all(0 < x.size <= 2048 for x in inputs.values()):
            continue
        if OPERATORS[name]:
            first = next(iter(inputs.values()))
            odd = rng.choice(np.float32([np.inf, -np.inf, np.nan, 0, 1e-20, -30, 30, 1]), first.shape)
            first[...] = np.where(rng.random(first.shape) < 0.3, odd, first)
        actual, compared = CpuGraph(function, {}, inputs, 1).run(), compared + 1
        for key, expected in function({}, {key: torch.from_numpy(x) for key, x in inputs.items()})[1].items():
            scale = (
                1 if OPERATORS[name] or not expected.numel() else 1 + expected.double().nan_to_num().abs().max().item()
            )
            np.testing.assert_allclose(
                actual[key], expected, 2e-4, 2e-5 * scale, err_msg=f"{key}: {samples[number][1]}"
            )
    assert compared


_LEFT_TO_EAGER = {"mean", "prod", "replicate", "replicate_negative", "without_cudnn"}
