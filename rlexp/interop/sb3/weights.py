"""Our layers under Stable-Baselines3's names, and back. Arrays in, arrays out."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.observations import Field
from rlexp.core.spaces import choices_and_starts
from rlexp.learners.weights import Weights

Kind = Literal["sac", "tqc", "crossq", "td3", "ddpg", "ppo", "a2c", "dqn", "qrdqn"]
Arrays = dict[str, np.ndarray]
"""A policy's `state_dict`, and SAC's `log_ent_coef` as a scalar."""

ON_POLICY, VALUE_BASED, SOFT = ("ppo", "a2c"), ("dqn", "qrdqn"), ("sac", "tqc", "crossq")
TEMPERATURE = "log_ent_coef"
IMAGE_FEATURES = 512  # what our `NatureCNN` gives
_ON_POLICY_MODULES = {
    "body": "mlp_extractor.policy_net",
    "value_body": "mlp_extractor.value_net",
    "head": "action_net",
    "value_head": "value_net",
    "log_std": "log_std",
}
_LSTMS = {"memory": "lstm_actor", "value_memory": "lstm_critic"}
_CNN_LAYERS = {"0": "cnn.0", "2": "cnn.2", "4": "cnn.4", "7": "linear.0"}


@dataclass(frozen=True)
class Translation:
    kind: Kind
    spaces: Spaces
    depth: int  # hidden layers of the network that acts
    use_sde: bool = False
    keys: Sequence[str] | None = None  # the Dict key of each field of the observation, if there is a Dict
    bernoulli: bool = False  # whether the model has one logit for each MultiBinary action; MaskablePPO has two

    def to_sb3(self, weights: Weights) -> Arrays:
        """A target network that `weights` lacks is a copy of the trained one."""
        targets = {
            "dqn": ["q"],
            "qrdqn": ["q"],
            "sac": ["critic"],
            "tqc": ["critic"],
            "crossq": [],
            "ppo": [],
            "a2c": [],
        }
        copies = {f"{part}_target": weights[part] for part in targets.get(self.kind, ["actor", "critic"])}
        arrays = {
            self._name(part, layer): self._their_head(array) if layer.startswith("head.") else array
            for part, layers in (copies | weights).items()
            for layer, array in layers.items()
        }
        for name in [name for name in arrays if name.startswith("pi_features_extractor.")]:
            arrays[name.removeprefix("pi_")] = arrays[name]
            arrays.setdefault(f"vf_{name.removeprefix('pi_')}", arrays[name])
        return arrays

    def from_sb3(self, arrays: Mapping[str, np.ndarray], like: Weights, order: Sequence[str] | None = None) -> Weights:
        """The layers of `like`, with their values. `order` is that in which their Dict lists its keys."""
        columns = self._feature_columns(arrays, order)
        if columns is not None and self.kind == "crossq":
            raise RequestError("rlexp reads a CrossQ model only on the flat observations that its MlpPolicy takes.")
        weights: Weights = {part: {} for part in like}
        for part, layers in like.items():
            for layer, ours in layers.items():
                if (name := self._name(part, layer)) not in arrays:
                    raise RequestError(f"The model has no layer {name}, so it is not a standard {self.kind} policy.")
                array = self._our_head(arrays[name]) if layer.startswith("head.") else arrays[name]
                if columns is not None and self._reads_features(layer, layers):
                    array = _placed(array, columns, ours)
                elif re.search(r"encoder\.fields\.\d+\.7\.", layer) and array.shape[1:] == ours.shape[1:]:
                    array = np.concatenate([array, ours[len(array) :]])  # spare features, which nothing reads yet
                if array.shape != ours.shape:
                    raise RequestError(
                        f"The model's {name} has shape {arrays[name].shape}, which does not fit {self.spaces}. "
                        "Name the environment, with its wrappers, that it was trained in."
                    )
                weights[part][layer] = array
        return weights

    def _name(self, part: str, layer: str) -> str:
        if part == "temperature":
            return TEMPERATURE
        module, dot, rest = layer.partition(".")
        if self.kind in ON_POLICY:
            if module.endswith("encoder"):
                return f"{'pi' if module == 'encoder' else 'vf'}_{self._extractor(rest)}"
            if module in _LSTMS:
                return f"{_LSTMS[module]}.{rest.removeprefix('cell.')}_l0"
            return _ON_POLICY_MODULES[module] + dot + rest
        stack = {"dqn": "q_net", "qrdqn": "quantile_net"}.get(self.kind, "latent_pi" if self.kind in SOFT else "mu")
        owner = stack + part.removeprefix("q") if self.kind in VALUE_BASED else part
        if module == "encoder":
            return f"{owner}.{self._extractor(rest)}"
        if module == "q":
            return f"{owner}.qf{rest}"
        if module == "body":
            return f"{owner}.{stack}.{rest}"
        if module == "log_std":
            return f"{owner}.{layer}"
        if self.kind in SOFT:
            return f"{owner}.mu.0.{rest}" if self.use_sde else f"{owner}.mu.{rest}"
        return f"{owner}.{stack}.{2 * self.depth}.{rest}"

    def _extractor(self, layer: str) -> str:
        _, field, index, tensor = layer.split(".")
        inside = "" if self.keys is None else f"extractors.{self.keys[int(field)]}."
        return f"features_extractor.{inside}{_CNN_LAYERS[index]}.{tensor}"

    # Their quantiles are ordered (quantile, action) and ours (action, quantile). For a binary action they have one
    # logit and we have two.

    def _their_head(self, array: np.ndarray) -> np.ndarray:
        if self.kind == "qrdqn":
            return _transposed_rows(array, self.spaces.action.choices[0])
        return array[1::2] - array[::2] if self.bernoulli else array

    def _our_head(self, array: np.ndarray) -> np.ndarray:
        if self.kind == "qrdqn" and len(array) % self.spaces.action.choices[0] == 0:
            return _transposed_rows(array, len(array) // self.spaces.action.choices[0])
        return np.stack([-array / 2, array / 2], axis=1).reshape(-1, *array.shape[1:]) if self.bernoulli else array

    def _feature_columns(self, arrays: Mapping[str, np.ndarray], order: Sequence[str] | None) -> np.ndarray | None:
        """Our column for each of their features, then the number of ours. None if they are the same."""
        fields, start, spans = self.spaces.observation.fields, 0, {}
        for i, field in enumerate(fields):
            ours = theirs = _feature_count(field)
            if field.kind == "image":
                ending = self._extractor(f"fields.{i}.7.bias")
                theirs = next((len(array) for name, array in arrays.items() if name.endswith(ending)), ours)
            if theirs > ours:
                raise RequestError(f"The model draws {theirs} features from an image, and rlexp {ours} at most.")
            spans[self.keys[i] if self.keys else ""] = np.arange(start, start + theirs)
            start += ours
        columns = np.concatenate([spans[key] for key in order or spans])
        return None if np.array_equal(columns, np.arange(start)) else np.append(columns, start)

    def _reads_features(self, layer: str, layers: Mapping[str, np.ndarray]) -> bool:
        if "memory.cell.weight_ih" in layers:
            return layer.endswith("memory.cell.weight_ih")
        if re.fullmatch(r"(body|value_body|q\.\d+)\.0\.weight", layer):
            return True
        body = "value_body" if layer == "value_head.weight" else "body"
        return bool(re.fullmatch(r"(\w*head|mean|log_std)\.weight", layer)) and f"{body}.0.weight" not in layers


def _placed(array: np.ndarray, columns: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A first layer's weights, in our columns. A critic's action columns follow the features."""
    columns = np.concatenate([columns[:-1], np.arange(columns[-1], like.shape[1])])
    if array.shape != (len(like), len(columns)):
        return array[:0]  # of a shape that the caller refuses
    placed = np.zeros_like(like)
    placed[:, columns] = array
    return placed


def _transposed_rows(array: np.ndarray, groups: int) -> np.ndarray:
    return array.reshape(groups, -1, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape)


def _feature_count(field: Field) -> int:
    if field.kind == "discrete":
        return int(choices_and_starts(field.space)[0].sum())
    return IMAGE_FEATURES if field.kind == "image" else math.prod(field.space.shape or ())
