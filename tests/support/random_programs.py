"""Random chains of tensor operations, which overwrite the state that they read."""

import numpy as np
import torch

_STEPS = [
    lambda a, b: a + b[:1],
    lambda a, b: a * b.sum(1, keepdim=True).tanh(),
    lambda a, b: a - b.mean(0),
    lambda a, b: torch.where(a > b, a, 0.5 * b),
    lambda a, b: a.T.reshape(a.shape),
    lambda a, b: a.reshape(a.shape[::-1]).T + b[-1:, :1],
    lambda a, b: torch.cat([a[:, 1:], b[:, :1]], 1),
    lambda a, b: torch.cat([a[1::2], b[::2]]),
    lambda a, b: (a @ b.T / a.shape[1]).tanh() @ b / len(a),
    lambda a, b: a @ (a.T @ b / len(a)).tanh() / a.shape[1],
    lambda a, b: a.softmax(0) + b.log_softmax(1),
    lambda a, b: torch.stack([a, b], 1).amax(1).clamp(-1, 1),
    lambda a, b: (a[:, :, None] * b[:, None, :]).mean(1),
    lambda a, b: a.double().square().add(1).log().float() - b.relu(),
    lambda a, b: a[:1, :1].expand(a.shape),
]


def random_program(seed, lengths):
    """The function, and a maker of its first state."""
    rng = np.random.default_rng(seed)
    shape, plan = rng.choice(lengths, 2), rng.integers(1000, size=(8, 3))
    start, kept = rng.standard_normal((3, *shape), np.float32), rng.integers(3 + len(plan), size=3)

    def function(state, inputs):
        values = list(state.values())
        for step, a, b in plan:
            values.append(_STEPS[step % len(_STEPS)](values[a % len(values)], values[b % len(values)]))
        return {name: values[i] for name, i in zip(state, kept, strict=True)}, {"y": values[-1]}

    return function, lambda: {name: torch.tensor(values) for name, values in zip("abc", start, strict=True)}
