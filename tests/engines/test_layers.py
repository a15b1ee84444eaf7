"""Each family of layers is trained in machine code, and as PyTorch trains it."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from rlexp.engines import Engine
from rlexp.learners import Network
from tests.support.parity import graph_of


class Apply(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def on_images(*layers):
    return Apply(lambda x, net: net(x.view(5, 2, 6, 4)), nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), *layers))


def on_sequences(layer, function=lambda layer, x: layer(x)[0]):
    return Apply(lambda x, layer: function(layer, x.view(5, 6, 8)), layer)


ACTIVATIONS = "GELU SiLU Mish ELU CELU SELU LeakyReLU PReLU ReLU6 Softplus Softsign Hardswish Hardsigmoid GLU"
ACTIVATIONS += " Hardtanh LogSigmoid Tanhshrink Softshrink Hardshrink"
LAYERS = {name: getattr(nn, name) for name in ACTIVATIONS.split()} | {
    "GELU by tanh": lambda: nn.GELU("tanh"),
    "dropout": lambda: nn.Sequential(nn.Dropout(0.3), nn.AlphaDropout(0.2), on_images(nn.Dropout2d())),
    "noise": lambda: Apply(lambda x: x * torch.rand_like(x) + torch.randn(48) + F.gumbel_softmax(x, hard=True)),
    "batch norm": lambda: nn.Sequential(nn.BatchNorm1d(48), on_images(nn.BatchNorm2d(3))),
    "layer norm": lambda: nn.LayerNorm(48),
    "group norm": lambda: nn.Sequential(nn.GroupNorm(4, 48), on_images(nn.InstanceNorm2d(3, affine=True))),
    "RMS norm": lambda: nn.RMSNorm(48),
    "spectral and weight norm": lambda: nn.Sequential(
        nn.utils.parametrizations.spectral_norm(nn.Linear(48, 9)),
        nn.utils.parametrizations.weight_norm(nn.Linear(9, 4)),
    ),
    "their older forms": lambda: nn.Sequential(
        nn.utils.spectral_norm(nn.Linear(48, 9)), nn.utils.weight_norm(nn.Linear(9, 4))
    ),
    "max pooling": lambda: on_images(nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.AdaptiveMaxPool2d((2, 1))),
    "average pooling": lambda: on_images(nn.AvgPool2d(2, 1, 1, count_include_pad=False), nn.AdaptiveAvgPool2d((3, 2))),
    "embedding": lambda: Apply(lambda x, table: table(x.view(5, 6, 8).argmax(2)) * x[:, :1, None], nn.Embedding(8, 3)),
    "sort": lambda: Apply(lambda x: x.sort(descending=True).values[:, :7] + x.topk(7, largest=False).values),
    "GRU": lambda: on_sequences(nn.GRU(8, 7, 2, batch_first=True, dropout=0.2)),
    "LSTM": lambda: on_sequences(nn.LSTM(8, 7, bidirectional=True)),
    "cells": lambda: Apply(lambda x, gru, lstm: lstm(gru(x))[1], nn.GRUCell(48, 7), nn.LSTMCell(7, 3)),
    "attention": lambda: on_sequences(nn.MultiheadAttention(8, 2), lambda layer, x: layer(x, x, x)[0]),
    "causal attention": lambda: Apply(
        lambda x: F.scaled_dot_product_attention(*[x.view(5, 2, 6, 4)] * 3, is_causal=True)
    ),
    "transformer": lambda: on_sequences(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), nn.Module.__call__),
}


@pytest.mark.filterwarnings("ignore:.*weight_norm. is deprecated")
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_gradients_and_statistics(name):
    torch.manual_seed(0)
    network = Network(nn.Sequential(nn.Linear(3, 48), LAYERS[name]()))
    network.name = "net"

    def function(state, inputs):
        state["net"] = state["net"].detach().requires_grad_()
        y = network.train(state, inputs["x"])
        (gradient,) = torch.autograd.grad((y * torch.linspace(-1, 2, y.numel()).view(y.shape)).sum(), state["net"])
        with torch.no_grad():
            return {}, {"y": y, "gradient": gradient, "evaluated": network.eval(state, inputs["x"])}

    results = []
    for engine in (Engine("eager", torch.device("cpu")), Engine("cpu_graph", torch.device("cpu"))):
        engine.roots.append(network)
        state = network.initial_state()
        program = engine.compile("it", function, state, {"x": np.zeros((5, 3), "f")})
        program.inputs["x"][...] = 2 * np.random.default_rng(0).standard_normal((5, 3))
        torch.manual_seed(1)
        results.append(dict(program.run()) | {key: value.numpy() for key, value in state.items()})
    assert graph_of(program).replay.way == "machine code"
    for key, expected in results[0].items():
        np.testing.assert_allclose(results[1][key], expected, atol=2e-5 * np.abs(expected).max(), err_msg=key)
