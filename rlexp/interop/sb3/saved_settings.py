"""A saved Stable-Baselines3 model's settings as our keys.

The zip may be a stranger's, so only numbers, flags and names from our own tables get into a config.
"""

import math
import re
from typing import Any

from rlexp.core.checks import is_number
from rlexp.core.errors import RequestError
from rlexp.interop.sb3.settings import BATCH_NORM_KEYS, LSTM_SIZE, MODEL_KEYS, OPTIMIZERS, SCHEDULE_KEYS
from rlexp.interop.sb3.weights import ON_POLICY, SOFT, VALUE_BASED
from rlexp.interop.sb3.zip_file import SavedModel, class_name, printed_numbers
from rlexp.learners.optimizer import Optimization
from rlexp.nets.architecture import ACTIVATIONS

_NUMBER = r"([-+.\de]+)"
_FIXED: dict[str, Any] = {"squash_output": False, "normalize_images": True, "clip_mean": 2.0, "sde_net_arch": None}
_FIXED |= {"n_lstm_layers": 1, "shared_lstm": False, "enable_critic_lstm": True}
"""Policy arguments that change how it acts, with the one value that our networks have."""

_READ = {":type:", "net_arch", "activation_fn", "optimizer_class", "optimizer_kwargs", "use_sde", "n_critics"}
_READ |= {"n_quantiles", "ortho_init", "log_std_init", "share_features_extractor", "device", LSTM_SIZE}
_READ |= set(BATCH_NORM_KEYS)
_SDE_OPTIONS = {"full_std": True, "use_expln": False}  # these change only how it explores
_NOISES = {"NormalActionNoise": "gaussian", "OrnsteinUhlenbeckActionNoise": "ornstein_uhlenbeck"}
_BUFFERS = "stable_baselines3.common.buffers"
_EXTRACTORS = [
    f"stable_baselines3.common.torch_layers.{name}" for name in ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
]


class SavedSettings:
    """`algo` and `buffer` hold our keys. `unread` names its settings that could not be carried over."""

    def __init__(self, model: SavedModel, activation: str | None = None) -> None:
        self._model, self._kind, self._options = model, model.kind, model.entry("policy_kwargs")
        self.unread: list[str] = []
        self._refuse_other_networks()
        self.algo = self._numbers() | self._rates() | self._optimizer() | self._network() | self._memory()
        self.algo["activation"] = activation or self._activation()
        self.buffer: dict[str, Any] = {}
        if self._kind not in ON_POLICY:
            self.algo |= self._rollout() | ({} if self._kind in VALUE_BASED else {"noise": self._noise()})
            sizes = {"capacity": model.data.get("buffer_size"), "n_step": model.data.get("n_steps")}
            self.buffer = {key: value for key, value in sizes.items() if is_number(value)}
            if model.entry("replay_buffer_class").get("__module__", _BUFFERS) != _BUFFERS:
                self.unread.append("replay_buffer_class")

    def _refuse_other_networks(self) -> None:
        def is_ours(key: str, value: Any) -> bool:
            if key == "features_extractor_class":
                return class_name(value) in _EXTRACTORS
            if key == "features_extractor_kwargs":
                return not value or (isinstance(value, dict) and set(value) <= {"features_dim", "cnn_output_dim"})
            if key == "lstm_kwargs":
                return value in (None, {}, "None", "{}")
            return key in _READ or key in _SDE_OPTIONS or (key in _FIXED and value == _FIXED[key])

        if others := [f"{key}={class_name(value)}" for key, value in self._options.items() if not is_ours(key, value)]:
            raise RequestError(
                f"{self._model.path} has policy_kwargs {ascii('; '.join(others))[1:-1]}, which rlexp's networks "
                "cannot represent. Keep using it in Stable-Baselines3."
            )
        self.unread += [key for key, usual in _SDE_OPTIONS.items() if self._options.get(key, usual) != usual]

    def _numbers(self) -> dict[str, Any]:
        data, found = self._model.data, {}
        for key in (key for key in MODEL_KEYS[self._kind] if key in data):
            value = None if data[key] == math.inf else data[key]
            if _is_plain(value) or (isinstance(value, str) and re.fullmatch(rf"auto(_{_NUMBER})?", value)):
                found[key] = value
            elif key == "target_entropy" and "numpy.float32" in str(self._model.entry(key).get(":type:")):
                found[key] = "auto"  # TQC keeps its own choice as a NumPy number, and the user's as a plain one
            else:
                self.unread.append(key)
        return found

    def _rates(self) -> dict[str, Any]:
        data = self._model.data
        found: dict[str, Any] = {}
        for key in (key for key in SCHEDULE_KEYS if data.get(key) is not None):
            wrapped = self._model.entry("lr_schedule" if key == "learning_rate" else key).get("value_schedule")
            rate = data[key] if is_number(data[key]) else _printed_schedule(str(wrapped))
            found |= {} if rate is None else {key: rate}
            self.unread += [key] if rate is None else []
        return found

    def _optimizer(self) -> dict[str, Any]:
        module, _, name = class_name(self._options.get("optimizer_class", "torch.optim.Adam")).rpartition(".")
        ours = next((key for key, theirs in OPTIMIZERS.items() if theirs == name), None)
        given = self._options.get("optimizer_kwargs")
        try:
            if ours is not None and module.startswith("torch.optim") and isinstance(given or {}, dict):
                # Without arguments, theirs and ours take the same epsilon. With any, theirs is PyTorch's.
                eps = {"eps": 1e-8} if ours != "sgd" and (given is not None or ours != "adam") else {}
                checked = Optimization(ours, given or {}).options()  # type: ignore[arg-type]
                betas = (
                    {"betas": [0.5, 0.999]}
                    if self._kind == "crossq" and given is None and ours.startswith("adam")
                    else {}
                )
                return {"optimizer": ours, "optimizer_kwargs": eps | betas | {key: checked[key] for key in given or {}}}
        except RequestError:
            pass
        self.unread.append("optimizer")
        return {}

    def _network(self) -> dict[str, Any]:
        kind, widths = self._kind, self._model.widths
        if kind in VALUE_BASED:
            stack = "q_net.q_net" if kind == "dqn" else "quantile_net.quantile_net"
            quantiles = self._options.get("n_quantiles", 200)
            more = {"n_quantiles": quantiles} if kind == "qrdqn" and is_number(quantiles) else {}
            return {"net_arch": widths(stack)[:-1]} | more
        found = {"log_std_init": self._options.get("log_std_init")} if kind not in ("td3", "ddpg") else {}
        if kind in ON_POLICY:
            found["ortho_init"] = self._options.get("ortho_init")
            found["share_encoder"] = self._options.get("share_features_extractor")
            layers = {"pi": widths("mlp_extractor.policy_net"), "vf": widths("mlp_extractor.value_net")}
        else:
            found["n_critics"] = sum(bool(re.fullmatch(r"critic\.qf\d+\.0\.bias", name)) for name in self._model.arrays)
            actor = widths("actor.latent_pi") if kind in SOFT else widths("actor.mu")[:-1]
            own_keys = {"tqc": ("n_quantiles",), "crossq": BATCH_NORM_KEYS}.get(kind, ())
            found |= {key: self._options.get(key) for key in own_keys}
            layers = {"pi": actor, "qf": widths("critic.qf0")[:-1]}
        first, second = layers.values()
        plain = {key: value for key, value in found.items() if value is not None and _is_plain(value)}
        return plain | {"net_arch": first if first == second else layers}

    def _memory(self) -> dict[str, Any]:
        if not self._model.recurrent:
            return {}
        weight = self._model.arrays.get("lstm_actor.weight_hh_l0")
        if weight is None or weight.ndim != 2 or len(weight) != 4 * weight.shape[1]:
            raise RequestError(f"{self._model.path} has no LSTM for its actor, so it is not a standard RecurrentPPO.")
        return {"memory": "lstm", "memory_size": weight.shape[1]}

    def _activation(self) -> str:
        if "activation_fn" not in self._options:
            return "tanh" if self._kind in ON_POLICY else "relu"
        theirs = class_name(self._options["activation_fn"])
        for name, layer in ACTIVATIONS.items():
            if theirs == f"{layer.__module__}.{layer.__name__}":
                return name
        raise RequestError(
            f"{self._model.path} has the activation {ascii(theirs)[1:-1]}, and rlexp imports nothing that a zip names. "
            "If you trust it, name it yourself: algo.activation=module.Class"
        )

    def _rollout(self) -> dict[str, Any]:
        if (found := self._model.train_freq()) is None:
            self.unread.append("train_freq")
            return {}
        count, unit = found
        return {"train_freq": count} if unit == "step" else {"train_freq": None, "episodes_per_rollout": count}

    def _noise(self) -> dict[str, Any]:
        noise = self._model.entry("action_noise")
        if not noise:
            return {"type": "none"}
        # With several environments, it keeps only the printed form of one's noise.
        printed = str(noise.get("_base_noise", f"{noise.get(':type:')} sigma={noise.get('_sigma')}"))
        std = printed_numbers(printed.rpartition("sigma=")[2].rstrip(")"))
        kind = next((ours for theirs, ours in _NOISES.items() if theirs in printed), None)
        if kind is None or std is None or len(set(std.tolist())) != 1:
            self.unread.append("action_noise")
            return {}
        rates = {key: noise[f"_{key}"] for key in ("theta", "dt") if is_number(noise.get(f"_{key}"))}
        return {"type": kind, "std": std.item(0)} | rates


def _printed_schedule(printed: str) -> Any:
    try:
        if match := re.fullmatch(rf"ConstantSchedule\(val={_NUMBER}\)", printed):
            return float(match[1])
        if match := re.fullmatch(rf"LinearSchedule\(start={_NUMBER}, end={_NUMBER}, end_fraction={_NUMBER}\)", printed):
            return {"type": "linear"} | dict(zip(("start", "end", "fraction"), map(float, match.groups()), strict=True))
    except ValueError:
        pass
    return None


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float)
