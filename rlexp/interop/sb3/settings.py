"""Our `algo.*` keys as the arguments of a Stable-Baselines3 model, and those that it has no argument for."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise

from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import locate
from rlexp.interop.sb3.weights import ON_POLICY, SOFT, VALUE_BASED, Kind
from rlexp.learners.optimizer import Optimization
from rlexp.nets.architecture import ACTIVATIONS, Architecture, Role

Algo = Mapping[str, Any]
"""The `algo` section of a resolved config."""

_OFF_POLICY = ("gamma", "batch_size", "tau", "gradient_steps", "learning_starts")
_ON_POLICY = ("gamma", "n_steps", "gae_lambda", "ent_coef", "vf_coef", "normalize_advantage")
_EPSILON = ("exploration_initial_eps", "exploration_final_eps", "exploration_fraction")
_SDE = ("use_sde", "sde_sample_freq")
_SOFT = (*_OFF_POLICY, *_SDE, "use_sde_at_warmup", "ent_coef", "target_entropy")
BATCH_NORM_KEYS = ("batch_norm", "batch_norm_momentum", "batch_norm_eps", "renorm_warmup_steps")

MODEL_KEYS: dict[Kind, tuple[str, ...]] = {
    "sac": (*_SOFT, "target_update_interval"),
    "tqc": (*_SOFT, "target_update_interval", "top_quantiles_to_drop_per_net"),
    "crossq": (*(key for key in _SOFT if key != "tau"), "policy_delay"),
    "td3": (*_OFF_POLICY, "policy_delay", "target_policy_noise", "target_noise_clip"),
    "ddpg": _OFF_POLICY,
    "dqn": (*_OFF_POLICY, *_EPSILON, "target_update_interval", "max_grad_norm"),
    "qrdqn": (*_OFF_POLICY, *_EPSILON, "target_update_interval", "max_grad_norm"),
    "ppo": (*_ON_POLICY, *_SDE, "max_grad_norm", "batch_size", "n_epochs", "target_kl"),
    "a2c": (*_ON_POLICY, *_SDE, "max_grad_norm"),
}
"""Keys that are its arguments of the same name."""

POLICY_KEYS: dict[Kind, tuple[str, ...]] = {
    "sac": ("n_critics", "log_std_init"),
    "tqc": ("n_critics", "log_std_init", "n_quantiles"),
    "crossq": ("n_critics", "log_std_init", *BATCH_NORM_KEYS),
    "td3": ("n_critics",),
    "ddpg": ("n_critics",),
    "dqn": (),
    "qrdqn": ("n_quantiles",),
    "ppo": ("ortho_init", "log_std_init"),
    "a2c": ("ortho_init", "log_std_init"),
}
"""Likewise for its `policy_kwargs`."""

SCHEDULE_KEYS = ("learning_rate", "clip_range", "clip_range_vf")
LSTM_SIZE = "lstm_hidden_size"
OPTIMIZERS = {"adam": "Adam", "adamw": "AdamW", "radam": "RAdam", "rmsprop": "RMSprop", "sgd": "SGD"}

_LEARNERS: dict[str, Kind] = {"SAC": "sac", "CrossQ": "crossq", "TD3": "td3", "DQN": "dqn", "PPO": "ppo", "A2C": "a2c"}
_COUNTS = {"batch_size", "gradient_steps", "learning_starts", "n_steps", "n_epochs", "n_critics", "n_quantiles"}
_COUNTS |= {"sde_sample_freq", "target_update_interval", "policy_delay", "renorm_warmup_steps"}
_COUNTS |= {"top_quantiles_to_drop_per_net"}
_TRANSLATED = {"_target_", "name", "parents", "net_arch", "activation", "optimizer", "optimizer_kwargs"}
_TRANSLATED |= {"train_freq", "episodes_per_rollout", "noisy_std", *SCHEDULE_KEYS}  # `noisy_std` needs `noisy`
_TRANSLATED |= {"memory", "memory_size"}  # `_beyond_contrib` judges the first
_TRANSLATED |= {"pretrain"}  # it needs a data set
_SAME_AS = {"warmup_steps": "learning_starts", "critic_learning_rate": "learning_rate", "value_tau": "tau"}
_PARTS = {"head": ("ScalarHead", "QuantileHead"), "bootstrap": ("Max",), "loss": ("Huber",)}
_PARTS |= {"critics": ("ScalarCritics", "QuantileCritics")}
_USUAL = {"exploration_schedule": "linear", "policy_delay": 1, "actor_maximises": "min", "backup_entropy": True}
_USUAL |= {"target_entropy_scale": 1, "longest_noise_hold": 1, "dropout_rate": 0}


def kind_of(algo: Algo) -> Kind:
    if (kind := _LEARNERS.get(_our_class(algo))) is None:
        raise RequestError(
            f"Stable-Baselines3 has no algo={algo.get('name')}. It has sac, td3, ddpg, ppo, a2c and dqn, "
            "and sb3-contrib adds qrdqn, tqc and crossq."
        )
    if kind == "td3" and algo["policy_delay"] == 1 and not algo["target_policy_noise"]:
        return "ddpg"
    if kind == "sac" and _our_class(algo.get("critics")) == "QuantileCritics":
        return "tqc"
    return "qrdqn" if kind == "dqn" and _our_class(algo["head"]) == "QuantileHead" else kind


def lacking(algo: Algo, n_envs: int, masked: bool) -> dict[str, str]:
    """Each key whose value it cannot honour, as the user would write it. A key unknown here counts unless it is off."""
    kind = kind_of(algo)
    known = {*_TRANSLATED, *MODEL_KEYS[kind], *POLICY_KEYS[kind]}
    known |= {"share_encoder"} if kind in ON_POLICY else set() if kind in VALUE_BASED else {"noise"}
    known |= set(MODEL_KEYS["td3"]) if kind == "ddpg" else set()
    found = {
        key: f"algo.{key}={_shown(value)}"
        for key, value in algo.items()
        if key not in known and not _is_its_way(key, value, algo, kind)
    }
    found |= {key: f"algo.{key}={algo[key]} {how}" for key, how in _unfit_together(algo, kind, n_envs, masked)}
    return dict(_beyond_contrib(algo, kind, masked)) | found


def _beyond_contrib(algo: Algo, kind: Kind, masked: bool) -> Iterator[tuple[str, str]]:
    """sb3-contrib has PPO with an LSTM, and PPO with masks."""
    memory, beside = algo.get("memory", "none"), "" if kind == "ppo" else f" with algo={algo.get('name')}"
    if memory != "none" and (beside or memory != "lstm"):
        yield "memory", f"algo.memory={memory}{beside}"
    if masked and (beside or memory != "none"):
        yield "action_masks", "env.action_masks=true" + (beside or " together with algo.memory")


def _is_its_way(key: str, value: Any, algo: Algo, kind: Kind) -> bool:
    if key in _USUAL:
        return bool(value == _USUAL[key])
    if value is None or value is False:
        return True
    if key == "critics" and any(setting for name, setting in value.items() if name != "_target_"):
        return False
    if key in _PARTS:
        return _our_class(value) in _PARTS[key] and (kind, _our_class(value)) != ("crossq", "QuantileCritics")
    if key == "agent":
        return _our_class({"_target_": value}) == ("OnPolicyAgent" if kind in ON_POLICY else "OffPolicyAgent")
    return key in _SAME_AS and bool(value == algo.get(_SAME_AS[key]))


def _unfit_together(algo: Algo, kind: Kind, n_envs: int, masked: bool) -> Iterator[tuple[str, str]]:
    if algo.get("episodes_per_rollout") and algo.get("train_freq"):
        yield "episodes_per_rollout", "together with algo.train_freq"
    elif algo.get("episodes_per_rollout") and n_envs > 1:
        yield "episodes_per_rollout", "with env.n_envs above 1"
    if kind in SOFT and (interval := algo.get("target_update_interval", 1)) > 1:
        # It counts afresh after each rollout, and so with one update a rollout ignores the interval.
        updates = algo["gradient_steps"] if algo["gradient_steps"] >= 0 else (algo["train_freq"] or 1) * n_envs
        if updates % interval:
            yield "target_update_interval", "unless algo.gradient_steps is a multiple of it"
    if kind in ON_POLICY and algo["normalize_advantage"]:
        in_contrib = kind == "ppo" and (masked or algo.get("memory", "none") != "none")
        key = "batch_size" if algo.get("batch_size") == 1 else "n_steps"
        if key == "batch_size" or algo["n_steps"] * n_envs == 1:
            yield key, "with algo.normalize_advantage"
        elif in_contrib and algo["batch_size"] and algo["n_steps"] * n_envs % algo["batch_size"] == 1:
            # Unlike its PPO, RecurrentPPO and MaskablePPO divide by the spread of a single advantage, which is NaN.
            yield "batch_size", "with algo.normalize_advantage, since it leaves a last batch of one"


def model_arguments(algo: Algo, architecture: Architecture, n_envs: int, spaces: Spaces) -> dict[str, Any]:
    """All but the schedules and the buffer. Whatever `lacking` names is left out."""
    kind = kind_of(algo)
    arguments = _copied(algo, MODEL_KEYS[kind])
    arguments["policy_kwargs"] = _policy_arguments(algo, kind, architecture)
    if "max_grad_norm" in arguments and kind != "qrdqn":  # the others always clip
        arguments["max_grad_norm"] = arguments["max_grad_norm"] or math.inf
    if kind == "ppo":
        arguments["batch_size"] = arguments["batch_size"] or arguments["n_steps"] * n_envs
    if kind not in ON_POLICY:
        steps, episodes = algo["train_freq"], algo["episodes_per_rollout"]
        if not (steps or episodes):
            raise RequestError("A rollout needs a length. Set algo.train_freq or algo.episodes_per_rollout.")
        arguments["train_freq"] = (int(steps), "step") if steps else (int(episodes), "episode")
    if kind not in (*ON_POLICY, *VALUE_BASED):
        arguments["action_noise"] = _action_noise(algo.get("noise") or {}, spaces.action.width)
    if spaces.masked:  # MaskablePPO has no arguments for continuous actions
        del arguments["use_sde"], arguments["sde_sample_freq"], arguments["policy_kwargs"]["log_std_init"]
    return arguments


def _policy_arguments(algo: Algo, kind: Kind, architecture: Architecture) -> dict[str, Any]:
    roles: tuple[Role, ...] = ("pi", "vf" if kind in ON_POLICY else "qf")
    layers = architecture.widths("qf") if kind in VALUE_BASED else {role: architecture.widths(role) for role in roles}
    eps = 1e-5 if kind in ON_POLICY else 0.01 / algo["batch_size"] if kind == "qrdqn" else None
    options = Optimization(algo["optimizer"], algo["optimizer_kwargs"]).options(eps)
    arguments = {
        "net_arch": layers,
        "activation_fn": ACTIVATIONS.get(architecture.activation) or locate(architecture.activation),
        "optimizer_class": getattr(torch.optim, OPTIMIZERS[algo["optimizer"]]),
        "optimizer_kwargs": options | ({"betas": tuple(options["betas"])} if "betas" in options else {}),
    }
    if kind in ON_POLICY:
        arguments["share_features_extractor"] = architecture.share_encoder
    if architecture.memory != "none":
        arguments[LSTM_SIZE] = int(architecture.memory_size)
    return arguments | _copied(algo, POLICY_KEYS[kind])


def _action_noise(noise: Mapping[str, Any], width: int) -> ActionNoise | None:
    mean, std = np.zeros(width), np.full(width, float(noise.get("std", 0.0)))
    if noise.get("type") == "ornstein_uhlenbeck":
        return OrnsteinUhlenbeckActionNoise(mean, std, theta=noise["theta"], dt=noise["dt"])
    return NormalActionNoise(mean, std) if noise.get("type") == "gaussian" else None


def _copied(algo: Algo, keys: tuple[str, ...]) -> dict[str, Any]:
    """A count may be written 1e4, and a real number 1."""

    def typed(key: str, value: Any) -> Any:
        return (int if key in _COUNTS else float)(value) if type(value) in (int, float) else value

    return {key: typed(key, algo[key]) for key in keys}


def _our_class(part: Any) -> str:
    """The name of the class that the part's `_target_` names, if it is rlexp's own."""
    target = str(part.get("_target_")) if isinstance(part, Mapping) else ""
    return target.rpartition(".")[2] if target.startswith("rlexp.") else ""


def _shown(value: Any) -> str:
    if isinstance(value, Mapping) and "_target_" in value:
        keys = [key for key in value if key != "_target_"]
        return (_our_class(value) or str(value["_target_"])) + (f" with {', '.join(keys)}" if keys else "")
    return str(value).lower() if isinstance(value, bool) else str(value)
