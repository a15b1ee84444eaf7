"""Watching PyTorch's operations as they run."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_NESTS = list | tuple | dict


class Watcher(TorchDispatchMode):
    """`handle` gets each operation that PyTorch does not itself define through others.

    Autograd usually takes such definitions apart before any mode sees them, but not in inference mode, nor inside
    another mode. Whole, they mislead: `to` and `reshape` are flagged as views, and may copy.
    """

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wraps the class in a guard that imports torch._dynamo

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _is_composite(func):
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
        return self.handle(func, func.overloadpacket.__name__, args, kwargs or {})

    def handle(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


@cache
def _is_composite(func: Any) -> bool:
    def has(kernel: str) -> bool:
        return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), kernel))

    own = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    return func.namespace == "aten" and has("CompositeImplicitAutograd") and not any(map(has, own))


def leaves(tree: Any) -> list[Any]:
    """Several times faster than PyTorch's general `tree_leaves`, and called for every operation."""
    found, pending = [], [tree]
    for item in pending:
        if isinstance(item, _NESTS):
            pending += item.values() if isinstance(item, dict) else item
        else:
            found += [item]
    return found


def tensors_in(tree: Any) -> list[Tensor]:
    """The less deeply nested come first."""
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def storage(tensor: Tensor) -> int:
    """What views of one piece of memory have in common."""
    return int(tensor.untyped_storage()._cdata)


def written_by(func: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """The arguments whose values the operation changes in place."""
    if func.overloadpacket.__name__ in ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"):
        return tensors_in(args[3:5]) if args[5] else []  # their schemas do not say so
    if not func._schema.is_mutable or torch.Tag.inplace_view in func.tags:
        return []
    given = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
    return tensors_in([given.get(a.name) for a in func._schema.arguments if a.alias_info and a.alias_info.is_write])


FILLED_LIKE = {
    *("zeros_like", "ones_like", "full_like", "empty_like"),
    *("new_zeros", "new_ones", "new_full", "new_empty", "new_empty_strided"),
}
"""Operations that take only a shape from their argument, and so give a constant."""
