"""Counting the copies between the host and a GPU, real or simulated."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Transfers(TorchDispatchMode):
    """`seen` gets "up" or "down" for each operation that takes values from one side to the other."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        given, made = (
            {leaf.device.type == "cpu" for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)}
            for tree in ((args, kwargs), result)
        )
        if False in given and (True in made or func is torch.ops.aten._local_scalar_dense.default):
            self.seen.append("down")
        elif True in given and False in made:
            self.seen.append("up")
        return result
