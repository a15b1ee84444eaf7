"""A policy as one ONNX model: raw observations in, the environment's own deterministic actions out."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from gymnasium import spaces as gym
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rlexp.agents.policy import Policy
from rlexp.core.errors import RequestError
from rlexp.core.masks import MASK
from rlexp.core.normalizer import LIMIT
from rlexp.core.observations import Field
from rlexp.core.spaces import Leaf, Path, assemble, choices_and_starts, leaves
from rlexp.core.version import VERSION
from rlexp.engines import Engine
from rlexp.nets.history import ACTING, Recall
from rlexp.run.policy_file import PolicyFile

OPSET = 17
STATE, NEXT_STATE = "state", "next_state"
_TRACED_ROWS, _CHECKED_ROWS = 2, (1, 31)


def to_onnx(saved: PolicyFile, trust: bool) -> bytes:
    """The model has been run in ONNX Runtime, on other batch sizes than it was traced with."""
    policy = saved.build(trust, Engine("eager", torch.device("cpu")))
    inputs = _names("observation", policy.spaces.observation.space)
    outputs = _names("action", policy.spaces.action.space)
    if policy.spaces.masked:
        inputs[MASK] = gym.Box(0, 1, (sum(policy.spaces.action.choices),), bool)  # type: ignore[arg-type]
    if width := policy.memory(1).shape[1]:
        inputs[STATE] = outputs[NEXT_STATE] = gym.Box(-1, 1, (width,))
    example, file = _observations(inputs, _TRACED_ROWS), io.BytesIO()
    try:
        # With gradients off, a transformer would take a fused path that ONNX lacks.
        with warnings.catch_warnings(), torch.enable_grad(), _SpelledOut():
            warnings.simplefilter("ignore")  # what the tracer suspects, the check below settles
            # The newer exporter needs another package, and takes seconds where this one takes milliseconds.
            torch.onnx.export(
                _WholePolicy(policy).eval(),
                tuple(map(torch.from_numpy, example.values())),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes={name: {0: "batch"} for name in inputs | outputs},
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:  # the exporter's own errors, and the tracer's
        raise _unexportable(str(error).splitlines()[0]) from error
    model = onnx.load_from_string(file.getvalue())
    model.producer_name, model.producer_version = "rlexp", VERSION
    onnx.helper.set_model_props(model, {"algo": str(saved.about["algo"]["name"]), "env": str(saved.about["env"]["id"])})
    for declared, leaf in zip(model.graph.output, outputs.values(), strict=True):
        for dimension, length in zip(declared.type.tensor_type.shape.dim[1:], _shape(leaf), strict=False):
            dimension.dim_value = length
    content = bytes(model.SerializeToString())
    _check(content, policy, inputs)
    return content


def signature(content: bytes) -> list[str]:
    """A line for each input and output."""
    graph, lines = onnx.load_from_string(content).graph, []
    for role, items in (("input ", graph.input), ("output", graph.output)):
        for item in items:
            tensor = item.type.tensor_type
            shape = ", ".join(dimension.dim_param or str(dimension.dim_value) for dimension in tensor.shape.dim)
            lines.append(f"  {role} {item.name}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} [{shape}]")
    return lines


def _rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    mean_square = input.square().mean(tuple(range(-len(normalized_shape), 0)), keepdim=True)
    normalised = input * (mean_square + (torch.finfo(input.dtype).eps if eps is None else eps)).rsqrt()
    return normalised if weight is None else normalised * weight


class _SpelledOut(TorchFunctionMode):
    """Writes what the exporter lacks in operations that it has."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_rms_norm if func in (nn.functional.rms_norm, torch.rms_norm) else func)(*args, **(kwargs or {}))


class _WholePolicy(nn.Module):
    """`Policy.__call__` in tensors, with an argument for each leaf of the observation, then any mask and memory."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self._spaces, self._normalizer = policy.network.module, policy.spaces, policy.normalizer
        self._remembers = policy.memory(1).size > 0
        self.network.load_state_dict(policy.network.views(policy.state), strict=False)  # which names tied weights once

    def forward(self, *parts: Tensor) -> tuple[Tensor, ...]:
        fields, codec = self._spaces.observation.fields, self._spaces.action
        columns = [self._columns(field, part) for field, part in zip(fields, parts, strict=False)]
        columns += [(~parts[len(fields)]).to(columns[0].dtype)] if self._spaces.masked else []
        recall = Recall(columns, {ACTING: parts[-1]})
        rows = self.network(recall if self._remembers else columns)
        if self.network.squashed:
            rows = torch.tensor(codec.middle) + torch.tensor(codec.half_range) * rows
        spaces = [leaf for _, leaf in leaves(codec.space, "action")]
        pieces = rows.split([math.prod(_shape(leaf)) for leaf in spaces], 1) if len(spaces) > 1 else [rows]
        return (*(_action(leaf, piece) for leaf, piece in zip(spaces, pieces, strict=True)), *recall.after.values())

    def _columns(self, field: Field, part: Tensor) -> Tensor:
        values = part.reshape(-1, math.prod(_shape(field.space)))
        if field.lowest is not None:
            return values.long() - torch.tensor(field.lowest)
        if self._normalizer is None:
            return values.float()
        shift, scale = (torch.tensor(row[field.columns]) for row in (self._normalizer.shift, self._normalizer.scale))
        return ((values.float() - shift) * scale).clamp(-LIMIT, LIMIT)


def _action(leaf: Leaf, values: Tensor) -> Tensor:
    if not isinstance(leaf, gym.Box):
        values = values + torch.tensor(choices_and_starts(leaf)[1])
    else:
        values = values.round() if leaf.low.dtype.kind != "f" else values.double() if leaf.dtype == float else values
        low, high = (torch.tensor(bound.ravel(), dtype=values.dtype) for bound in (leaf.low, leaf.high))
        values = values.maximum(low).minimum(high)
    return values.reshape(-1, *_shape(leaf)).to(torch.from_numpy(np.zeros(0, leaf.dtype)).dtype)


def _shape(leaf: Leaf) -> tuple[int, ...]:
    return leaf.shape or ()


def _names(role: str, space: gym.Space[Any]) -> dict[str, Leaf]:
    def name(path: Path) -> str:
        return ".".join(map(str, (role, *path)))

    return {name(path): leaf for path, leaf in leaves(space, role)}


def _observations(inputs: Mapping[str, Leaf], count: int) -> dict[str, np.ndarray]:
    """Modest values, since a bound may be float32's largest number."""
    rng = np.random.default_rng(count)

    def draw(leaf: Leaf) -> np.ndarray:
        shape = (count, *_shape(leaf))
        if not isinstance(leaf, gym.Box):
            choices, starts = choices_and_starts(leaf)
            return (starts + rng.integers(choices, size=(count, len(choices)))).reshape(shape)
        if leaf.dtype == bool:
            return rng.random(shape) < 0.6
        values = rng.integers(0, 256, shape) if leaf.dtype == np.uint8 else rng.standard_normal(shape)
        return values.clip(leaf.low, leaf.high)

    return {name: draw(leaf).astype(leaf.dtype) for name, leaf in inputs.items()}


def _check(content: bytes, policy: Policy, inputs: Mapping[str, Leaf]) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    batches = [_observations(inputs, count) for count in _CHECKED_ROWS]
    choices = policy.spaces.action.choices
    for masks in (batch[MASK] for batch in batches if policy.spaces.masked):  # none may be empty
        allowed = np.arange(len(masks))[:, None] % choices + np.cumsum([0, *choices[:-1]])
        np.put_along_axis(masks, allowed, True, axis=1)
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        read = [item.name for item in session.get_inputs()]  # an encoder may ignore part of the observation
        results = [session.run(None, {name: batch[name] for name in read}) for batch in batches]
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise _unexportable(f"ONNX Runtime cannot run it ({error})") from error
    wrong = 0
    for count, batch, outputs in zip(_CHECKED_ROWS, batches, results, strict=True):
        for i in range(count):
            observation = assemble(policy.spaces.observation.space, (part[i] for part in batch.values()))
            policy.memory(1)[:] = batch[STATE][i] if STATE in batch else 0.0
            action = policy(observation, action_mask=batch[MASK][i] if MASK in batch else None)
            expected = _parts(policy.spaces.action.space, action) + ([policy.memory(1)[0]] if STATE in batch else [])
            wrong += not all(
                len(output) == count and np.allclose(output[i], part, rtol=1e-3, atol=1e-3)
                for output, part in zip(outputs, expected, strict=True)
            )
    if wrong > 1:  # one may be a tie between two actions, which rounding breaks either way
        raise _unexportable(f"it acts differently on {wrong} of {sum(_CHECKED_ROWS)} trial observations")


def _parts(space: gym.Space[Any], value: Any) -> list[Any]:
    parts = []
    for path, _ in leaves(space, "action"):
        part = value
        for key in path:
            part = part[key]
        parts.append(part)
    return parts


def _unexportable(reason: str) -> RequestError:
    return RequestError(
        f"This policy cannot become an ONNX model: {reason.rstrip('.')}. Write its encoder with operations that ONNX "
        "has, and with no branch on a value or on the batch size."
    )
