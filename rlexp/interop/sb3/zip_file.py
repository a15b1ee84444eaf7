"""Reading a Stable-Baselines3 zip from a stranger.

Its own `load` unpickles parts of `data`, which can run any code. Here those parts are read only through the
printed attributes beside them, and weights through `torch.load(weights_only=True)`.
"""

import base64
import io
import json
import pickletools
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from rlexp.core.errors import RequestError
from rlexp.envs.frames import FrameStyle
from rlexp.interop.sb3.weights import TEMPERATURE, Arrays, Kind

NEEDS_STATISTICS, FRAME_STYLE = "rlexp_needs_vecnormalize", "rlexp_frame_style"
"""Entries of `data` in the zips that we write."""

_LARGEST_MEMBER = 2**31
_RECURRENT, _MASKABLE = "sb3_contrib.common.recurrent.policies", "sb3_contrib.common.maskable.policies"
_POLICY_MODULES: dict[str, Kind] = {
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.common.policies": "ppo",
    "sb3_contrib.qrdqn.policies": "qrdqn",
    "sb3_contrib.tqc.policies": "tqc",
    "sb3_contrib.crossq.policies": "crossq",
    _RECURRENT: "ppo",
    _MASKABLE: "ppo",
}


@dataclass(frozen=True)
class SavedModel:
    path: Path
    data: dict[str, Any]
    arrays: Arrays

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists() and Path(f"{path}.zip").is_file():  # as its own `load` allows
            path = Path(f"{path}.zip")
        if not path.is_file():
            raise RequestError(f"{path} is not a file. Name the zip that Stable-Baselines3's `save` wrote.")
        try:
            with zipfile.ZipFile(path) as archive:
                data = json.loads(_member(archive, "data"))
                arrays = _in_present_layout(_arrays(_member(archive, "policy.pth")))
                for name in {"pytorch_variables.pth", "tensors.pth"} & set(archive.namelist()):  # the second before 0.9
                    variables = _arrays(_member(archive, name))
                    arrays |= {TEMPERATURE: variables[TEMPERATURE].reshape(())} if TEMPERATURE in variables else {}
                return cls(path, dict(data), arrays)
        except Exception as error:  # what a damaged archive makes zipfile or torch raise has no common base
            raise RequestError(
                f"{path} is not a Stable-Baselines3 model that can be read safely ({error}). "
                "Name the zip that its `save` wrote."
            ) from error

    @property
    def kind(self) -> Kind:
        data, module = self.data, self.entry("policy_class").get("__module__")
        kind = _POLICY_MODULES.get(str(module))
        if kind is None or "cg_max_steps" in data:
            raise RequestError(
                f"{self.path} holds {'a TRPO model' if kind else f'a policy from {module!r}'}. rlexp imports the "
                "standard policies of SAC, TD3, DDPG, PPO, A2C, DQN, QR-DQN, TQC, CrossQ, RecurrentPPO and MaskablePPO."
            )
        if kind == "td3" and data.get("policy_delay") == 1 and not data.get("target_noise_clip"):
            return "ddpg"
        return "a2c" if kind == "ppo" and "clip_range" not in data else kind

    @property
    def recurrent(self) -> bool:
        return self.entry("policy_class").get("__module__") == _RECURRENT

    @property
    def maskable(self) -> bool:
        return self.entry("policy_class").get("__module__") == _MASKABLE

    @property
    def observation_shapes(self) -> list[list[int]]:
        """One for each Box of a Dict, and otherwise the one of the whole space."""
        space = self.entry("observation_space")
        printed = re.findall(r"\(([\d, ]*)\), \w+\)", str(space.get("spaces")))  # as in Box(…, (2, 3), float32)
        shapes = printed or [str(space.get("_shape", space.get("shape")))]
        return [[int(length) for length in re.findall(r"\d{1,9}", shape)] for shape in shapes]

    @property
    def exported_frame_style(self) -> FrameStyle | None:
        """None unless rlexp wrote the zip. Its first exports are known by having steps, and no call of `learn`."""
        if FRAME_STYLE in self.data:
            return "sb3" if self.data[FRAME_STYLE] == "sb3" else "repeat"
        return "repeat" if self.data.get("num_timesteps") and self.data.get("_total_timesteps") == 0 else None

    def entry(self, name: str) -> dict[str, Any]:
        """An object's printed attributes, or a dictionary's items."""
        value = self.data.get(name)
        return {key: item for key, item in value.items() if key != ":serialized:"} if isinstance(value, dict) else {}

    def train_freq(self) -> tuple[int, str] | None:
        """A named tuple has no printed attributes, so its pickle is listed as a disassembler would."""
        if type(count := self.data.get("train_freq")) is int and count > 0:  # before 1.0
            return count, "step"
        try:
            listing = pickletools.genops(base64.b64decode(self.data["train_freq"][":serialized:"]))
            literals = [value for code, value, _ in listing if re.search("INT|UNICODE", code.name)]
        except (KeyError, TypeError, ValueError):
            return None
        counts = [value for value in literals if type(value) is int]
        units = [value.lower() for value in literals if value in ("step", "episode", "STEP", "EPISODE")]
        return (counts[0], units[0]) if len(counts) == len(units) == 1 else None

    def widths(self, stack: str) -> list[int]:
        """The outputs of each linear layer in a `Sequential`."""
        found = (re.fullmatch(rf"{re.escape(stack)}\.(\d+)\.weight", name) for name in self.arrays)
        layers = sorted((int(match[1]), self.arrays[match[0]].shape) for match in found if match)
        return [shape[0] for _, shape in layers if len(shape) == 2]


def class_name(printed: Any) -> str:
    """`module.Class` from `<class 'module.Class'>`, and anything else as it is printed."""
    match = re.fullmatch(r"<class '([\w.]+)'>", str(printed))
    return match[1] if match else str(printed)


def printed_numbers(printed: Any) -> np.ndarray | None:
    """The values of a printed array, unless NumPy abridged it."""
    try:
        return np.array(re.sub(r"[\[\],]", " ", str(printed)).split(), np.float64)
    except ValueError:
        return None


def _in_present_layout(arrays: Arrays) -> Arrays:
    """An actor-critic from before 1.7 names its encoder once, and one from before 1.8 may share its first layers.

    The policy and the value each get a copy of those layers, in front of their own.
    """
    found = {name: re.fullmatch(r"mlp_extractor\.(\w+)_net\.(\d+)\.(\w+)", name) for name in arrays}
    shared = max((int(match[2]) + 2 for match in found.values() if match and match[1] == "shared"), default=0)
    present = {f"pi_{name}": array for name, array in arrays.items() if name.startswith("features_extractor.")}
    for name, match in found.items():
        if match is None:
            present[name] = arrays[name]
            continue
        owners, offset = (("policy", "value"), 0) if match[1] == "shared" else ((match[1],), shared)
        present |= {f"mlp_extractor.{owner}_net.{int(match[2]) + offset}.{match[3]}": arrays[name] for owner in owners}
    return present


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise ValueError(f"it has no {name}")
    if archive.getinfo(name).file_size > _LARGEST_MEMBER:
        raise ValueError(f"its {name} is over 2 GiB")
    return archive.read(name)


def _arrays(content: bytes) -> Arrays:
    try:
        tensors = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True) or {}
    except Exception as error:  # PyTorch's own message would advise loading it unsafely
        raise ValueError("its weights are damaged, or hold more than tensors") from error
    tensors = {str(name): tensor for name, tensor in tensors.items() if tensor is not None}
    if not all(isinstance(tensor, torch.Tensor) and tensor.numel() <= len(content) for tensor in tensors.values()):
        raise ValueError("its weights hold more than tensors")
    arrays = {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
    if bad := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise ValueError(f"its {bad[0]} holds NaN or infinity")
    return arrays
