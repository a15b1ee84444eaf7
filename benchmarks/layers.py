"""Updates per second of the small SAC workload with each family of layers, on `engine=auto` and on `engine=eager`.

    python benchmarks/layers.py [FAMILY ...] [--repeats 3]

An activation replaces ReLU, and is compared with the workload as it is. Any other layer goes in an encoder, after a
linear layer of 64 units and before a ReLU, and is compared with that encoder without it.
"""

import tempfile
from statistics import median
from typing import Any

import torch
from command_line import parser_of
from machine import describe
from torch import Tensor, nn
from workloads import WORKLOADS

import rlexp


class Apply(nn.Module):
    def __init__(self, function: Any, *modules: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.parts).flatten(1)


_ACTIVATIONS = {"ReLU": "relu", "GELU": "gelu", "SiLU": "silu", "Mish": "mish", "ELU": "elu", "tanh": "tanh"}
_ACTIVATIONS |= {"leaky ReLU": "leaky_relu", "softplus": "torch.nn.Softplus"}
_LAYERS = {  # sequences are 4 steps of 16 features, and images are 4 by 4 with 4 channels
    "encoder alone": nn.Identity,
    "dropout": lambda: nn.Dropout(0.1),
    "randn": lambda: Apply(lambda x: x + 0.1 * torch.randn_like(x)),
    "batch norm": lambda: nn.BatchNorm1d(64),
    "layer norm": lambda: nn.LayerNorm(64),
    "group norm": lambda: nn.GroupNorm(4, 64),
    "RMS norm": lambda: nn.RMSNorm(64),
    "max pooling": lambda: Apply(lambda x, pool: pool(x.view(-1, 4, 4, 4)), nn.MaxPool2d(2)),
    "average pooling": lambda: Apply(lambda x, pool: pool(x.view(-1, 4, 4, 4)), nn.AvgPool2d(2)),
    "embedding": lambda: Apply(lambda x, table: x + table(x[:, :16].argmax(1)), nn.Embedding(16, 64)),
    "indexing": lambda: Apply(lambda x: x - x[torch.arange(len(x)), x.argmax(1)][:, None]),
    "sort": lambda: Apply(lambda x: x.view(-1, 4, 16).sort().values),
    "GRU": lambda: Apply(lambda x, rnn: rnn(x.view(-1, 4, 16))[0], nn.GRU(16, 16, batch_first=True)),
    "LSTM": lambda: Apply(lambda x, rnn: rnn(x.view(-1, 4, 16))[0], nn.LSTM(16, 16, batch_first=True)),
    "attention": lambda: Apply(
        lambda x, attend: attend(*[x.view(-1, 4, 16)] * 3)[0], nn.MultiheadAttention(16, 2, batch_first=True)
    ),
}


class Encoder(nn.Sequential):
    def __init__(self, space: Any, family: str) -> None:
        super().__init__(nn.Linear(space.shape[0], 64), _LAYERS[family](), nn.ReLU())


def overrides(family: str) -> list[str]:
    if family in _ACTIVATIONS:
        return [f"algo.activation={_ACTIVATIONS[family]}"]
    return [f"algo.encoder._target_={__name__}.Encoder", f"algo.encoder.family='{family}'"]


def measure(family: str, *more: str) -> tuple[float, str]:
    """Updates per second, audits included, and how they ran."""
    with tempfile.TemporaryDirectory() as folder:
        result = rlexp.train(*WORKLOADS["sac-small"].overrides(), *overrides(family), f"out={folder}/run", *more)
    return result.updates / result.seconds["update"], result.graphs["the update"]["way"]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("families", nargs="*", help=f"of {', '.join([*_ACTIVATIONS, *_LAYERS])}; all if none is named")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.families) - {*_ACTIVATIONS, *_LAYERS}:
        parser.error(f"there is no family {', '.join(unknown)}")
    print(describe("torch", "llvmlite"))
    print("\n| Layer | Runs as | Updates/s | Share kept | Eager | Ratio |\n|---|---|---|---|---|---|")
    for group in (_ACTIVATIONS, _LAYERS):
        plain, *others = group
        families = [plain, *(family for family in others if family in (options.families or others))]
        turns = [{family: measure(family) for family in families} for _ in range(options.repeats)]
        speeds = {family: median(turn[family][0] for turn in turns) for family in families}
        for family, speed in speeds.items():
            eager = measure(family, "engine=eager", "steps=400")[0]
            cells = [family, turns[0][family][1], f"{speed:,.0f}", f"{speed / speeds[plain]:.2f}", f"{eager:,.0f}"]
            print(f"| {' | '.join(cells)} | {speed / eager:.0f}× |", flush=True)


if __name__ == "__main__":
    main()
