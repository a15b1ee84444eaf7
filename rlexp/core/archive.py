"""The container for policies and checkpoints: one safetensors file with JSON in its header.

Nothing is pickled. The header's `rlexp` entry holds the file's kind, its format version, a checksum, and the
saved tree, in which each array is replaced by `{"__tensor__": name}`, and a dictionary whose keys JSON would
change by `{"__items__": [[key, value], …]}`.
"""

import errno
import json
import re
import stat
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from rlexp.core.errors import RequestError, RunError
from rlexp.core.files import replacing, require_format
from rlexp.core.state import Tree

_HEADER_KEY = "rlexp"
_REFERENCE, _ITEMS = "__tensor__", "__items__"
_LARGE_BYTES = 2**24
_UNREADABLE = (SafetensorError, ValueError, KeyError, TypeError, AttributeError, RecursionError)


class DamagedFileError(RequestError):
    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(f"{path} is damaged or incomplete ({reason}). Restore it from a copy.")
        self.reason = reason


class ForeignFileError(DamagedFileError):
    """A file of another kind. Where only rlexp writes, as in `checkpoints/`, that is damage too."""

    def __init__(self, path: Path, kind: str, reason: str) -> None:
        RequestError.__init__(
            self,
            f"{path} is not an rlexp {kind}: {reason}. Name a .safetensors file that rlexp wrote; "
            "`rlexp import` converts a Stable-Baselines3 model.",
        )
        self.reason = reason


def write_archive(path: Path, kind: str, version: int, tree: Tree, staging: Path | None = None) -> None:
    """Write `tree` atomically, without copying its arrays. Raises `OSError` if the disk refuses."""
    tensors: dict[str, np.ndarray] = {}
    content = _extract_arrays(tree, "", tensors)
    header = {"kind": kind, "format": version, "crc32": _checksum(content, tensors), "content": content}
    with replacing(path, staging) as partial:
        partial.touch()
        usual_mode = stat.S_IMODE(partial.stat().st_mode)
        try:
            save_file(tensors, partial, metadata={_HEADER_KEY: json.dumps(header)})
        except SafetensorError as error:
            code = re.search(r"os error (\d+)", str(error))
            raise OSError(int(code[1]) if code else errno.EIO, str(error)) from error
        partial.chmod(usual_mode)  # safetensors leaves its files readable by their owner alone


def require_storable(tree: Tree) -> None:
    """Raise what `write_archive` would for the contents, without touching the disk."""
    _extract_arrays(tree, "", {})


def archive_kind(path: Path) -> str | None:
    """What the header says that the file is. `read_archive` explains a file that has no such header."""
    try:
        with safe_open(path, framework="np") as file:
            return str(json.loads(file.metadata()[_HEADER_KEY])["kind"])
    except (OSError, *_UNREADABLE):
        return None


def read_archive(path: Path, kind: str, version: int) -> Tree:
    """Read and verify a file of this kind whose format is `version` or older."""
    try:
        with safe_open(path, framework="np") as file:
            metadata = file.metadata() or {}
            if _HEADER_KEY not in metadata:
                raise ForeignFileError(path, kind, "it is a safetensors file with no rlexp header")
            header = json.loads(metadata[_HEADER_KEY])
            if header["kind"] != kind:
                raise ForeignFileError(path, kind, f"it is a {header['kind']}")
            require_format(path, header["format"], version)
            tensors = _map_large_arrays(path)
            tensors |= {name: file.get_tensor(name) for name in file.keys() if name not in tensors}  # noqa: SIM118
        if _checksum(header["content"], tensors) != header["crc32"]:
            raise DamagedFileError(path, "its checksum does not match")
        return _insert_arrays(header["content"], tensors)
    except _UNREADABLE as error:
        if path.suffix != ".safetensors":
            raise ForeignFileError(path, kind, "it cannot be read as a safetensors file") from error
        raise DamagedFileError(path, error) from error
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error}") from error


def _map_large_arrays(path: Path) -> dict[str, np.ndarray]:
    """Left in the file, so that a buffer of over half the memory can be loaded. safetensors has checked the layout."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entries = json.loads(file.read(length))
    mapped = {}
    for name, entry in entries.items():
        begin, end = entry.get("data_offsets", (0, 0))
        if end - begin >= _LARGE_BYTES and (code := re.fullmatch(r"([FIU])(\d+)", entry["dtype"])):
            dtype = np.dtype(f"<{code[1].lower()}{int(code[2]) // 8}")
            mapped[name] = np.asarray(np.memmap(path, dtype, "c", 8 + length + begin, tuple(entry["shape"])))
    return mapped


def _checksum(content: Any, tensors: dict[str, np.ndarray]) -> int:
    checksum = zlib.crc32(json.dumps(content).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype.name} {list(tensor.shape)}".encode(), checksum)
        checksum = zlib.crc32(tensor.reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _extract_arrays(node: Any, name: str, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(node, torch.Tensor):  # a user's module has these in its state, and wants them back as such
        return _extract_arrays(node.detach().cpu().numpy(), name, tensors) | {"torch": True}
    if isinstance(node, np.ndarray) and node.dtype.kind in "biuf" and node.itemsize <= 8:
        while name in tensors:
            name += "_"
        tensors[name] = np.require(node, node.dtype.newbyteorder("="), "C")
        return {_REFERENCE: name}
    prefix = f"{name}/" if name else ""
    if isinstance(node, dict):
        items = {key: _extract_arrays(item, f"{prefix}{key}", tensors) for key, item in node.items()}
        if all(isinstance(key, str) and key not in (_REFERENCE, _ITEMS) for key in node):
            return items
        return {_ITEMS: [[_extract_arrays(key, f"A key of {name}", tensors), item] for key, item in items.items()]}
    if isinstance(node, list | tuple):
        return [_extract_arrays(item, f"{prefix}{i}", tensors) for i, item in enumerate(node)]
    node = node.item() if isinstance(node, np.generic) else node
    if node is None or isinstance(node, str | int | float):
        return node
    found = f"an array of {node.dtype}" if isinstance(node, np.ndarray) else f"a {type(node).__name__}"
    raise RunError(
        f"{name} cannot be saved: it is {found}. "
        "Nothing is pickled, so make its state_dict of numeric arrays, numbers, strings, lists and dictionaries."
    )


def _insert_arrays(node: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(node, dict):
        if _REFERENCE in node:
            array = tensors[node[_REFERENCE]]
            return torch.from_numpy(array) if node.get("torch") else array
        if _ITEMS in node:
            return {_as_key(key): _insert_arrays(item, tensors) for key, item in node[_ITEMS]}
        return {key: _insert_arrays(item, tensors) for key, item in node.items()}
    if isinstance(node, list):
        return [_insert_arrays(item, tensors) for item in node]
    return node


def _as_key(saved: Any) -> Any:
    return tuple(map(_as_key, saved)) if isinstance(saved, list) else saved
